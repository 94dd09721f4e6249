//! A small net that reads one whole turn of a loop, and says what kind of work it is.

mod course;

use std::ops::Range;

use gpuwarden_learn::CircularCnn;
use serde::{Deserialize, Serialize};

use super::grid::{Channel, Effort, Grid};
use super::lesson::Shelves;
use super::levels::{self, BUSY, Lanes, tamed};

/// A turn is cut into this many cells, however long it is.
const VIEW: usize = 64;
const INPUTS: usize = 2 * BUSY;
const FLOOR_PCT: f32 = 1.0;
/// Each turn is read on each of these clocks.
const CLOCKS: [Effort; 3] = [
    Effort { launches: 0.25, arithmetic: 0.3 },
    Effort { launches: 0.3, arithmetic: 0.0 },
    Effort { launches: 0.15, arithmetic: 0.5 },
];
const LOOKS: usize = 12;
/// Work that is no loop is read as if it had this many turns.
const GUESSED_TURNS: [f64; 4] = [1.5, 4.0, 10.0, 25.0];
/// Turns of fewer cells than this are read several at a time.
const SHORTEST_TURN: f64 = 12.0;
const STEPS_PER_FAMILY: usize = 135;

/// The net learns one for each cell, beside the kind of the whole.
#[derive(Clone, Copy)]
enum Tag {
    Forward,
    Backward,
    Optimizer,
    NotMl,
}

/// Two nets that differ only in their seeds, since one varies much with its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reader([CircularCnn<INPUTS, { Tag::NotMl as usize + 1 }, 3>; 2]);

/// Logs of odds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub(super) training: f32,
    pub(super) ml: f32,
}

/// Turns of this length, spread over a grid of so many cells.
pub(super) fn looks(cells: usize, turn: Option<f64>) -> Vec<Range<f64>> {
    let turn = turn.map(|turn| turn * (SHORTEST_TURN / turn).ceil());
    let look = |number: usize| {
        let guessed = cells as f64 / GUESSED_TURNS[number % GUESSED_TURNS.len()];
        let length = turn.unwrap_or(guessed).min(cells as f64);
        let start = (cells as f64 - length) * number as f64 / LOOKS as f64;
        start..start + length
    };
    (0..LOOKS).map(look).collect()
}

impl Reader {
    pub(super) fn fit(shelves: &Shelves, seed: u64) -> Self {
        let steps = shelves.steps(STEPS_PER_FAMILY);
        Self(
            [seed, !seed]
                .map(|seed| CircularCnn::fit(steps, seed, |rng| course::draw(shelves, rng))),
        )
    }

    pub(super) fn is_valid(&self) -> bool {
        self.0.iter().all(CircularCnn::is_valid)
    }

    /// The mean reading of some turns.
    pub(super) fn read(&self, grid: &Grid, turns: &[Range<f64>]) -> Reading {
        let mut mean = [0.0_f32; 3];
        for turn in turns.iter().map(|turn| Grid::of_cells(grid.cut(turn, 6 * VIEW))) {
            for clock in CLOCKS {
                let view = inputs(&turn.by_effort(VIEW, clock), 1.0);
                let share = 1.0 / (turns.len() * CLOCKS.len() * self.0.len()) as f32;
                for scores in self.0.iter().map(|net| net.scores(&view)) {
                    mean.iter_mut().zip(scores).for_each(|(mean, score)| *mean += share * score);
                }
            }
        }
        let [training, inference, other] = mean;
        let either = |a: f32, b: f32| a.max(b) + (-(a - b).abs()).exp().ln_1p();
        Reading {
            training: training - either(inference, other),
            ml: either(training, inference) - other,
        }
    }
}

/// How each level differs from its mean in the turn, and from the cell's instructions. Both are
/// ratios, so neither says how large the model or the card is.
fn inputs(view: &Grid, swing: f32) -> Vec<[f32; INPUTS]> {
    let levels = |cell: usize| {
        let logs = levels::logs(&view.within(cell..cell + 1), FLOOR_PCT);
        logs.map(|log| log - logs[BUSY])
    };
    let cells = Vec::from_iter((0..VIEW).map(levels));
    let usual: Lanes =
        std::array::from_fn(|lane| cells.iter().map(|cell| cell[lane]).sum::<f32>() / VIEW as f32);
    let of_cell = |cell: &Lanes| {
        std::array::from_fn(|at| match at.checked_sub(BUSY) {
            None => tamed(1.5 * swing * (cell[at] - usual[at])),
            Some(lane) => tamed(0.4 * (cell[lane] - cell[Channel::Instructions as usize])),
        })
    };
    cells.iter().map(of_cell).collect()
}
