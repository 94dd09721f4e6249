//! Reading `tune`'s inputs, and writing its outputs without loss.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use gpuwarden_tune::{Error, Sweep};

use crate::output;

const LARGEST_BYTES: u64 = 1 << 30;

/// Parses a file, with its name in front of any error.
pub(super) fn read<T>(
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, Error>,
) -> anyhow::Result<T> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(LARGEST_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LARGEST_BYTES, "it is larger than 1 GiB");
        Ok(parse(&bytes)?)
    };
    read().with_context(|| path.display().to_string())
}

pub(super) fn sweep(path: &Path) -> anyhow::Result<Sweep> {
    let sweep = read(path, Sweep::parse)?;
    for warning in sweep.warnings() {
        output::warning(format_args!("{}: {warning}", path.display()));
    }
    Ok(sweep)
}

/// Refuses, before any work is done, an output that would replace something.
pub(super) fn check_free(out: &Path, inputs: &[&Path], force: bool) -> anyhow::Result<()> {
    let Ok(real) = out.canonicalize() else { return Ok(()) };
    let name = out.display();
    if inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == real)) {
        bail!("{name} is also an input. Choose another name.");
    }
    ensure!(real.is_file(), "{name} is not a plain file. Choose another name.");
    ensure!(force, "{name} exists. Choose another name, or give --force.");
    Ok(())
}

/// A failed write leaves the file that was there.
pub(super) fn write(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let mut partial = path.as_os_str().to_owned();
    partial.push(format!(".{}.partial", std::process::id()));
    let write = || -> io::Result<()> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::create_new(&partial)?;
        let stored = file.write_all(bytes).and_then(|()| file.sync_all());
        let stored = stored.and_then(|()| fs::rename(&partial, path));
        stored.inspect_err(|_| _ = fs::remove_file(&partial))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
