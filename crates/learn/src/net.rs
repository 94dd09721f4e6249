//! A neural net of one hidden layer, for regression on a few thousand rows.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::linear::dot;

const HIDDEN: usize = 12;
const STEPS: i32 = 600;
const BATCH: usize = 16;
const RATE: f64 = 0.01;
const DECAY: f64 = 0.3;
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
        let start = |at| if at % width == 0 { 0.0 } else { rng.random_range(-reach..reach) };
        let mut net = Self { weights: (0..HIDDEN * width).map(start).collect() };
        let count = rows.len().min(targets.len());
        let mut moments = vec![(0.0, 0.0); net.weights.len()];
        for step in (1..=STEPS).take_while(|_| count > 0) {
            let mut gradient = vec![0.0; net.weights.len()];
            for _ in 0..BATCH {
                let at = rng.random_range(0..count);
                net.add_gradient(&rows[at], targets[at], &mut gradient);
            }
            let rate = RATE * f64::from(STEPS + 1 - step) / f64::from(STEPS);
            let warm = (1.0 - 0.9_f64.powi(step), 1.0 - 0.99_f64.powi(step));
            for ((weight, (mean, square)), slope) in
                net.weights.iter_mut().zip(&mut moments).zip(gradient)
            {
                *mean = 0.9 * *mean + 0.1 * slope;
                *square = 0.99 * *square + 0.01 * slope * slope;
                let push = *mean / warm.0 / (f64::sqrt(*square / warm.1) + 1e-8);
                *weight -= rate * (push + DECAY * *weight);
            }
        }
        net
    }

    fn add_gradient(&self, row: &[f64], target: f64, gradient: &mut [f64]) {
        let width = row.len() + 2;
        let pull = ((self.predict(row) - target) / HUBER).clamp(-1.0, 1.0);
        for (unit, slopes) in self.weights.chunks_exact(width).zip(gradient.chunks_exact_mut(width))
        {
            let level = activation(unit, row);
            if level > 0.0 {
                let back = pull * unit[0];
                slopes[0] += pull * level;
                slopes[1] += back;
                slopes[2..].iter_mut().zip(row).for_each(|(slope, input)| *slope += back * input);
            }
        }
    }

    /// The answer for a row. The net must be [sound](Self::is_sound) for its length.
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
