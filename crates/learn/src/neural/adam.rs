//! Adam with weight decay, at a rate that falls to nothing.

use crate::vector::dot;

const RATE: f32 = 0.01;
/// A steeper gradient is shortened to this, since a recurrent one can explode.
const MAX_GRAD_NORM: f32 = 5.0;

/// At each step, `add_gradient` is given the weights and a gradient of zeros.
pub(super) fn adamw(
    weights: &mut [f32],
    steps: i32,
    decay: f32,
    add_gradient: impl FnMut(&[f32], &mut [f32]),
) {
    adamw_with_warm_up(0, weights, steps, decay, add_gradient);
}

/// The same, with a rate that first rises for `warm_up` steps, as a deep net needs.
pub(super) fn adamw_with_warm_up(
    warm_up: i32,
    weights: &mut [f32],
    steps: i32,
    decay: f32,
    mut add_gradient: impl FnMut(&[f32], &mut [f32]),
) {
    let mut moments = vec![(0.0_f32, 0.0_f32); weights.len()];
    for step in 1..=steps {
        let mut gradient = vec![0.0; weights.len()];
        add_gradient(weights, &mut gradient);
        let shrink = (MAX_GRAD_NORM / dot(&gradient, &gradient).sqrt()).min(1.0);
        let rate = RATE * (steps + 1 - step) as f32 / steps as f32;
        let rate = if step < warm_up { rate * step as f32 / warm_up as f32 } else { rate };
        let warm = (1.0 - 0.9_f32.powi(step), 1.0 - 0.99_f32.powi(step));
        for (at, (mean, square)) in moments.iter_mut().enumerate() {
            let grad = shrink * gradient[at];
            *mean += 0.1 * (grad - *mean);
            *square += 0.01 * (grad * grad - *square);
            let push = *mean / warm.0 / ((*square / warm.1).sqrt() + 1e-8);
            weights[at] -= rate * (push + decay * weights[at]);
        }
    }
}
