//! `remote`, with a C program as the client and a fake driver behind the server.

mod calls;
mod framework;
mod guards;
mod keys;
mod leak;
mod sessions;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Finished, Machine, Running};

const PROGRAMS: [&str; 2] = ["program", "framework"];

/// Holds `driver.so` and the programs. Their own libraries abort, and their RPATH names those.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/remote");
    let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("remote");
    fs::create_dir_all(&shared).unwrap();
    let fresh = tempfile::tempdir_in(&shared).unwrap();
    let cc = |arguments: &str, sources: &[PathBuf]| {
        let mut cc = Command::new("cc");
        cc.current_dir(&fresh).args(sources).args(arguments.split(' '));
        assert!(cc.status().unwrap().success(), "cannot compile {sources:?}");
    };
    let parts = ["cubin.c", "blas.c", "lt.c", "dnn.c"].map(|part| sources.join("fake").join(part));
    cc("-shared -fPIC -o driver.so -lm", &[&[sources.join("fake/driver.c")][..], &parts].concat());
    let header = fs::read_to_string(sources.join("calls.h")).unwrap();
    let declarations = header.lines().filter(|line| line.starts_with("extern"));
    let names =
        declarations.flat_map(str::split_whitespace).filter_map(|word| word.split_once('('));
    let names = Vec::from_iter(names.map(|(name, _)| name));
    let libraries = [
        "libcuda.so.1",
        "libcudart.so.13",
        "libcublas.so.13",
        "libcublasLt.so.13",
        "libcudnn.so.9",
    ];
    for (index, library) in libraries.into_iter().enumerate() {
        let owner = |name: &str| {
            ["cuda", "cublas", "cublasLt", "cudnn"].iter().rposition(|api| name.contains(api))
        };
        let own = names.iter().filter(|name| owner(name).map_or(0, |api| api + 1) == index);
        let source =
            String::from_iter(own.map(|name| format!("void {name}() {{ __builtin_abort(); }}")));
        fs::write(fresh.path().join("aborts.c"), source).unwrap();
        let versions = if index == 0 { "" } else { ",--default-symver" };
        cc(
            &format!("-shared -fPIC -o {library} -Wl,-soname,{library}{versions}"),
            &["aborts.c".into()],
        );
    }
    for name in PROGRAMS {
        let link =
            format!("-o {name} {} -Wl,--disable-new-dtags,-rpath,$ORIGIN", libraries.join(" "));
        cc(&link, &[sources.join(name).with_extension("c")]);
    }
    // Renamed into place, since another test process may be using the last build.
    for name in libraries.into_iter().chain(PROGRAMS).chain(["driver.so"]) {
        fs::rename(fresh.path().join(name), shared.join(name)).unwrap();
    }
    shared
});

/// A machine with the fake driver, the programs, and both ends' keys.
fn machine() -> Machine {
    let machine = Machine::new();
    machine.link("lib/libcuda.so.1", BUILT.join("driver.so"));
    PROGRAMS.into_iter().for_each(|name| machine.link(name, BUILT.join(name)));
    for end in ["client", "server"] {
        let public = machine.run(&format!("remote key --key {end}.key")).succeeded().stdout;
        machine.write(&format!("{end}.pub"), public);
    }
    machine
}

/// Starts a command on a free port of loopback, and gives its address.
fn listening(machine: &Machine, arguments: &str) -> (Running, String) {
    let mut running = machine.start(&format!("{arguments} --listen 127.0.0.1:0"));
    running.wait_for_message("Listening on 127.0.0.1:");
    let address =
        || Some(running.said().split_once("Listening on ")?.1.split_once('\n')?.0.to_owned());
    crate::support::wait_until("the port", || address().is_some());
    let address = address().unwrap();
    (running, address)
}

struct Served {
    machine: Machine,
    server: Running,
    address: String,
}

impl Served {
    fn new(flags: &str) -> Self {
        let machine = machine();
        let cache = if flags.contains("image-cache") { "" } else { "--image-cache images" };
        let serve = format!("remote serve --key server.key --allow client.pub {cache} {flags}");
        let (server, address) = listening(&machine, &serve);
        Self { machine, server, address }
    }

    /// `remote run`, to which flags can be added or given again.
    fn client(&self, flags: &str) -> Command {
        let mut command = self.machine.command(&format!("remote run {flags}"));
        command.env("GPUWARDEN_REMOTE_SERVER", &self.address);
        command
            .env("GPUWARDEN_REMOTE_KEY", "client.key")
            .env("GPUWARDEN_REMOTE_SERVER_KEY", "server.pub");
        command
    }

    fn start(&self, flags: &str) -> Running {
        Running::start(&mut self.client(flags))
    }

    /// Plays one of the program's scenes, unpaced.
    fn play(&self, scene: &str) -> Finished {
        self.start(&format!("--profile unpaced -- ./program {scene}")).finish()
    }

    /// The processes that have called `cuInit`.
    fn workers(&self) -> Vec<String> {
        let log = fs::read_to_string(self.machine.path("workers")).unwrap_or_default();
        log.lines().map(str::to_owned).collect()
    }
}
