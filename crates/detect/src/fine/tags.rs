//! The part that each kernel plays, as the tagger learns it, and what a burst's tags add up to.

use super::kernels::{Kernel, main_unit};
use super::mirror::{Link, Mirror};

/// What a kernel is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    NotMl,
    /// Whatever ML does outside a backward pass and an update.
    Forward,
    /// A backward pass that finds the gradients of weights.
    Backward,
    /// A backward pass that finds only the gradient of the input.
    InputGradient,
    Optimizer,
}

pub(crate) const TAGS: usize = Tag::ALL.len();
/// A probability for each tag.
pub(crate) type Shares = [f32; TAGS];

impl Tag {
    pub(crate) const ALL: [Self; 5] =
        [Self::NotMl, Self::Forward, Self::Backward, Self::InputGradient, Self::Optimizer];

    /// A set of tags, with a bit for each.
    pub(super) fn set(tags: &[Self]) -> u8 {
        tags.iter().map(|&tag| 1 << tag as u8).sum()
    }
}

/// The launches over which a tag must hold: one, a tiny network's pass, a layer's, and a deep one's.
const WINDOWS: [usize; 4] = [1, 8, 32, 128];
/// Among the kernels that learn, one that is no GEMM counts for this much of a GEMM.
const PLAIN_WEIGHT: f64 = 0.02;
/// A tag's lead grows while its share is above this, and shrinks while it is below.
const SURE_SHARE: f32 = 0.8;
/// The values in a [`summary`].
pub(super) const SUMMARY: usize = TAGS * (WINDOWS.len() + 5) + 4;

fn logit(share: f32) -> f32 {
    ((share + 1e-3) / (1.001 - share)).ln() / 4.0
}

/// What a verdict is fitted on: each tag's share of the launches, of the time and of the GEMMs' work,
/// and the mirrors. Serving can dilute those shares, but not a tag's highest share of each window, its
/// share of the kernels that learn, or its longest lead. It leaves out the burst's length, which in a
/// corpus follows the length of a step, and so the kind of work.
pub(super) fn summary(kernels: &[Kernel], shares: &[Shares], mirrors: &[Mirror]) -> [f32; SUMMARY] {
    let mut values = Vec::new();
    let unit = Some(main_unit(kernels));
    let work = |kernel: &Kernel| kernel.size().filter(|_| kernel.unit() == unit).unwrap_or(0.0);
    let learning = Vec::from_iter(kernels.iter().zip(shares).map(|(kernel, shares)| {
        let learns: f32 = shares[Tag::Backward as usize..].iter().sum();
        f64::from(learns).powi(4) * (f64::from(kernel.unit().is_some()) + PLAIN_WEIGHT)
    }));
    for tag in 0..TAGS {
        let running = shares.iter().scan(0.0, |sum, shares| {
            *sum += f64::from(shares[tag]);
            Some(*sum)
        });
        let sums = Vec::from_iter([0.0].into_iter().chain(running));
        for window in WINDOWS.into_iter().chain([shares.len()]).map(|w| w.min(shares.len())) {
            let most = sums.iter().zip(&sums[window..]).map(|(a, b)| b - a).fold(0.0, f64::max);
            values.push(logit((most / window as f64) as f32));
        }
        let share_by = |weight: &dyn Fn(usize) -> f64| {
            let tagged =
                shares.iter().enumerate().map(|(at, own)| weight(at) * f64::from(own[tag]));
            Some(tagged.sum::<f64>() / (0..shares.len()).map(weight).sum::<f64>())
                .filter(|own| own.is_finite())
        };
        let of_time = share_by(&|at| kernels[at].duration_us).unwrap_or(0.0);
        let of_work = share_by(&|at| work(&kernels[at])).unwrap_or(of_time);
        let of_learning = share_by(&|at| learning[at]).unwrap_or(0.0);
        values.extend([of_time, of_work, of_learning].map(|share| logit(share as f32)));
        let leads = shares.iter().scan(0.0_f32, |lead, shares| {
            *lead = (*lead + shares[tag] - SURE_SHARE).max(0.0);
            Some(*lead)
        });
        values.push(leads.fold(0.0, f32::max).ln_1p() / 2.0);
    }
    // The best mirror, counted as far as its pairs are of one kind.
    let best = |link| (mirrors.iter().map(|m| m.score_of(link)).fold(0.0, f32::max) / 4.0).ln_1p();
    let gemms = kernels.iter().filter(|kernel| kernel.unit().is_some()).count();
    values.extend([Link::Both, Link::One, Link::Attention].map(best));
    values.push(gemms as f32 / kernels.len() as f32);
    std::array::from_fn(|at| values[at])
}
