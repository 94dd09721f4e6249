//! Gradient-boosted trees with second-order steps (Chen and Guestrin, 2016).

mod bins;
mod tree;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::bins::Binned;
use self::tree::{Derivatives, Tree};
use crate::fitted::{Fitted, Model, Shape};
use crate::grow::Row;
use crate::vector::softmax;

/// How to boost.
#[derive(Clone, Copy, Debug)]
pub struct Boosting {
    /// The number of trees for each class.
    pub rounds: usize,
    /// The most splits on the way to a leaf.
    pub depth: usize,
    /// The share of each tree's step that is taken.
    pub rate: f32,
    /// The share of the rows, and of the columns, that a tree sees.
    pub sample_share: f32,
}

impl Default for Boosting {
    fn default() -> Self {
        Self { rounds: 100, depth: 6, rate: 0.1, sample_share: 0.8 }
    }
}

/// Trees after the class whose score they add to.
pub(crate) struct Boosted {
    start: Vec<f32>,
    trees: Vec<(usize, Tree)>,
}

impl Boosting {
    /// As [`Learner::fit`](crate::Learner::fit), with these settings.
    pub fn fit(&self, rows: &[Row], shape: Shape, seed: u64) -> Option<Fitted> {
        Fitted::new(rows, shape, |rows, shape| Box::new(self.grow(rows, shape.classes, seed)))
    }

    pub(crate) fn grow(&self, rows: &[Row], classes: usize, seed: u64) -> Boosted {
        let (binned, mut rng) = (Binned::of(rows), ChaCha8Rng::seed_from_u64(seed));
        let mut start = vec![0.0_f32; classes];
        rows.iter().for_each(|row| start[row.class] += row.weight);
        start.iter_mut().for_each(|weight| *weight = weight.ln());
        let (mut scores, mut trees) = (start.repeat(rows.len()), Vec::new());
        // Of two classes only one needs trees. With more, each one's step is halved, since all
        // move at once.
        let (first, caution) = if classes == 2 { (1, 1.0) } else { (0, 2.0) };
        for _ in 0..self.rounds {
            let mut shares = scores.clone();
            shares.chunks_exact_mut(classes).for_each(softmax);
            for class in first..classes {
                let derivatives_of = |(row, shares): (&Row, &[f32])| {
                    let share = shares[class];
                    Derivatives {
                        first: row.weight * (share - f32::from(row.class == class)),
                        second: row.weight * caution * share * (1.0 - share),
                    }
                };
                let derivatives =
                    Vec::from_iter(rows.iter().zip(shares.chunks(classes)).map(derivatives_of));
                let members = (0..rows.len()).filter(|_| rng.random::<f32>() < self.sample_share);
                let members = Vec::from_iter(members);
                let mut columns = binned.varying_columns();
                columns.shuffle(&mut rng);
                columns.truncate((columns.len() as f32 * self.sample_share).ceil() as usize);
                let tree =
                    Tree::grow(&binned, &derivatives, &members, &columns, self.rate, self.depth);
                for (row, scores) in rows.iter().zip(scores.chunks_exact_mut(classes)) {
                    scores[class] += tree.step(row.values);
                }
                trees.push((class, tree));
            }
        }
        Boosted { start, trees }
    }
}

impl Model for Boosted {
    fn probabilities(&self, row: &[f32]) -> Vec<f32> {
        let mut scores = self.start.clone();
        self.trees.iter().for_each(|(class, tree)| scores[*class] += tree.step(row));
        softmax(&mut scores);
        scores
    }
}
