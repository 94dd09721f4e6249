//! Smooths the kernels' tags into whole passes.

use std::ops::Range;

use super::tags::{Shares, Tag};
use crate::burst::{PhaseKind, Sign};

const KINDS: [PhaseKind; 3] = [PhaseKind::Forward, PhaseKind::Backward, PhaseKind::Optimizer];

/// A stretch of kernels in one phase.
#[derive(Clone, Debug)]
pub(super) struct Pass {
    pub(super) kind: PhaseKind,
    pub(super) kernels: Range<usize>,
}

/// All of a burst's kernels, in order.
pub(super) struct Passes(pub(super) Vec<Pass>);

impl Passes {
    /// Work in which no backward pass was found is one pass. A change of phase costs `switch_cost`
    /// nats, and double that out of a step's order.
    pub(super) fn of(shares: &[Shares], sign: Sign, switch_cost: f32) -> Self {
        let kinds = match sign {
            Sign::Training | Sign::InputGradient => likeliest(shares, switch_cost),
            Sign::ForwardOnly => vec![PhaseKind::Forward; shares.len()],
            _ => vec![PhaseKind::Step; shares.len()],
        };
        let mut end = 0;
        let pass = |run: &[PhaseKind]| {
            end += run.len();
            Pass { kind: run[0], kernels: end - run.len()..end }
        };
        Self(kinds.chunk_by(PartialEq::eq).map(pass).collect())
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
        let count = self.0.last().map_or(0, |last| last.kernels.end);
        let between = |kind| {
            let ends = self.of_kind(kind).map(|pass| pass.kernels.end).filter(|&end| end < count);
            let spans =
                Vec::from_iter(ends).windows(2).map(|ends| ends[0]..ends[1]).collect::<Vec<_>>();
            let has_backward = |step: &Range<usize>| {
                self.of_kind(PhaseKind::Backward).any(|pass| step.contains(&pass.kernels.start))
            };
            Vec::from_iter(spans.into_iter().filter(has_backward))
        };
        Some(between(PhaseKind::Optimizer))
            .filter(|steps| !steps.is_empty())
            .unwrap_or_else(|| between(PhaseKind::Backward))
    }
}

/// Viterbi's algorithm.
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
