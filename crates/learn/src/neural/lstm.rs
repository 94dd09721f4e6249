//! One layer of long short-term memory, whose output is averaged over time.

use std::array::from_fn;

use super::{Dense, Network};
use crate::fitted::Shape;
use crate::vector::{add_scaled, sigmoid};

const UNITS: usize = 16;
/// A cell starts out remembering (Jozefowicz, Zaremba and Sutskever, 2015).
const KEEP_BIAS: f32 = 1.0;

type Units = [f32; UNITS];

pub(crate) struct Lstm {
    channels: usize,
    layers: [Dense; 2],
}

pub(crate) struct Step {
    /// The last output, and then this step's readings.
    input: Vec<f32>,
    /// What is let in, kept and let out, and the new content.
    gates: [Units; 4],
    cell_before: Units,
    squashed: Units,
}

impl Lstm {
    pub(crate) fn new(Shape { columns, classes }: Shape) -> Self {
        let layers = Dense::stack([(UNITS + columns, 4 * UNITS), (UNITS, classes)]);
        Self { channels: columns, layers }
    }
}

fn tanh(level: f32) -> f32 {
    2.0 * sigmoid(2.0 * level) - 1.0
}

impl Network for Lstm {
    type Tape = Vec<Step>;

    fn layers(&self) -> &[Dense] {
        &self.layers
    }

    fn summarise(&self, weights: &[f32], series: &[f32]) -> (Vec<f32>, Vec<Step>) {
        let (mut output, mut cell, mut mean) = ([0.0; UNITS], [0.0; UNITS], vec![0.0; UNITS]);
        let share = self.channels as f32 / series.len() as f32;
        let mut tape = Vec::new();
        for readings in series.chunks_exact(self.channels) {
            let (input, mut levels) = ([&output, readings].concat(), [[0.0; UNITS]; 4]);
            self.layers[0].forward(weights, &input, levels.as_flattened_mut());
            let gates @ [admit, keep, emit, content] = [
                levels[0].map(sigmoid),
                levels[1].map(|level| sigmoid(level + KEEP_BIAS)),
                levels[2].map(sigmoid),
                levels[3].map(tanh),
            ];
            let cell_before = cell;
            cell = from_fn(|at| keep[at] * cell_before[at] + admit[at] * content[at]);
            let squashed = cell.map(tanh);
            output = from_fn(|at| emit[at] * squashed[at]);
            add_scaled(&mut mean, share, &output);
            tape.push(Step { input, gates, cell_before, squashed });
        }
        (mean, tape)
    }

    fn backward(&self, weights: &[f32], tape: &Vec<Step>, grads: &[f32], gradient: &mut [f32]) {
        let (mut of_output, mut of_cell) = ([0.0; UNITS], [0.0; UNITS]);
        for Step { input, gates, cell_before, squashed } in tape.iter().rev() {
            add_scaled(&mut of_output, (tape.len() as f32).recip(), grads);
            let mut of_levels = [[0.0; UNITS]; 4];
            for at in 0..UNITS {
                let [admit, keep, emit, content] = gates.each_ref().map(|gate| gate[at]);
                let cell = of_cell[at] + of_output[at] * emit * (1.0 - squashed[at].powi(2));
                of_levels[0][at] = cell * content * admit * (1.0 - admit);
                of_levels[1][at] = cell * cell_before[at] * keep * (1.0 - keep);
                of_levels[2][at] = of_output[at] * squashed[at] * emit * (1.0 - emit);
                of_levels[3][at] = cell * admit * (1.0 - content * content);
                of_cell[at] = cell * keep;
            }
            of_output = [0.0; UNITS];
            self.layers[0].weight_grad(input, of_levels.as_flattened(), gradient);
            self.layers[0].input_grad(weights, of_levels.as_flattened(), &mut of_output);
        }
    }
}
