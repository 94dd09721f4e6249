//! Errors and replayed plans, summed up.

use gpuwarden_learn::{Proportion, quantile};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::plan::{Outcome, ROUNDING};

const RESAMPLINGS: usize = 2000;

/// How one way of choosing clocks did, when its plans were replayed against measurements.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Replay {
    /// The mean saving, with a plan over budget counting as none.
    pub saving_pct: f64,
    /// That, as a share of the oracle's, unless there was nothing to save.
    pub oracle_share_pct: Option<f64>,
    /// The mean saving of all plans, within budget or not.
    pub raw_saving_pct: f64,
    /// The mean slowdown.
    pub slowdown_pct: f64,
    /// The largest slowdown.
    pub worst_slowdown_pct: f64,
    /// The plans that ran over budget.
    pub over_budget: Proportion,
}

impl Replay {
    /// Sums up each plan's outcome, given beside the oracle's for the same sequence.
    pub(super) fn new(pairs: impl Iterator<Item = [Outcome; 2]>, budget_pct: f64) -> Self {
        let (plans, oracles): (Vec<_>, Vec<_>) = pairs.map(|[plan, best]| (plan, best)).unzip();
        let saved = |all: &[Outcome]| mean(all.iter().map(|o| counted(o, budget_pct)));
        let slowdowns = || plans.iter().map(|plan| plan.slowdown_pct);
        let saving_pct = saved(&plans).unwrap_or_default();
        let attainable = saved(&oracles).filter(|&saving| saving > 1e-9);
        Self {
            saving_pct,
            oracle_share_pct: attainable.map(|attainable| 100.0 * (saving_pct / attainable)),
            raw_saving_pct: mean(plans.iter().map(|plan| plan.saving_pct)).unwrap_or_default(),
            slowdown_pct: mean(slowdowns()).unwrap_or_default(),
            worst_slowdown_pct: slowdowns().fold(f64::MIN, f64::max),
            over_budget: plans.iter().map(|plan| is_over(plan, budget_pct)).collect(),
        }
    }
}

/// What became of one application that was held out.
pub(super) struct Held {
    pub(super) application: String,
    /// The errors in time and power of each row below the highest clocks.
    pub(super) errors_pct: Vec<[f64; 2]>,
    pub(super) model: Outcome,
    pub(super) default: Outcome,
    pub(super) single: Outcome,
    pub(super) oracle: Outcome,
}

/// The same, as it is reported.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HeldOut {
    /// The name of its sweep.
    pub data_set: String,
    /// Its own name.
    pub application: String,
    /// The mean absolute error of its times.
    pub time_error_pct: Option<f64>,
    /// The mean absolute error of its powers.
    pub power_error_pct: Option<f64>,
    /// What the model's plan really took.
    pub model: Outcome,
    /// What the oracle's took.
    pub oracle: Outcome,
}

impl Held {
    pub(super) fn report(&self, data_set: &str) -> HeldOut {
        HeldOut {
            data_set: data_set.to_owned(),
            application: self.application.clone(),
            time_error_pct: mean(self.errors_pct.iter().map(|[time, _]| *time)),
            power_error_pct: mean(self.errors_pct.iter().map(|[_, power]| *power)),
            model: self.model,
            oracle: self.oracle,
        }
    }
}

/// Predictions and plans for applications that the model never saw.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The applications, each held out in turn and given one plan.
    pub applications: usize,
    /// The rows predicted. Those at the highest clocks are given, so they do not count.
    pub predictions: usize,
    /// The mean absolute error of their times.
    pub time_error_pct: Option<f64>,
    /// The mean absolute error of their powers.
    pub power_error_pct: Option<f64>,
    /// The model's saving as a share of the oracle's.
    pub oracle_share_pct: Option<f64>,
    /// Its 95% interval, from resampling the applications.
    pub oracle_share_interval_pct: Option<[f64; 2]>,
    /// The share of the model's plans that ran over budget.
    pub over_budget_pct: Option<f64>,
    /// Plans from the model.
    pub model: Replay,
    /// The highest clocks.
    pub default_clocks: Replay,
    /// The one setting that served the other applications best.
    pub best_single_clock: Replay,
    /// Plans from the application's own measurements.
    pub oracle: Replay,
}

impl Score {
    pub(super) fn new(held: &[&Held], budget_pct: f64) -> Self {
        let replay = |pick: fn(&Held) -> Outcome| {
            Replay::new(held.iter().map(|held| [pick(held), held.oracle]), budget_pct)
        };
        let errors = || held.iter().flat_map(|held| &held.errors_pct);
        let model = replay(|held| held.model);
        Self {
            applications: held.len(),
            predictions: errors().count(),
            time_error_pct: mean(errors().map(|[time, _]| *time)),
            power_error_pct: mean(errors().map(|[_, power]| *power)),
            oracle_share_pct: model.oracle_share_pct,
            oracle_share_interval_pct: share_interval(held, budget_pct),
            over_budget_pct: model.over_budget.pct,
            model,
            default_clocks: replay(|held| held.default),
            best_single_clock: replay(|held| held.single),
            oracle: replay(|held| held.oracle),
        }
    }
}

fn share_interval(held: &[&Held], budget_pct: f64) -> Option<[f64; 2]> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let shares = Vec::from_iter((0..RESAMPLINGS).filter_map(|_| {
        let drawn = held.iter().map(|_| held[rng.random_range(0..held.len())]);
        Replay::new(drawn.map(|held| [held.model, held.oracle]), budget_pct).oracle_share_pct
    }));
    let [low, high] = [0.025, 0.975].map(|share| quantile(shares.iter().copied(), share));
    Some([low?, high?])
}

fn is_over(outcome: &Outcome, budget_pct: f64) -> bool {
    100.0 + outcome.slowdown_pct > (100.0 + budget_pct) * (1.0 + 2.0 * ROUNDING)
}

/// The saving that a plan is credited with.
pub(super) fn counted(outcome: &Outcome, budget_pct: f64) -> f64 {
    if is_over(outcome, budget_pct) { 0.0 } else { outcome.saving_pct }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0_u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}
