//! An extremely randomised regression tree (Geurts, Ernst and Wehenkel, 2006).

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

const MAX_DEPTH: usize = 40;
/// Trying few inputs at a branch keeps trees unlike each other, which suits scarce data.
const TRIES: usize = 3;

/// One tree. Its cuts are drawn at random, so use many, each with its own seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegressionTree(Vec<Node>);

/// An input, a cut, and where the upper branch starts; the lower one follows at once.
/// In a leaf the last is 0, and the cut is the answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Node(u32, f32, u32);

type Example<'a> = (&'a [f64], f64);

impl RegressionTree {
    /// Fits rows of equal length to their targets, with at least `leaf` rows in each leaf.
    pub fn fit(rows: &[Vec<f64>], targets: &[f64], leaf: usize, seed: u64) -> Self {
        let mut examples = Vec::from_iter(rows.iter().map(Vec::as_slice).zip(targets.to_vec()));
        let mut tree = Self(Vec::new());
        tree.grow(&mut examples, leaf.max(1), MAX_DEPTH, &mut ChaCha8Rng::seed_from_u64(seed));
        tree
    }

    fn grow(&mut self, examples: &mut [Example], leaf: usize, depth: usize, rng: &mut ChaCha8Rng) {
        let sum: f64 = examples.iter().map(|(_, target)| target).sum();
        let here = self.0.len();
        self.0.push(Node(0, (sum / examples.len().max(1) as f64) as f32, 0));
        if depth == 0 || examples.len() < 2 * leaf {
            return;
        }
        let Some((input, cut)) = choose(examples, sum, leaf, rng) else { return };
        let mut lower = 0;
        for at in 0..examples.len() {
            if examples[at].0[input] <= f64::from(cut) {
                examples.swap(lower, at);
                lower += 1;
            }
        }
        let (low, high) = examples.split_at_mut(lower);
        self.grow(low, leaf, depth - 1, rng);
        self.0[here] = Node(input as u32, cut, self.0.len() as u32);
        self.grow(high, leaf, depth - 1, rng);
    }

    /// The answer for a row. The tree must be [valid](Self::is_valid) for its length.
    pub fn predict(&self, row: &[f64]) -> f64 {
        let mut at = 0;
        loop {
            let Node(input, value, upper) = self.0[at];
            if upper == 0 {
                return value.into();
            }
            at = if row[input as usize] <= value.into() { at + 1 } else { upper as usize };
        }
    }

    /// Whether a tree from a file reaches a finite answer for every row of this length.
    pub fn is_valid(&self, inputs: usize) -> bool {
        let is_valid = |(at, &Node(input, value, upper)): (usize, &Node)| {
            let branches = (at + 2..self.0.len()).contains(&(upper as usize));
            value.is_finite() && (upper == 0 || (branches && (input as usize) < inputs))
        };
        !self.0.is_empty() && self.0.iter().enumerate().all(is_valid)
    }
}

/// The best of one random cut on each of a few inputs.
fn choose(rows: &[Example], sum: f64, leaf: usize, rng: &mut ChaCha8Rng) -> Option<(usize, f32)> {
    let mut inputs = Vec::from_iter(0..rows.first()?.0.len());
    inputs.shuffle(rng);
    let cuts = inputs.into_iter().filter_map(|input| {
        let (least, most) = rows.iter().fold((f64::MAX, f64::MIN), |(least, most), (row, _)| {
            (least.min(row[input]), most.max(row[input]))
        });
        let cut = (least + (most - least) * rng.random::<f64>()) as f32;
        let lower = rows.iter().filter(|(row, _)| row[input] <= cut.into());
        let (count, part) = lower.fold((0, 0.0), |(n, s), (_, target)| (n + 1, s + target));
        let rest = rows.len() - count;
        let gain = part * part / count as f64 + (sum - part).powi(2) / rest as f64;
        (count.min(rest) >= leaf).then_some((gain, input, cut))
    });
    cuts.take(TRIES).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, input, cut)| (input, cut))
}
