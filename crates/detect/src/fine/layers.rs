//! Counts the layers in a stack of equal ones.
//!
//! A GEMM that runs once in each layer, between the same neighbours, recurs as often as there are
//! layers and at even steps. Each such GEMM votes for that depth. Kernels that differ from layer to
//! layer, as an expert's do, cast no vote and spoil none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::bounds::Bounds;
use super::kernels::Kernel;

/// The launches on one side of a GEMM that tell it from others of its size.
const CONTEXT: usize = 2;
/// Layers differ in their launches by less than this factor.
const UNEVENNESS: f64 = 1.3;
/// What bounds the count's time, which grows with the square.
const MAX_VOTERS: usize = 400;

/// The depth with most votes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Vote {
    pub(super) depth: usize,
    /// Its share of the GEMMs.
    pub(super) share: f32,
    /// The next depth's votes, as a share of its own.
    rival: f32,
}

/// Which votes are clear enough to report.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Quorum {
    min_share: f32,
    max_rival: f32,
}

impl Quorum {
    /// What a wrong depth costs, where a right one gains 1 and none gains nothing.
    const ERROR_COST: i32 = 3;

    /// The best for these votes, each with the true depth. Of equals it is the strictest.
    pub(super) fn fit(votes: &[(Vote, usize)]) -> Self {
        let all = (0..=10_u8).flat_map(|share| {
            let min_share = f32::from(share) / 20.0;
            (5..=10_u8)
                .rev()
                .map(move |rival| Self { min_share, max_rival: f32::from(rival) / 10.0 })
        });
        let gain = |quorum: &Self| {
            let outcomes =
                votes.iter().filter_map(|(vote, truth)| Some(quorum.depth(*vote)? == *truth));
            outcomes.map(|is_right| if is_right { 1 } else { -Self::ERROR_COST }).sum::<i32>()
        };
        all.max_by_key(gain).unwrap_or(Self { min_share: 1.0, max_rival: 0.0 })
    }

    pub(super) fn depth(self, vote: Vote) -> Option<usize> {
        (vote.share >= self.min_share && vote.rival < self.max_rival).then_some(vote.depth)
    }
}

/// These kernels are a forward pass, or if `is_loop` one iteration that may begin anywhere.
pub(super) fn vote(kernels: &[Kernel], is_loop: bool) -> Option<Vote> {
    let count = kernels.len();
    let bounds = Vec::from_iter(kernels.iter().map(Bounds::of));
    let units = Vec::from_iter(kernels.iter().map(Kernel::unit));
    let gemms = Vec::from_iter((0..count).filter(|&at| units[at].is_some()));
    let is_same = |a: usize, b: usize| {
        let meet = |shift: usize| bounds[(a + shift) % count].meets(&bounds[(b + shift) % count]);
        let (mut after, mut before) =
            (1..=CONTEXT, (1..=CONTEXT).map(|back| CONTEXT * count - back));
        units[a] == units[b] && meet(0) && (after.all(meet) || before.all(meet))
    };
    let gemm_us = |launches: std::ops::Range<usize>| {
        let own = launches.map(|at| at % count).filter(|&at| units[at].is_some());
        own.map(|at| kernels[at].duration_us).sum::<f64>()
    };
    let all_us = gemm_us(0..count);
    let depth = |&gemm: &usize| {
        let mut places = Vec::from_iter(gemms.iter().copied().filter(|&at| is_same(gemm, at)));
        if is_loop {
            // The longest step is the one from the last layer to the next iteration's first.
            let step = |at: usize| (places[(at + 1) % places.len()] + count - places[at]) % count;
            let first = (0..places.len()).max_by_key(|&at| step(at))? + 1;
            places[..first].iter_mut().for_each(|place| *place += count);
            places.rotate_left(first);
        }
        let steps = || places.windows(2).map(|pair| (pair[1] - pair[0]) as f64);
        let is_even = steps().reduce(f64::max)? <= UNEVENNESS * steps().reduce(f64::min)?;
        // The stack is one layer longer than from the first of them to the last.
        let (span, whole) = (*places.first()?..*places.last()?, places.len() as f64);
        let share = |part: f64, all: f64| part / all * whole / (whole - 1.0);
        let of_launches = share(span.len() as f64, count as f64);
        let is_main = of_launches > 0.5 || share(gemm_us(span), all_us) > 0.5;
        (is_even && is_main && of_launches < UNEVENNESS.sqrt()).then_some(places.len())
    };
    let voters = gemms.iter().step_by(gemms.len().div_ceil(MAX_VOTERS) | 1);
    let mut tally = BTreeMap::new();
    voters.clone().filter_map(depth).for_each(|depth| *tally.entry(depth).or_insert(0_u16) += 1);
    let mut ranked = Vec::from_iter(tally);
    ranked.sort_by_key(|&(_, votes)| votes);
    let (depth, votes) = ranked.pop()?;
    Some(Vote {
        depth,
        share: f32::from(votes) / voters.count() as f32,
        rival: ranked.pop().map_or(0.0, |(_, rivals)| f32::from(rivals) / f32::from(votes)),
    })
}
