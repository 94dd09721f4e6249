//! Teaches the scorer true steps, against the matches in other work that fool it most.

use gpuwarden_learn::{Bag, MilMlp};
use rand::Rng;
use rand::seq::IndexedRandom;

use super::halves::{self, Halves, INPUTS, NARROWEST, PAUSE, STRETCH};
use super::{CLOCK, Matcher};
use crate::burst::grid::Grid;
use crate::burst::lesson::{Kind, Lesson, Shelves, Step};
use crate::burst::levels::OPTIONAL;

const STEPS_PER_FAMILY: usize = 300;
const BAG: usize = 24;
/// How many lessons are made up of two forward passes in a chain, and how many of one step nested in another.
const MADE_UP: usize = 80;
/// Each look at a lesson tries this many new matches, and keeps this many of the most deceptive.
const TRIED: usize = 100;
const KEPT: usize = 24;
/// How far all of a bag's inputs may be shifted, since other jobs have other ratios.
const NOISE: f32 = 0.45;
const UNREAD: f64 = 0.04;

type Row = (Halves, [f32; INPUTS]);

impl Matcher {
    pub(in crate::burst) fn fit(shelves: &Shelves, seed: u64) -> Self {
        let (mut chains, mut nests) = (Vec::new(), Vec::new());
        let mut deceptive = vec![Vec::new(); shelves.lessons.len() + MADE_UP];
        Self(MilMlp::fit(shelves.steps(STEPS_PER_FAMILY), seed, |net, rng| {
            if chains.len() < MADE_UP {
                chains.extend(chained(shelves, rng));
                nests.extend(nested(shelves, rng));
            }
            let at = match rng.random_range(0..26) {
                0..3 => return bag(&true_steps(nests.choose(rng)?, rng), true, rng),
                3..13 => {
                    let lesson = shelves.lessons[shelves.pick(Kind::Training, rng)?];
                    return bag(&true_steps(lesson, rng), true, rng);
                }
                13..19 => shelves.pick(Kind::Inference, rng)?,
                19..21 => shelves.pick(Kind::Other, rng)?,
                21..24 => shelves.pick(Kind::Training, rng)?,
                _ => shelves.lessons.len() + rng.random_range(0..chains.len().max(1)),
            };
            let lesson = shelves.lessons.iter().copied().chain(&chains).nth(at)?;
            bag(&false_steps(lesson, &mut deceptive[at], net, rng), false, rng)
        }))
    }
}

fn chained(shelves: &Shelves, rng: &mut impl Rng) -> Option<Lesson> {
    let [first, ..] = shelves.any_step(Kind::Inference, rng)?;
    let [second, ..] = shelves.any_step(Kind::Inference, rng)?;
    let grid = Grid::of_cells([first, second].concat().repeat(4));
    let grid = grid.by_effort(grid.cells(), CLOCK);
    Some(Lesson { kind: Kind::Inference, grid, steps: Vec::new() })
}

fn nested(shelves: &Shelves, rng: &mut impl Rng) -> Option<Lesson> {
    let [forward, backward, rest] = shelves.any_step(Kind::Training, rng)?;
    let [inner_forward, inner_backward, _] = shelves.any_step(Kind::Training, rng)?;
    let parts = [[forward, inner_forward].concat(), [inner_backward, backward].concat(), rest];
    let grid = Grid::of_cells(parts.concat().repeat(3));
    let grid = grid.by_effort(grid.cells(), CLOCK);
    let mut cells = parts.concat().len();
    let [start, pivot, end] = parts.map(|part| {
        cells += part.len();
        grid.place_at((cells - part.len()) as f64)
    });
    let step = Step { forward: start..pivot, backward: pivot..end, rest: end..end };
    Some(Lesson { kind: Kind::Training, grid, steps: vec![step] })
}

fn around(pivot: f64, width: f64, rng: &mut impl Rng) -> Halves {
    let pause = if rng.random() { 0.0 } else { rng.random_range(PAUSE) };
    let stretch = rng.random_range(STRETCH.start().ln()..STRETCH.end().ln()).exp();
    Halves { pivot, width, pause, stretch }
}

/// Matches that cover much of a true step, and little else.
fn true_steps(lesson: &Lesson, rng: &mut impl Rng) -> Vec<Row> {
    let near = |_| {
        let Step { forward, backward, .. } = lesson.steps.choose(rng)?;
        let width = (forward.end - forward.start) * rng.random_range(0.4..1.15);
        let mut halves = around(forward.end + width * rng.random_range(-0.15..0.15), width, rng);
        halves.pivot -= halves.pause * width / 3.0;
        let (whole, margin) = (halves.whole(), 0.15 * width + 1.0);
        let is_within = whole.start > forward.start - margin && whole.end < backward.end + margin;
        (is_within && whole.end - backward.start > 0.4 * (backward.end - backward.start))
            .then(|| Some((halves, halves.inputs(&lesson.grid)?)))?
    };
    (0..8 * BAG).filter_map(near).take(BAG).collect()
}

/// Matches that are no step: some at random, and some of the `deceptive` ones, which it renews.
fn false_steps(
    lesson: &Lesson,
    deceptive: &mut Vec<Row>,
    net: &MilMlp<INPUTS>,
    rng: &mut impl Rng,
) -> Vec<Row> {
    let cells = lesson.grid.cells() as f64;
    let new = |number: usize| {
        let halves = match deceptive.choose(rng).filter(|_| number >= TRIED * 4 / 5) {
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
        let is_known =
            lesson.steps.first().zip(lesson.steps.last()).is_some_and(|(first, last)| {
                (first.forward.start..last.rest.end).contains(&halves.pivot)
            });
        (lesson.kind != Kind::Training || is_known && !lesson.steps.iter().any(is_near))
            .then(|| Some((halves, halves.inputs(&lesson.grid)?)))?
    };
    let mut rows = Vec::from_iter((0..TRIED).filter_map(new));
    deceptive.extend(&rows);
    deceptive.sort_by_cached_key(|(_, inputs)| (-1e4 * net.score(inputs)) as i64);
    deceptive.truncate(KEPT);
    rows.truncate(BAG / 2);
    rows.extend(deceptive.choose_multiple(rng, BAG / 2));
    rows
}

fn bag(rows: &[Row], is_step: bool, rng: &mut impl Rng) -> Option<Bag<INPUTS>> {
    let shifts: [f32; INPUTS] = std::array::from_fn(|_| rng.random_range(-NOISE..NOISE));
    let unread = Vec::from_iter(OPTIONAL.filter(|_| rng.random_bool(UNREAD)));
    let disturbed = |(_, inputs): &Row| {
        let mut inputs = std::array::from_fn(|at| inputs[at] + shifts[at]);
        unread.iter().for_each(|&lane| halves::without(&mut inputs, lane));
        inputs
    };
    (!rows.is_empty()).then(|| (rows.iter().map(disturbed).collect(), is_step))
}
