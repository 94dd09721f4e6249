//! `remote run`: a program whose CUDA calls go to a server.

use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::thread;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use gpuwarden_remote::{Folder, Profile, PublicKey, Terms, connect};

use super::key::KeyFlags;
use crate::interrupt::Interrupt;
use crate::job::Job;
use crate::output;

const POLL: Duration = Duration::from_millis(20);
/// More late ticks than this are worth a warning.
const LATE_PCT: u64 = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server, as HOST:PORT
    #[arg(long, value_name = "ADDR", env = "GPUWARDEN_REMOTE_SERVER")]
    server: String,
    /// The server's public key, or a file that holds it
    #[arg(long, value_name = "KEY|FILE", env = "GPUWARDEN_REMOTE_SERVER_KEY")]
    server_key: String,
    /// The rate each way: light is 33 Mb/s, standard 524, fast 2,097 and 10g 8,389. Unpaced hides no timing
    #[arg(long, default_value_t = Profile::Standard, value_parser = super::profile(&Profile::ALL))]
    profile: Profile,
    /// Keep the connection up until its length is a multiple of this
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = length_step_ms)]
    length_step: u32,
    /// Name each call that waits for the server, on stderr
    #[arg(long)]
    log_waits: bool,
    #[command(flatten)]
    scheduling: super::SchedulingFlags,
    #[command(flatten)]
    key: KeyFlags,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn length_step_ms(text: &str) -> anyhow::Result<u32> {
    let ms = u32::try_from(humantime::parse_duration(text)?.as_millis()).ok();
    ms.filter(|ms| (1..=86_400_000).contains(ms)).context("it must be from 1ms to 24h")
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let [server_key] = PublicKey::list(&args.server_key).context("--server-key")?[..] else {
        bail!("--server-key: {} holds more than one key", args.server_key);
    };
    let is_variable = args.command.first().is_some_and(|name| name.to_string_lossy().contains('='));
    ensure!(!is_variable, "a program's name cannot hold `=`. Set variables before `gpuwarden`.");
    if args.profile == Profile::Unpaced {
        output::warning(
            "the traffic is unpaced, so its sizes and times show what the program does",
        );
    } else {
        args.scheduling.raise()?;
    }
    let (key, folder) = (args.key.open()?, Folder::new()?);
    let terms = Terms { profile: args.profile, length_step_ms: args.length_step };
    let tunnel = connect(&args.server, &key, server_key, terms)
        .with_context(|| format!("no session for {}", key.public()))?;
    folder.open_to(&tunnel)?;

    let interrupt = Interrupt::watch()?;
    let (program, arguments) = args.command.split_first().context("there is no command")?;
    let mut command = Command::new(program);
    command.envs(args.log_waits.then(|| (Folder::log_waits_variable(), "1")));
    let job = Job::spawn_prepared(command.args(arguments).envs(folder.environment()));
    let status = job?.wait(&interrupt)?;

    tunnel.close();
    let spinner = output::spinner("Padding the connection's length");
    while !tunnel.has_ended() {
        if interrupt.take().is_some() {
            drop(spinner);
            output::warning("the connection was cut short, which shows when the program had ended");
            return Ok(status.into());
        }
        thread::sleep(POLL);
    }
    drop(spinner);
    let sent =
        tunnel.wait().with_context(|| format!("the connection to {} failed", args.server))?;
    if sent.late_ticks * 100 > sent.ticks * LATE_PCT {
        output::warning(format_args!(
            "{} of {} ticks left late, so this machine's load may have shown in the traffic. Free a core, or choose a slower --profile.",
            sent.late_ticks, sent.ticks,
        ));
    }
    Ok(status.into())
}
