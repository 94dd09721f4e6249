//! Two strided convolutions along time, then each filter's mean and peak.

use std::ops::Range;

use super::{Dense, Network};
use crate::fitted::Shape;

const FILTERS: usize = 16;
const SPAN: usize = 5;
const STRIDE: usize = 2;

pub(crate) struct Cnn {
    channels: usize,
    layers: [Dense; 3],
}

pub(crate) struct Tape {
    series: Vec<f32>,
    first: Vec<f32>,
    second: Vec<f32>,
}

impl Cnn {
    pub(crate) fn new(Shape { columns, classes }: Shape) -> Self {
        let sizes = [(SPAN * columns, FILTERS), (SPAN * FILTERS, FILTERS), (2 * FILTERS, classes)];
        Self { channels: columns, layers: Dense::stack(sizes) }
    }
}

/// What each position of a filter covers. A series shorter than the filter gives one.
fn patches(length: usize, channels: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..=(length / channels).saturating_sub(SPAN)).step_by(STRIDE);
    starts.map(move |step| step * channels..length.min((step + SPAN) * channels))
}

fn convolve(layer: Dense, weights: &[f32], input: &[f32], channels: usize) -> Vec<f32> {
    let position = |patch| {
        let mut levels = [0.0; FILTERS];
        layer.forward(weights, &input[patch], &mut levels);
        levels.map(|level| level.max(0.0))
    };
    patches(input.len(), channels).flat_map(position).collect()
}

fn peak_at(levels: &[f32], filter: usize) -> usize {
    let places = (filter..levels.len()).step_by(FILTERS);
    places.max_by(|&a, &b| levels[a].total_cmp(&levels[b])).unwrap_or(filter)
}

/// A unit that was off passes no gradient.
fn rectify(grads: &mut [f32], levels: &[f32]) {
    grads.iter_mut().zip(levels).for_each(|(grad, &level)| *grad *= f32::from(level > 0.0));
}

impl Network for Cnn {
    type Tape = Tape;

    fn layers(&self) -> &[Dense] {
        &self.layers
    }

    fn summarise(&self, weights: &[f32], series: &[f32]) -> (Vec<f32>, Tape) {
        let first = convolve(self.layers[0], weights, series, self.channels);
        let second = convolve(self.layers[1], weights, &first, FILTERS);
        let steps = (second.len() / FILTERS) as f32;
        let means =
            (0..FILTERS).map(|at| second[at..].iter().step_by(FILTERS).sum::<f32>() / steps);
        let peaks = (0..FILTERS).map(|at| second[peak_at(&second, at)]);
        (means.chain(peaks).collect(), Tape { series: series.to_vec(), first, second })
    }

    fn backward(&self, weights: &[f32], tape: &Tape, grads: &[f32], gradient: &mut [f32]) {
        let Tape { series, first, second } = tape;
        let steps = (second.len() / FILTERS) as f32;
        let mut of_second = Vec::from_iter((0..second.len()).map(|at| grads[at % FILTERS] / steps));
        (0..FILTERS).for_each(|at| of_second[peak_at(second, at)] += grads[FILTERS + at]);
        rectify(&mut of_second, second);
        let mut of_first = vec![0.0; first.len()];
        for (patch, grads) in patches(first.len(), FILTERS).zip(of_second.chunks(FILTERS)) {
            self.layers[1].weight_grad(&first[patch.clone()], grads, gradient);
            self.layers[1].input_grad(weights, grads, &mut of_first[patch]);
        }
        rectify(&mut of_first, first);
        for (patch, grads) in patches(series.len(), self.channels).zip(of_first.chunks(FILTERS)) {
            self.layers[0].weight_grad(&series[patch], grads, gradient);
        }
    }
}
