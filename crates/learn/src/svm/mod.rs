//! A support vector machine with a Gaussian kernel, and a boundary for each pair of classes.

mod dual;

use std::collections::BTreeSet;

use self::dual::{Boundary, Kernel, similarity};
use crate::calibrate::{Prediction, fit_inverse_temperature, scale_by_temperature};
use crate::fitted::Model;
use crate::grow::Row;
use crate::vector::softmax;

/// Margins become probabilities by how they fare on groups held out in this many folds.
const FOLDS: usize = 3;

pub(crate) struct Svm {
    /// Empty for a row that supports no boundary.
    vectors: Vec<Vec<f32>>,
    gamma: f32,
    machine: Machine,
    inverse_temperature: f64,
}

struct Machine {
    classes: usize,
    boundaries: Vec<([usize; 2], Boundary)>,
}

impl Svm {
    pub(crate) fn fit(rows: &[Row], classes: usize) -> Self {
        let mut kernel = Kernel::new(rows);
        let machine = Machine::fit(&mut kernel, classes, |_| true);
        let groups = Vec::from_iter(rows.iter().map(|row| row.group).collect::<BTreeSet<_>>());
        let fold_of = |row: &Row| groups.partition_point(|&group| group < row.group) % FOLDS;
        let mut predictions = Vec::new();
        for fold in 0..FOLDS {
            let inner = Machine::fit(&mut kernel, classes, |row| fold_of(row) != fold);
            for (at, row) in rows.iter().enumerate().filter(|(_, row)| fold_of(row) == fold) {
                let shares = inner.shares(&kernel.row(at));
                predictions.push(Prediction {
                    shares,
                    class: row.class,
                    weight: row.weight.into(),
                });
            }
        }
        let mut vectors = vec![Vec::new(); rows.len()];
        for &(at, _) in machine.boundaries.iter().flat_map(|(_, boundary)| &boundary.support) {
            vectors[at] = rows[at].values.to_vec();
        }
        // An inverse temperature of 0 would erase the order of the classes.
        let inverse_temperature = fit_inverse_temperature(&predictions, groups.len()).max(0.05);
        Self { vectors, gamma: kernel.gamma, machine, inverse_temperature }
    }
}

impl Model for Svm {
    fn probabilities(&self, row: &[f32]) -> Vec<f32> {
        let near = self.vectors.iter().map(|vector| similarity(self.gamma, vector, row));
        let mut shares = self.machine.shares(&Vec::from_iter(near));
        scale_by_temperature(&mut shares, self.inverse_temperature);
        shares.into_iter().map(|share| share as f32).collect()
    }
}

impl Machine {
    fn fit(kernel: &mut Kernel, classes: usize, is_used: impl Fn(&Row) -> bool) -> Self {
        let pairs = (0..classes).flat_map(|a| (a + 1..classes).map(move |b| [a, b]));
        let boundaries = pairs.map(|pair| {
            let rows = kernel.rows.iter().enumerate();
            let members = rows.filter(|(_, row)| pair.contains(&row.class) && is_used(row));
            let sides =
                members.map(|(at, row)| (at, if row.class == pair[0] { 1.0 } else { -1.0 }));
            (pair, Boundary::fit(kernel, &Vec::from_iter(sides)))
        });
        Self { classes, boundaries: boundaries.collect() }
    }

    /// A class scores its narrowest margin, so one that wins all its contests comes first.
    fn shares(&self, similarities: &[f32]) -> Vec<f64> {
        let mut scores = vec![f32::MAX; self.classes];
        for &([a, b], ref boundary) in &self.boundaries {
            let margin = boundary.margin(similarities);
            (scores[a], scores[b]) = (scores[a].min(margin), scores[b].min(-margin));
        }
        softmax(&mut scores);
        scores.into_iter().map(f64::from).collect()
    }
}
