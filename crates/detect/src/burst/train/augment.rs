//! The iterations that the iteration classifier learns from: parts of real steps, recombined and reweighed.
//!
//! Counters have no memory, so such an iteration is one that some other job could have given.

use gpuwarden_learn::{CircularCnn, LabelledSequence};
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::burst::score::iteration::{INPUTS, IterationClassifier, Tag, VIEW, inputs};
use crate::burst::signal::cumulative::{Channel, CumulativeCounters, Totals, WorkAxis};
use crate::burst::signal::levels::{BUSY, OPTIONAL};
use crate::burst::train::labelled::{Kind, StratifiedSampler};

const STEPS_PER_FAMILY: usize = 135;
/// The share of iterations that are made from two jobs.
const COMBINED: f64 = 0.35;
/// The share of other iterations that are cut at the wrong length, as a false mirror is.
const MISCUT: f64 = 0.15;
/// The logs of the greatest changes to a level in a whole iteration and in one job's part of it, to how
/// far levels swing, and to that part's size.
const GAIN: f64 = 0.4;
const PART_GAIN: f64 = 0.25;
const SWING: f32 = 0.3;
const PART_SIZE: f64 = 1.2;
const UNREAD: f64 = 0.05;
/// How many iterations a view holds, since a period can be mistaken for a multiple of it.
const LAPS: [usize; 8] = [1, 1, 1, 1, 1, 1, 2, 3];

type Part = (Vec<Totals>, Tag);

impl IterationClassifier {
    pub(in crate::burst) fn fit(sampler: &StratifiedSampler, seed: u64) -> Self {
        let steps = sampler.steps(STEPS_PER_FAMILY);
        Self([seed, !seed].map(|seed| CircularCnn::fit(steps, seed, |rng| draw(sampler, rng))))
    }
}

fn draw(sampler: &StratifiedSampler, rng: &mut impl Rng) -> Option<LabelledSequence<INPUTS>> {
    let (kind, parts) = match rng.random_range(0..100) {
        0..45 => (Kind::Training, training(sampler, rng)?),
        45..82 => (Kind::Inference, benign(sampler, Kind::Inference, rng)?),
        _ => (Kind::Other, benign(sampler, Kind::Other, rng)?),
    };
    let cells = parts.iter().flat_map(|(cells, tag)| cells.iter().map(|&cell| (cell, *tag)));
    let mut cells = Vec::from_iter(cells).repeat(*LAPS.choose(rng)?);
    let (cut, mut gains) = (rng.random_range(0..cells.len().max(1)), gains(GAIN, rng));
    cells.rotate_left(cut);
    OPTIONAL.filter(|_| rng.random_bool(UNREAD)).for_each(|channel| gains[channel] = f64::NAN);
    cells.iter_mut().for_each(|(cell, _)| cell.scale(&gains));
    let axis =
        WorkAxis { launches: rng.random_range(0.1..0.4), arithmetic: rng.random_range(0.0..0.6) };
    cells.first()?;
    let view = CumulativeCounters::of_cells(cells.iter().map(|cell| cell.0)).resampled(VIEW, axis);
    let tag = |at: usize| {
        let source = view.at(at as f64 + 0.5)[Channel::Time] as usize;
        cells[source.min(cells.len() - 1)].1 as usize
    };
    let swing = rng.random_range(-SWING..SWING).exp();
    Some((inputs(&view, swing), (0..VIEW).map(tag).collect(), kind as usize))
}

/// A step, which may have another nested in it, a frozen model before it, and any optimiser or none.
fn training(sampler: &StratifiedSampler, rng: &mut impl Rng) -> Option<Vec<Part>> {
    let [forward, backward, rest] = sampler.any_step(Kind::Training, rng)?;
    let [mut inner_forward, mut inner_backward, mut other_rest] =
        sampler.any_step(Kind::Training, rng)?;
    let size = (busy(&backward) / busy(&inner_backward)).min(3.0);
    other_rest.iter_mut().for_each(|cell| cell.scale(&[size; BUSY + 1]));
    let mut parts = Vec::new();
    if rng.random_bool(COMBINED) {
        let gains = matching(&forward, &inner_forward, rng);
        inner_forward.iter_mut().chain(&mut inner_backward).for_each(|cell| cell.scale(&gains));
        parts.extend([(inner_forward, Tag::Forward), (inner_backward, Tag::Backward)]);
    } else if rng.random_bool(0.1) {
        let [mut frozen, ..] = sampler.any_step(Kind::Inference, rng)?;
        let gains = matching(&forward, &frozen, rng);
        frozen.iter_mut().for_each(|cell| cell.scale(&gains));
        parts.push((frozen, Tag::Forward));
    }
    parts.insert(0, (forward, Tag::Forward));
    parts.push((backward, Tag::Backward));
    match rng.random_range(0..10) {
        0..5 => parts.push((rest, Tag::Optimizer)),
        5..7 => parts.push((other_rest, Tag::Optimizer)),
        _ => {}
    }
    Some(parts)
}

/// An iteration of one job, of two in a chain, or of one that goes there and back as a U-Net does.
fn benign(sampler: &StratifiedSampler, kind: Kind, rng: &mut impl Rng) -> Option<Vec<Part>> {
    let tag = if kind == Kind::Other { Tag::NotMl } else { Tag::Forward };
    let mut iteration = || {
        let is_borrowed = kind == Kind::Inference && rng.random_bool(0.3);
        let [cells, ..] = sampler.any_step(if is_borrowed { Kind::Training } else { kind }, rng)?;
        Some(cells)
    };
    let (mut first, mut second) = (iteration()?, iteration()?);
    if rng.random_bool(MISCUT) {
        let length = (first.len() as f64 * rng.random_range(0.3..1.5)) as usize;
        let start = rng.random_range(0..=first.len());
        first = first.iter().cycle().skip(start).take(length.max(2)).copied().collect();
    }
    if !rng.random_bool(COMBINED) {
        return Some(vec![(first, tag)]);
    }
    if rng.random_bool(0.15) {
        second = first.iter().rev().copied().collect();
    }
    let gains = matching(&first, &second, rng);
    second.iter_mut().for_each(|cell| cell.scale(&gains));
    Some(vec![(first, tag), (second, tag)])
}

fn busy(cells: &[Totals]) -> f64 {
    cells.iter().map(|cell| cell[Channel::SmActiveMs]).sum::<f64>().max(1e-9)
}

/// One for each level, and 1 for the busy time.
fn gains(most: f64, rng: &mut impl Rng) -> [f64; BUSY + 1] {
    std::array::from_fn(
        |channel| if channel == BUSY { 1.0 } else { rng.random_range(-most..most).exp() },
    )
}

/// Gains that make `other` roughly as long as `own`.
fn matching(own: &[Totals], other: &[Totals], rng: &mut impl Rng) -> [f64; BUSY + 1] {
    let size = busy(own) / busy(other) * rng.random_range(-PART_SIZE..PART_SIZE).exp();
    gains(PART_GAIN, rng).map(|gain| gain * size)
}
