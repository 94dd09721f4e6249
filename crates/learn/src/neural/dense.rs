//! A linear layer, whose weights lie somewhere in its net's one list.

use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::vector::{add_scaled, dot};

/// The outputs' biases, and then their weights for each input in turn.
#[derive(Clone, Copy)]
pub(crate) struct Dense {
    start: usize,
    inputs: usize,
    pub(super) outputs: usize,
}

impl Dense {
    pub(super) const fn at(start: usize, inputs: usize, outputs: usize) -> Self {
        Self { start, inputs, outputs }
    }

    /// Where the next layer's weights can start.
    pub(super) const fn end(self) -> usize {
        self.start + (self.inputs + 1) * self.outputs
    }

    /// Layers of these inputs and outputs, laid end to end.
    pub(super) fn stack<const N: usize>(sizes: [(usize, usize); N]) -> [Self; N] {
        let mut end = 0;
        sizes.map(|(inputs, outputs)| {
            let layer = Self::at(end, inputs, outputs);
            end = layer.end();
            layer
        })
    }

    fn places(self) -> std::ops::Range<usize> {
        self.start..self.end()
    }

    pub(super) fn first_weights(self, rng: &mut ChaCha8Rng) -> Vec<f32> {
        let reach = (3.0 / self.inputs as f32).sqrt();
        let mut weights = vec![0.0; self.places().len()];
        weights[self.outputs..].fill_with(|| rng.random_range(-reach..reach));
        weights
    }

    /// A short `input` is as if padded with zeros.
    #[inline(always)]
    pub(super) fn forward(self, weights: &[f32], input: &[f32], output: &mut [f32]) {
        let (biases, weights) = weights[self.places()].split_at(self.outputs);
        output.copy_from_slice(biases);
        for (weights, &value) in weights.chunks_exact(self.outputs).zip(input) {
            add_scaled(output, value, weights);
        }
    }

    /// Adds the gradients of its weights, given those of its outputs.
    #[inline(always)]
    pub(super) fn weight_grad(self, input: &[f32], grads: &[f32], gradient: &mut [f32]) {
        let (biases, weights) = gradient[self.places()].split_at_mut(self.outputs);
        add_scaled(biases, 1.0, grads);
        for (sums, &value) in weights.chunks_exact_mut(self.outputs).zip(input) {
            add_scaled(sums, value, grads);
        }
    }

    /// [`Self::weight_grad`] for many inputs, laid end to end. Each sum then stays in registers.
    #[inline(always)]
    pub(super) fn weight_grad_all<const N: usize>(
        self,
        inputs: &[f32],
        grads: &[[f32; N]],
        gradient: &mut [f32],
    ) {
        let (biases, weights) = gradient[self.places()].split_at_mut(N);
        for grads in grads {
            add_scaled(biases, 1.0, grads);
        }
        for (at, sums) in weights.chunks_exact_mut(N).enumerate() {
            let mut own = [0.0; N];
            for (input, grads) in inputs.chunks_exact(self.inputs).zip(grads) {
                add_scaled(&mut own, input[at], grads);
            }
            add_scaled(sums, 1.0, &own);
        }
    }

    /// Its weights for each output in turn.
    pub(super) fn transposed(self, weights: &[f32]) -> Vec<f32> {
        let weights = &weights[self.places()][self.outputs..];
        let of = |output: usize| weights[output..].iter().step_by(self.outputs).copied();
        (0..self.outputs).flat_map(of).collect()
    }

    /// Adds the gradients of its first inputs, as many as there is room for.
    #[inline(always)]
    pub(super) fn input_grad(self, weights: &[f32], grads: &[f32], input_grads: &mut [f32]) {
        let weights = weights[self.places()].chunks_exact(self.outputs).skip(1);
        input_grads.iter_mut().zip(weights).for_each(|(sum, weights)| *sum += dot(weights, grads));
    }
}
