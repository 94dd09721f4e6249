//! Multinomial logistic regression with a ridge penalty, fitted by limited-memory BFGS.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::fitted::Model;
use crate::grow::Row;
use crate::vector::{add_scaled, dot, softmax};

const MAX_STEPS: usize = 100;
const MEMORY: usize = 10;
/// The search ends when no part of the mean loss's gradient is larger.
const TOLERANCE: f32 = 1e-4;

/// For each class: a bias, and a weight for each column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logistic(Vec<f32>);

impl Logistic {
    /// Values should be of the order of 1, and none missing.
    pub fn fit(rows: &[Row], classes: usize) -> Self {
        let start = vec![0.0; classes * (rows.first().map_or(0, |row| row.values.len()) + 1)];
        Self(minimise(start, |weights| loss(weights, rows, classes)))
    }

    /// Writes the log of each class's probability, give or take a constant.
    pub fn scores(&self, row: &[f32], scores: &mut [f32]) {
        score(&self.0, row, scores);
    }

    /// Whether one from a file has this shape, and weights that cannot overflow.
    pub fn is_valid(&self, columns: usize, classes: usize) -> bool {
        self.0.len() == classes * (columns + 1) && self.0.iter().all(|weight| weight.abs() < 1e3)
    }
}

impl Model for Logistic {
    fn probabilities(&self, row: &[f32]) -> Vec<f32> {
        let mut shares = vec![0.0; self.0.len() / (row.len() + 1)];
        predict(&self.0, row, &mut shares);
        shares
    }
}

fn score(weights: &[f32], row: &[f32], scores: &mut [f32]) {
    for (score, unit) in scores.iter_mut().zip(weights.chunks_exact(row.len() + 1)) {
        *score = unit[0] + dot(&unit[1..], row);
    }
}

fn predict(weights: &[f32], row: &[f32], shares: &mut [f32]) {
    score(weights, row, shares);
    softmax(shares);
}

/// The mean loss, and its gradient.
fn loss(weights: &[f32], rows: &[Row], classes: usize) -> (f64, Vec<f32>) {
    let width = weights.len() / classes;
    // Two classes share one boundary, of which each holds half.
    let ridge = if classes == 2 { 2.0 } else { 1.0 };
    let mut gradient = Vec::from_iter(weights.iter().map(|weight| ridge * weight));
    gradient.iter_mut().step_by(width).for_each(|bias| *bias = 0.0);
    let (mut sum, mut shares) = (f64::from(dot(&gradient, weights)) / 2.0, vec![0.0; classes]);
    for row in rows {
        predict(weights, row.values, &mut shares);
        sum -= f64::from(row.weight * shares[row.class].ln());
        shares[row.class] -= 1.0;
        for (grads, error) in gradient.chunks_exact_mut(width).zip(&shares) {
            grads[0] += row.weight * error;
            add_scaled(&mut grads[1..], row.weight * error, row.values);
        }
    }
    let total: f32 = rows.iter().map(|row| row.weight).sum();
    gradient.iter_mut().for_each(|grad| *grad /= total);
    (sum / f64::from(total), gradient)
}

/// A past move, and what it did to the gradient.
type Move = (Vec<f32>, Vec<f32>);

fn minimise(mut point: Vec<f32>, loss: impl Fn(&[f32]) -> (f64, Vec<f32>)) -> Vec<f32> {
    let (mut level, mut gradient) = loss(&point);
    let mut moves: VecDeque<Move> = VecDeque::new();
    for _ in 0..MAX_STEPS {
        if gradient.iter().all(|grad| grad.abs() < TOLERANCE) {
            break;
        }
        let uphill = newton_step(&gradient, &moves);
        let promise = f64::from(dot(&uphill, &gradient));
        let attempt = |halvings: i32| {
            let (length, mut next) = (0.5_f32.powi(halvings), point.clone());
            add_scaled(&mut next, -length, &uphill);
            let (found, grads) = loss(&next);
            (found < level - 1e-4 * f64::from(length) * promise).then_some((next, found, grads))
        };
        let Some((next, found, grads)) = (0..12).find_map(attempt) else { break };
        let change = |new: &[f32], old: &[f32]| new.iter().zip(old).map(|(n, o)| n - o).collect();
        let latest: Move = (change(&next, &point), change(&grads, &gradient));
        if dot(&latest.0, &latest.1) > 1e-12 {
            moves.push_front(latest);
            moves.truncate(MEMORY);
        }
        (point, level, gradient) = (next, found, grads);
    }
    point
}

/// The gradient over the curvature that `moves`, newest first, have shown.
fn newton_step(gradient: &[f32], moves: &VecDeque<Move>) -> Vec<f32> {
    let (mut step, mut parts) = (gradient.to_vec(), Vec::new());
    for (shift, grad_change) in moves {
        let part = dot(shift, &step) / dot(shift, grad_change);
        add_scaled(&mut step, -part, grad_change);
        parts.push(part);
    }
    let scale = moves.front().map_or(1.0, |(shift, grad_change)| {
        dot(shift, grad_change) / dot(grad_change, grad_change)
    });
    step.iter_mut().for_each(|value| *value *= scale);
    for ((shift, grad_change), part) in moves.iter().zip(parts).rev() {
        let back = dot(grad_change, &step) / dot(shift, grad_change);
        add_scaled(&mut step, part - back, shift);
    }
    step
}
