//! Small nets that classify a series, or score a row.
//!
//! Each net keeps its weights in one list, works out its own gradient, and is fitted by `adam`.
//! `dense` and `square` are their matrix products. The detector uses `tagger`, `circular_cnn` and
//! `mil_mlp`, and the clock model uses `regressor`. `cnn` and `lstm` serve only for comparison.

mod adam;
mod circular_cnn;
mod cnn;
mod dense;
mod lstm;
mod mil_mlp;
mod regressor;
mod square;
mod tagger;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

pub use self::circular_cnn::{CircularCnn, LabelledSequence};
pub(crate) use self::cnn::Cnn;
use self::dense::Dense;
pub(crate) use self::lstm::Lstm;
pub use self::mil_mlp::{Bag, MilMlp};
pub use self::regressor::MlpRegressor;
pub use self::square::TAGGER_WIDTH;
pub use self::tagger::{TaggedSequence, Tagger};
use crate::fitted::Model;
use crate::grow::Row;
use crate::vector::softmax;

const STEPS: i32 = 300;
const BATCH: usize = 16;
const DECAY: f32 = 0.05;

/// Turns a series into a summary, from which a dense head scores the classes.
pub(crate) trait Network: Send + Sync {
    /// What a forward pass leaves for the backward one.
    type Tape;

    /// In the order of their weights, with the head last.
    fn layers(&self) -> &[Dense];

    fn summarise(&self, weights: &[f32], series: &[f32]) -> (Vec<f32>, Self::Tape);

    /// Adds to `gradient`, given the loss's gradient in each value of the summary.
    fn backward(&self, weights: &[f32], tape: &Self::Tape, grads: &[f32], gradient: &mut [f32]);
}

pub(crate) struct Trained<N> {
    network: N,
    weights: Vec<f32>,
}

impl<N: Network> Trained<N> {
    fn new(network: N, rng: &mut ChaCha8Rng) -> Self {
        let weights = network.layers().iter().flat_map(|layer| layer.first_weights(rng)).collect();
        Self { network, weights }
    }

    pub(crate) fn fit(network: N, rows: &[Row], seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut net = Self::new(network, &mut rng);
        let batch_weight =
            BATCH as f32 * rows.iter().map(|r| r.weight).sum::<f32>() / rows.len() as f32;
        let mut weights = net.weights.clone();
        adam::adamw(&mut weights, STEPS, DECAY, |weights, gradient| {
            net.weights.copy_from_slice(weights);
            for row in (0..BATCH).filter_map(|_| rows.choose(&mut rng)) {
                net.add_gradient(row, row.weight / batch_weight, gradient);
            }
        });
        Self { weights, ..net }
    }

    fn head(&self) -> Dense {
        self.network.layers()[self.network.layers().len() - 1]
    }

    fn classify(&self, summary: &[f32]) -> Vec<f32> {
        let mut shares = vec![0.0; self.head().outputs];
        self.head().forward(&self.weights, summary, &mut shares);
        softmax(&mut shares);
        shares
    }

    fn add_gradient(&self, row: &Row, share: f32, gradient: &mut [f32]) {
        let (summary, tape) = self.network.summarise(&self.weights, row.values);
        let mut errors = self.classify(&summary);
        errors[row.class] -= 1.0;
        errors.iter_mut().for_each(|error| *error *= share);
        let mut grads = vec![0.0; summary.len()];
        self.head().weight_grad(&summary, &errors, gradient);
        self.head().input_grad(&self.weights, &errors, &mut grads);
        self.network.backward(&self.weights, &tape, &grads, gradient);
    }
}

impl<N: Network> Model for Trained<N> {
    fn probabilities(&self, row: &[f32]) -> Vec<f32> {
        self.classify(&self.network.summarise(&self.weights, row).0)
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::fitted::Shape;

    /// The share of the weights whose gradient is not what nudging them shows.
    fn wrong_slopes(network: impl Network) -> f32 {
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        let mut net = Trained::new(network, &mut rng);
        let series = Vec::from_iter((0..3 * 19).map(|_| rng.random_range(-2.0..2.0)));
        let mut gradient = vec![0.0; net.weights.len()];
        let row = Row { values: &series, class: 1, group: 0, weight: 1.0 };
        net.add_gradient(&row, 1.0, &mut gradient);
        let is_wrong = |&at: &usize| {
            let weight = net.weights[at];
            let [above, below, _] = [1e-3, -1e-3, 0.0].map(|nudge| {
                net.weights[at] = weight + nudge;
                -net.probabilities(&series)[1].ln()
            });
            ((above - below) / 2e-3 - gradient[at]).abs() > 3e-4 + 0.01 * gradient[at].abs()
        };
        (0..gradient.len()).filter(is_wrong).count() as f32 / gradient.len() as f32
    }

    #[test]
    fn gradients_are_the_slopes_of_the_loss() {
        let shape = Shape { columns: 3, classes: 3 };
        assert_eq!(wrong_slopes(Lstm::new(shape)), 0.0);
        // A nudge can cross a rectifier's corner.
        assert!(wrong_slopes(Cnn::new(shape)) < 0.01);
    }
}
