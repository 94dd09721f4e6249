//! Stores samples as Parquet or CSV.
//!
//! [`Writer`] makes one file, which appears only once it is whole. [`Recorder`] is for live data:
//! it closes a segment every few seconds, so that a crash costs no more than those.

mod csv;
mod parquet;
mod recorder;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub use recorder::Recorder;

use self::csv::CsvTable;
pub use self::parquet::Columns;
use self::parquet::ParquetTable;
pub use crate::layout::METADATA_KEY;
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
    if fs::metadata(path).is_ok_and(|found| !found.is_file() || found.len() > 0) {
        return Err(Error::Exists(path.to_owned()));
    }
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(at(parent)))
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
        let file = File::create(&partial.0).map_err(at(path))?;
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
        let close = || -> io::Result<()> {
            let json = serde_json::to_string(metadata)?;
            let file = match table {
                Table::Parquet(table) => table.finish(json)?,
                Table::Csv(table) => {
                    let file = table.finish()?;
                    fs::write(layout::sidecar(&path), json + "\n")?;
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
