//! Compares learners, splits, windows and signals on one dataset.
//!
//! Runs that have the same signals form a cohort. A trial is one learner's held-out predictions on
//! a cohort, scored with one verdict a run.
//!
//! `run_data` reads each run once, and `leak` refuses copies. `design` lists the trials of each
//! `cohort`. A `trial` fits on the `folds` of a `table` of `inputs`, and ends in a `score`.
//! `headline`, `tiers`, `explain` and `workloads` sum up, and `page` writes it all as HTML.

mod accounts;
mod cohort;
mod design;
mod explain;
mod fingerprint;
mod folds;
mod headline;
mod inputs;
mod leak;
mod page;
mod run_data;
mod score;
mod table;
mod task;
mod tiers;
mod trial;
mod workloads;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpuwarden_learn::Learner;
use rayon::prelude::*;
use serde::Serialize;

use self::accounts::RunStatus;
use self::cohort::Cohort;
use self::design::{MAIN, PUBLISHED};
use self::explain::{ConfusedPair, Importance};
pub use self::headline::Headline;
use self::inputs::{Meter, Signals};
use self::task::Task;
use self::tiers::TierRow;
use self::trial::{Question, Setup, Trial};
use self::workloads::{Expectation, Map, WorkloadSummary};
use crate::coverage::Coverage;
use crate::dataset::Dataset;
use crate::error::Error;
use crate::evaluate::{Evaluation, evaluate};
use crate::overhead::Overhead;

/// What to study.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The same runs and seed give the same study.
    pub seed: u64,
    /// Whether to read and score the sealed families, which should happen once.
    pub unseal: bool,
    /// The learners to compare.
    pub learners: Vec<Learner>,
    /// A wall meter's log, which is joined to the runs by time.
    pub meter: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self { seed: 0, unseal: false, learners: Learner::ALL.to_vec(), meter: None }
    }
}

/// Everything that a study found. It serialises as `docs/lab.md` describes.
#[derive(Debug, Serialize)]
pub struct Study {
    /// The detector's own scores.
    #[serde(flatten)]
    pub detector: Evaluation,
    /// The detector beside the published method, if enough runs have that method's signals.
    pub headlines: Vec<Headline>,
    seed: u64,
    sealed_runs: usize,
    runs: Vec<RunStatus>,
    cohorts: Vec<CohortSummary>,
    trials: Vec<Trial>,
    tiers: Vec<TierRow>,
    overheads: Vec<Overhead>,
    importance: Vec<Importance>,
    confused_pairs: Vec<ConfusedPair>,
    bottlenecks: Vec<Expectation>,
    map: Option<Map>,
    workloads: Vec<WorkloadSummary>,
}

/// A cohort's size and signals.
#[derive(Debug, Serialize)]
struct CohortSummary {
    name: &'static str,
    runs: usize,
    families: usize,
    signals: Vec<&'static str>,
}

impl Study {
    /// Runs every trial that `dataset` allows. `coverage` is what was enforced on it. Nothing is
    /// fitted on `tests`. `progress` hears how many trials are done, and of how many.
    pub fn run(
        dataset: &Dataset,
        coverage: &Coverage,
        tests: &Dataset,
        options: &Options,
        progress: impl Fn(usize, usize) + Sync,
    ) -> Result<Self, Error> {
        let Options { seed, unseal, .. } = *options;
        let meter = options.meter.as_deref().map(Meter::open).transpose()?;
        let runs = run_data::gather(dataset, tests, unseal, meter.as_ref())?;
        leak::check_copies(&runs)?;
        accounts::check_twins(&runs, coverage)?;
        let overheads = tiers::overheads(&runs)?;
        let parts = design::design(&runs, &options.learners)?;
        let cohorts = Vec::from_iter(parts.iter().map(|(cohort, _)| cohort));
        let named = |name: &str| cohorts.iter().find(|cohort| cohort.terms.name == name);
        if let Some(path) = options.meter.as_ref().filter(|_| named(design::METERED).is_none()) {
            return Err(Error::Invalid(format!(
                "{}: it covers too few runs. A meter must read at least every 5 s, in UTC.",
                path.display()
            )));
        }
        let detector = evaluate(dataset, tests, unseal, seed)?;
        let trials = run_trials(&parts, seed, progress)?;
        let importance =
            [Task::Binary, Task::AllClasses].map(|t| explain::importance(cohorts[0], t, seed));
        let is_reference = |Trial { setup, cohort, .. }: &&Trial| {
            (setup.question, setup.signals, setup.task, *cohort)
                == (Question::Ablations, Signals::All, Task::AllClasses, MAIN)
        };
        let reference = trials.iter().find(is_reference);
        let headlines = named(PUBLISHED).map(|runs| headline::headlines(&detector, runs, &trials));
        let names =
            [MAIN, design::BURSTS, design::LOGS, design::METERED, design::PROFILED, PUBLISHED];
        Ok(Self {
            headlines: headlines.unwrap_or_default(),
            seed,
            sealed_runs: coverage.sealed_runs,
            runs: accounts::all(&runs, &cohorts, coverage),
            cohorts: names
                .into_iter()
                .filter_map(named)
                .map(|cohort| CohortSummary::of(cohort))
                .collect(),
            importance: importance
                .into_iter()
                .filter_map(Result::transpose)
                .collect::<Result<_, _>>()?,
            confused_pairs: reference
                .map(|t| explain::confused_pairs(&t.score))
                .unwrap_or_default(),
            tiers: tiers::rows(&trials, &runs, &overheads),
            overheads,
            bottlenecks: workloads::expectations(&runs),
            map: workloads::map(cohorts[0]),
            workloads: workloads::summaries(&runs),
            detector,
            trials,
        })
    }
}

fn run_trials(
    parts: &[design::Part],
    seed: u64,
    progress: impl Fn(usize, usize) + Sync,
) -> Result<Vec<Trial>, Error> {
    let all = parts.iter().flat_map(|(cohort, setups)| setups.iter().map(move |&s| (cohort, s)));
    let (all, done) = (Vec::from_iter(all), AtomicUsize::new(0));
    let run = |&(cohort, setup): &(&Cohort, Setup)| {
        let trial = setup.run(cohort, seed).transpose();
        progress(done.fetch_add(1, Ordering::Relaxed) + 1, all.len());
        trial
    };
    all.par_iter().filter_map(run).collect()
}

impl CohortSummary {
    fn of(cohort: &Cohort) -> Self {
        let open = || cohort.runs().filter(|run| run.role.is_open());
        Self {
            name: cohort.terms.name,
            runs: open().count(),
            families: std::collections::BTreeSet::from_iter(open().map(|run| &run.family)).len(),
            signals: cohort.origins.iter().map(|origin| origin.name()).collect(),
        }
    }
}
