//! A fitted forest, and what it says of a row.

use serde::{Deserialize, Serialize};

/// Shares are stored in 255ths, which keeps a model small.
const WHOLE: f32 = 255.0;
/// No tree is deeper, so a walk's recursion is bounded whatever file the tree came from.
pub(crate) const MAX_DEPTH: usize = 14;

/// Trees that vote on a row's class.
///
/// A missing value is NaN. It goes down both branches of a split, in the proportion that the known
/// values did, so that being missing is never evidence for a class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forest {
    pub(crate) classes: usize,
    pub(crate) trees: Vec<Tree>,
}

/// Nodes in depth-first order, so a split's left child follows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tree {
    pub(crate) nodes: Vec<Node>,
    /// Each node's share of each class.
    pub(crate) shares: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Node {
    pub(crate) threshold: f32,
    /// The right child, or 0 in a leaf.
    pub(crate) right: u16,
    pub(crate) column: u8,
    pub(crate) left_share: u8,
}

pub(crate) fn quantise(share: f32) -> u8 {
    (share * WHOLE).round() as u8
}

impl Forest {
    /// Writes the mean of the trees' votes into `shares`, which has a place for each class.
    pub fn predict(&self, row: &[f32], shares: &mut [f32]) {
        shares.fill(0.0);
        self.trees.iter().for_each(|tree| tree.vote(0, row, 1.0, shares));
        normalise(shares);
    }

    /// How far each column moved the trees, on their way from root to leaf, towards the classes
    /// that `side` weighs positively.
    pub fn contributions(&self, row: &[f32], side: &[f32]) -> Vec<f32> {
        let mut credit = vec![0.0; row.len()];
        let weight = 1.0 / (WHOLE * self.trees.len() as f32);
        self.trees.iter().for_each(|tree| tree.credit(0, row, weight, side, &mut credit));
        credit
    }

    /// Whether a forest read from a file is fit to use on rows and classes of these counts.
    pub fn is_valid(&self, columns: usize, classes: usize) -> bool {
        self.classes == classes
            && !self.trees.is_empty()
            && self.trees.iter().all(|tree| {
                tree.shares.len() == tree.nodes.len() * classes
                    && tree.end_of(0, 0, columns) == Some(tree.nodes.len())
            })
    }
}

pub(crate) fn normalise(shares: &mut [f32]) {
    let (total, even) = (shares.iter().sum::<f32>(), 1.0 / shares.len() as f32);
    shares.iter_mut().for_each(|share| *share = if total > 0.0 { *share / total } else { even });
}

impl Node {
    fn value(self, row: &[f32]) -> f32 {
        row.get(usize::from(self.column)).copied().unwrap_or(f32::NAN)
    }
}

impl Tree {
    pub(crate) fn vote(&self, mut at: usize, row: &[f32], mut weight: f32, shares: &mut [f32]) {
        while self.nodes[at].right != 0 {
            let node = self.nodes[at];
            let value = node.value(row);
            if value.is_nan() {
                let left = weight * f32::from(node.left_share) / WHOLE;
                self.vote(at + 1, row, left, shares);
                weight -= left;
            }
            at = if value <= node.threshold { at + 1 } else { usize::from(node.right) };
        }
        let leaf = self.shares.get(at * shares.len()..).unwrap_or_default();
        for (share, &leaf) in shares.iter_mut().zip(leaf) {
            *share += weight * f32::from(leaf);
        }
    }

    fn credit(&self, at: usize, row: &[f32], weight: f32, side: &[f32], credit: &mut [f32]) {
        let node = self.nodes[at];
        let (value, right) = (node.value(row), usize::from(node.right));
        if right == 0 {
            return;
        }
        if value.is_nan() {
            let left = weight * f32::from(node.left_share) / WHOLE;
            self.credit(at + 1, row, left, side, credit);
            return self.credit(right, row, weight - left, side, credit);
        }
        let lean = |at| -> f32 {
            self.shares_at(at).iter().zip(side).map(|(&share, by)| f32::from(share) * by).sum()
        };
        let child = if value <= node.threshold { at + 1 } else { right };
        credit[usize::from(node.column)] += weight * (lean(child) - lean(at));
        self.credit(child, row, weight, side, credit);
    }

    pub(crate) fn shares_at(&self, at: usize) -> &[u8] {
        let classes = self.shares.len() / self.nodes.len();
        &self.shares[at * classes..][..classes]
    }

    /// The index after the subtree at `at`, if that subtree is laid out as it should be.
    fn end_of(&self, at: usize, depth: usize, columns: usize) -> Option<usize> {
        let node = self.nodes.get(at).filter(|_| depth <= MAX_DEPTH)?;
        let right = usize::from(node.right);
        if right == 0 {
            return Some(at + 1);
        }
        let joined = self.end_of(at + 1, depth + 1, columns)? == right;
        (joined && usize::from(node.column) < columns).then_some(())?;
        self.end_of(right, depth + 1, columns)
    }
}
