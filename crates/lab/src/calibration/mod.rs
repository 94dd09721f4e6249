//! Checks that a machine's counters follow known work, before its recordings are trusted.

mod check;
mod gate;
mod sampler;
mod sweep;

use std::collections::BTreeMap;
use std::path::Path;

use gpuwarden_trace::{format_time, now_ns};
use serde::{Deserialize, Serialize};

pub use self::check::{Check, Grade};
use self::gate::Binding;
pub(crate) use self::gate::{Gate, passed};
pub use self::sampler::Pace;
use crate::bench::RunRecorder;
use crate::error::Error;
use crate::ledger::{self, CALIBRATIONS};
use crate::options::CollectOptions;
use crate::plan::Plan;

const FORMAT: u32 = 1;

/// How far a machine's readings can support a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Support {
    /// Every check passed.
    Supported,
    /// Some checks passed, and the others failed or lack their signal.
    PartiallySupported,
    /// No check could be made, or other work ran on the card.
    Inconclusive,
    /// No check passed, and at least one failed.
    NotSupported,
    /// The known work did not run, or the card could not be read.
    Failed,
}

impl Support {
    /// The words for it on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Supported => "supported",
            Self::PartiallySupported => "partially supported",
            Self::Inconclusive => "inconclusive",
            Self::NotSupported => "not supported",
            Self::Failed => "failed",
        }
    }

    fn passes(self) -> bool {
        matches!(self, Self::Supported | Self::PartiallySupported)
    }

    fn of(checks: &[Check]) -> Self {
        let count = |grade| checks.iter().filter(|check| check.grade == grade).count();
        match (count(Grade::Passed), count(Grade::Failed)) {
            (0, 0) => Self::Inconclusive,
            (0, _) => Self::NotSupported,
            (passed, _) if passed == checks.len() => Self::Supported,
            _ => Self::PartiallySupported,
        }
    }
}

/// A line of a corpus's `calibrations.jsonl`. A ledger names it by that line's hash.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Calibration {
    format: u32,
    time: String,
    /// What it found.
    pub result: Support,
    /// Why no check was made.
    pub cause: Option<String>,
    gpu_name: Option<String>,
    driver: Option<String>,
    software: BTreeMap<String, String>,
    binding: Binding,
    /// Each counter against its known work.
    pub checks: Vec<Check>,
    /// The sampler at several intervals.
    pub sampler: Vec<Pace>,
}

/// Calibrates this machine for the runs that `corpus` still lacks, and stores the result there.
pub fn calibrate(corpus: &Path, options: &CollectOptions) -> Result<Calibration, Error> {
    let plan = Plan::open(corpus)?;
    if plan.waiting(corpus).is_empty() {
        return Err(Error::Invalid(format!(
            "{}: every run is recorded, and a calibration gates only those that come after it.",
            corpus.display()
        )));
    }
    Ok(take(&plan, corpus, options)?.0)
}

/// Returns the bench too, so that a collection need not start Python again.
pub(crate) fn take(
    plan: &Plan,
    corpus: &Path,
    options: &CollectOptions,
) -> Result<(Calibration, RunRecorder), Error> {
    let sampler = sampler::measure(&options.probe)?;
    let mut bench = RunRecorder::set_up(options)?;
    let is_shared = gate::cards_in_use(plan, corpus, &bench) > 1;
    let (result, cause, checks) = match sweep::checks(&mut bench, plan.seed, is_shared)? {
        Ok(checks) => (Support::of(&checks), None, checks),
        Err((result, cause)) => (result, Some(cause), Vec::new()),
    };
    let header = bench.header();
    let calibration = Calibration {
        format: FORMAT,
        time: format_time(now_ns()),
        result,
        cause,
        gpu_name: bench.card.gpu.name.clone(),
        driver: header.driver,
        software: header.software,
        binding: Binding::of(plan, corpus, &bench)?,
        checks,
        sampler,
    };
    ledger::append(&corpus.join(CALIBRATIONS), &calibration)?;
    Ok((calibration, bench))
}
