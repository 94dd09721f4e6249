//! Marks the passes of each step. A mirror matches only part of them, so its halves are grown.

use std::ops::Range;

use serde::Serialize;

use crate::burst::analysis::{BurstAnalysis, Sign};
use crate::burst::score::steps::StepMatch;
use crate::burst::signal::cumulative::CumulativeCounters;
use crate::burst::structure::optimiser;

/// What lies between two steps is theirs if it is less than this share of a step's matched work,
/// or less than the second where no iteration of a loop has room for anything else.
const MAX_BETWEEN: f64 = 0.9;
const MAX_BETWEEN_IN_LOOP: f64 = 2.0;

/// A part of a step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Phase {
    /// Which part.
    pub name: PhaseKind,
    /// When it began, from the burst's start.
    pub start_s: f64,
    /// When it ended, from the burst's start.
    pub end_s: f64,
}

/// The parts that a step is told into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
#[non_exhaustive]
pub enum PhaseKind {
    /// A forward pass.
    Forward,
    /// A backward pass.
    Backward,
    /// The update of the weights.
    Optimizer,
    /// One iteration of a loop that is neither shown to train nor shown not to.
    Step,
}

impl PhaseKind {
    /// The name used in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Forward => "forward",
            Self::Backward => "backward",
            Self::Optimizer => "optimizer",
            Self::Step => "step",
        }
    }
}

impl From<PhaseKind> for &str {
    fn from(kind: PhaseKind) -> Self {
        kind.name()
    }
}

/// In time order, and never overlapping.
pub(in crate::burst) fn of(analysis: &BurstAnalysis) -> Vec<Phase> {
    let kind =
        if analysis.sign == Sign::ForwardOnly { PhaseKind::Forward } else { PhaseKind::Step };
    let parts = match analysis.steps.is_empty() {
        true => analysis.iterations.iter().map(|iteration| (kind, iteration.clone())).collect(),
        false => training(analysis),
    };
    let (mut last_ms, seconds) = (0.0_f64, |ms: f64| (ms * 1e3).round() / 1e6);
    let in_turn = parts.into_iter().map(|(name, time)| {
        let start_ms = time.start.max(last_ms);
        last_ms = last_ms.max(time.end);
        Phase { name, start_s: seconds(start_ms), end_s: seconds(time.end) }
    });
    in_turn.filter(|phase| phase.end_s > phase.start_s).collect()
}

fn training(analysis: &BurstAnalysis) -> Vec<(PhaseKind, Range<f64>)> {
    let (grid, mut parts, mut resume_ms) = (&analysis.grid, Vec::new(), None);
    let iteration = analysis.iterations.first().map_or(0.0, |iteration| work(grid, iteration));
    for (number, step) in analysis.steps.iter().enumerate() {
        let forward_share = work(grid, &step.forward) / matched(grid, step);
        // The last layers and the loss divide as the rest do.
        let pivot_ms = grid.divide(&(step.forward.end..step.backward.start), forward_share);
        let start_ms = resume_ms.take().unwrap_or(step.forward.start);
        parts.push((PhaseKind::Forward, grid.first_work(start_ms)..pivot_ms));
        let between =
            analysis.steps.get(number + 1).map(|next| step.backward.end..next.forward.start);
        let between = between.filter(|time| {
            let is_one_turn = work(grid, time) + matched(grid, step) < 1.3 * iteration;
            let most = if is_one_turn { MAX_BETWEEN_IN_LOOP } else { MAX_BETWEEN };
            work(grid, time) < most * matched(grid, step)
        });
        let update = match &between {
            Some(time) => analysis.updates.iter().find(|update| time.contains(&update.time_ms.end)),
            None => None,
        };
        let update = update.or(analysis.update_after(step)).map(|update| update.time_ms.clone());
        // A mirror's halves can reach into the update.
        let middle = |time: &Range<f64>| time.start.midpoint(time.end);
        let next = analysis.steps.get(number + 1).filter(|_| between.is_some());
        let tensor_idle_span = next.and_then(|next| {
            optimiser::tensor_idle_span(grid, &(middle(&step.backward)..middle(&next.forward)))
        });
        let update = match (update, tensor_idle_span) {
            (Some(adam), Some(tensor_idle_span)) if tensor_idle_span.contains(&middle(&adam)) => {
                Some(tensor_idle_span)
            }
            (adam, tensor_idle_span) => adam.or(tensor_idle_span),
        };
        let end_ms = match (&update, &between) {
            (Some(update), _) => update.start,
            (None, Some(between)) => {
                let share = 1.0 - forward_share;
                let near =
                    grid.divide(between, share / 2.0)..grid.divide(between, share.midpoint(1.0));
                grid.wait_in(&near).unwrap_or(grid.divide(between, share))
            }
            (None, None) => step.backward.end,
        };
        parts.push((PhaseKind::Backward, pivot_ms..grid.last_work(end_ms)));
        resume_ms = between.map(|_| update.as_ref().map_or(end_ms, |update| update.end));
        parts.extend(update.map(|time| (PhaseKind::Optimizer, time)));
    }
    parts
}

fn work(grid: &CumulativeCounters, time_ms: &Range<f64>) -> f64 {
    grid.sum(grid.work_channel(), grid.during(time_ms))
}

fn matched(grid: &CumulativeCounters, step: &StepMatch) -> f64 {
    work(grid, &step.forward) + work(grid, &step.backward)
}
