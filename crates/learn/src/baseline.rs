//! What a learner must beat to be worth having.

use crate::fitted::Model;
use crate::forest::normalise;
use crate::grow::Row;

/// The classes' shares, whatever the row.
pub(crate) struct Majority(Vec<f32>);

impl Majority {
    pub(crate) fn fit(rows: &[Row], classes: usize) -> Self {
        let mut shares = weights(rows, classes);
        normalise(&mut shares);
        Self(shares)
    }
}

impl Model for Majority {
    fn probabilities(&self, _: &[f32]) -> Vec<f32> {
        self.0.clone()
    }
}

/// Rules that a person could have written: as few thresholds as can name every class.
pub(crate) struct Thresholds(Vec<(Vec<Test>, Majority)>);

#[derive(Clone, Copy)]
struct Test {
    column: usize,
    threshold: f32,
    is_above: bool,
}

impl Test {
    fn passes(self, row: &[f32]) -> bool {
        (row[self.column] > self.threshold) == self.is_above
    }
}

impl Thresholds {
    pub(crate) fn fit(rows: &[Row], classes: usize) -> Self {
        let mut leaves = vec![(Vec::new(), rows.to_vec(), best_test(rows, classes))];
        for _ in 1..classes {
            let tests = leaves.iter().enumerate().filter_map(|(at, leaf)| Some((at, leaf.2?)));
            let Some((at, (_, test))) = tests.max_by(|a, b| a.1.0.total_cmp(&b.1.0)) else { break };
            let (path, members, _) = leaves.remove(at);
            for is_above in [false, true] {
                let test = Test { is_above, ..test };
                let side =
                    Vec::from_iter(members.iter().copied().filter(|r| test.passes(r.values)));
                let next = best_test(&side, classes);
                leaves.push(([&path[..], &[test]].concat(), side, next));
            }
        }
        Self(leaves.into_iter().map(|leaf| (leaf.0, Majority::fit(&leaf.1, classes))).collect())
    }
}

impl Model for Thresholds {
    fn probabilities(&self, row: &[f32]) -> Vec<f32> {
        let leaf = self.0.iter().find(|(path, _)| path.iter().all(|test| test.passes(row)));
        leaf.map(|(_, shares)| shares.probabilities(row)).unwrap_or_default()
    }
}

fn weights(rows: &[Row], classes: usize) -> Vec<f32> {
    let mut weights = vec![0.0; classes];
    rows.iter().for_each(|row| weights[row.class] += row.weight);
    weights
}

/// The threshold that lowers Gini impurity most, after its gain.
fn best_test(rows: &[Row], classes: usize) -> Option<(f32, Test)> {
    let purity = |side: &[f32]| side.iter().map(|w| w * w).sum::<f32>() / side.iter().sum::<f32>();
    let (all, mut sorted) = (weights(rows, classes), rows.to_vec());
    let mut best: Option<(f32, Test)> = None;
    for column in 0..rows.first()?.values.len() {
        sorted.sort_by(|a, b| a.values[column].total_cmp(&b.values[column]));
        let (mut below, mut above) = (vec![0.0; classes], all.clone());
        for [row, next] in sorted.array_windows() {
            below[row.class] += row.weight;
            above[row.class] -= row.weight;
            let (low, high) = (row.values[column], next.values[column]);
            let gain = purity(&below) + purity(&above) - purity(&all);
            if low < high && gain > best.map_or(1e-4, |best| best.0) {
                best = Some((gain, Test { column, threshold: low.midpoint(high), is_above: true }));
            }
        }
    }
    best
}
