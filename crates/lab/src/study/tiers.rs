//! What each tier of signals finds, beside what reading it costs the job.

use std::collections::BTreeSet;

use gpuwarden_learn::{Proportion, quantile};
use gpuwarden_trace::Tier;
use serde::Serialize;

use super::design::PROFILED;
use super::inputs::Signals;
use super::run_data::RunData;
use super::task::Task;
use super::trial::Trial;
use crate::error::Error;
use crate::overhead::{Overhead, Slowdown};

/// One tier alone, on the runs that have a per-kernel profile, with families held out.
#[derive(Debug, Serialize)]
pub(super) struct TierRow {
    pub(super) tier: &'static str,
    /// While it is read. For kernels it is the median run's, within the least and the most.
    pub(super) slowdown: Option<Slowdown>,
    pub(super) training_recall: Proportion,
    pub(super) false_accusations: Proportion,
    pub(super) auc: Option<f64>,
    pub(super) binary: Proportion,
    pub(super) all_classes: Option<Proportion>,
}

/// The overheads that were measured beside these runs.
pub(super) fn overheads(runs: &[RunData]) -> Result<Vec<Overhead>, Error> {
    let mut all = Vec::new();
    for folder in BTreeSet::from_iter(runs.iter().map(RunData::folder)) {
        all.extend(Overhead::stored(&folder)?);
    }
    Ok(all)
}

pub(super) fn rows(trials: &[Trial], runs: &[RunData], overheads: &[Overhead]) -> Vec<TierRow> {
    let profiled = || runs.iter().filter_map(|run| run.kernels.as_ref()?.slowdown_pct);
    let kernels = quantile(profiled(), 0.5).map(|pct| Slowdown {
        pct,
        interval_pct: quantile(profiled(), 0.0).zip(quantile(profiled(), 1.0)).map(Into::into),
        estimates: profiled().count(),
    });
    let tiers = [
        (Signals::Basic, Overhead::slowdown(overheads, Tier::Basic)),
        (Signals::Profiling, Overhead::slowdown(overheads, Tier::Profiling)),
        (Signals::Burst, Overhead::slowdown(overheads, Tier::Burst)),
        (Signals::Kernels, kernels),
    ];
    let row = |(signals, slowdown): (Signals, _)| {
        let score = |task: Task| {
            let is_it = |trial: &&Trial| {
                (trial.cohort, trial.setup.signals, trial.setup.task) == (PROFILED, signals, task)
            };
            trials.iter().find(is_it).map(|trial| &trial.score)
        };
        let binary = score(Task::Binary)?;
        Some(TierRow {
            tier: signals.name(),
            slowdown,
            training_recall: binary.training_recall,
            false_accusations: binary.false_accusations,
            auc: binary.auc,
            binary: binary.accuracy,
            all_classes: score(Task::AllClasses).map(|score| score.accuracy),
        })
    };
    tiers.into_iter().filter_map(row).collect()
}
