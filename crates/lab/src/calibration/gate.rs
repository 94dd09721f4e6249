//! Ties a calibration to one machine, its software, and the runs of one collection.

use std::collections::BTreeMap;
use std::path::Path;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Support;
use crate::catalogue;
use crate::digest::sha256;
use crate::error::Error;
use crate::ledger::{self, CALIBRATIONS};
use crate::plan::Plan;
use crate::recorder::RunRecorder;

pub(super) const FORMAT: u32 = 1;
const FRESH: TimeDelta = TimeDelta::hours(1);

/// Hashes of all that must be the same at the collection.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Binding {
    machine: String,
    software: String,
    plan: String,
    runs: String,
}

/// What a gate needs of a stored calibration.
#[derive(Deserialize)]
struct Stored {
    time: String,
    result: Support,
    binding: Binding,
}

/// Whether a collection may count as calibrated.
pub(crate) enum Gate {
    /// By the calibration of this hash.
    Open(String),
    /// Its calibration did not pass.
    Shut(String),
    /// It has none, for this reason.
    Absent(String),
}

pub(super) fn cards_in_use(plan: &Plan, corpus: &Path, recorder: &RunRecorder) -> usize {
    let is_shared = plan.waiting(corpus).iter().any(|run| run.workload.is_multi_gpu());
    if is_shared { recorder.cards().len() } else { 1 }
}

impl Binding {
    pub(super) fn of(plan: &Plan, corpus: &Path, recorder: &RunRecorder) -> Result<Self, Error> {
        let header = recorder.header();
        let cards = recorder.cards().iter().take(cards_in_use(plan, corpus, recorder));
        let cards = Vec::from_iter(cards.map(|card| [&card.gpu.uuid, &card.gpu.name]));
        let software =
            json!([header.driver, header.software, catalogue::sha256(), recorder.uses_gpm]);
        let runs = Vec::from_iter(plan.waiting(corpus).into_iter().map(|run| run.name()));
        Ok(Self {
            machine: sha256(json!([header.host, cards]).to_string()),
            software: sha256(software.to_string()),
            plan: Plan::sha256(corpus)?,
            runs: sha256(runs.join("\n")),
        })
    }
}

impl Gate {
    /// Only the latest calibration counts.
    pub(crate) fn find(plan: &Plan, corpus: &Path, recorder: &RunRecorder) -> Result<Self, Error> {
        Ok(match stored(corpus)?.pop() {
            Some((hash, last)) => {
                last.gate(hash, &Binding::of(plan, corpus, recorder)?, Utc::now())
            }
            None => Self::Absent("there is no calibration".to_owned()),
        })
    }
}

impl Stored {
    fn gate(&self, hash: String, present: &Binding, now: DateTime<Utc>) -> Gate {
        let age = DateTime::parse_from_rfc3339(&self.time).map(|time| now - time.to_utc());
        let differences = [
            (self.binding.machine != present.machine, "is of another machine or GPU"),
            (self.binding.software != present.software, "is of other software or flags"),
            (self.binding.plan != present.plan, "is of another plan"),
            (self.binding.runs != present.runs, "was used by an earlier collection"),
            (!age.is_ok_and(|age| age.abs() <= FRESH), "is over an hour old"),
        ];
        match differences.iter().find(|difference| difference.0) {
            Some((_, how)) => Gate::Absent(format!("the last calibration {how}")),
            None if self.result.passes() => Gate::Open(hash),
            None => Gate::Shut(format!("the calibration's result is: {}", self.result.name())),
        }
    }
}

/// By their hashes, the calibrations that passed for the plan that is in `corpus` now.
pub(crate) fn passed(corpus: &Path) -> Result<BTreeMap<String, Support>, Error> {
    let plan = Plan::sha256(corpus)?;
    let all = stored(corpus)?.into_iter();
    let passed = all.filter(|(_, own)| own.result.passes() && own.binding.plan == plan);
    Ok(passed.map(|(hash, own)| (hash, own.result)).collect())
}

/// Oldest first, each after its hash.
fn stored(corpus: &Path) -> Result<Vec<(String, Stored)>, Error> {
    let path = corpus.join(CALIBRATIONS);
    let lines = ledger::versioned(&path, "calibration", FORMAT)?;
    let hashed = |(line, stored)| (sha256(line), stored);
    ledger::entries(&path, &lines).map(|entry| entry.map(hashed)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a collection makes of the fixture, which a fake card gave, some minutes later and after an edit.
    fn gate(minutes: i64, edit: fn(&mut Binding)) -> String {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1");
        let [(hash, last), (_, mut same)] = [0, 1].map(|_| stored(&folder).unwrap().remove(0));
        let now = DateTime::parse_from_rfc3339(&last.time).unwrap() + TimeDelta::minutes(minutes);
        edit(&mut same.binding);
        match last.gate(hash, &same.binding, now.to_utc()) {
            Gate::Open(_) => "open".to_owned(),
            Gate::Shut(reason) | Gate::Absent(reason) => reason,
        }
    }

    #[test]
    fn a_calibration_holds_for_an_hour_and_only_while_nothing_changes() {
        assert_eq!(gate(59, |_| ()), "open");
        assert!(gate(61, |_| ()).ends_with("over an hour old"));
        assert!(gate(0, |binding| binding.machine.clear()).contains("another machine"));
        assert!(gate(0, |binding| binding.software.clear()).contains("other software"));
        assert!(gate(0, |binding| binding.plan.clear()).contains("another plan"));
        assert!(gate(0, |binding| binding.runs.clear()).contains("earlier collection"));
    }
}
