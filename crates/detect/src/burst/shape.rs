//! Puts what the nets and the matchers found together, and says what they are a sign of.

use std::ops::Range;

use gpuwarden_trace::Sample;
use serde::Serialize;

use super::grid::{Channel, Grid};
use super::mirror::Mirror;
use super::mix::Mix;
use super::nets::{Nets, Opinion};
use super::optimiser::{self, Update};
use super::period::{self, Period};
use super::stack;
use super::{fold, texture::Texture};

/// The logs of the odds of training from which steps count as found, and as hinted at, and under
/// which they are ruled out.
pub(crate) const FOUND: f32 = 2.8;
const HINTED: f32 = 0.6;
const RULED_OUT: f32 = -2.3;
/// Less work than this shows nothing.
const LEAST_BUSY_MS: f64 = 5.0;

/// What a burst says of training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Sign {
    /// Training steps recur in it.
    Training,
    /// It holds one training step, which only later bursts can confirm.
    Glimpse,
    /// It is more like training than not, and holds no clear step.
    Leaning,
    /// It is like ML, and has no backward pass.
    ForwardOnly,
    /// Its backward pass finds the gradient of an input, and of no weights.
    InputGradient,
    /// It neither shows a backward pass nor rules one out.
    Unclear,
    /// Next to nothing ran.
    Idle,
}

/// What was found in a burst. Times are in milliseconds from its start.
pub(crate) struct Shape {
    pub(super) grid: Grid,
    pub(crate) sign: Sign,
    /// The logs of the odds of training, of ML, and of ML in the steps alone, if the nets were asked.
    pub(crate) odds: Option<[f32; 3]>,
    /// The training steps, which only `Training` and `Glimpse` have.
    pub(super) steps: Vec<Mirror>,
    /// Those that its depth and size are taken from.
    clearest: Vec<Mirror>,
    pub(super) updates: Vec<Update>,
    pub(crate) steps_per_second: Option<f64>,
    pub(crate) layers: Option<usize>,
    /// Where the work is a loop, its turns.
    pub(super) turns: Vec<Range<f64>>,
}

impl Shape {
    /// `None` if the samples lack a counter that shapes depend on. Without `nets` it finds no steps.
    pub(crate) fn of(samples: &[Sample], nets: Option<&Nets>) -> Option<Self> {
        let samples = super::coarse_part(samples);
        let mut shape = Self {
            grid: Grid::new(samples, super::interval_ms(samples)?)?,
            sign: Sign::Idle,
            odds: None,
            steps: Vec::new(),
            clearest: Vec::new(),
            updates: Vec::new(),
            steps_per_second: None,
            layers: None,
            turns: Vec::new(),
        };
        if shape.grid.whole()[Channel::Busy] >= LEAST_BUSY_MS {
            let texture = Texture::new(&shape.grid);
            let period = period::of(&shape.grid, &texture);
            shape.sign = Sign::Unclear;
            if let Some(nets) = nets {
                shape.heed(nets.consider(&shape.grid, period.map(|period| period.turns)));
            }
            match period.filter(|period| !shape.is_a_layer(period)) {
                Some(period) => shape.measure_loop(&texture, period),
                None => {
                    shape.layers = majority(count_halves(&texture, &shape.clearest).as_flattened())
                }
            }
        }
        Some(shape)
    }

    fn heed(&mut self, opinion: Opinion) {
        self.odds = Some([opinion.any, opinion.ml, opinion.steps_ml]);
        let are_ml = opinion.steps_ml > 0.0;
        self.sign = match opinion.any {
            _ if are_ml && opinion.recurring >= FOUND => Sign::Training,
            FOUND.. if are_ml => Sign::Glimpse,
            HINTED.. => Sign::Leaning,
            ..RULED_OUT if opinion.ml > 0.0 => Sign::ForwardOnly,
            _ => Sign::Unclear,
        };
        if are_ml && opinion.any >= FOUND {
            self.updates = optimiser::find(&self.grid);
            (self.steps, self.clearest) = (opinion.steps, opinion.clearest);
        }
    }

    /// Whatever repeats within a training step is a layer of it.
    fn is_a_layer(&self, period: &Period) -> bool {
        let fewest = self.clearest.iter().map(|step| step.launches).reduce(f64::min);
        self.grid.whole()[Channel::Launches] / period.turns < 0.7 * fewest.unwrap_or(0.0)
    }

    fn measure_loop(&mut self, texture: &Texture, period: Period) {
        let step = texture.grid.cells() as f64 / period.turns;
        let whole = self.grid.whole();
        let folded = || fold::layers(&self.grid, period.launches?);
        let halves = || majority(count_halves(texture, &self.clearest).as_flattened());
        self.layers = halves().or_else(folded);
        self.steps_per_second = Some(1e3 * period.turns / whole[Channel::Time]);
        self.turns = period::turns(texture, step);
    }

    pub(crate) fn mix(&self) -> Option<Mix> {
        Mix::of(&self.grid, 1).pop()
    }

    /// The mix of the steps alone, without any filler between them.
    pub(crate) fn mix_of_steps(&self) -> Option<Mix> {
        let cells = |step: &Mirror| self.grid.during(&(step.forward.start..step.backward.end));
        let cells = self.steps.iter().flat_map(cells).map(|at| self.grid.within(at..at + 1));
        Mix::of(&Grid::of_cells(cells), 1).pop()
    }

    pub(crate) fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// The size of a step, which is the same in every burst of one job.
    pub(crate) fn step_launches(&self) -> Option<f64> {
        self.clearest.iter().map(|step| step.launches).reduce(f64::max)
    }

    /// The update that comes soon after a step's backward pass.
    pub(super) fn update_after(&self, step: &Mirror) -> Option<&Update> {
        let patience_ms = (step.backward.end - step.backward.start) / 2.0;
        let first = self.updates.partition_point(|update| update.time_ms.end <= step.backward.end);
        self.updates
            .get(first)
            .filter(|update| update.time_ms.start <= step.backward.end + patience_ms)
    }
}

/// The layers in the forward and backward halves of a few steps.
fn count_halves(texture: &Texture, steps: &[Mirror]) -> Vec<[Option<usize>; 2]> {
    let count =
        |half: &Range<f64>| stack::depth_around(texture, &texture.during(half));
    let spread = steps
        .iter()
        .skip(steps.len() / (2 * stack::LOOKS))
        .step_by(steps.len().div_ceil(stack::LOOKS).max(1));
    spread.map(|step| [count(&step.forward), count(&step.backward)]).collect()
}

/// The count that most looks agree on.
fn majority(counts: &[Option<usize>]) -> Option<usize> {
    let votes = |count: &usize| counts.iter().filter(|other| **other == Some(*count)).count();
    counts.iter().flatten().copied().find(|count| 2 * votes(count) > counts.len())
}
