//! Crash-safe recording. An unclosed Parquet file is unreadable, so live data goes to disk as a
//! row of small closed files.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Error, Format, Writer, at, claim};
use crate::{Gpu, Metadata, Sample, layout, read};

const SEGMENT: Duration = Duration::from_secs(5);
/// How late a sample can reach the recorder and still be joined in time order. A burst arrives
/// whole, after the slower readings that it overlaps.
const REORDER_NS: i64 = 30_000_000_000;
const REORDER_EVERY_ROWS: usize = 1 << 14;

/// Records to a folder of segments, or to one file whose segments lie beside it until the end.
pub struct Recorder {
    folder: PathBuf,
    file: Option<PathBuf>,
    /// What every segment repeats, so that each one stands alone.
    header: Metadata,
    pending: Metadata,
    open: Option<Writer>,
    opened: Instant,
    segments: u64,
}

impl Recorder {
    /// Starts a recording: one file if `path` ends in `.parquet` or `.csv`, or else a folder.
    pub fn create(path: &Path, header: Metadata) -> Result<Self, Error> {
        let file = Format::of(path).map(|_| path.to_owned());
        let folder = match &file {
            Some(file) => claim(file).map(|()| layout::segment_folder(file))?,
            None => path.to_owned(),
        };
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        let mut entries = fs::read_dir(&folder).map_err(at(&folder))?.flatten();
        if entries.any(|entry| layout::segment_number(&entry.path()).is_some()) {
            return Err(Error::Exists(folder));
        }
        let pending = header.clone();
        Ok(Self { folder, file, header, pending, open: None, opened: Instant::now(), segments: 0 })
    }

    /// Adds a row.
    pub fn push(&mut self, gpu: &Gpu, sample: &Sample) -> Result<(), Error> {
        let writer = match self.open.take() {
            Some(writer) => writer,
            None => self.next_segment()?,
        };
        self.open.insert(writer).push(gpu, sample)
    }

    /// The metadata that the current segment will carry.
    pub fn metadata(&mut self) -> &mut Metadata {
        &mut self.pending
    }

    /// Closes the current segment if it is due. Call it about once a second, rows or not.
    pub fn checkpoint(&mut self) -> Result<(), Error> {
        if self.opened.elapsed() >= SEGMENT { self.close_segment() } else { Ok(()) }
    }

    /// Closes the last segment and, for a one-file recording, joins them all.
    pub fn finish(mut self) -> Result<(), Error> {
        self.close_segment()?;
        let Some(file) = self.file.clone() else { return Ok(()) };
        if self.segments > 0 {
            join(&self.folder, &file).map_err(|cause| Error::Unjoined {
                segments: self.folder.clone(),
                cause: cause.to_string(),
            })?;
        }
        for number in 0..self.segments {
            let segment = self.folder.join(layout::segment_name(number));
            fs::remove_file(&segment).map_err(at(&segment))?;
        }
        Ok(())
    }

    fn next_segment(&self) -> Result<Writer, Error> {
        Writer::create(&self.folder.join(layout::segment_name(self.segments)))
    }

    fn close_segment(&mut self) -> Result<(), Error> {
        self.opened = Instant::now();
        let writer = match self.open.take() {
            Some(writer) => writer,
            None if self.segments > 0 && self.pending != self.header => self.next_segment()?,
            None => return Ok(()),
        };
        writer.finish(&std::mem::replace(&mut self.pending, self.header.clone()))?;
        self.segments += 1;
        Ok(())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.open = None;
        if self.file.is_some() {
            // This fails, as it should, while the folder holds segments.
            let _ = fs::remove_dir(&self.folder);
        }
    }
}

fn join(folder: &Path, file: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let mut writer = Writer::create(file)?;
    let mut gpus: Vec<Gpu> = Vec::new();
    let mut waiting: Vec<(usize, Sample)> = Vec::new();
    let mut release = |waiting: &mut Vec<(usize, Sample)>, gpus: &[Gpu], until_ns: i64| {
        waiting.sort_by_key(|(_, sample)| sample.time_ns);
        let ready = waiting.partition_point(|(_, sample)| sample.time_ns <= until_ns);
        waiting.drain(..ready).try_for_each(|(gpu, sample)| writer.push(&gpus[gpu], &sample))
    };
    let source = read::discover(folder)?.into_iter().next().ok_or("the segments are gone")?;
    let (mut rows, mut written) = (0, Ok(()));
    let summary = source.read(&read::Options::default(), &mut |track, sample| {
        if track.number == gpus.len() {
            gpus.push(track.gpu.clone());
        }
        waiting.push((track.number, sample.clone()));
        rows += 1;
        if rows % REORDER_EVERY_ROWS == 0 {
            written = release(&mut waiting, &gpus, sample.time_ns - REORDER_NS);
        }
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written?;
    if let Some(warning) = summary.warnings.first() {
        return Err(warning.as_str().into());
    }
    release(&mut waiting, &gpus, i64::MAX)?;
    Ok(writer.finish(&summary.metadata)?)
}
