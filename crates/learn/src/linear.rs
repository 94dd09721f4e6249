//! Quantiles and linear fits that an outlier cannot drag.

const ROUNDS: usize = 20;

/// The value below which `share` of `values` lie, interpolated. Nothing, if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    let place = sorted.len().checked_sub(1)? as f64 * share.clamp(0.0, 1.0);
    let (low, high) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    Some(low + (high - low) * place.fract())
}

/// The coefficients with the least absolute error, by reweighted least squares.
///
/// Errors under `noise` count as squared. A slight ridge keeps the answer finite when the rows
/// do not determine it; the first input, which should be the constant 1, is nearly spared.
pub fn least_absolute<const N: usize>(rows: &[([f64; N], f64)], noise: f64) -> [f64; N] {
    let mut fit = [0.0; N];
    for round in 0..ROUNDS {
        let (mut matrix, mut right) = ([[0.0; N]; N], [0.0; N]);
        for (inputs, target) in rows {
            let error = dot(inputs, &fit) - target;
            let weight = if round == 0 { 1.0 } else { noise / error.abs().max(noise) };
            for (i, line) in matrix.iter_mut().enumerate() {
                right[i] += weight * inputs[i] * target;
                line.iter_mut().zip(inputs).for_each(|(sum, x)| *sum += weight * inputs[i] * x);
            }
        }
        for (i, line) in matrix.iter_mut().enumerate() {
            line[i] += if i == 0 { 1e-9 } else { 1e-3 };
        }
        fit = solve(matrix, right);
    }
    fit
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Gauss-Jordan elimination. A positive definite matrix needs no pivoting.
fn solve<const N: usize>(mut matrix: [[f64; N]; N], mut right: [f64; N]) -> [f64; N] {
    for pivot in 0..N {
        let line = matrix[pivot];
        for other in (0..N).filter(|&other| other != pivot) {
            let factor = matrix[other][pivot] / line[pivot];
            matrix[other].iter_mut().zip(line).for_each(|(value, by)| *value -= factor * by);
            right[other] -= factor * right[pivot];
        }
    }
    std::array::from_fn(|i| right[i] / matrix[i][i])
}
