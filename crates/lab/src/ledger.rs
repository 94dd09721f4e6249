//! Files of JSON lines that only grow.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use gpuwarden_trace::{Gpu, format_time, now_ns};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::digest::{file_sha256, sha256};
use crate::error::{Error, at};
use crate::plan::Run;

pub(crate) const LEDGER: &str = "ledger.jsonl";
pub(crate) const CALIBRATIONS: &str = "calibrations.jsonl";
pub(crate) const OVERHEADS: &str = "overheads.jsonl";

/// What became of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// Its recording is in the corpus.
    Recorded,
    /// It was tried, and left no recording. The next collection tries it again.
    Failed,
    /// It needs a program, or more GPUs, than this machine has.
    Skipped,
}

/// A line of a ledger.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The run's name.
    pub run: String,
    /// What became of it.
    pub status: Status,
    /// Why it left no recording.
    pub reason: Option<String>,
    /// When it ended.
    pub time: String,
    /// The card.
    pub gpu_name: Option<String>,
    /// The hash of the file that it left.
    #[serde(default)]
    pub sha256: Option<String>,
    /// The hash of the calibration that gates it.
    #[serde(default)]
    pub calibration: Option<String>,
    /// For a per-kernel profile, how much longer its steps took under the profiler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slowdown_pct: Option<f64>,
    /// For a per-kernel profile, the steps that it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<u32>,
}

impl Outcome {
    /// A run that has just ended, with the file that it left or the reason why it left none.
    pub(crate) fn now(run: &Run, gpu: &Gpu, left: Result<&Path, String>) -> Result<Self, Error> {
        Ok(Self {
            run: run.name().to_owned(),
            status: if left.is_ok() { Status::Recorded } else { Status::Failed },
            time: format_time(now_ns()),
            gpu_name: gpu.name.clone(),
            sha256: left.as_ref().ok().map(|path| file_sha256(path)).transpose()?,
            reason: left.err(),
            calibration: None,
            slowdown_pct: None,
            steps: None,
        })
    }
}

/// Whether a file is one of these, and so no log.
pub(crate) fn is_bookkeeping(path: &Path) -> bool {
    [LEDGER, CALIBRATIONS, OVERHEADS].iter().any(|name| path.ends_with(name))
}

/// The outcomes in a folder's ledger, oldest first.
pub(crate) fn outcomes(folder: &Path) -> Result<Vec<Outcome>, Error> {
    let path = folder.join(LEDGER);
    entries(&path, &lines(&path)?).map(|entry| Ok(entry?.1)).collect()
}

/// Each line, with what it holds. One that a crash cut short is passed over, and other damage is an error.
pub(crate) fn entries<'a, T: DeserializeOwned>(
    path: &Path,
    lines: &'a [String],
) -> impl Iterator<Item = Result<(&'a str, T), Error>> {
    (1..).zip(lines).filter_map(move |(number, line)| match serde_json::from_str(line) {
        Ok(entry) => Some(Ok((line.as_str(), entry))),
        Err(error) if error.is_eof() => None,
        Err(error) => Some(Err(at(path)(format!("entry {number}: {error}")))),
    })
}

/// A file that is not there has none.
pub(crate) fn lines(path: &Path) -> Result<Vec<String>, Error> {
    Ok(encoding_rs::UTF_8.decode(&contents(path)?).0.lines().map(str::to_owned).collect())
}

/// The same, unless one has a later format than this.
pub(crate) fn versioned(path: &Path, kind: &str, latest: u32) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let lines = lines(path)?;
    let formats = lines.iter().filter_map(|line| serde_json::from_str(line).ok());
    match formats.map(|Version { format }| format).find(|&format| format > latest) {
        Some(format) => Err(at(path)(format!("{kind} format {format} needs a newer gpuwarden"))),
        None => Ok(lines),
    }
}

fn contents(path: &Path) -> Result<Vec<u8>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        other => other.map_err(at(path)),
    }
}

/// Adds a line, and returns its hash.
pub(crate) fn append(path: &Path, entry: &impl Serialize) -> Result<String, Error> {
    let line = serde_json::to_string(entry).map_err(at(path))?;
    let is_torn = contents(path)?.last().is_some_and(|&last| last != b'\n');
    let text = format!("{}{line}\n", if is_torn { "\n" } else { "" });
    let file = fs::File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(at(path))?;
    Ok(sha256(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_outcome_is_passed_over_and_a_damaged_one_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let read = |text: String| {
            fs::write(folder.path().join(LEDGER), text).unwrap();
            outcomes(folder.path())
        };
        let line = r#"{"run":"a","status":"failed","reason":null,"time":"","slowdown_pct":1.5}"#;
        for cut in 0..line.len() {
            assert_eq!(read(format!("{}\n{line}\n", &line[..cut])).unwrap().len(), 1, "{cut}");
        }
        let error = read(format!("{line}\n{}\n", line.replace("failed", "fai"))).unwrap_err();
        assert!(error.to_string().contains("ledger.jsonl: entry 2: unknown variant"), "{error}");
    }
}
