//! Scores rows by a net with one hidden layer, having been told only which bags hold a good row.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::{Dense, adam};
use crate::vector::{dot, sigmoid, softmax, with_simd};

const WIDTH: usize = 32;
const BATCH: usize = 24;
const DECAY: f32 = 0.3;
/// A row with less than this share of its bag's score is not worth learning from.
const NEGLIGIBLE: f32 = 0.01;

/// Some rows, and whether any of them is good.
pub type Bag<const INPUTS: usize> = (Vec<[f32; INPUTS]>, bool);

/// A net that gives the log of the odds that a row is good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MilMlp<const INPUTS: usize> {
    weights: Vec<f32>,
}

impl<const INPUTS: usize> MilMlp<INPUTS> {
    const ENTRY: Dense = Dense::at(0, INPUTS, WIDTH);
    const HEAD: Dense = Dense::at(Self::ENTRY.end(), WIDTH, 1);

    /// Learns from the bags that `draw` makes. It is shown the net so far, so that it can choose
    /// the rows that fool it. Inputs should be of the order of 1.
    pub fn fit(
        steps: u16,
        seed: u64,
        mut draw: impl FnMut(&Self, &mut ChaCha8Rng) -> Option<Bag<INPUTS>>,
    ) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut weights = [Self::ENTRY, Self::HEAD].map(|l| l.first_weights(&mut rng)).concat();
        weights.iter_mut().for_each(|weight| *weight /= 2.0);
        adam::adamw(&mut weights, steps.into(), DECAY, |weights, gradient| {
            let net = Self { weights: weights.to_vec() };
            for bag in (0..BATCH).filter_map(|_| draw(&net, &mut rng)) {
                net.add_gradient(&bag, gradient);
            }
        });
        Self { weights }
    }

    /// The net must be [valid](Self::is_valid).
    #[inline]
    pub fn score(&self, row: &[f32; INPUTS]) -> f32 {
        let head = &self.weights[Self::ENTRY.end()..];
        head[0] + dot(&head[1..], &self.hidden(row))
    }

    /// Whether a net from a file has this shape, and weights that cannot overflow.
    pub fn is_valid(&self) -> bool {
        self.weights.len() == Self::HEAD.end() && self.weights.iter().all(|w| w.abs() < 100.0)
    }

    #[inline]
    fn hidden(&self, row: &[f32; INPUTS]) -> [f32; WIDTH] {
        let hidden = with_simd(
            #[inline(always)]
            || {
                let mut sums = [0.0; WIDTH];
                Self::ENTRY.forward(&self.weights, row, &mut sums);
                sums
            },
        );
        hidden.map(|value| value.max(0.0))
    }

    /// A bag's score is a soft maximum of its rows', so each learns as much as it counts in that.
    fn add_gradient(&self, (rows, is_good): &Bag<INPUTS>, gradient: &mut [f32]) {
        let mut shares = Vec::from_iter(rows.iter().map(|row| self.score(row)));
        let best = shares.iter().copied().fold(f32::MIN, f32::max);
        softmax(&mut shares);
        let crowd = shares.iter().copied().fold(0.0, f32::max) * (rows.len() as f32).sqrt();
        let error = (sigmoid(best - crowd.ln()) - f32::from(*is_good)) / BATCH as f32;
        for (row, share) in rows.iter().zip(shares).filter(|row| row.1 >= NEGLIGIBLE) {
            let (hidden, mut grads) = (self.hidden(row), [0.0; WIDTH]);
            Self::HEAD.weight_grad(&hidden, &[share * error], gradient);
            Self::HEAD.input_grad(&self.weights, &[share * error], &mut grads);
            let raised: [f32; WIDTH] =
                std::array::from_fn(|at| if hidden[at] > 0.0 { grads[at] } else { 0.0 });
            Self::ENTRY.weight_grad(row, &raised, gradient);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn it_learns_which_row_of_a_bag_is_the_good_one() {
        let draw = |_: &MilMlp<2>, rng: &mut ChaCha8Rng| {
            let mut rows = Vec::from_iter((0..8).map(|_| [rng.random_range(-1.0..1.0), 0.0]));
            let is_good = rng.random();
            rows[0] = [if is_good { 0.0 } else { 1.0 }, 1.0];
            Some((rows, is_good))
        };
        let net = MilMlp::fit(200, 1, draw);
        let scores = [[0.0, 1.0], [1.0, 1.0], [0.0, 0.0]].map(|row| net.score(&row));
        assert!(scores[0] > 1.0 && scores[1].max(scores[2]) < -1.0, "{scores:?}");
    }
}
