//! A small net that reads one whole iteration of a loop, and says what kind of work it is.

use std::ops::Range;

use gpuwarden_learn::CircularCnn;
use serde::{Deserialize, Serialize};

use crate::burst::signal::cumulative::{Channel, CumulativeCounters, WorkAxis};
use crate::burst::signal::levels::{self, BUSY, Channels, clip_or_zero};

/// An iteration is cut into this many cells, however long it is.
pub(in crate::burst) const VIEW: usize = 64;
pub(in crate::burst) const INPUTS: usize = 2 * BUSY;
const FLOOR_PCT: f32 = 1.0;
/// Each iteration is read on each of these axes.
const AXES: [WorkAxis; 3] = [
    WorkAxis { launches: 0.25, arithmetic: 0.3 },
    WorkAxis { launches: 0.3, arithmetic: 0.0 },
    WorkAxis { launches: 0.15, arithmetic: 0.5 },
];
const WINDOWS: usize = 12;
/// Work that is no loop is read as if it had this many iterations.
const GUESSED_ITERATIONS: [f64; 4] = [1.5, 4.0, 10.0, 25.0];
/// Iterations of fewer cells than this are read several at a time.
const MIN_ITERATION_CELLS: f64 = 12.0;

/// The net learns one for each cell, beside the kind of the whole.
#[derive(Clone, Copy)]
pub(in crate::burst) enum Tag {
    Forward,
    Backward,
    Optimizer,
    NotMl,
}

/// Two nets that differ only in their seeds, since one varies much with its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::burst) struct IterationClassifier(
    pub(in crate::burst) [CircularCnn<INPUTS, { Tag::NotMl as usize + 1 }, 3>; 2],
);

/// Logs of odds.
#[derive(Clone, Copy, Debug)]
pub(in crate::burst) struct IterationLogits {
    pub(in crate::burst) training: f32,
    pub(in crate::burst) ml: f32,
}

/// Iterations of this length, spread over a grid of so many cells.
pub(in crate::burst) fn windows(cells: usize, iteration: Option<f64>) -> Vec<Range<f64>> {
    let iteration = iteration.map(|iteration| iteration * (MIN_ITERATION_CELLS / iteration).ceil());
    let window = |number: usize| {
        let guessed = cells as f64 / GUESSED_ITERATIONS[number % GUESSED_ITERATIONS.len()];
        let length = iteration.unwrap_or(guessed).min(cells as f64);
        let start = (cells as f64 - length) * number as f64 / WINDOWS as f64;
        start..start + length
    };
    (0..WINDOWS).map(window).collect()
}

impl IterationClassifier {
    pub(in crate::burst) fn is_valid(&self) -> bool {
        self.0.iter().all(CircularCnn::is_valid)
    }

    /// The mean reading of some iterations.
    pub(in crate::burst) fn read(
        &self,
        grid: &CumulativeCounters,
        iterations: &[Range<f64>],
    ) -> IterationLogits {
        let mut mean = [0.0_f32; 3];
        for iteration in iterations
            .iter()
            .map(|iteration| CumulativeCounters::of_cells(grid.cut(iteration, 6 * VIEW)))
        {
            for axis in AXES {
                let view = inputs(&iteration.resampled(VIEW, axis), 1.0);
                let share = 1.0 / (iterations.len() * AXES.len() * self.0.len()) as f32;
                for scores in self.0.iter().map(|net| net.scores(&view)) {
                    mean.iter_mut().zip(scores).for_each(|(mean, score)| *mean += share * score);
                }
            }
        }
        let [training, inference, other] = mean;
        let either = |a: f32, b: f32| a.max(b) + (-(a - b).abs()).exp().ln_1p();
        IterationLogits {
            training: training - either(inference, other),
            ml: either(training, inference) - other,
        }
    }
}

/// How each level differs from its mean in the iteration, and from the cell's instructions. Both are
/// ratios, so neither says how large the model or the card is.
pub(in crate::burst) fn inputs(view: &CumulativeCounters, swing: f32) -> Vec<[f32; INPUTS]> {
    let levels = |cell: usize| {
        let logs = levels::logs(&view.within(cell..cell + 1), FLOOR_PCT);
        logs.map(|log| log - logs[BUSY])
    };
    let cells = Vec::from_iter((0..VIEW).map(levels));
    let usual: Channels = std::array::from_fn(|channel| {
        cells.iter().map(|cell| cell[channel]).sum::<f32>() / VIEW as f32
    });
    let of_cell = |cell: &Channels| {
        std::array::from_fn(|at| match at.checked_sub(BUSY) {
            None => clip_or_zero(1.5 * swing * (cell[at] - usual[at])),
            Some(channel) => {
                clip_or_zero(0.4 * (cell[channel] - cell[Channel::Instructions as usize]))
            }
        })
    };
    cells.iter().map(of_cell).collect()
}
