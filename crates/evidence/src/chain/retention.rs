//! Deletes a log's oldest days, and leaves a signed record that it did.
//!
//! The system's clock alone cannot say that a day is old: one start with a wrong date would delete
//! everything. So the log is a second witness. Its entries show for how long the writer has run
//! since that day, and time that passed in a jump or a stop is believed only in step with that.

use std::fs;
use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::Writer;
use super::day::{Day, Run};
use super::entry::{self, CHECKPOINT, Head, Parsed};
use crate::error::{Error, at};
use crate::tree::{self, folder_of};

/// Each second of running confirms this many seconds of the clock. A machine that is on for a
/// quarter of each day then keeps up, and an hour with a wrong clock ages the log by four hours.
const CATCH_UP: i64 = 4;

/// A day that retention has deleted.
#[derive(Debug)]
#[non_exhaustive]
pub struct Deleted {
    /// The time of its last entry.
    pub end_ns: i64,
    /// How many entries it had.
    pub entries: u64,
    /// How many files they vouched for.
    pub files: u64,
}

#[derive(Serialize)]
struct Checkpoint {
    #[serde(flatten)]
    head: Head,
    retention_s: f64,
}

impl Writer {
    /// The `retention_s` of the latest `start` or `checkpoint` entry.
    pub fn retention(&mut self) -> Result<Option<Duration>, Error> {
        for path in self.place.files()?.iter().rev() {
            if let Some(seconds) = self.day(path)?.retention_s {
                return Ok(Duration::try_from_secs_f64(seconds).ok());
            }
        }
        Ok(None)
    }

    /// Deletes the log's oldest day, with the files that it vouches for, if all of it is older than
    /// `retention`. The checkpoint comes first, so a crash on the way leaves a log that verifies.
    pub fn prune(&mut self, now_ns: i64, retention: Duration) -> Result<Option<Deleted>, Error> {
        let files = self.place.files()?;
        let [oldest, _, ..] = &files[..] else { return Ok(None) };
        let Some(last) = self.day(oldest)?.runs.last().copied() else { return Ok(None) };
        let mut runs = vec![Run { start_ns: last.end_ns, ..last }];
        for path in &files[1..] {
            let is_replay = self.is_replay;
            self.day(path)?.runs.iter().for_each(|run| run.append_to(&mut runs, is_replay));
        }
        if u128::from(age_ns(last.end_ns, &runs, now_ns).unsigned_abs()) <= retention.as_nanos() {
            return Ok(None);
        }
        self.delete(oldest, now_ns, retention)
    }

    fn delete(
        &mut self,
        path: &Path,
        now_ns: i64,
        retention: Duration,
    ) -> Result<Option<Deleted>, Error> {
        let (mut deleted, mut last) = (Deleted { end_ns: 0, entries: 0, files: 0 }, None);
        let mut vouched = Vec::new();
        entry::for_each(path, tree::open(path), |parsed, _| {
            if let Parsed::Signed(entry, head) = parsed {
                vouched.extend(entry.vouched().filter(|_| entry.log == self.place.name));
                (deleted.end_ns, last) = (entry.time_ns, Some(head));
                deleted.entries += 1;
            }
            ControlFlow::Continue(())
        })?;
        let Some(head) = last else { return Ok(None) };
        self.append(
            now_ns,
            CHECKPOINT,
            &Checkpoint { head, retention_s: retention.as_secs_f64() },
        )?;
        let is_own = |name: &&String| name.split('/').nth(1) == Some(&self.place.name);
        for name in vouched.iter().map(|file| &file.path).filter(is_own) {
            let file = self.place.root.join(name);
            match fs::remove_file(&file) {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(at(&file)(error))?,
                // This fails, as it should, while the folder holds more.
                _ => _ = fs::remove_dir(folder_of(&file)),
            }
            deleted.files += 1;
        }
        fs::remove_file(path).map_err(at(path))?;
        self.days.remove(path);
        Ok(Some(deleted))
    }

    /// A file is read again only if it has grown.
    fn day(&mut self, path: &Path) -> Result<&Day, Error> {
        let bytes = path.metadata().map_err(at(path))?.len();
        let day = self.days.entry(path.to_owned()).or_default();
        if day.bytes != bytes {
            *day = Day { bytes, ..Day::read(path, self.is_replay).map_err(at(path))? };
        }
        Ok(day)
    }
}

/// How old a moment surely is, given the writer's runs since then.
fn age_ns(then_ns: i64, runs: &[Run], now_ns: i64) -> i64 {
    let (mut running_ns, mut confirmed_ns) = (0_i64, then_ns);
    for run in runs {
        let length_ns = run.end_ns.saturating_sub(run.start_ns);
        running_ns = running_ns.saturating_add(length_ns);
        let reach_ns = confirmed_ns.saturating_add(length_ns.saturating_mul(CATCH_UP));
        confirmed_ns = confirmed_ns.max(reach_ns.min(run.end_ns));
    }
    // The running time holds whatever the dates are, so a day dated in the future expires too.
    running_ns.max(confirmed_ns.min(now_ns).saturating_sub(then_ns))
}
