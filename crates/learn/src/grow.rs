//! Grows extremely randomised trees, each on a random share of the rows' groups.
//!
//! Rows of a group are near copies, so a best threshold would hug the few groups at hand. Random
//! thresholds spread the boundary across the whole gap between classes.

use std::collections::BTreeSet;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::forest::{Forest, MAX_DEPTH, Node, Tree, normalise, quantise};

/// A row that missing values have thinned to less than this is not carried further.
const MIN_ROW_WEIGHT: f32 = 0.02;

/// One example.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// A value for each column, with NaN for missing.
    pub values: &'a [f32],
    /// Its class, counted from 0.
    pub class: usize,
    /// Rows of a group are given to a tree, or kept from it, together.
    pub group: usize,
    /// How much it counts.
    pub weight: f32,
}

/// How to grow a forest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ForestParams {
    /// The number of trees.
    pub trees: usize,
    /// The most splits on the way to a leaf, up to 14.
    pub depth: usize,
    /// The least share of a tree's weight in a leaf.
    pub leaf_share: f32,
    /// The share of the columns that compete for each split.
    pub column_share: f32,
    /// The share of the groups that a tree sees.
    pub group_share: f32,
    /// The same seed gives the same forest, on any number of threads.
    pub seed: u64,
}

impl Default for ForestParams {
    fn default() -> Self {
        Self {
            trees: 100,
            depth: 8,
            leaf_share: 0.01,
            column_share: 0.4,
            group_share: 0.7,
            seed: 0,
        }
    }
}

/// A forest, with an honest prediction for the rows that it grew on.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The forest.
    pub forest: Forest,
    /// For each row, the vote of the trees that never saw its group, if there are any.
    pub held_out: Vec<Option<Vec<f32>>>,
}

impl Forest {
    /// Fits a forest that splits only on `columns`. Rows of a class from `classes` up are ignored.
    pub fn fit(rows: &[Row], columns: &[u8], classes: usize, params: &ForestParams) -> Fit {
        let groups = Vec::from_iter(rows.iter().map(|row| row.group).collect::<BTreeSet<_>>());
        let seen_groups = (groups.len() as f32 * params.group_share).ceil() as usize;
        let grown: Vec<(Tree, BTreeSet<usize>)> = (0..params.trees.max(1))
            .into_par_iter()
            .map(|number| {
                let mut rng = ChaCha8Rng::seed_from_u64(params.seed);
                rng.set_stream(number as u64);
                let mut groups = groups.clone();
                groups.shuffle(&mut rng);
                let seen: BTreeSet<usize> = groups.into_iter().take(seen_groups).collect();
                let members = members(rows, classes, &seen);
                let least = params.leaf_share * members.iter().map(|m| m.weight).sum::<f32>();
                let (columns, tree) = (columns.to_vec(), Tree::default());
                let mut grower = Grower { rows, columns, classes, params, least, rng, tree };
                grower.branch(&members, 0);
                (grower.tree, seen)
            })
            .collect();
        let held_out = |row: &Row| {
            let mut shares = vec![0.0; classes];
            let out_of_bag = grown.iter().filter(|(_, seen)| !seen.contains(&row.group));
            let voters =
                out_of_bag.map(|(tree, _)| tree.vote(0, row.values, 1.0, &mut shares)).count();
            normalise(&mut shares);
            (voters > 0).then_some(shares)
        };
        let held_out = rows.par_iter().map(held_out).collect();
        Fit {
            forest: Forest { classes, trees: grown.into_iter().map(|g| g.0).collect() },
            held_out,
        }
    }
}

#[derive(Clone, Copy)]
struct Member {
    row: usize,
    weight: f32,
}

/// The rows of the `seen` groups, reweighed so that each class keeps the weight that it has among
/// all rows. Otherwise the trees that lack a group would lean against its class.
fn members(rows: &[Row], classes: usize, seen: &BTreeSet<usize>) -> Vec<Member> {
    let usable = || rows.iter().enumerate().filter(|(_, row)| row.class < classes);
    let (mut all, mut kept) = (vec![0.0; classes], vec![0.0; classes]);
    for (_, row) in usable() {
        all[row.class] += row.weight;
        kept[row.class] += if seen.contains(&row.group) { row.weight } else { 0.0 };
    }
    usable()
        .filter(|(_, row)| seen.contains(&row.group) && row.weight > 0.0)
        .map(|(at, row)| Member { row: at, weight: row.weight * all[row.class] / kept[row.class] })
        .collect()
}

struct Split {
    column: u8,
    threshold: f32,
    left_share: f32,
    gain: f32,
}

struct Grower<'a> {
    rows: &'a [Row<'a>],
    columns: Vec<u8>,
    classes: usize,
    params: &'a ForestParams,
    least: f32,
    rng: ChaCha8Rng,
    tree: Tree,
}

impl Grower<'_> {
    fn branch(&mut self, members: &[Member], depth: usize) {
        let at = self.tree.nodes.len();
        let mut shares = vec![0.0; self.classes];
        members.iter().for_each(|member| shares[self.rows[member.row].class] += member.weight);
        normalise(&mut shares);
        self.tree.nodes.push(Node::default());
        self.tree.shares.extend(shares.iter().copied().map(quantise));
        if depth >= self.params.depth.min(MAX_DEPTH) || shares.iter().any(|&share| share > 0.99) {
            return;
        }
        let Some(split) = self.best_split(members) else { return };
        self.branch(&self.side(members, &split, true), depth + 1);
        self.tree.nodes[at] = Node {
            threshold: split.threshold,
            right: self.tree.nodes.len() as u16,
            column: split.column,
            left_share: quantise(split.left_share),
        };
        self.branch(&self.side(members, &split, false), depth + 1);
    }

    fn value(&self, member: &Member, column: u8) -> f32 {
        self.rows[member.row].values.get(usize::from(column)).copied().unwrap_or(f32::NAN)
    }

    fn side(&self, members: &[Member], split: &Split, left: bool) -> Vec<Member> {
        let share = if left { split.left_share } else { 1.0 - split.left_share };
        let follow = |member: &Member| match self.value(member, split.column) {
            value if value.is_nan() => Some(Member { weight: member.weight * share, ..*member })
                .filter(|thinned| thinned.weight >= MIN_ROW_WEIGHT * self.rows[member.row].weight),
            value => ((value <= split.threshold) == left).then_some(*member),
        };
        members.iter().filter_map(follow).collect()
    }

    fn best_split(&mut self, members: &[Member]) -> Option<Split> {
        let mut columns = std::mem::take(&mut self.columns);
        columns.shuffle(&mut self.rng);
        let wanted = (columns.len() as f32 * self.params.column_share).ceil() as usize;
        let splits = columns.iter().filter_map(|&column| self.random_split(members, column));
        let best = splits.take(wanted.max(1)).max_by(|a, b| a.gain.total_cmp(&b.gain));
        self.columns = columns;
        best
    }

    /// The gain is the fall in Gini impurity among the known values, in units of weight, so a
    /// column that is often missing gains less.
    fn random_split(&mut self, members: &[Member], column: u8) -> Option<Split> {
        let values = members.iter().map(|member| self.value(member, column));
        let (low, high) = values.fold((f32::MAX, f32::MIN), |(l, h), v| (l.min(v), h.max(v)));
        let threshold = (low < high).then(|| low + (high - low) * self.rng.random::<f32>())?;
        let (mut left, mut right) = (vec![0.0; self.classes], vec![0.0; self.classes]);
        for member in members {
            let (value, class) = (self.value(member, column), self.rows[member.row].class);
            if value <= threshold {
                left[class] += member.weight;
            } else if value > threshold {
                right[class] += member.weight;
            }
        }
        let (on_left, on_right) = (left.iter().sum::<f32>(), right.iter().sum::<f32>());
        if on_left.min(on_right) <= self.least {
            return None;
        }
        let known = on_left + on_right;
        let gain_of =
            |(l, r): (&f32, &f32)| l * l / on_left + r * r / on_right - (l + r).powi(2) / known;
        let gain = left.iter().zip(&right).map(gain_of).sum();
        Some(Split { column, threshold, left_share: on_left / known, gain })
    }
}
