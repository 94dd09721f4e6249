//! The trials of a study. They are the same for every dataset, as far as its signals allow.

use gpuwarden_learn::Learner;
use gpuwarden_trace::Signal::{self, GpuUtilization, MemUsed, PowerDraw, TensorActive, WallPower};

use super::cohort::{Cohort, MIN_FAMILIES, RATES_HZ, Terms, WINDOW_S};
use super::inputs::{PUBLISHED_SIGNALS, Signals};
use super::run_data::RunData;
use super::task::Task;
use super::trial::{Question, Setup};
use crate::error::Error;
use crate::split::Split;

pub(super) const MAIN: &str = "main";
pub(super) const BURSTS: &str = "bursts";
pub(super) const LOGS: &str = "logs";
pub(super) const LONG_LOGS: &str = "long-logs";
pub(super) const METERED: &str = "metered";
pub(super) const PROFILED: &str = "profiled";
pub(super) const PUBLISHED: &str = "published";
/// It varies windows, rates and signals, since it needs no tuning for any of them.
pub(super) const REFERENCE: Learner = Learner::Forest;
pub(super) const WINDOWS_S: [f64; 5] = [5.0, 30.0, 60.0, 120.0, 300.0];
pub(super) const ABLATIONS: [Signals; 9] = [
    Signals::All,
    Signals::Basic,
    Signals::Profiling,
    Signals::Burst,
    Signals::NoBurst,
    Signals::PcieOnly,
    Signals::NoPcie,
    Signals::NoMemory,
    Signals::BasicNoMemory,
];
/// The main cohort has the first of these that enough runs meet.
const RICHEST: [Terms; 5] = [
    Terms::new(MAIN, &[GpuUtilization, TensorActive], true),
    Terms::new(MAIN, &[GpuUtilization], true),
    Terms::new(MAIN, &[GpuUtilization, TensorActive], false),
    Terms::new(MAIN, &[GpuUtilization], false),
    Terms::new(MAIN, &[], true),
];
/// What most people's logs have.
const COMMON: &[Signal] = &[GpuUtilization, MemUsed, PowerDraw];

/// A cohort, and the trials on it.
pub(super) type Part<'a> = (Cohort<'a>, Vec<Setup>);

/// The first part is the main cohort's.
pub(super) fn design<'a>(
    runs: &'a [RunData],
    learners: &[Learner],
) -> Result<Vec<Part<'a>>, Error> {
    let main = RICHEST.into_iter().find_map(|terms| Cohort::gather(terms, runs));
    let main = main.ok_or_else(|| {
        Error::Invalid(format!(
            "too few runs to compare learners. It takes {MIN_FAMILIES} families of training and \
             {MIN_FAMILIES} of other work that may be fitted on, each with a burst or with \
             {WINDOW_S} s of steady utilisation readings."
        ))
    })?;
    let by_run = [Split::Family, Split::Run, Split::RunValidation, Split::RunTest];
    let by_origin = [Split::Family, Split::Source, Split::GpuModel];
    let compare = |cohort: &Cohort, splits: &[Split]| {
        let signals = |learner: Learner| match (learner.reads_series(), cohort.poll) {
            (true, Some(_)) => Signals::NoBurst,
            _ => Signals::All,
        };
        let splits = splits.iter().chain(&[Split::Sealed, Split::Test]);
        let pairs = splits.flat_map(|&split| learners.iter().map(move |&learner| (split, learner)));
        Vec::from_iter(pairs.flat_map(|(split, l)| tasks(Question::Learners, signals(l), l, split)))
    };
    let vary = |question, signals: &[Signals]| {
        Vec::from_iter(signals.iter().flat_map(|&s| tasks(question, s, REFERENCE, Split::Family)))
    };
    let mut parts = Vec::new();
    let mut add = |cohort: Option<Cohort<'a>>, setups: &dyn Fn(&Cohort) -> Vec<Setup>| {
        parts.extend(cohort.map(|cohort| (setups(&cohort), cohort)).map(|(s, c)| (c, s)));
    };
    let terms = Terms { rate_hz: Some(1.0), ..Terms::new(PUBLISHED, &PUBLISHED_SIGNALS, false) };
    add(Cohort::gather(Terms { is_published: true, ..terms }, runs), &|_| published());
    if main.poll.is_some() {
        add(Cohort::gather(Terms::new(BURSTS, &[], true), runs), &|c| compare(c, &by_run));
    }
    let logs = Terms::new(LOGS, COMMON, false);
    add(Cohort::gather(logs, runs), &|cohort| compare(cohort, &by_origin));
    for window_s in WINDOWS_S {
        for (name, least_s) in [(LOGS, window_s), (LONG_LOGS, WINDOWS_S[WINDOWS_S.len() - 1])] {
            let terms = Terms {
                name,
                window_s,
                rate_hz: Some(1.0),
                one_window_of_s: Some(least_s),
                ..logs
            };
            if runs.iter().any(|run| run.channels.steady_seconds() >= least_s) {
                add(Cohort::gather(terms, runs), &|_| vary(Question::Windows, &[Signals::All]));
            }
        }
    }
    for rate_hz in RATES_HZ.into_iter().filter(|&hz| main.poll.is_some_and(|p| hz <= p.rate_hz)) {
        let terms = Terms { rate_hz: Some(rate_hz), ..main.terms };
        add(Cohort::gather(terms, main.runs()), &|_| vary(Question::Rates, &[Signals::NoBurst]));
    }
    let metered = Terms::new(METERED, &[GpuUtilization, WallPower], main.terms.burst);
    let with_wall = [Signals::All, Signals::WithWall, Signals::WallOnly];
    add(Cohort::gather(metered, runs), &|_| vary(Question::Ablations, &with_wall));
    let profiled = Terms { name: PROFILED, kernels: true, ..main.terms };
    let tiers = [Signals::Basic, Signals::Profiling, Signals::Burst, Signals::Kernels];
    add(Cohort::gather(profiled, runs), &|_| vary(Question::Ablations, &tiers));
    let mut setups = compare(&main, &by_run);
    setups.extend(vary(Question::Ablations, &ABLATIONS));
    setups.extend(vary(Question::ShuffledLabels, &[Signals::All]));
    parts.insert(0, (main, setups));
    Ok(parts)
}

fn tasks(question: Question, signals: Signals, learner: Learner, split: Split) -> [Setup; 3] {
    Task::ALL.map(|task| Setup { question, signals, learner, split, task })
}

fn published() -> Vec<Setup> {
    let splits = [Split::Family, Split::Run, Split::Sealed, Split::Test];
    let under = |signals| {
        splits.map(|split| tasks(Question::Published, signals, Learner::Boosting, split)[0])
    };
    [Signals::Published, Signals::PublishedNoMemory].into_iter().flat_map(under).collect()
}
