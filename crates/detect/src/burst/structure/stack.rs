//! Stacks of equal layers, which show as one motif repeated back to back.

use std::ops::Range;

use crate::burst::signal::autocorrelation::peaks;
use crate::burst::signal::series::{CELLS_PER_SAMPLE, NormalisedSeries, Point, distance};
use crate::burst::signal::subarray;

const MIN_LAYER_CELLS: usize = 5 * CELLS_PER_SAMPLE / 2;
pub(in crate::burst) const MIN_LAYERS: usize = 3;
/// Neighbouring layers differ by less than this share of the variation within one.
const ALIKE: f32 = 0.9;
/// Makes a featureless stretch, which matches itself at any lag, count against a stack.
const PENALTY: f32 = 0.1;
/// Two layers repeat nearly as well as one, so a shorter motif wins with this share of the best
/// correlation.
const NEARLY: f32 = 0.7;
const MIN_CORRELATION: f32 = 0.35;
/// A longer stretch is thinned to about this many points, which bounds the search.
const MAX_POINTS: usize = 3000;
pub(in crate::burst) const WINDOWS: usize = 5;

/// The depth of the clearest stack that is centred in `core`, and may reach well beyond it.
pub(in crate::burst) fn depth_around(
    series: &NormalisedSeries,
    core: &Range<usize>,
) -> Option<usize> {
    let reach = 2 * core.len();
    let bounds = core.start.saturating_sub(reach)..series.points.len().min(core.end + reach);
    let stride = bounds.len().div_ceil(MAX_POINTS).max(1);
    let points: Vec<Point> =
        series.points.get(bounds.clone())?.chunks_exact(stride).map(mean).collect();
    let sums = running_sums(&points);
    let cell = |point: usize| bounds.start + point * stride;
    let lags = MIN_LAYER_CELLS.div_ceil(stride).max(3)..=core.len() / stride / MIN_LAYERS;
    let tried = lags.filter_map(|lag| {
        let (gain, run) = best_run(&points, &sums, lag, |middle| core.contains(&cell(middle)))?;
        (2 * run.len() >= (2 * MIN_LAYERS - 3) * lag)
            .then(|| (gain, cell(run.start)..cell(run.end + lag)))
    });
    let (_, cells) = tried.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let layers =
        (cells.len() as f64 / layer_cells(&series.points[cells.clone()])?).round() as usize;
    (layers >= MIN_LAYERS).then_some(layers)
}

/// The lag that found a stack can span several layers, and is a whole number, which a layer is not.
fn layer_cells(stack: &[Point]) -> Option<f64> {
    let level = mean(stack);
    let centre = |point: &Point| std::array::from_fn(|channel| point[channel] - level[channel]);
    let peaks = peaks(&Vec::from_iter(stack.iter().map(centre)))?;
    let best =
        peaks.iter().map(|peak| peak.1).reduce(f32::max).filter(|&best| best >= MIN_CORRELATION)?;
    let mut lags = peaks.iter().filter(|peak| peak.1 >= NEARLY * best).map(|peak| peak.0);
    let first = lags.next()?;
    let refine = |layer: f64, lag: f64| {
        let multiple = lag / layer;
        if (multiple - multiple.round()).abs() < 0.15 { lag / multiple.round() } else { layer }
    };
    Some(lags.fold(first, refine))
}

fn mean(points: &[Point]) -> Point {
    std::array::from_fn(|channel| {
        points.iter().map(|point| point[channel]).sum::<f32>() / points.len() as f32
    })
}

fn running_sums(points: &[Point]) -> Vec<Point> {
    let mut sum = Point::default();
    let add = |point: &Point| {
        sum.iter_mut().zip(point).for_each(|(sum, value)| *sum += value);
        sum
    };
    std::iter::once(Point::default()).chain(points.iter().map(add)).collect()
}

/// The run of points that best resemble those `lag` later.
fn best_run(
    points: &[Point],
    sums: &[Point],
    lag: usize,
    is_wanted: impl Fn(usize) -> bool,
) -> Option<(f32, Range<usize>)> {
    let gain = |at: usize| {
        let level = std::array::from_fn(|channel| {
            (sums[at + lag][channel] - sums[at][channel]) / lag as f32
        });
        let variation = distance(&points[at], &level).min(distance(&points[at + lag], &level));
        ALIKE * variation - distance(&points[at], &points[at + lag]) - PENALTY
    };
    let gains = (0..points.len().checked_sub(lag)?).map(gain);
    subarray::max_subarray(gains, |run| is_wanted((run.start + run.end - 1 + lag) / 2))
}
