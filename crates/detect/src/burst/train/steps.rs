//! Teaches the scorer true steps, against the matches in other work that fool it most.

use gpuwarden_learn::{Bag, MilMlp};
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::burst::score::candidate::{self, INPUTS, NARROWEST, PAUSE, STRETCH, StepCandidate};
use crate::burst::score::steps::{AXIS, StepDetector};
use crate::burst::signal::cumulative::CumulativeCounters;
use crate::burst::signal::levels::OPTIONAL;
use crate::burst::train::labelled::{Kind, LabelledBurst, Step, StratifiedSampler};

const STEPS_PER_FAMILY: usize = 300;
const BAG: usize = 24;
/// How many bursts are made up of two forward passes in a chain, and how many of one step nested in another.
const MADE_UP: usize = 80;
/// Each look at a burst tries this many new matches, and keeps this many of the hardest.
const TRIED: usize = 100;
const KEPT: usize = 24;
/// How far all of a bag's inputs may be shifted, since other jobs have other ratios.
const NOISE: f32 = 0.45;
const UNREAD: f64 = 0.04;

type Row = (StepCandidate, [f32; INPUTS]);

impl StepDetector {
    pub(in crate::burst) fn fit(sampler: &StratifiedSampler, seed: u64) -> Self {
        let (mut chains, mut nests) = (Vec::new(), Vec::new());
        let mut hard_negatives = vec![Vec::new(); sampler.bursts.len() + MADE_UP];
        Self(MilMlp::fit(sampler.steps(STEPS_PER_FAMILY), seed, |net, rng| {
            if chains.len() < MADE_UP {
                chains.extend(chained(sampler, rng));
                nests.extend(nested(sampler, rng));
            }
            let at = match rng.random_range(0..26) {
                0..3 => return bag(&true_steps(nests.choose(rng)?, rng), true, rng),
                3..13 => {
                    let burst = sampler.bursts[sampler.pick(Kind::Training, rng)?];
                    return bag(&true_steps(burst, rng), true, rng);
                }
                13..19 => sampler.pick(Kind::Inference, rng)?,
                19..21 => sampler.pick(Kind::Other, rng)?,
                21..24 => sampler.pick(Kind::Training, rng)?,
                _ => sampler.bursts.len() + rng.random_range(0..chains.len().max(1)),
            };
            let burst = sampler.bursts.iter().copied().chain(&chains).nth(at)?;
            bag(&false_steps(burst, &mut hard_negatives[at], net, rng), false, rng)
        }))
    }
}

fn chained(sampler: &StratifiedSampler, rng: &mut impl Rng) -> Option<LabelledBurst> {
    let [first, ..] = sampler.any_step(Kind::Inference, rng)?;
    let [second, ..] = sampler.any_step(Kind::Inference, rng)?;
    let grid = CumulativeCounters::of_cells([first, second].concat().repeat(4));
    let grid = grid.resampled(grid.cells(), AXIS);
    Some(LabelledBurst { kind: Kind::Inference, grid, steps: Vec::new() })
}

fn nested(sampler: &StratifiedSampler, rng: &mut impl Rng) -> Option<LabelledBurst> {
    let [forward, backward, rest] = sampler.any_step(Kind::Training, rng)?;
    let [inner_forward, inner_backward, _] = sampler.any_step(Kind::Training, rng)?;
    let parts = [[forward, inner_forward].concat(), [inner_backward, backward].concat(), rest];
    let grid = CumulativeCounters::of_cells(parts.concat().repeat(3));
    let grid = grid.resampled(grid.cells(), AXIS);
    let mut cells = parts.concat().len();
    let [start, pivot, end] = parts.map(|part| {
        cells += part.len();
        grid.position_at((cells - part.len()) as f64)
    });
    let step = Step { forward: start..pivot, backward: pivot..end, rest: end..end };
    Some(LabelledBurst { kind: Kind::Training, grid, steps: vec![step] })
}

fn around(pivot: f64, width: f64, rng: &mut impl Rng) -> StepCandidate {
    let pause = if rng.random() { 0.0 } else { rng.random_range(PAUSE) };
    let stretch = rng.random_range(STRETCH.start().ln()..STRETCH.end().ln()).exp();
    StepCandidate { pivot, width, pause, stretch }
}

/// Matches that cover much of a true step, and little else.
fn true_steps(burst: &LabelledBurst, rng: &mut impl Rng) -> Vec<Row> {
    let near = |_| {
        let Step { forward, backward, .. } = burst.steps.choose(rng)?;
        let width = (forward.end - forward.start) * rng.random_range(0.4..1.15);
        let mut halves = around(forward.end + width * rng.random_range(-0.15..0.15), width, rng);
        halves.pivot -= halves.pause * width / 3.0;
        let (whole, margin) = (halves.whole(), 0.15 * width + 1.0);
        let is_within = whole.start > forward.start - margin && whole.end < backward.end + margin;
        (is_within && whole.end - backward.start > 0.4 * (backward.end - backward.start))
            .then(|| Some((halves, halves.inputs(&burst.grid)?)))?
    };
    (0..8 * BAG).filter_map(near).take(BAG).collect()
}

/// Matches that are no step: some at random, and some of the `hard_negatives` ones, which it renews.
fn false_steps(
    burst: &LabelledBurst,
    hard_negatives: &mut Vec<Row>,
    net: &MilMlp<INPUTS>,
    rng: &mut impl Rng,
) -> Vec<Row> {
    let cells = burst.grid.cells() as f64;
    let new = |number: usize| {
        let halves = match hard_negatives.choose(rng).filter(|_| number >= TRIED * 4 / 5) {
            Some((known, _)) => known.nudged(rng.random_range(0..4), rng.random_range(-1.0..1.0)),
            None => {
                let width = NARROWEST * (cells / 2.0 / NARROWEST).powf(rng.random::<f64>().powi(2));
                around(cells * rng.random::<f64>(), width, rng)
            }
        };
        let is_near = |step: &Step| {
            (halves.pivot - step.forward.end).abs() < 0.6 * halves.width
                && halves.width < 2.0 * (step.forward.end - step.forward.start)
        };
        // Before its first logged step and after its last, training may hold steps that are not known.
        let is_known = burst.steps.first().zip(burst.steps.last()).is_some_and(|(first, last)| {
            (first.forward.start..last.rest.end).contains(&halves.pivot)
        });
        (burst.kind != Kind::Training || is_known && !burst.steps.iter().any(is_near))
            .then(|| Some((halves, halves.inputs(&burst.grid)?)))?
    };
    let mut rows = Vec::from_iter((0..TRIED).filter_map(new));
    hard_negatives.extend(&rows);
    hard_negatives.sort_by_cached_key(|(_, inputs)| (-1e4 * net.score(inputs)) as i64);
    hard_negatives.truncate(KEPT);
    rows.truncate(BAG / 2);
    rows.extend(hard_negatives.choose_multiple(rng, BAG / 2));
    rows
}

fn bag(rows: &[Row], is_step: bool, rng: &mut impl Rng) -> Option<Bag<INPUTS>> {
    let shifts: [f32; INPUTS] = std::array::from_fn(|_| rng.random_range(-NOISE..NOISE));
    let unread = Vec::from_iter(OPTIONAL.filter(|_| rng.random_bool(UNREAD)));
    let disturbed = |(_, inputs): &Row| {
        let mut inputs = std::array::from_fn(|at| inputs[at] + shifts[at]);
        unread.iter().for_each(|&channel| candidate::without(&mut inputs, channel));
        inputs
    };
    (!rows.is_empty()).then(|| (rows.iter().map(disturbed).collect(), is_step))
}
