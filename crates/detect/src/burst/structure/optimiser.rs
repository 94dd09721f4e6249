//! The update of the weights, which has no tensor work. Adam's also streams them through memory and
//! takes square roots. Neither is evidence of training: they only mark the steps that were found.

use std::ops::{Range, RangeInclusive};

use crate::burst::signal::cumulative::{Channel, CumulativeCounters};
use crate::burst::signal::subarray;

const CELL_BUSY_MS: f64 = 0.15;
/// What tensor work counts against a pause, beside the same share of the launches and busy time.
const TENSOR_PENALTY: f64 = 30.0;
const MIN_CELLS: usize = 4;
const MIN_LAUNCHES: f64 = 6.0;
/// Levels over the busy time, as percentages of the peak.
const MAX_TENSOR_PCT: f64 = 1.5;
const MIN_DRAM_PCT: f64 = 55.0;
const MIN_SPECIAL_PCT: f64 = 0.7;
const READS_PER_WRITE: RangeInclusive<f64> = 1.2..=2.2;
/// One kernel reads a weight, its gradient and two moments, and writes all but the gradient.
const FUSED_READS_PER_WRITE: RangeInclusive<f64> = 1.25..=1.45;

#[derive(Clone, Debug)]
pub(in crate::burst) struct Update {
    pub(in crate::burst) time_ms: Range<f64>,
    /// If it is one fused kernel, what it wrote, in milliseconds at the memory's peak rate.
    pub(in crate::burst) fused_write_ms: Option<f64>,
}

/// The most work in a row with next to no tensor work, within this time. Between a backward pass
/// and the next forward one, that is the update of any optimiser.
pub(in crate::burst) fn tensor_idle_span(
    samples: &CumulativeCounters,
    time_ms: &Range<f64>,
) -> Option<Range<f64>> {
    samples.uses_tensor_cores().then_some(())?;
    let (cells, whole) = (samples.during(time_ms), samples.whole());
    let gain = |cell: usize| {
        let share = |channel| samples.sum(channel, cell..cell + 1) / whole[channel];
        share(Channel::Launches) + share(Channel::SmActiveMs)
            - TENSOR_PENALTY * share(Channel::Tensor)
    };
    let (_, run) = subarray::max_subarray(cells.clone().map(gain), |_| true)?;
    let run = cells.start + run.start..cells.start + run.end;
    (samples.sum(Channel::Launches, run.clone()) >= MIN_LAUNCHES).then_some(())?;
    let time_ms = samples.when(run);
    Some(samples.first_work(time_ms.start)..samples.last_work(time_ms.end))
}

/// Adam's updates, in time order.
pub(in crate::burst) fn find(samples: &CumulativeCounters) -> Vec<Update> {
    let cells = (samples.whole()[Channel::SmActiveMs] / CELL_BUSY_MS) as usize;
    if cells == 0 {
        return Vec::new();
    }
    let grid = samples.along(cells, |totals| totals[Channel::SmActiveMs]);
    let level = |channel, cells: &Range<usize>| {
        grid.sum(channel, cells.clone()) / grid.sum(Channel::SmActiveMs, cells.clone())
    };
    let streams = |cell: usize| {
        let cell = cell..cell + 1;
        level(Channel::Tensor, &cell) < MAX_TENSOR_PCT
            && level(Channel::Read, &cell) + level(Channel::Write, &cell) >= MIN_DRAM_PCT
    };
    let update = |run: Range<usize>| {
        let reads_per_write = level(Channel::Read, &run) / level(Channel::Write, &run);
        let is_adam = run.len() >= MIN_CELLS
            && grid.sum(Channel::Launches, run.clone()) >= MIN_LAUNCHES
            && READS_PER_WRITE.contains(&reads_per_write)
            && level(Channel::Xu, &(run.start + run.len() / 2..run.end)) >= MIN_SPECIAL_PCT;
        let rooted: Vec<usize> = run
            .clone()
            .filter(|&cell| level(Channel::Xu, &(cell..cell + 1)) > 10.0 * MIN_SPECIAL_PCT)
            .collect();
        let is_fused =
            10 * rooted.len() >= 8 * run.len() && FUSED_READS_PER_WRITE.contains(&reads_per_write);
        let written = rooted.iter().map(|&cell| grid.sum(Channel::Write, cell..cell + 1) / 100.0);
        // A cell at either end may straddle a wait for the host, which is no part of the update.
        let waits =
            |cell: usize| usize::from(grid.sum(Channel::Time, cell..cell + 1) > 3.0 * CELL_BUSY_MS);
        let run = run.start + waits(run.start)..run.end - waits(run.end - 1);
        is_adam.then(|| Update {
            time_ms: grid.when(run),
            fused_write_ms: is_fused.then(|| written.sum()),
        })
    };
    let numbers: Vec<usize> = (0..cells).filter(|&cell| streams(cell)).collect();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len());
    runs.filter_map(update).collect()
}
