//! Gives each position of a sequence a tag, by a residual network of dilated convolutions.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::adam;
use crate::vector::{add_scaled, softmax, with_simd};

/// Every layer has this many inputs and outputs, so that one routine serves them all.
pub const TAGGER_WIDTH: usize = 48;
/// How far each residual block looks to either side. Those that do not look mix one position's inputs.
const DILATIONS: [usize; 9] = [0, 1, 2, 4, 8, 16, 32, 64, 1];
const BATCH_POSITIONS: usize = 4096;
const WEIGHT_DECAY: f32 = 0.1;
/// Layers start out small, so that the sum of them does too.
const INITIAL_GAIN: f32 = 0.35;
const LABEL_SMOOTHING: f32 = 0.002;

type Vector = [f32; TAGGER_WIDTH];

/// A sequence to learn from.
pub struct TaggedSequence {
    /// What the net reads at each position. Values should be of the order of 1.
    pub inputs: Vec<Vector>,
    /// For each position, a bit for each tag that it may have.
    pub allowed: Vec<u8>,
}

/// A net that tells `TAGS` tags apart, from 128 positions on either side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tagger<const TAGS: usize> {
    weights: Vec<f32>,
}

/// A convolution. Its rows are the biases, and then a matrix for each of its offsets.
struct Layer {
    rows: std::ops::Range<usize>,
    offsets: Vec<isize>,
}

/// The first layer, the residual blocks, and last the one that scores the tags.
fn layers() -> Vec<Layer> {
    let mut end = 0;
    let layer = |dilation: usize| {
        let reach = dilation.cast_signed();
        let offsets = if reach == 0 { vec![0] } else { vec![-reach, 0, reach] };
        let start = end;
        end = start + 1 + offsets.len() * TAGGER_WIDTH;
        Layer { rows: start..end, offsets }
    };
    [0].into_iter().chain(DILATIONS).chain([0]).map(layer).collect()
}

impl<const TAGS: usize> Tagger<TAGS> {
    /// Learns from the sequences that `draw` makes.
    pub fn fit(
        steps: u16,
        seed: u64,
        mut draw: impl FnMut(&mut ChaCha8Rng) -> TaggedSequence,
    ) -> Self {
        let (mut rng, layers) = (ChaCha8Rng::seed_from_u64(seed), layers());
        let mut weights = Vec::new();
        for layer in &layers {
            let inputs = layer.rows.len() - 1;
            let reach = INITIAL_GAIN * (3.0 / inputs as f32).sqrt();
            weights.extend([0.0; TAGGER_WIDTH]);
            weights.extend((0..inputs * TAGGER_WIDTH).map(|_| rng.random_range(-reach..reach)));
        }
        adam::adamw_with_warm_up(
            i32::from(steps) / 20,
            &mut weights,
            steps.into(),
            WEIGHT_DECAY,
            |weights, gradient| {
                let (weights, gradient) = (weights.as_chunks().0, gradient.as_chunks_mut().0);
                let transposed =
                    Vec::from_iter(layers.iter().map(|layer| layer.transposed(weights)));
                let (mut batch, mut positions) = (Vec::new(), 0);
                while positions < BATCH_POSITIONS {
                    let example = draw(&mut rng);
                    positions += example.inputs.len().max(1);
                    batch.push(example);
                }
                for example in &batch {
                    with_simd(
                        #[inline(always)]
                        || {
                            Self::backward(
                                &layers,
                                weights,
                                &transposed,
                                example,
                                batch.len(),
                                gradient,
                            )
                        },
                    );
                }
            },
        );
        Self { weights }
    }

    /// The probability of each tag at each position. The net must be [valid](Self::is_valid).
    pub fn predict(&self, inputs: &[Vector]) -> Vec<[f32; TAGS]> {
        let outputs = with_simd(
            #[inline(always)]
            || forward(&layers(), self.weights.as_chunks().0, inputs).pop(),
        );
        outputs.iter().flatten().map(Self::probabilities).collect()
    }

    /// Whether a net from a file has this shape, and weights that cannot overflow.
    pub fn is_valid(&self) -> bool {
        layers().last().is_some_and(|last| self.weights.len() == last.rows.end * TAGGER_WIDTH)
            && self.weights.iter().all(|weight| weight.abs() < 20.0)
    }

    fn probabilities(logits: &Vector) -> [f32; TAGS] {
        let mut shares = std::array::from_fn(|tag| logits[tag]);
        softmax(&mut shares);
        shares
    }

    /// Adds the gradient of the log loss of the allowed tags together.
    #[inline(always)]
    fn backward(
        layers: &[Layer],
        weights: &[Vector],
        transposed: &[Vec<Vector>],
        example: &TaggedSequence,
        batch: usize,
        gradient: &mut [Vector],
    ) {
        let states = forward(layers, weights, &example.inputs);
        let scale = 1.0 / (batch * example.inputs.len()) as f32;
        let error = |(logits, allowed): (&Vector, &u8)| {
            let shares = Self::probabilities(logits);
            let kept: [f32; TAGS] =
                std::array::from_fn(|tag| shares[tag] * f32::from(allowed >> tag & 1));
            let total = kept.iter().sum::<f32>().max(f32::MIN_POSITIVE);
            let target = |tag: usize| {
                (1.0 - LABEL_SMOOTHING) * kept[tag] / total + LABEL_SMOOTHING / TAGS as f32
            };
            std::array::from_fn(|tag| {
                shares.get(tag).map_or(0.0, |share| scale * (share - target(tag)))
            })
        };
        let mut grads: Vec<Vector> =
            states[layers.len()].iter().zip(&example.allowed).map(error).collect();
        for (number, layer) in layers.iter().enumerate().rev() {
            let (inputs, outputs) = (&states[number], &states[number + 1]);
            let mut own = grads.clone();
            if is_residual(number, layers) {
                for ((own, input), output) in own.iter_mut().zip(inputs).zip(outputs) {
                    *own = std::array::from_fn(
                        |at| if output[at] > input[at] { own[at] } else { 0.0 },
                    );
                }
            } else {
                grads.fill([0.0; TAGGER_WIDTH]);
            }
            let (biases, matrices) = gradient[layer.rows.clone()].split_at_mut(1);
            for own in &own {
                add_scaled(&mut biases[0], 1.0, own);
            }
            for (tap, &offset) in layer.offsets.iter().enumerate() {
                let (to, from) = overlap(inputs.len(), offset);
                let matrix = tap * TAGGER_WIDTH..(tap + 1) * TAGGER_WIDTH;
                add_outer_products(
                    &mut matrices[matrix.clone()],
                    &inputs[from.clone()],
                    &own[to.clone()],
                );
                if number > 0 {
                    add_product(&mut grads[from], &own[to], &transposed[number][matrix]);
                }
            }
        }
    }
}

impl Layer {
    fn transposed(&self, weights: &[Vector]) -> Vec<Vector> {
        let matrices = weights[self.rows.clone()][1..].chunks_exact(TAGGER_WIDTH);
        let row = |matrix: &[Vector], at: usize| std::array::from_fn(|input| matrix[input][at]);
        matrices.flat_map(|matrix| (0..TAGGER_WIDTH).map(move |at| row(matrix, at))).collect()
    }
}

fn is_residual(number: usize, layers: &[Layer]) -> bool {
    (1..layers.len() - 1).contains(&number)
}

/// The inputs, and what comes out of each layer.
#[inline(always)]
fn forward(layers: &[Layer], weights: &[Vector], inputs: &[Vector]) -> Vec<Vec<Vector>> {
    let mut states = vec![inputs.to_vec()];
    for (number, layer) in layers.iter().enumerate() {
        let (inputs, own) = (&states[number], &weights[layer.rows.clone()]);
        let mut outputs = vec![own[0]; inputs.len()];
        for (matrix, &offset) in own[1..].chunks_exact(TAGGER_WIDTH).zip(&layer.offsets) {
            let (to, from) = overlap(inputs.len(), offset);
            add_product(&mut outputs[to], &inputs[from], matrix);
        }
        if is_residual(number, layers) {
            for (output, input) in outputs.iter_mut().zip(inputs) {
                *output = std::array::from_fn(|at| input[at] + output[at].max(0.0));
            }
        }
        states.push(outputs);
    }
    states
}

/// The positions that have another at this offset, and those others.
fn overlap(length: usize, offset: isize) -> (std::ops::Range<usize>, std::ops::Range<usize>) {
    let reach = offset.unsigned_abs().min(length);
    let (early, late) = (0..length - reach, reach..length);
    if offset < 0 { (late, early) } else { (early, late) }
}

/// `sums += rows × matrix`, two rows at a time so that their sums stay in registers.
#[inline(always)]
fn add_product(sums: &mut [Vector], rows: &[Vector], matrix: &[Vector]) {
    for (sums, rows) in sums.chunks_mut(2).zip(rows.chunks(2)) {
        let last = rows.len() - 1;
        let mut pair = [sums[0], sums[last]];
        for ((weights, &first), &second) in matrix.iter().zip(&rows[0]).zip(&rows[last]) {
            add_twice(&mut pair, [first, second], weights);
        }
        (sums[0], sums[last]) = (pair[0], pair[1]);
    }
}

/// `matrix += inputsᵀ × grads`.
#[inline(always)]
fn add_outer_products(matrix: &mut [Vector], inputs: &[Vector], grads: &[Vector]) {
    for (at, sums) in matrix.as_chunks_mut::<2>().0.iter_mut().enumerate().take(TAGGER_WIDTH / 2) {
        let mut pair = *sums;
        for (input, grads) in inputs.iter().zip(grads) {
            add_twice(&mut pair, [input[2 * at], input[2 * at + 1]], grads);
        }
        *sums = pair;
    }
}

#[inline(always)]
fn add_twice(sums: &mut [Vector; 2], factors: [f32; 2], terms: &Vector) {
    for at in 0..TAGGER_WIDTH {
        sums[0][at] = factors[0].mul_add(terms[at], sums[0][at]);
        sums[1][at] = factors[1].mul_add(terms[at], sums[1][at]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Random bits, each tagged with the one that stands 8 before it.
    fn echo(rng: &mut ChaCha8Rng) -> TaggedSequence {
        let bits = Vec::from_iter((0..41).map(|_| rng.random::<bool>()));
        let input = |&bit: &bool| std::array::from_fn(|at| f32::from(at == usize::from(bit)));
        let allowed = |at: usize| at.checked_sub(8).map_or(0b11, |from| 1 << u8::from(bits[from]));
        TaggedSequence {
            inputs: bits.iter().map(input).collect(),
            allowed: (0..bits.len()).map(allowed).collect(),
        }
    }

    #[test]
    fn it_learns_a_tag_that_depends_on_a_distant_position() {
        let net = Tagger::<2>::fit(60, 1, echo);
        assert!(net.is_valid());
        let example = echo(&mut ChaCha8Rng::seed_from_u64(99));
        for (shares, allowed) in net.predict(&example.inputs).iter().zip(example.allowed).skip(8) {
            assert!(shares[usize::from(allowed >> 1)] > 0.9, "{shares:?}");
        }
    }
}
