//! Checks that a machine's counters follow known work, before its recordings are trusted.
//!
//! `sweep` runs the known work, `check` grades each counter against it, and `support` sums the grades
//! up. `sampler` times the polling. `gate` lets a collection start only on a fresh calibration that passed.

mod check;
mod gate;
mod sampler;
mod support;
mod sweep;

use std::collections::BTreeMap;
use std::path::Path;

use gpuwarden_trace::{format_time, now_ns};
use serde::Serialize;

pub use self::check::{Check, Grade};
use self::gate::{Binding, FORMAT};
pub(crate) use self::gate::{Gate, passed};
pub use self::sampler::Pace;
pub use self::support::Support;
use crate::error::Error;
use crate::ledger::{self, CALIBRATIONS};
use crate::options::CollectOptions;
use crate::plan::Plan;
use crate::recorder::RunRecorder;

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

/// Returns the recorder too, so that a collection need not start Python again.
pub(crate) fn take(
    plan: &Plan,
    corpus: &Path,
    options: &CollectOptions,
) -> Result<(Calibration, RunRecorder), Error> {
    let sampler = sampler::measure(&options.probe)?;
    let mut recorder = RunRecorder::set_up(options)?;
    let is_shared = gate::cards_in_use(plan, corpus, &recorder) > 1;
    let (result, cause, checks) = match sweep::checks(&mut recorder, plan.seed, is_shared)? {
        Ok(checks) => (Support::of(&checks), None, checks),
        Err((result, cause)) => (result, Some(cause), Vec::new()),
    };
    let header = recorder.header();
    let calibration = Calibration {
        format: FORMAT,
        time: format_time(now_ns()),
        result,
        cause,
        gpu_name: recorder.card.gpu.name.clone(),
        driver: header.driver,
        software: header.software,
        binding: Binding::of(plan, corpus, &recorder)?,
        checks,
        sampler,
    };
    ledger::append(&corpus.join(CALIBRATIONS), &calibration)?;
    Ok((calibration, recorder))
}
