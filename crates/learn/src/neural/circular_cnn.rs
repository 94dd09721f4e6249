//! Classifies one iteration of a series that repeats, by residual convolutions that wrap round its ends.
//!
//! It also learns a tag for each place, which teaches it far more than a class for the whole does.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::{Dense, adam};
use crate::vector::{add_scaled, softmax, with_simd};

const WIDTH: usize = 24;
/// Block `n` looks `2^n` places to each side.
const BLOCKS: usize = 5;
const BATCH: usize = 24;
/// Blocks start out small, so that the sum of them does not.
const FIRST_GAIN: f32 = 0.5;
const DECAY: f32 = 0.05;
/// The share of the truth that goes to every class alike, which bounds the scores.
const DOUBT: f32 = 0.03;

type Hidden = [f32; WIDTH];

/// A series, a tag for each of its places, and its class.
pub type LabelledSequence<const INPUTS: usize> = (Vec<[f32; INPUTS]>, Vec<usize>, usize);

/// A net that reads `INPUTS` values at each place. Where the iteration was cut makes no difference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CircularCnn<const INPUTS: usize, const TAGS: usize, const CLASSES: usize> {
    weights: Vec<f32>,
}

impl<const INPUTS: usize, const TAGS: usize, const CLASSES: usize>
    CircularCnn<INPUTS, TAGS, CLASSES>
{
    const ENTRY: Dense = Dense::at(0, INPUTS, WIDTH);
    const TAGGER: Dense = Dense::at(Self::ENTRY.end(), WIDTH, TAGS);
    const HEAD: Dense = Dense::at(Self::TAGGER.end(), WIDTH, CLASSES);

    #[inline(always)]
    fn block(number: usize) -> Dense {
        Dense::at(Self::HEAD.end() + number * (3 * WIDTH + 1) * WIDTH, 3 * WIDTH, WIDTH)
    }

    /// Learns from the series that `draw` makes. Inputs should be of the order of 1.
    pub fn fit(
        steps: u16,
        seed: u64,
        mut draw: impl FnMut(&mut ChaCha8Rng) -> Option<LabelledSequence<INPUTS>>,
    ) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let ends = [Self::ENTRY, Self::TAGGER, Self::HEAD];
        let mut weights = ends.map(|layer| layer.first_weights(&mut rng)).concat();
        for number in 0..BLOCKS {
            weights
                .extend(Self::block(number).first_weights(&mut rng).iter().map(|w| FIRST_GAIN * w));
        }
        weights.iter_mut().for_each(|weight| *weight *= FIRST_GAIN.sqrt());
        adam::adamw(&mut weights, steps.into(), DECAY, |weights, gradient| {
            let transposed = std::array::from_fn(|number| Self::block(number).transposed(weights));
            for example in (0..BATCH).filter_map(|_| draw(&mut rng)) {
                with_simd(
                    #[inline(always)]
                    || Self::add_gradient(weights, &transposed, &example, gradient),
                );
            }
        });
        Self { weights }
    }

    /// The log of each class's probability, give or take a constant. The net must be
    /// [valid](Self::is_valid).
    pub fn scores(&self, series: &[[f32; INPUTS]]) -> [f32; CLASSES] {
        let mut scores = [0.0; CLASSES];
        let levels = with_simd(
            #[inline(always)]
            || Self::levels(&self.weights, series),
        );
        let summary = mean(&levels[BLOCKS]);
        Self::HEAD.forward(&self.weights, &summary, &mut scores);
        scores
    }

    /// Whether a net from a file has this shape, and weights that cannot overflow.
    pub fn is_valid(&self) -> bool {
        self.weights.len() == Self::block(BLOCKS - 1).end()
            && self.weights.iter().all(|w| w.abs() < 100.0)
    }

    /// What goes into each block, and last what comes out of them all.
    #[inline(always)]
    fn levels(weights: &[f32], series: &[[f32; INPUTS]]) -> Vec<Vec<Hidden>> {
        let mut levels = vec![vec![[0.0; WIDTH]; series.len()]; BLOCKS + 1];
        for (level, values) in levels[0].iter_mut().zip(series) {
            let mut sums = [0.0; WIDTH];
            Self::ENTRY.forward(weights, values, &mut sums);
            raise(level, &[0.0; WIDTH], &sums);
        }
        for number in 0..BLOCKS {
            let (below, above) = levels.split_at_mut(number + 1);
            for (at, level) in above[0].iter_mut().enumerate() {
                let (taps, mut sums) = (taps(&below[number], at, number), [0.0; WIDTH]);
                Self::block(number).forward(weights, taps.as_flattened(), &mut sums);
                raise(level, &taps[1], &sums);
            }
        }
        levels
    }

    /// Learns a head's weights, and adds to the `grads` of what it read.
    #[inline(always)]
    fn head_grad<const N: usize>(
        head: Dense,
        (weights, gradient): (&[f32], &mut [f32]),
        (level, grads): (&Hidden, &mut Hidden),
        truth: usize,
        share: f32,
    ) {
        let mut errors = [0.0; N];
        head.forward(weights, level, &mut errors);
        softmax(&mut errors);
        for (at, error) in errors.iter_mut().enumerate() {
            *error = share * (*error - (1.0 - DOUBT) * f32::from(at == truth) - DOUBT / N as f32);
        }
        head.weight_grad(level, &errors, gradient);
        head.input_grad(weights, &errors, grads);
    }

    /// `transposed` has each block's weights by output.
    #[inline(always)]
    fn add_gradient(
        weights: &[f32],
        transposed: &[Vec<f32>; BLOCKS],
        (series, tags, class): &LabelledSequence<INPUTS>,
        gradient: &mut [f32],
    ) {
        let (levels, length) = (Self::levels(weights, series), series.len() as f32);
        let (mut pooled, share) = ([0.0; WIDTH], 1.0 / BATCH as f32);
        let summary = (&mean(&levels[BLOCKS]), &mut pooled);
        Self::head_grad::<CLASSES>(Self::HEAD, (weights, gradient), summary, *class, share);
        let mut grads = vec![pooled.map(|grad| grad / length); series.len()];
        for (place, &tag) in levels[BLOCKS].iter().zip(&mut grads).zip(tags) {
            Self::head_grad::<TAGS>(Self::TAGGER, (weights, gradient), place, tag, share / length);
        }
        let mut raised = grads.clone();
        let mut read = vec![[[0.0; WIDTH]; 3]; series.len()];
        for number in (0..BLOCKS).rev() {
            let (below, above) = (&levels[number], &levels[number + 1]);
            for at in 0..series.len() {
                raised[at] = where_raised(&grads[at], &above[at], &below[at]);
                read[at] = taps(below, at, number);
            }
            let inputs = read.as_flattened().as_flattened();
            Self::block(number).weight_grad_all(inputs, &raised, gradient);
            for (at, own) in raised.iter().enumerate() {
                let mut passed = [[0.0; WIDTH]; 3];
                for (weights, &grad) in transposed[number].chunks_exact(3 * WIDTH).zip(own) {
                    add_scaled(passed.as_flattened_mut(), grad, weights);
                }
                for (place, passed) in places(series.len(), at, number).into_iter().zip(&passed) {
                    add_scaled(&mut grads[place], 1.0, passed);
                }
            }
        }
        for at in 0..series.len() {
            raised[at] = where_raised(&grads[at], &levels[0][at], &[0.0; WIDTH]);
        }
        Self::ENTRY.weight_grad_all(series.as_flattened(), &raised, gradient);
    }
}

#[inline(always)]
fn raise(level: &mut Hidden, below: &Hidden, sums: &Hidden) {
    for channel in 0..WIDTH {
        level[channel] = below[channel] + sums[channel].max(0.0);
    }
}

fn mean(levels: &[Hidden]) -> Hidden {
    let mut mean = [0.0; WIDTH];
    levels.iter().for_each(|level| add_scaled(&mut mean, 1.0 / levels.len() as f32, level));
    mean
}

/// What a block reads for one place.
#[inline(always)]
fn places(length: usize, at: usize, block: usize) -> [usize; 3] {
    let reach = (1 << block) % length;
    [(at + length - reach) % length, at, (at + reach) % length]
}

#[inline(always)]
fn taps(levels: &[Hidden], at: usize, block: usize) -> [Hidden; 3] {
    let [before, own, after] = places(levels.len(), at, block);
    [levels[before], levels[own], levels[after]]
}

/// A unit that added nothing passes no gradient.
#[inline]
fn where_raised(grads: &Hidden, above: &Hidden, below: &Hidden) -> Hidden {
    std::array::from_fn(
        |channel| if above[channel] > below[channel] { grads[channel] } else { 0.0 },
    )
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    /// A saw tooth, cut anywhere, that either rises or falls.
    fn tooth(rng: &mut ChaCha8Rng) -> Option<LabelledSequence<1>> {
        let (class, cut) = (rng.random_range(0..2), rng.random_range(0..16));
        let height = |at: usize| ((at + cut) % 16) as f32 / 8.0 - 1.0;
        let series =
            Vec::from_iter((0..16).map(|at| [height(if class == 0 { at } else { 16 - at })]));
        let tags = series.iter().map(|value| usize::from(value[0] > 0.0)).collect();
        Some((series, tags, class))
    }

    #[test]
    fn it_learns_a_class_that_lies_only_in_the_order_wherever_the_turn_is_cut() {
        let (net, mut rng) =
            (CircularCnn::<1, 2, 2>::fit(80, 1, tooth), ChaCha8Rng::seed_from_u64(99));
        for (mut series, _, class) in (0..20).filter_map(|_| tooth(&mut rng)) {
            let scores = net.scores(&series);
            assert!(scores[class] > scores[1 - class] + 1.0, "{scores:?}");
            series.rotate_left(5);
            assert!((net.scores(&series)[0] - scores[0]).abs() < 1e-4);
        }
        assert!(net.is_valid());
    }
}
