//! Which units a burst's work used, and how unevenly. This tells the kinds of work apart where
//! there are no steps to find.

use std::ops::Range;

use crate::burst::signal::cumulative::{Channel, CumulativeCounters};
use crate::class::Class;

const CELL_BUSY_MS: f64 = 0.4;
/// A stored forest reads these by position.
const UNITS: [(Channel, &str); 9] = [
    (Channel::Tensor, "tensor"),
    (Channel::Read, "DRAM read"),
    (Channel::Write, "DRAM write"),
    (Channel::Instructions, "instruction"),
    (Channel::Xu, "special-function"),
    (Channel::Integer, "integer"),
    (Channel::Fp32, "FP32"),
    (Channel::Fp64, "FP64"),
    (Channel::Cache, "L2"),
];
/// Percentages are stored whole, so a level under this is mostly rounding.
const FLOOR_PCT: f64 = 0.5;
/// Neither miners nor renderers use FP64. Only hashing saturates the integer units and leaves the rest.
const SOME_FP64_PCT: f32 = 1.0;
const HASHING_MIN_INTEGER_PCT: f32 = 75.0;
const HASHING_MAX_FLOAT_PCT: f32 = 25.0;
const MIN_CELLS: usize = 25;
pub(crate) const COLUMNS: usize = 3 * UNITS.len() + 1;

/// Levels over the busy time. How long the card waited for its host is left out, since any kind
/// of work can wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PipeUtilisation {
    levels_pct: [f32; UNITS.len()],
    /// The deviation of each level's logarithm.
    log_std: [f32; UNITS.len()],
    launches_per_ms: f32,
}

impl PipeUtilisation {
    /// One for each of `parts` equal parts of the work, if there is enough of it.
    pub(in crate::burst) fn of(samples: &CumulativeCounters, parts: usize) -> Vec<Self> {
        let each = (samples.whole()[Channel::SmActiveMs] / CELL_BUSY_MS) as usize / parts;
        if each < MIN_CELLS {
            return Vec::new();
        }
        let grid = samples.along(each * parts, |totals| totals[Channel::SmActiveMs]);
        (0..parts).map(|part| Self::within(&grid, part * each..(part + 1) * each)).collect()
    }

    fn within(grid: &CumulativeCounters, cells: Range<usize>) -> Self {
        let level = |channel, cells: Range<usize>| {
            grid.sum(channel, cells.clone()) / grid.sum(Channel::SmActiveMs, cells)
        };
        let swing = |channel| {
            let logs = cells.clone().map(|at| (level(channel, at..at + 1).abs() + FLOOR_PCT).ln());
            let (sum, squares) =
                logs.fold((0.0, 0.0), |(sum, squares), log| (sum + log, squares + log * log));
            (squares / cells.len() as f64 - (sum / cells.len() as f64).powi(2)).abs().sqrt()
        };
        Self {
            levels_pct: UNITS.map(|(channel, _)| level(channel, cells.clone()) as f32),
            log_std: UNITS.map(|(channel, _)| swing(channel) as f32),
            launches_per_ms: level(Channel::Launches, cells.clone()) as f32,
        }
    }

    /// What a forest is shown: each level alone and beside the instructions, then the swings.
    pub(crate) fn row(&self) -> Vec<f32> {
        let logs = self.levels_pct.map(|pct| (pct + FLOOR_PCT as f32).ln());
        let launches = (self.launches_per_ms + 0.01).ln();
        [&logs[..], &logs.map(|log| log - logs[3]), &self.log_std, &[launches]].concat()
    }

    /// The kind of work that it must be, if it is not ML.
    pub(crate) fn class_by_rule(&self) -> Option<Class> {
        let [tensor, _, _, _, special, integer, fp32, fp64, _] = self.levels_pct;
        let is_hashing =
            integer >= HASHING_MIN_INTEGER_PCT && tensor + special + fp32 <= HASHING_MAX_FLOAT_PCT;
        (fp64 >= SOME_FP64_PCT).then_some(Class::Hpc).or(is_hashing.then_some(Class::Mining))
    }

    /// Names the two busiest units.
    pub(crate) fn describe(&self) -> String {
        let units = UNITS.iter().zip(self.levels_pct);
        let mut units = Vec::from_iter(
            units.filter(|(unit, pct)| unit.0 != Channel::Instructions && pct.is_finite()),
        );
        units.sort_by(|a, b| b.1.total_cmp(&a.1));
        let busiest =
            units.iter().take(2).map(|((_, name), pct)| format!("{:.0}% {name}", pct.min(100.0)));
        let launches = 1e3 * self.launches_per_ms;
        format!(
            "{} activity, and {launches:.0} launches for each second of work",
            Vec::from_iter(busiest).join(" and ")
        )
    }
}
