//! The private folder that holds a program's libraries and its way into the tunnel.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::{env, path, thread};

use gpuwarden_remote_shim::LIBRARIES;
use gpuwarden_remote_shim::wire::{FOLDER, LOG_WAITS, MAX_IMAGE, SOCKETS};
use rustix::fs::{StatVfsMountFlags, statvfs};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::error::{Error, at};
use crate::frames;
use crate::tunnel::Tunnel;

/// PyTorch opens NVIDIA's libraries by their paths, and stops at the first that fails. NVIDIA's cuBLAS
/// would fail with ours in this one's place, and NVRTC's built-in headers come after it. The calls
/// reach us either way, since the driver's library holds them all.
const NOT_PRELOADED: &str = "libcublasLt.so.13";

/// Removed when dropped.
pub struct Folder(TempDir);

impl Folder {
    /// Writes the libraries to a temporary folder.
    pub fn new() -> Result<Self, Error> {
        let parent = env::temp_dir();
        let create = || {
            let parent = path::absolute(&parent)?;
            // The loader would pass over the libraries, and the program might use a local GPU.
            let is_nameable =
                !parent.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte));
            if !is_nameable || statvfs(&parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
                return Err(io::Error::other(
                    "no library can be preloaded from a folder that is mounted noexec, or whose path \
                     has a space, a colon, a semicolon or a dollar sign. Set TMPDIR to another.",
                ));
            }
            let mut builder = tempfile::Builder::new();
            builder.prefix("gpuwarden-remote-").permissions(Permissions::from_mode(0o700));
            let folder = builder.tempdir_in(parent)?;
            for (name, bytes) in LIBRARIES {
                fs::write(folder.path().join(name), bytes)?;
            }
            // Python's loaders often ask for the driver by this name.
            std::os::unix::fs::symlink(LIBRARIES[0].0, folder.path().join("libcuda.so"))?;
            Ok(Self(folder))
        };
        create().map_err(at(parent.display()))
    }

    /// The variables that make a program use these libraries, wherever it would look for CUDA's.
    pub fn environment(&self) -> [(OsString, OsString); 3] {
        let inherited = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        let preloaded = LIBRARIES.iter().filter(|(name, _)| *name != NOT_PRELOADED);
        let libraries = preloaded.map(|(name, _)| self.0.path().join(name).into_os_string());
        // Sanitisers insist on being preloaded first.
        let preloads = Vec::from_iter(inherited("LD_PRELOAD").into_iter().chain(libraries));
        let folder = self.0.path().as_os_str().to_owned();
        let search =
            Vec::from_iter([folder.clone()].into_iter().chain(inherited("LD_LIBRARY_PATH")));
        [
            ("LD_PRELOAD".into(), preloads.join(":".as_ref())),
            ("LD_LIBRARY_PATH".into(), search.join(":".as_ref())),
            (OsStr::from_bytes(FOLDER.to_bytes()).into(), folder),
        ]
    }

    /// The variable that has a program name, on stderr, each call that waits for a reply.
    pub fn log_waits_variable() -> &'static OsStr {
        OsStr::from_bytes(LOG_WAITS.to_bytes())
    }

    /// Joins the first process that calls CUDA to the tunnel. Any other is turned away.
    pub fn open_to(&self, tunnel: &Tunnel) -> Result<(), Error> {
        let open = || {
            let [commands, bulk, digests] =
                SOCKETS.map(|name| UnixListener::bind(self.0.path().join(name)));
            let (commands, bulk, digests, port) = (commands?, bulk?, digests?, tunnel.port());
            // If this fails the sockets close, and the program is told so by its next call.
            thread::Builder::new().spawn(move || {
                let (mut first, _) = commands.accept()?;
                drop(commands);
                first.write_all(&[0])?;
                port([first, bulk.accept()?.0])?;
                hash_images(&digests.accept()?.0)
            })
        };
        open().map(drop).map_err(at(format_args!("cannot listen in {}", self.0.path().display())))
    }
}

/// Answers each image with its SHA-256, since the preloaded library can link no crate.
fn hash_images(mut program: &UnixStream) -> io::Result<()> {
    loop {
        let image = frames::frame(&mut program, MAX_IMAGE)?;
        program.write_all(&Sha256::digest(image))?;
    }
}
