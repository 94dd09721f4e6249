//! The length of a loop's step, which is the shortest stretch that the whole burst repeats.

use std::ops::Range;

use crate::burst::signal::autocorrelation::peaks;
use crate::burst::signal::cumulative::{Channel, CumulativeCounters};
use crate::burst::signal::series::{CELLS_PER_SAMPLE, NormalisedSeries, Point, distance};
use crate::burst::structure::fold;

/// A shorter step is lost between samples.
const MIN_STEP_CELLS: usize = 4 * CELLS_PER_SAMPLE;
/// A loop must resemble itself at least this much, a step later.
const STEADY: f32 = 0.6;
/// A lag whose mismatch is within this factor and margin of the best one's is as good. A layer
/// repeats less well than a step, since the step's ends do not match it.
const AS_GOOD_FACTOR: f32 = 1.5;
const AS_GOOD_MARGIN: f32 = 0.02;

/// A motif with this many launches may be one layer of a stack.
const LAYER_LAUNCHES: std::ops::Range<f64> = 3.5..120.0;
const LAYERS: std::ops::RangeInclusive<f64> = 2.5..=130.0;
/// Where a stack ends, a layer is this much less like the next than it usually is, as a factor and
/// a margin.
const BREAK_FACTOR: f32 = 3.0;
const BREAK_MARGIN: f32 = 1.0;

/// A loop's step.
#[derive(Clone, Copy)]
pub(in crate::burst) struct Period {
    /// How many the burst holds.
    pub(in crate::burst) iterations: f64,
    /// Its launches, if every iteration has the same.
    pub(in crate::burst) launches: Option<usize>,
}

/// Short steps beat against the samples, and steps that differ have no one count of launches, so
/// either measure can give a multiple of the step. Either can also give a few layers, which do not
/// divide the step.
pub(in crate::burst) fn of(
    samples: &CumulativeCounters,
    series: &NormalisedSeries,
) -> Option<Period> {
    let by_acf = step_cells(series).map(|cells| series.grid.cells() as f64 / cells);
    let counted = fold::step_launches(samples).map(|launches| Period {
        iterations: samples.whole()[Channel::Launches] / launches as f64,
        launches: Some(launches),
    });
    let is_better = |own: &Period| {
        let Some(iterations) = by_acf else { return true };
        let parts = (own.iterations / iterations).max(iterations / own.iterations);
        let is_whole = (parts - parts.round()).abs() < 0.1;
        parts < 1.3 || (own.iterations > iterations) == is_whole
    };
    let counted = counted.filter(is_better);
    counted.or(by_acf.map(|iterations| Period { iterations, launches: None }))
}

/// In cells of the series.
fn step_cells(series: &NormalisedSeries) -> Option<f64> {
    let motif = fundamental(&series.points)?;
    let launches = series.grid.whole()[Channel::Launches] * motif / series.grid.cells() as f64;
    let step = LAYER_LAUNCHES
        .contains(&launches)
        .then(|| between_breaks(&series.points, motif.round() as usize));
    let step = step.flatten().filter(|step| LAYERS.contains(&(step / motif)));
    step.or(Some(motif).filter(|&motif| motif >= MIN_STEP_CELLS as f64))
}

/// Cuts a loop into iterations. Each starts after the loop's longest wait for the host.
pub(in crate::burst) fn iterations(series: &NormalisedSeries, step: f64) -> Vec<Range<f64>> {
    let grid = &series.grid;
    if step < MIN_STEP_CELLS as f64 {
        return Vec::new();
    }
    let wait = |cell: &usize| {
        grid.sum(Channel::Time, *cell..cell + 1) - grid.sum(Channel::SmActiveMs, *cell..cell + 1)
    };
    let longest_wait = |cells: Range<usize>| cells.max_by(|a, b| wait(a).total_cmp(&wait(b)));
    let slack = (step / 25.0) as usize;
    let next = |&cell: &usize| {
        let due = cell + step.round() as usize;
        longest_wait(due - slack..(due + slack + 1).min(grid.cells()))
    };
    let edges = Vec::from_iter(std::iter::successors(longest_wait(0..step as usize), next));
    edges.windows(2).map(|pair| grid.when(pair[0] + 1..pair[1])).collect()
}

/// A deep stack repeats better than its step does. Then the step shows as a recurring break.
fn between_breaks(points: &[Point], motif: usize) -> Option<f64> {
    let mut sum = 0.0;
    let add = |(a, b)| {
        sum += f64::from(distance(a, b));
        sum
    };
    let sums: Vec<f64> = points.iter().zip(points.get(motif..)?).map(add).collect();
    let over_motif = |(start, end): (&f64, &f64)| ((end - start) / motif as f64) as f32;
    let mismatch: Vec<f32> = sums.iter().zip(sums.get(motif..)?).map(over_motif).collect();
    let mut sorted = mismatch.clone();
    sorted.sort_by(f32::total_cmp);
    let (usual, worst) = (*sorted.get(sorted.len() / 5)?, sorted[sorted.len() * 199 / 200]);
    (worst > BREAK_FACTOR * usual + BREAK_MARGIN).then_some(())?;
    let mean = mismatch.iter().sum::<f32>() / mismatch.len() as f32;
    let as_point =
        |value: &f32| std::array::from_fn(|channel| if channel == 0 { value - mean } else { 0.0 });
    fundamental(&Vec::from_iter(mismatch.iter().map(as_point)))
}

fn fundamental(points: &[Point]) -> Option<f64> {
    let peaks = peaks(points)?;
    let best = peaks.iter().map(|peak| peak.1).reduce(f32::max).filter(|&best| best >= STEADY)?;
    let as_good = |peak: &&(f64, f32)| {
        1.0 - peak.1 <= AS_GOOD_FACTOR * (1.0 - best).max(0.0) + AS_GOOD_MARGIN
    };
    peaks.iter().find(as_good).map(|peak| peak.0)
}
