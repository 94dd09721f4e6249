//! Reads a whole log into memory, in a form that is easy to compare.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use arrow_array::{ArrayRef, RecordBatch};
use gpuwarden_trace::read::{self, Error, Options, Source, Summary};
use gpuwarden_trace::{GpuStream, Sample, Signal};
use parquet::arrow::ArrowWriter;

#[derive(Debug)]
pub(crate) struct Log {
    pub(crate) summary: Summary,
    pub(crate) tracks: Vec<GpuStream>,
    /// The samples of each track.
    pub(crate) samples: Vec<Vec<Sample>>,
}

impl Log {
    pub(crate) fn of_source(source: &Source, options: &Options) -> Result<Self, Error> {
        let (mut tracks, mut samples) = (Vec::new(), Vec::new());
        let summary = source.read(options, &mut |track, sample| {
            assert!(track.number <= tracks.len(), "track {} came early", track.number);
            if track.number == tracks.len() {
                tracks.push(track.clone());
                samples.push(Vec::new());
            }
            samples[track.number].push(sample.clone());
            ControlFlow::Continue(())
        })?;
        Ok(Self { summary, tracks, samples })
    }

    pub(crate) fn of_path(path: &Path, options: &Options) -> Result<Self, Error> {
        let sources = read::discover(path)?;
        assert_eq!(sources.len(), 1);
        Self::of_source(&sources[0], options)
    }

    /// The first GPU's readings of `signal`, one for each sample.
    pub(crate) fn column(&self, signal: Signal) -> Vec<Option<f64>> {
        self.samples[0].iter().map(|sample| sample.get(signal)).collect()
    }

    /// The first GPU's readings of `signal`, without the missing ones.
    pub(crate) fn values(&self, signal: Signal) -> Vec<f64> {
        self.column(signal).into_iter().flatten().collect()
    }

    /// Each GPU's readings of `signal`, without the missing ones.
    pub(crate) fn by_gpu(&self, signal: Signal) -> Vec<Vec<f64>> {
        let values = |samples: &Vec<Sample>| samples.iter().filter_map(|s| s.get(signal)).collect();
        self.samples.iter().map(values).collect()
    }

    /// The first GPU's times, from its first sample.
    pub(crate) fn offsets_ms(&self) -> Vec<i64> {
        let start_ns = self.samples[0][0].time_ns;
        self.samples[0].iter().map(|sample| (sample.time_ns - start_ns) / 1_000_000).collect()
    }

    pub(crate) fn start(&self) -> String {
        gpuwarden_trace::format_time(self.samples[0][0].time_ns)
    }

    /// The rows and the values that were dropped.
    pub(crate) fn dropped(&self) -> (u64, u64) {
        (self.summary.dropped_rows, self.summary.dropped_values)
    }

    #[track_caller]
    pub(crate) fn assert_warns(&self, words: &str) {
        assert_says(&self.summary.warnings.join("\n"), words);
    }
}

pub(crate) fn try_read(bytes: impl AsRef<[u8]>, options: &Options) -> Result<Log, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Log::of_path(file.path(), options)
}

#[track_caller]
pub(crate) fn read(bytes: impl AsRef<[u8]>) -> Log {
    try_read(bytes, &Options::default()).unwrap()
}

#[track_caller]
pub(crate) fn assert_refused(bytes: impl AsRef<[u8]>, words: &str) -> Error {
    let error = try_read(bytes, &Options::default()).map(|log| log.summary).unwrap_err();
    assert_says(&error.to_string(), words);
    error
}

#[track_caller]
pub(crate) fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "no {words:?} in {message:?}");
}

pub(crate) fn columns(names: &str) -> Options {
    Options { columns: Some(names.split(',').map(String::from).collect()), ..Options::default() }
}

/// A log in the manner of another tool. Each was written for these tests.
pub(crate) fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/logs").join(name)).unwrap()
}

/// A Parquet file as another program would write it.
pub(crate) fn parquet_of<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    let (batch, mut file) = (RecordBatch::try_from_iter(columns).unwrap(), Vec::new());
    let mut writer = ArrowWriter::try_new(&mut file, batch.schema(), None).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
    file
}
