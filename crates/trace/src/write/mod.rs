//! Stores samples as Parquet or CSV.
//!
//! [`Writer`] makes one file, which appears only once it is whole. [`Recorder`] is for live data:
//! it closes a segment every few seconds, so that a crash costs no more than those.

mod csv;
mod parquet;
mod recorder;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

pub use recorder::Recorder;

use self::csv::CsvTable;
use self::parquet::ParquetTable;
use crate::{Gpu, Metadata, Sample, layout};

/// Why a recording could not be stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file system refused.
    #[error("cannot write {}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Writing would destroy data.
    #[error("{} already exists. Choose another name, or remove it first.", .0.display())]
    Exists(PathBuf),
    /// The name gives no format.
    #[error("{}: the name must end in .parquet or .csv", .0.display())]
    UnknownFormat(PathBuf),
    /// The segments are safe, but could not be joined into one file.
    #[error("{cause}. The recording is kept in {}, which opens as it is.", segments.display())]
    Unjoined {
        /// The folder of segments.
        segments: PathBuf,
        /// What went wrong.
        cause: String,
    },
}

/// The name under which a folder's Parquet files are read as one recording, in order of `number`.
pub fn segment_name(number: u64) -> String {
    layout::segment_name(number)
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error + '_ {
    |cause| Error::Io { path: path.to_owned(), cause }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Parquet,
    Csv,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "parquet" => Some(Self::Parquet),
            "csv" => Some(Self::Csv),
            _ => None,
        }
    }
}

/// Makes the parent folder, and checks that nothing but an empty file would be replaced.
fn claim(path: &Path) -> Result<(), Error> {
    let is_taken =
        |file: &PathBuf| fs::metadata(file).is_ok_and(|own| !own.is_file() || own.len() > 0);
    if let Some(taken) = files_of(path).find(is_taken) {
        return Err(Error::Exists(taken));
    }
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(at(parent)))
}

/// A recording names users and jobs, and a burst shows a model's shape. So only its owner can read
/// it, and its group in a folder with the set-group-ID bit. Under `sudo` the owner is the caller.
fn create_private(path: &Path) -> io::Result<File> {
    const SET_GROUP_ID: u32 = 0o2000;
    let is_shared =
        fs::metadata(path.with_file_name(".")).is_ok_and(|own| own.mode() & SET_GROUP_ID != 0);
    // What is here is empty or unfinished. It could be a link, or be open to others.
    let _ = fs::remove_file(path);
    let mode = if is_shared { 0o640 } else { 0o600 };
    let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    if let Some(caller) = std::env::var("SUDO_UID").ok().and_then(|id| id.parse().ok()) {
        // Only root may give a file away.
        let _ = fchown(&file, Some(caller), None);
    }
    Ok(file)
}

/// A recording, and for CSV its metadata.
fn files_of(path: &Path) -> impl Iterator<Item = PathBuf> {
    let sidecar = (Format::of(path) == Some(Format::Csv)).then(|| layout::sidecar(path));
    [path.to_owned()].into_iter().chain(sidecar)
}

/// Deletes the recording of this name, if there is one: its file, its metadata and its segments.
pub fn remove(path: &Path) -> Result<(), Error> {
    let is_file = Format::of(path).is_some();
    let folder = if is_file { layout::segment_folder(path) } else { path.to_owned() };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let segments = entries.filter(|entry| layout::segment_number(entry).is_some());
    let mut files = files_of(path).filter(|file| is_file && file.is_file()).chain(segments);
    files.try_for_each(|file| fs::remove_file(&file).map_err(at(&file)))
}

enum Table {
    Parquet(Box<ParquetTable>),
    Csv(Box<CsvTable>),
}

/// Removes an unfinished file.
struct Partial(PathBuf);

impl Drop for Partial {
    fn drop(&mut self) {
        // After a successful rename there is nothing here to remove.
        let _ = fs::remove_file(&self.0);
    }
}

/// Writes one recording. Dropping it unfinished leaves no file behind.
pub struct Writer {
    path: PathBuf,
    table: Table,
    partial: Partial,
}

impl Writer {
    /// Starts a file in the format that its name ends in. It never replaces one that holds data.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let format = Format::of(path).ok_or_else(|| Error::UnknownFormat(path.to_owned()))?;
        claim(path)?;
        let partial = Partial(layout::with_suffix(path, layout::PARTIAL_SUFFIX));
        let file = create_private(&partial.0).map_err(at(path))?;
        let table = match format {
            Format::Parquet => Table::Parquet(ParquetTable::new(file).map_err(at(path))?.into()),
            Format::Csv => Table::Csv(CsvTable::new(file).map_err(at(path))?.into()),
        };
        Ok(Self { path: path.to_owned(), table, partial })
    }

    /// Adds a row.
    pub fn push(&mut self, gpu: &Gpu, sample: &Sample) -> Result<(), Error> {
        match &mut self.table {
            Table::Parquet(table) => table.push(gpu, sample),
            Table::Csv(table) => table.push(gpu, sample),
        }
        .map_err(at(&self.path))
    }

    /// Stores the metadata, waits for the disk, and gives the file its name.
    pub fn finish(self, metadata: &Metadata) -> Result<(), Error> {
        self.finish_after(metadata, || Ok(()))
    }

    /// Like [`Self::finish`], but calls `announce` while the whole file is still `NAME.partial`.
    /// If that fails, the file is dropped.
    pub fn finish_after(
        self,
        metadata: &Metadata,
        announce: impl FnOnce() -> io::Result<()>,
    ) -> Result<(), Error> {
        let Self { path, table, partial } = self;
        claim(&path)?;
        let close = || -> io::Result<()> {
            let json = serde_json::to_string(metadata)?;
            let file = match table {
                Table::Parquet(table) => table.finish(json)?,
                Table::Csv(table) => {
                    let file = table.finish()?;
                    writeln!(create_private(&layout::sidecar(&path))?, "{json}")?;
                    file
                }
            };
            file.sync_all()?;
            announce()?;
            fs::rename(&partial.0, &path)
        };
        close().map_err(at(&path))
    }
}
