//! A neural net of one hidden layer, for regression on a few thousand rows.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::adam;
use crate::linear::dot;

const HIDDEN: usize = 12;
const STEPS: i32 = 600;
const BATCH: usize = 16;
const DECAY: f32 = 0.3;
/// Errors beyond this count by their size, and not by its square.
const HUBER: f64 = 0.01;

/// Rectified units and a linear output. Inputs and targets should be of the order of 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MlpRegressor {
    /// For each unit: its output weight, its bias, and a weight for each input.
    weights: Vec<f64>,
}

impl MlpRegressor {
    /// Fits rows of equal length to their targets, by Adam with weight decay.
    pub fn fit(rows: &[Vec<f64>], targets: &[f64], seed: u64) -> Self {
        let width = rows.first().map_or(0, Vec::len) + 2;
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let reach = (width as f64).sqrt().recip();
        let start = |at| if at % width == 0 { 0.0 } else { rng.random_range(-reach..reach) as f32 };
        let mut weights = Vec::from_iter((0..HIDDEN * width).map(start));
        let count = rows.len().min(targets.len());
        let steps = if count == 0 { 0 } else { STEPS };
        adam::adamw(&mut weights, steps, DECAY, |weights, gradient| {
            let net = Self::with(weights);
            for at in (0..BATCH).map(|_| rng.random_range(0..count)) {
                net.add_gradient(&rows[at], targets[at], gradient);
            }
        });
        Self::with(&weights)
    }

    fn with(weights: &[f32]) -> Self {
        Self { weights: weights.iter().copied().map(f64::from).collect() }
    }

    /// Adds this row's part of a batch's mean gradient.
    fn add_gradient(&self, row: &[f64], target: f64, gradient: &mut [f32]) {
        let width = row.len() + 2;
        let error = ((self.predict(row) - target) / HUBER).clamp(-1.0, 1.0) / BATCH as f64;
        for (unit, grads) in self.weights.chunks_exact(width).zip(gradient.chunks_exact_mut(width))
        {
            let level = activation(unit, row);
            if level > 0.0 {
                let back = error * unit[0];
                grads[0] += (error * level) as f32;
                grads[1] += back as f32;
                grads[2..]
                    .iter_mut()
                    .zip(row)
                    .for_each(|(grad, input)| *grad += (back * input) as f32);
            }
        }
    }

    /// The answer for a row. The net must be [valid](Self::is_valid) for its length.
    pub fn predict(&self, row: &[f64]) -> f64 {
        self.weights.chunks_exact(row.len() + 2).map(|unit| unit[0] * activation(unit, row)).sum()
    }

    /// Whether a net from a file takes rows of this length.
    pub fn is_valid(&self, inputs: usize) -> bool {
        self.weights.len() == HIDDEN * (inputs + 2) && self.weights.iter().all(|w| w.abs() < 1e6)
    }
}

fn activation(unit: &[f64], row: &[f64]) -> f64 {
    (unit[1] + dot(&unit[2..], row)).max(0.0)
}
