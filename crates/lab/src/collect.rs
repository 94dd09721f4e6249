//! Records a plan's runs on a GPU, and accounts for each.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::calibration::{self, Gate};
use crate::error::Error;
use crate::ledger::{self, LEDGER, Outcome, Status};
use crate::options::CollectOptions;
use crate::plan::Plan;
use crate::progress::Progress;
use crate::recorder::RunRecorder;
use crate::{nsight, redteam, wide};

/// What one call of [`collect`] did.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Collection {
    /// The runs that it tried.
    pub outcomes: Vec<Outcome>,
    /// The runs of the plan that still have no recording.
    pub remaining: usize,
    /// The per-kernel profiles that it tried.
    pub profiles: Vec<Outcome>,
}

/// Records the runs in `corpus` that have no recording yet, and then takes the missing profiles.
pub fn collect(
    corpus: &Path,
    options: &CollectOptions,
    progress: &mut dyn FnMut(Progress),
) -> Result<Collection, Error> {
    let deadline = options.budget.map(|budget| Instant::now() + budget);
    let mut plan = Plan::open(corpus)?;
    redteam::approve(&mut plan, corpus, options)?;
    let profiled = nsight::choose(&plan, options)?;
    let outcomes = record(&plan, corpus, options, deadline, progress)?;
    // The recorder is gone by now, since a card's counters serve one profiler at a time.
    let profiles = nsight::profile(&profiled, corpus, options, deadline, progress)?;
    Ok(Collection { outcomes, remaining: plan.waiting(corpus).len(), profiles })
}

fn record(
    plan: &Plan,
    corpus: &Path,
    options: &CollectOptions,
    deadline: Option<Instant>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Vec<Outcome>, Error> {
    let (waiting, mut outcomes) = (plan.waiting(corpus), Vec::new());
    if waiting.is_empty() || redteam::is_scored(corpus) {
        return Ok(outcomes);
    }
    if plan.wide {
        return wide::record(plan, corpus, options, deadline, progress);
    }
    let (mut recorder, calibration) = open_gate(plan, corpus, options, progress)?;
    let mut prepared = 0;
    for (number, run) in waiting.iter().enumerate() {
        let end = Instant::now() + Duration::from_secs_f64(plan.estimated_seconds(run));
        if deadline.is_some_and(|deadline| end > deadline) {
            break;
        }
        progress(Progress::Recording(run));
        let terms = plan.terms_of(run);
        if terms.grouped && number >= prepared {
            let sharing = waiting[number..].iter().take_while(|run| !run.workload.runs_alone());
            prepared = number + recorder.prepare(&Vec::from_iter(sharing.copied()))?;
        }
        let (lack, path) = (run.workload.lack(recorder.cards().len()), run.path(corpus));
        let answer = match lack.clone() {
            Some(lack) => Err(lack),
            None => recorder.record(&terms, run, corpus)?,
        };
        let mut outcome = Outcome::now(run, &recorder.card.gpu, answer.map(|()| path.as_path()))?;
        outcome.status = lack.map_or(outcome.status, |_| Status::Skipped);
        outcome.calibration.clone_from(&calibration);
        ledger::append(&corpus.join(LEDGER), &outcome)?;
        progress(Progress::Recorded(&outcome));
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

/// The recorder, and the hash of the calibration that gates this collection.
fn open_gate(
    plan: &Plan,
    corpus: &Path,
    options: &CollectOptions,
    progress: &mut dyn FnMut(Progress),
) -> Result<(RunRecorder, Option<String>), Error> {
    let recorder = if options.calibrate {
        let (calibration, recorder) = calibration::take(plan, corpus, options)?;
        progress(Progress::Calibrated(&calibration));
        recorder
    } else {
        RunRecorder::set_up(options)?
    };
    let reason = match Gate::find(plan, corpus, &recorder)? {
        Gate::Open(hash) => return Ok((recorder, Some(hash))),
        Gate::Shut(reason) if !options.ungated => {
            return Err(Error::Invalid(format!(
                "{reason}. Calibrate again, or give --ungated to record all the same."
            )));
        }
        Gate::Shut(reason) | Gate::Absent(reason) => reason,
    };
    progress(Progress::Ungated(&reason));
    Ok((recorder, None))
}
