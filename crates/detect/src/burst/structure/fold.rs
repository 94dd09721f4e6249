//! Sees steps and layers that are too short for the samples, by laying a loop's steps over one another.
//!
//! A steady loop launches the same kernels in every step, so the count of launches says which of them
//! each sample held.

use std::ops::Range;

use crate::burst::signal::autocorrelation::autocorrelation;
use crate::burst::signal::cumulative::{Channel, CumulativeCounters};
use crate::burst::signal::levels::{BUSY, Channels, quick_ln};
use crate::burst::signal::series::Point;
use crate::burst::signal::subarray;
use crate::burst::structure::deconvolve;
use crate::burst::structure::stack::MIN_LAYERS;

const LEVELS: [Channel; 6] = [
    Channel::SmActiveMs,
    Channel::Tensor,
    Channel::Read,
    Channel::Write,
    Channel::Xu,
    Channel::NonIdleMs,
];
/// What a kernel does in every iteration, however long it then waits. Tensor work counts twice.
const COUNTED: [Channel; 6] = [
    Channel::Instructions,
    Channel::Tensor,
    Channel::Xu,
    Channel::Integer,
    Channel::Fp32,
    Channel::Tensor,
];
const ROUNDING_PCT: f32 = 1.0;
/// In a layer of this many kernels or more, each is taken together with its neighbours.
const BLURRED_FROM: usize = 15;
/// What it costs that the levels of two layers differ, for the square of the log of their ratio.
const UNEVEN: f32 = 3.0;
const MAX_LAUNCHES: usize = 130_000;
const MIN_STEPS: usize = 7;
/// The launches of a step must resemble those of all later steps this much more than most do.
const STEADY: f32 = 0.1;
/// Several steps repeat as well as one, which wins with this share of their autocorrelation.
const AS_GOOD: f32 = 0.9;
const MAX_LAYER_LAUNCHES: usize = 200;
/// A kernel is like its peer in the next layer if they differ by less than this share of a layer's
/// variance, less the penalty, which counts against a featureless stretch.
const ALIKE_SHARE: f32 = 0.5;
const FEATURELESS_PENALTY: f32 = 0.05;
/// One kernel that differs costs no more than this.
const WORST_MISMATCH: f32 = 3.0;
const MIN_GAIN: f32 = 3.0;
/// Several layers repeat better than one, which wins with this share of their gain and length.
const NEARLY_GAIN: f32 = 0.5;
const NEARLY_LENGTH: f32 = 0.6;
/// This much of a layer counts as one, since a wait for the host blurs the first.
const MIN_LAYER_SHARE: f64 = 0.5;
/// A stack with less than this share of the work does not give the model's depth.
const MIN_WORK: f32 = 0.12;

/// The launches in a step, if every step has the same.
pub(in crate::burst) fn step_launches(samples: &CumulativeCounters) -> Option<usize> {
    let mut series: Vec<Point> = Vec::new();
    for cell in (0..samples.cells()).map(|cell| samples.within(cell..cell + 1)) {
        let launches = (cell[Channel::Launches] as usize).min(MAX_LAUNCHES - series.len());
        let share = LEVELS.map(|channel| (cell[channel].max(0.0) / launches.max(1) as f64) as f32);
        match series.last_mut().filter(|_| launches == 0) {
            Some(last) => last.iter_mut().zip(share).for_each(|(total, more)| *total += more),
            None => series.extend(std::iter::repeat_n(share, launches)),
        }
        if series.len() == MAX_LAUNCHES {
            break;
        }
    }
    series.as_flattened_mut().iter_mut().for_each(|total| *total = total.sqrt());
    let acf = autocorrelation(&scores(&series, series.len(), 0.2))?;
    let comb = |step: usize| {
        let teeth = acf.iter().step_by(step).skip(1);
        teeth.clone().sum::<f32>() / teeth.count() as f32
    };
    let combs = Vec::from_iter((2..=series.len() / MIN_STEPS).map(|step| (step, comb(step))));
    let &(longest, best) = combs.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let usual = combs.iter().map(|comb| comb.1).sum::<f32>() / combs.len() as f32;
    let found = combs.iter().find(|(step, own)| longest % step == 0 && *own >= AS_GOOD * best)?;
    (best - usual >= STEADY).then_some(found.0)
}

/// The depth of the clearest stack in a step of so many launches.
pub(in crate::burst) fn layers(samples: &CumulativeCounters, launches: usize) -> Option<usize> {
    let kernels = deconvolve::of(samples, launches);
    let point = |totals: &Channels| {
        COUNTED
            .map(|channel| totals[channel as usize])
            .map(|total| if total.is_nan() { 0.0 } else { total })
    };
    let points = Vec::from_iter(kernels.iter().map(point));
    let busy_ms: f32 = kernels.iter().map(|totals| totals[BUSY]).sum();
    let floor = ROUNDING_PCT * busy_ms / launches as f32;
    let axis = samples.work_channel() as usize;
    let work = |run: Range<usize>| run.map(|at| kernels[at % launches][axis]).sum::<f32>();
    let least_work = MIN_WORK * work(0..launches);
    // Square roots are equally noisy for long kernels and short ones.
    let roots = |layer: usize| {
        let blurred = around(&points, 1 + 2 * (layer / BLURRED_FROM));
        Vec::from_iter(
            blurred.iter().map(|point| point.map(|total| (total.max(0.0) + floor).sqrt())),
        )
    };
    let sizes = 2..=(launches / MIN_LAYERS).min(MAX_LAYER_LAUNCHES);
    let runs = sizes.map(|layer| Run::best(&roots(layer), layer));
    let is_stack = |run: &Run| run.depth() >= MIN_LAYERS && work(run.kernels.clone()) >= least_work;
    let runs = Vec::from_iter(runs.filter(is_stack));
    let best = runs.iter().max_by(|a, b| a.gain.total_cmp(&b.gain))?;
    let is_nearly = |run: &&Run| {
        best.layer % run.layer == 0
            && run.gain >= NEARLY_GAIN * best.gain
            && run.kernels.len() as f32 >= NEARLY_LENGTH * best.kernels.len() as f32
    };
    let run = runs.iter().find(is_nearly).filter(|_| best.gain >= MIN_GAIN)?;
    Some(run.depth().min(launches / run.layer))
}

/// Standard scores among the `window` points around each, in a series that repeats. A channel that
/// varies by less than `quiet` of its level holds only noise.
fn scores(series: &[Point], window: usize, quiet: f32) -> Vec<Point> {
    let (level, near) = (around(series, series.len()), around(series, window));
    let offset = |(point, near): (&Point, &Point)| std::array::from_fn(|l| point[l] - near[l]);
    let offsets: Vec<Point> = series.iter().zip(&near).map(offset).collect();
    let squares = Vec::from_iter(offsets.iter().map(|point| point.map(|value| value * value)));
    let score = |(offset, variance): (&Point, Point)| {
        std::array::from_fn(|l| {
            offset[l] / (variance[l].abs() + (quiet * level[0][l]).powi(2) + 1e-12).sqrt()
        })
    };
    offsets.iter().zip(around(&squares, window)).map(score).collect()
}

/// The mean of the `window` points around each.
fn around(series: &[Point], window: usize) -> Vec<Point> {
    let mut sum = [0.0_f64; LEVELS.len()];
    let mut add = |at: usize, sign: f64| {
        let point = &series[(at + series.len() - window / 2) % series.len()];
        sum.iter_mut().zip(point).for_each(|(sum, &value)| *sum += sign * f64::from(value));
        sum.map(|sum| (sum / window as f64) as f32)
    };
    (0..window).for_each(|at| _ = add(at, 1.0));
    (0..series.len()).map(|at| (add(at, -1.0), add(at + window, 1.0)).1).collect()
}

/// Kernels that repeat after every `layer` of them.
struct Run {
    layer: usize,
    kernels: Range<usize>,
    gain: f32,
}

impl Run {
    /// A stack can lie across the position where the steps happened to be cut.
    fn best(lengths: &[Point], layer: usize) -> Self {
        let (scores, step) = (scores(lengths, layer, 0.1), lengths.len());
        let pairs = || (0..step).map(|at| scores[at].iter().zip(&scores[(at + layer) % step]));
        let energies = pairs().map(|pair| [pair.map(|(a, b)| a * a + b * b).sum(); LEVELS.len()]);
        let levels = around(lengths, layer);
        let uneven = |at: usize| {
            let pair = levels[at].iter().zip(&levels[(at + layer) % step]);
            pair.map(|(a, b)| quick_ln(a / b).powi(2)).sum::<f32>()
        };
        let each = pairs().zip(around(&Vec::from_iter(energies), layer)).enumerate();
        let margins = each.map(|(at, (pair, energy))| {
            let mismatch: f32 = pair.map(|(a, b)| (a - b) * (a - b)).sum();
            let acf = (ALIKE_SHARE * energy[0] - mismatch) / 2.0 - UNEVEN * uneven(at);
            (acf / LEVELS.len() as f32 - FEATURELESS_PENALTY).max(-WORST_MISMATCH)
        });
        match subarray::max_subarray(Vec::from_iter(margins).repeat(2), |run| run.len() <= step) {
            Some((gain, run)) => {
                Self { layer, kernels: run.start..(run.end + layer).min(run.start + step), gain }
            }
            None => Self { layer, kernels: 0..0, gain: 0.0 },
        }
    }

    fn depth(&self) -> usize {
        (self.kernels.len() as f64 / self.layer as f64 + 1.0 - MIN_LAYER_SHARE) as usize
    }
}
