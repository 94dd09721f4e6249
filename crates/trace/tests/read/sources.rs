//! Compression, folders, progress and stopping early.

use std::fs;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpuwarden_trace::Signal::GpuUtilization;
use gpuwarden_trace::read::{self, Options, Source};

use crate::saved::{CLEAN, assert_reads_as_clean};
use crate::support::{Log, assert_refused, assert_says, read};

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 0).unwrap()
}

fn long_log() -> String {
    (0..50_000)
        .fold("time,gpu_util\n".to_owned(), |log, row| log + &format!("{row},{}\n", row % 101))
}

#[test]
fn compressed_once_twice_or_in_appended_parts() {
    let (start, end) = CLEAN.as_bytes().split_at(100);
    for compress in [gzip, zstd] {
        assert_reads_as_clean(compress(CLEAN.as_bytes()));
        assert_reads_as_clean(compress(&gzip(CLEAN.as_bytes())));
        assert_reads_as_clean([compress(start), compress(end)].concat());
    }
}

#[test]
fn compressed_data_that_breaks_off_keeps_the_rows_before() {
    let whole = read(long_log()).values(GpuUtilization);
    for compress in [gzip, zstd] {
        let packed = compress(long_log().as_bytes());
        let log = read(&packed[..packed.len() * 3 / 4]);
        assert!(log.summary.samples > 10_000 && whole.starts_with(&log.values(GpuUtilization)));
        log.assert_warns("damaged or cut short");
        assert_refused(&packed[..12], "damaged or cut short");
    }
}

#[test]
fn progress_counts_up_to_the_stored_size() {
    let source = Source::from_bytes("log", gzip(long_log().as_bytes()).leak());
    let progress = Arc::new(AtomicU64::new(0));
    Log::of_source(
        &source,
        &Options { progress: Some(Arc::clone(&progress)), ..Options::default() },
    )
    .unwrap();
    assert_eq!(Some(progress.load(Ordering::Relaxed)), source.size_bytes());
}

#[test]
fn the_first_sample_comes_before_the_log_is_consumed() {
    let source = Source::from_bytes("log", long_log().repeat(8).leak().as_bytes());
    let progress = Arc::new(AtomicU64::new(0));
    let options = Options { progress: Some(Arc::clone(&progress)), ..Options::default() };
    let summary = source.read(&options, &mut |_, _| ControlFlow::Break(())).unwrap();
    assert_eq!(summary.samples, 1);
    assert!(progress.load(Ordering::Relaxed) * 4 < source.size_bytes().unwrap());
}

#[test]
fn a_folder_gives_each_file_once_in_name_order() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    for name in ["c.csv", "b/inner.log", "a.csv", ".hidden", "d.csv.partial", "notes.md"] {
        fs::write(folder.path().join(name), CLEAN).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), folder.path().join("b/loop")).unwrap();

    let sources = read::discover(folder.path()).unwrap();
    let expected =
        ["a.csv", "b/inner.log", "c.csv", "notes.md"].map(|name| folder.path().join(name));
    assert!(
        sources.iter().map(Source::name).eq(expected.iter().map(|path| path.to_str().unwrap()))
    );
    assert!(!sources.iter().any(Source::is_named));
    assert_eq!(Log::of_source(&sources[1], &Options::default()).unwrap().summary.samples, 6);
    assert!(Log::of_source(&sources[3], &Options::default()).unwrap_err().is_unrecognised());
}

#[test]
fn an_empty_folder_and_a_missing_file_are_named() {
    let folder = tempfile::tempdir().unwrap();
    assert_says(&read::discover(folder.path()).unwrap_err().to_string(), "holds no logs");
    let error = read::discover(&folder.path().join("gone.csv")).unwrap_err();
    assert_says(&error.to_string(), "gone.csv: no such file");
}
