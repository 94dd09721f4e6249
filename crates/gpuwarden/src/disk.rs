//! Whole files, read within a bound and written without loss.
//!
//! A command calls [`check_free`] on each output before it does its work, and [`write`] after.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, bail, ensure};

/// A pipe or a device does not say how long it is, and may never end.
const MAX_STREAM_MIB: u64 = 256;

/// A file's first `limit` bytes.
pub(crate) fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Parses a whole file of at most `max_mib`. An error names it.
pub(crate) fn load<T, E: Into<anyhow::Error>>(
    path: &Path,
    max_mib: u64,
    parse: impl FnOnce(&[u8]) -> Result<T, E>,
) -> anyhow::Result<T> {
    let read = || {
        let found = path.metadata()?;
        let max_mib = if found.is_file() { max_mib } else { max_mib.min(MAX_STREAM_MIB) };
        let too_large = || format!("it is larger than {max_mib} MiB");
        ensure!(found.len() <= max_mib << 20, too_large());
        let bytes = read_up_to(path, (max_mib << 20) + 1)?;
        ensure!(bytes.len() as u64 <= max_mib << 20, too_large());
        parse(&bytes).map_err(Into::into)
    };
    read().with_context(|| path.display().to_string())
}

/// Refuses an output that would replace something. Not even `force` replaces an input.
pub(crate) fn check_free(out: &Path, inputs: &[&Path], force: bool) -> anyhow::Result<()> {
    if out.symlink_metadata().is_err() {
        return Ok(());
    }
    let (name, real) = (out.display(), out.canonicalize().ok());
    if real.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == real) {
        bail!("{name} is also an input. Choose another name.");
    }
    ensure!(out.is_file(), "{name} is not a plain file. Choose another name.");
    ensure!(force, exists(out));
    Ok(())
}

fn exists(path: &Path) -> String {
    format!("{} exists. Choose another name, or give --force.", path.display())
}

/// The same for two outputs, each with its flag, which must also differ from each other.
#[cfg(feature = "tune")]
pub(crate) fn check_both_free(
    outputs: [(&str, Option<&Path>); 2],
    inputs: &[&Path],
    force: bool,
) -> anyhow::Result<()> {
    if let [(flag, Some(out)), (other_flag, Some(other))] = outputs {
        ensure!(real(out) != real(other), "{flag} and {other_flag} name the same file");
    }
    outputs.iter().filter_map(|(_, out)| *out).try_for_each(|out| check_free(out, inputs, force))
}

/// A path without links, as far as it exists.
pub(crate) fn real(path: &Path) -> PathBuf {
    let whole = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve =
        |known: &Path| Some(known.canonicalize().ok()?.join(whole.strip_prefix(known).ok()?));
    whole.ancestors().find_map(resolve).unwrap_or(whole)
}

/// Makes the folder of `path`, and an empty file in it that is removed when dropped.
pub(crate) fn stage(path: &Path) -> anyhow::Result<tempfile::NamedTempFile> {
    let create = || {
        let whole = path::absolute(path)?;
        let folder = whole.parent().unwrap_or(&whole);
        fs::create_dir_all(folder)?;
        // A file that is replaced stays as private as it was.
        let mode = path.metadata().map_or(0o666, |old| old.permissions().mode());
        tempfile::Builder::new()
            .suffix(".partial")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)
    };
    create().with_context(|| cannot_write(path))
}

/// The file appears whole or not at all. Without `force` it replaces nothing, not even a file that
/// has appeared since [`check_free`].
pub(crate) fn write(path: &Path, bytes: &[u8], force: bool) -> anyhow::Result<()> {
    write_with(path, force, |out| out.write_all(bytes))
}

/// The same, for contents that are too large to hold.
pub(crate) fn write_with(
    path: &Path,
    force: bool,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let file = stage(path)?;
    let mut out = io::BufWriter::new(file.as_file());
    let stored = fill(&mut out).and_then(|()| out.flush()).and_then(|()| file.as_file().sync_all());
    drop(out);
    stored.with_context(|| cannot_write(path))?;
    match if force { file.persist(path) } else { file.persist_noclobber(path) } {
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => bail!(exists(path)),
        named => {
            named.map(drop).map_err(|failure| failure.error).with_context(|| cannot_write(path))
        }
    }
}

/// Writes files into a folder, or none if one is refused. One that is already there as it should
/// be is left alone, so a run that was cut short can be repeated.
pub(crate) fn write_all(folder: &Path, files: &[(&str, &[u8])], force: bool) -> anyhow::Result<()> {
    let mut files = Vec::from_iter(files.iter().map(|(name, bytes)| (folder.join(name), *bytes)));
    files.retain(|(path, bytes)| {
        !path.is_file() || !read_up_to(path, bytes.len() as u64 + 1).is_ok_and(|old| old == *bytes)
    });
    files.iter().try_for_each(|(path, _)| check_free(path, &[], force))?;
    files.iter().try_for_each(|(path, bytes)| write(path, bytes, force))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn a_file_that_appears_after_the_check_is_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        super::check_free(&path, &[], false).unwrap();
        fs::write(&path, "theirs").unwrap();
        assert!(super::write(&path, b"ours", false).unwrap_err().to_string().contains("--force"));
        assert_eq!(fs::read(&path).unwrap(), b"theirs");
        super::write(&path, b"ours", true).unwrap();
        assert_eq!(
            (fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()),
            (b"ours".into(), 1)
        );
    }
}
