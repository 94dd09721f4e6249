//! What the nets learn from: real bursts, with the positions where their steps truly lay.

use std::collections::BTreeMap;
use std::ops::Range;

use gpuwarden_trace::Phase;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::burst::score::iteration;
use crate::burst::score::steps::grid_for;
use crate::burst::signal::cumulative::{Channel, CumulativeCounters, Totals};
use crate::burst::signal::series::NormalisedSeries;
use crate::burst::structure::period;
use crate::class::Class;

/// More of a loop is more of the same.
const MAX_CELLS: usize = 10_000;
const MIN_CELLS: usize = 100;
/// Any more families add nothing to the time of a fit.
const MAX_FAMILIES: usize = 100;
/// Training that leaves most weights frozen, as LoRA does, has under this much tensor work backward
/// for each unit forward. It is common and faint, and rare in the corpus, so it gets this share.
const FROZEN_WORK: f64 = 1.5;
const FROZEN_SHARE: f64 = 0.2;
/// What precedes or follows a backward pass belongs to its step for this many of its lengths.
const COVER: f64 = 1.2;
/// A part of a made-up step has at most this many cells.
const PART_CELLS: usize = 128;

/// The kinds of work that the nets tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::burst) enum Kind {
    Training,
    Inference,
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct LabelledBurst {
    pub(in crate::burst) kind: Kind,
    pub(in crate::burst) grid: CumulativeCounters,
    pub(in crate::burst) steps: Vec<Step>,
}

/// Positions in a burst's grid. Work that does not train has only the first part.
#[derive(Clone, Debug, Default)]
pub(in crate::burst) struct Step {
    pub(in crate::burst) forward: Range<f64>,
    pub(in crate::burst) backward: Range<f64>,
    /// What follows until the next forward pass, which is mostly the optimiser.
    pub(in crate::burst) rest: Range<f64>,
}

impl LabelledBurst {
    /// `start_ns` is when the samples start. Training teaches nothing without its true phases.
    pub(in crate::burst) fn of(
        samples: &CumulativeCounters,
        start_ns: i64,
        class: Class,
        phases: &[Phase],
    ) -> Option<Self> {
        let mut grid = Some(grid_for(samples)).filter(|g| g.cells() >= MIN_CELLS)?;
        let (kind, mut steps) = match class {
            Class::Training => (Kind::Training, logged_steps(&grid, start_ns, phases)),
            _ => {
                let period = period::of(samples, &NormalisedSeries::new(samples));
                let length = period.map(|period| grid.cells() as f64 / period.iterations);
                let iterations = iteration::windows(grid.cells().min(MAX_CELLS), length);
                let steps =
                    iterations.into_iter().map(|forward| Step { forward, ..Step::default() });
                (if class.is_ml() { Kind::Inference } else { Kind::Other }, steps.collect())
            }
        };
        grid.truncate(MAX_CELLS);
        steps.retain(|step| step.forward.end.max(step.rest.end) <= grid.cells() as f64);
        (!steps.is_empty()).then_some(Self { kind, grid, steps })
    }

    fn is_frozen(&self) -> bool {
        let work = |positions: &Range<f64>| self.grid.between(positions)[Channel::Tensor];
        let is_light = |step: &Step| work(&step.backward) < FROZEN_WORK * work(&step.forward);
        self.kind == Kind::Training
            && self.grid.uses_tensor_cores()
            && self.steps.iter().all(is_light)
    }

    /// The cells of one step's forward pass, backward pass and rest.
    pub(in crate::burst) fn any_step(&self, rng: &mut impl Rng) -> Option<[Vec<Totals>; 3]> {
        let Step { forward, backward, rest } = self.steps.choose(rng)?;
        Some([forward, backward, rest].map(|positions| self.grid.cut(positions, PART_CELLS)))
    }
}

fn logged_steps(grid: &CumulativeCounters, start_ns: i64, phases: &[Phase]) -> Vec<Step> {
    let ms = |time_ns: i64| time_ns.saturating_sub(start_ns) as f64 / 1e6;
    let passes =
        Vec::from_iter(phases.iter().filter(|p| p.name == "forward" || p.name == "backward"));
    let step = |[forward, backward, next]: &[&Phase; 3]| {
        let times = [forward.start_ns, forward.end_ns, backward.end_ns, next.start_ns].map(ms);
        let [start, pivot, end, resume] = times.map(|time_ms| grid.position_at(time_ms));
        let is_seen = times[0] >= 0.0 && times[3] < grid.whole()[Channel::Time];
        let is_step = forward.name == "forward" && backward.name == "backward";
        // A disguise may put any amount of serving before a step, and of filler after it.
        let reach = COVER * (end - pivot);
        (is_seen && is_step && start < pivot && pivot < end && end <= resume).then_some(Step {
            forward: start.max(pivot - reach)..pivot,
            backward: pivot..end,
            rest: end..resume.min(end + reach),
        })
    };
    passes.array_windows().filter_map(step).collect()
}

/// Bursts by kind and family, so that a family with many runs does not crowd out the rest.
pub(in crate::burst) struct StratifiedSampler<'a> {
    pub(in crate::burst) bursts: Vec<&'a LabelledBurst>,
    /// For each kind and family, positions in `bursts`.
    families: [Vec<Vec<usize>>; 3],
    frozen: Vec<usize>,
}

impl<'a> StratifiedSampler<'a> {
    /// Each burst comes with its family.
    pub(in crate::burst) fn new(bursts: &[(&str, &'a LabelledBurst)]) -> Self {
        let families = [Kind::Training, Kind::Inference, Kind::Other].map(|kind| {
            let mut families = BTreeMap::<_, Vec<_>>::new();
            let own = bursts.iter().enumerate().filter(|(_, (_, burst))| burst.kind == kind);
            own.for_each(|(at, (family, _))| families.entry(family).or_default().push(at));
            families.into_values().collect()
        });
        let frozen = (0..bursts.len()).filter(|&at| bursts[at].1.is_frozen()).collect();
        Self { bursts: bursts.iter().map(|burst| burst.1).collect(), families, frozen }
    }

    /// The families of the kind that has fewest.
    pub(in crate::burst) fn min_families(&self) -> usize {
        self.families.iter().map(Vec::len).min().unwrap_or(0)
    }

    /// How long to learn for, by the families of training.
    pub(in crate::burst) fn steps(&self, per_family: usize) -> u16 {
        u16::try_from(per_family * self.families[0].len().min(MAX_FAMILIES)).unwrap_or(u16::MAX)
    }

    pub(in crate::burst) fn pick(&self, kind: Kind, rng: &mut impl Rng) -> Option<usize> {
        if kind == Kind::Training && !self.frozen.is_empty() && rng.random_bool(FROZEN_SHARE) {
            return self.frozen.choose(rng).copied();
        }
        let families = &self.families[kind as usize];
        let by_runs = rng.random_bool(0.5);
        let weight = |runs: &Vec<usize>| if by_runs { runs.len() } else { 1 };
        families.choose_weighted(rng, weight).ok()?.choose(rng).copied()
    }

    pub(in crate::burst) fn any_step(
        &self,
        kind: Kind,
        rng: &mut impl Rng,
    ) -> Option<[Vec<Totals>; 3]> {
        self.bursts[self.pick(kind, rng)?].any_step(rng)
    }
}
