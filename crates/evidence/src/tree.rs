//! The files under a folder, and the names that evidence knows them by.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Digest;
use crate::error::{Error, at};

/// Ends the name of a file that is still being written.
pub(crate) const PARTIAL: &str = "partial";

/// A folder's files by their names within it, whether on disk or in a bundle.
pub(crate) trait Files {
    /// What to call a file in a message.
    fn path(&self, name: &Path) -> PathBuf;

    fn open(&self, name: &Path) -> io::Result<impl Read>;

    /// A file's hash and length.
    fn hash(&self, name: &Path) -> io::Result<(Digest, u64)>;
}

pub(crate) struct OnDisk<'a>(pub(crate) &'a Path);

impl Files for OnDisk<'_> {
    fn path(&self, name: &Path) -> PathBuf {
        self.0.join(name)
    }

    fn open(&self, name: &Path) -> io::Result<impl Read> {
        open(&self.path(name))
    }

    fn hash(&self, name: &Path) -> io::Result<(Digest, u64)> {
        hash(&self.path(name))
    }
}

/// Opens a plain file. A device or a pipe might never end, and counts as no file.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    match path.metadata()?.is_file() {
        true => File::open(path),
        false => Err(io::Error::new(io::ErrorKind::NotFound, "not a plain file")),
    }
}

/// The hash and the length of a plain file.
pub(crate) fn hash(path: &Path) -> io::Result<(Digest, u64)> {
    Digest::of_stream(open(path)?)
}

/// Everything but folders under `root`, relative to it and in order. Links are not followed.
pub(crate) fn walk(root: &Path) -> Result<Vec<PathBuf>, Error> {
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        let full = root.join(&folder);
        let entries = match fs::read_dir(&full) {
            // A volume has this at its top, for root's eyes only.
            Err(_) if folder == Path::new("lost+found") => continue,
            entries => entries.map_err(at(&full))?,
        };
        for entry in entries {
            let entry = entry.map_err(at(&full))?;
            let is_folder = entry.file_type().map_err(at(&full))?.is_dir();
            if is_folder { &mut folders } else { &mut found }.push(folder.join(entry.file_name()));
        }
    }
    found.sort();
    Ok(found)
}

/// Whether a name from evidence stays within the folder that it is joined to.
pub(crate) fn is_inside(name: &str) -> bool {
    name.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains('\0'))
}

pub(crate) fn is_partial(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == PARTIAL)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// Makes a new file's name outlast a power cut.
pub(crate) fn sync_name(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}
