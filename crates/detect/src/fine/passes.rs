//! Smooths the kernels' tags into whole passes.

use std::ops::Range;

use super::tags::{Shares, Tag};
use crate::burst::{PhaseKind, Sign};

const KINDS: [PhaseKind; 3] = [PhaseKind::Forward, PhaseKind::Backward, PhaseKind::Optimizer];
/// One job's passes of a kind differ in launches by less than this factor. They are not equal, since
/// only the later backward passes of a step add to gradients that are already there.
const UNEVENNESS: f64 = 1.5;

/// A stretch of kernels in one phase.
#[derive(Clone, Debug)]
pub(super) struct Pass {
    pub(super) kind: PhaseKind,
    pub(super) kernels: Range<usize>,
}

/// All of a burst's kernels, in order.
pub(super) struct Passes(pub(super) Vec<Pass>);

impl Passes {
    /// Work in which no backward pass was found is one pass. A change of phase costs at least
    /// `switch_cost` nats. A tagger that errs does so for many kernels on end, and in every step
    /// alike, so the cost is doubled until the passes are [regular](Self::are_regular), if ever they are.
    pub(super) fn of(shares: &[Shares], sign: Sign, switch_cost: f32) -> Self {
        let one = |kind| Self(vec![Pass { kind, kernels: 0..shares.len() }]);
        let at_cost = |cost: f32| Self::of_kinds(&likeliest(shares, cost));
        match sign {
            Sign::Training | Sign::InputGradient => {
                let costs = std::iter::successors(Some(switch_cost), |cost| Some(2.0 * cost));
                let mut all = costs.map(at_cost).take_while(|passes| passes.0.len() > 2);
                all.find(Self::are_regular).unwrap_or_else(|| at_cost(switch_cost))
            }
            Sign::ForwardOnly => one(PhaseKind::Forward),
            _ => one(PhaseKind::Step),
        }
    }

    fn of_kinds(kinds: &[PhaseKind]) -> Self {
        let mut end = 0;
        let pass = |run: &[PhaseKind]| {
            end += run.len();
            Pass { kind: run[0], kernels: end - run.len()..end }
        };
        Self(kinds.chunk_by(PartialEq::eq).map(pass).collect())
    }

    /// Whether they come in a step's order, with a whole forward and a whole backward pass that are
    /// as long as the others of their kinds. Only then are steps measured by them.
    pub(super) fn are_regular(&self) -> bool {
        use PhaseKind::{Backward, Forward, Optimizer};
        let [_, whole @ .., _] = self.0.as_slice() else { return false };
        let are_even = |kind| {
            let whole = whole.iter().filter(|pass| pass.kind == kind);
            let shortest = whole.map(|pass| pass.kernels.len() as f64).min_by(f64::total_cmp);
            let is_near =
                |pass: &Pass, shortest| pass.kernels.len() as f64 <= UNEVENNESS * shortest;
            shortest.is_some_and(|shortest| self.of_kind(kind).all(|pass| is_near(pass, shortest)))
        };
        let is_out_of_order = |pair: &[Pass]| {
            matches!((pair[0].kind, pair[1].kind), (Forward, Optimizer) | (Optimizer, Backward))
        };
        are_even(Forward) && are_even(Backward) && !self.0.windows(2).any(is_out_of_order)
    }

    /// Whether it saw one update, and a backward pass that had none. The steps are then longer than
    /// the burst can measure.
    pub(super) fn has_cut_step(&self) -> bool {
        let kinds = |pair: &[Pass]| [pair[0].kind, pair[1].kind];
        let accumulates =
            self.0.windows(2).any(|pair| kinds(pair) == [PhaseKind::Backward, PhaseKind::Forward]);
        accumulates
            && self.of_kind(PhaseKind::Optimizer).next().is_some()
            && self.between(PhaseKind::Optimizer).is_empty()
    }

    pub(super) fn kind_at(&self, kernel: usize) -> Option<PhaseKind> {
        Some(self.0.get(self.0.partition_point(|pass| pass.kernels.end <= kernel))?.kind)
    }

    pub(super) fn of_kind(&self, kind: PhaseKind) -> impl Iterator<Item = &Pass> {
        self.0.iter().filter(move |pass| pass.kind == kind)
    }

    /// The steps that lie wholly within the burst. One ends with an update, or where there is none
    /// to be seen, with a backward pass.
    pub(super) fn steps(&self) -> Vec<Range<usize>> {
        let all = [PhaseKind::Optimizer, PhaseKind::Backward].map(|kind| self.between(kind));
        all.into_iter().find(|steps| !steps.is_empty() && self.are_regular()).unwrap_or_default()
    }

    /// From the end of each pass of a kind to the end of the next.
    fn between(&self, kind: PhaseKind) -> Vec<Range<usize>> {
        let ended = self.0.iter().take(self.0.len().saturating_sub(1));
        let ends = ended.filter(|pass| pass.kind == kind).map(|pass| pass.kernels.end);
        ends.clone().zip(ends.skip(1)).map(|(start, end)| start..end).collect()
    }
}

/// Viterbi's algorithm. A change that is out of a step's order costs double.
fn likeliest(shares: &[Shares], switch_cost: f32) -> Vec<PhaseKind> {
    let (mut costs, mut sources) = ([0.0_f32; KINDS.len()], Vec::with_capacity(shares.len()));
    let cheapest = |cost: &dyn Fn(usize) -> f32| {
        (0..KINDS.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(0)
    };
    for shares in shares {
        let share = |tags: &[Tag]| tags.iter().map(|&tag| shares[tag as usize]).sum::<f32>();
        let own = [
            share(&[Tag::Forward, Tag::NotMl]),
            share(&[Tag::Backward, Tag::InputGradient]),
            share(&[Tag::Optimizer]),
        ];
        let cost = |from: usize, to: usize| {
            let is_in_order = to == from + 1 || to == 0;
            costs[from] + switch_cost * if from == to { 0.0 } else { 2.0 - f32::from(is_in_order) }
        };
        let from: [usize; KINDS.len()] = std::array::from_fn(|to| cheapest(&|from| cost(from, to)));
        costs = std::array::from_fn(|to| cost(from[to], to) - own[to].max(1e-4).ln());
        sources.push(from);
    }
    let mut state = cheapest(&|kind| costs[kind]);
    let trace_back = |from: &[usize; KINDS.len()]| {
        let kind = KINDS[state];
        state = from[state];
        kind
    };
    let mut kinds = Vec::from_iter(sources.iter().rev().map(trace_back));
    kinds.reverse();
    kinds
}

#[cfg(test)]
mod tests {
    use super::super::tags::Tag::{Backward as B, Forward as F, Optimizer as O};
    use super::*;

    fn passes(runs: &[(Tag, usize)]) -> Passes {
        let sure = |tag| Tag::ALL.map(|other| if other == tag { 0.96 } else { 0.01 });
        let shares = Vec::from_iter(runs.iter().flat_map(|&(tag, count)| vec![sure(tag); count]));
        Passes::of(&shares, Sign::Training, 4.0)
    }

    #[test]
    fn a_stretch_that_is_mistaken_in_every_step_does_not_split_the_steps() {
        let step = [(F, 100), (B, 80), (F, 12), (B, 108), (O, 50)];
        assert_eq!(passes(&step.repeat(4)).steps(), [350..700, 700..1050]);
    }

    #[test]
    fn passes_that_are_never_even_measure_no_step() {
        let uneven = [(F, 100), (B, 200), (F, 400), (B, 200), (F, 100), (B, 800), (F, 100)];
        let found = passes(&uneven);
        assert!(found.of_kind(PhaseKind::Backward).count() >= 2);
        assert_eq!(found.steps(), []);
    }

    #[test]
    fn accumulation_is_one_step_and_is_cut_unless_two_updates_are_seen() {
        let step = [(F, 100), (B, 180), (F, 100), (B, 220), (O, 50)];
        let long = passes(&[&step[..], &step, &step, &[(F, 10)]].concat());
        assert_eq!(long.steps(), [650..1300, 1300..1950]);
        assert!(!long.has_cut_step());
        assert!(passes(&[&step[..], &step[..3]].concat()).has_cut_step());
    }
}
