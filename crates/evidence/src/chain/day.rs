//! When the writer ran, as one day's file of the log shows it.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;

use super::entry::{self, CHECKPOINT, MAX_LINE_BYTES, START};
use crate::tree;

/// A running writer adds an entry every minute, so a step longer than this is a jump of the clock.
const MAX_STEP_NS: i64 = 600 * 1_000_000_000;

/// What retention needs to know of one of the log's files.
#[derive(Default)]
pub(super) struct Day {
    pub(super) bytes: u64,
    pub(super) runs: Vec<Run>,
    pub(super) retention_s: Option<f64>,
}

/// Entries between which the writer ran, and its clock did not jump.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) start_ns: i64,
    pub(super) end_ns: i64,
    pub(super) is_restart: bool,
}

impl Run {
    /// A replay's times come from its recording, in which a long step is a gap and no wrong clock.
    pub(super) fn append_to(self, runs: &mut Vec<Self>, is_replay: bool) {
        let steps_ns = 0..=if is_replay { i64::MAX } else { MAX_STEP_NS };
        let follows = |last: &Self| steps_ns.contains(&self.start_ns.saturating_sub(last.end_ns));
        match runs.last_mut() {
            Some(last) if !self.is_restart && follows(last) => last.end_ns = self.end_ns,
            _ => runs.push(self),
        }
    }
}

impl Day {
    /// Checks no signatures: a year of them would stall the writer, and whoever can forge a time
    /// here can also delete the file.
    pub(super) fn read(path: &Path, is_replay: bool) -> std::io::Result<Self> {
        #[derive(Deserialize)]
        struct Line {
            entry: entry::Entry,
        }
        #[derive(Deserialize)]
        struct Setting {
            retention_s: Option<f64>,
        }
        let (mut day, mut file, mut text) =
            (Self::default(), BufReader::new(tree::open(path)?), Vec::new());
        while file.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut text)? > 0 {
            if let Ok(Line { entry }) = serde_json::from_slice(&text) {
                let (time_ns, is_restart) = (entry.time_ns, entry.kind == START);
                Run { start_ns: time_ns, end_ns: time_ns, is_restart }
                    .append_to(&mut day.runs, is_replay);
                if let Some(Ok(Setting { retention_s })) =
                    entry.body(START).or(entry.body(CHECKPOINT))
                {
                    day.retention_s = retention_s.or(day.retention_s);
                }
            }
            text.clear();
        }
        Ok(day)
    }
}
