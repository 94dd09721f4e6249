//! A forest laid out for speed, which gives the same votes to the last bit.
//!
//! One walk down a tree is a chain of loads that wait for each other, so several trees are walked
//! in step, without branches. A leaf leads to itself, so every walk can take the same steps.

use crate::forest::{Forest, Node, normalise};

/// This many trees are walked in step.
const ABREAST: usize = 10;
/// A leaf's shares are added at once, so there is room for only this many.
const MAX_CLASSES: usize = 8;
const MAX_NODES: usize = 1 << u16::BITS;

/// A [`Forest`] for judging many rows.
#[derive(Clone, Debug)]
pub struct PackedForest {
    /// These three describe the nodes. The first node is a leaf with no vote, and a split's two
    /// children lie side by side. They have a place for every `u16`, so no index needs a check.
    thresholds: Box<[f32; MAX_NODES]>,
    lefts: Box<[u16; MAX_NODES]>,
    splits: Box<[u8; MAX_NODES]>,
    shares: Vec<[u16; MAX_CLASSES]>,
    teams: Vec<Team>,
    /// The columns that some split reads.
    columns: Vec<u8>,
}

#[derive(Clone, Debug)]
struct Team {
    roots: [u16; ABREAST],
    depth: usize,
}

impl PackedForest {
    /// `None` if the forest has too many classes or nodes. It must be [valid](Forest::is_valid).
    pub fn new(forest: &Forest) -> Option<Self> {
        (forest.classes <= MAX_CLASSES).then_some(())?;
        let mut packed = Self {
            thresholds: vec![0.0; MAX_NODES].try_into().ok()?,
            lefts: vec![0; MAX_NODES].try_into().ok()?,
            splits: vec![0; MAX_NODES].try_into().ok()?,
            shares: Vec::new(),
            teams: Vec::new(),
            columns: Vec::new(),
        };
        packed.add_leaf()?;
        for trees in forest.trees.chunks(ABREAST) {
            let mut team = Team { roots: [0; ABREAST], depth: 0 };
            for (tree, root) in trees.iter().zip(&mut team.roots) {
                *root = packed.add_leaf()?;
                let mut waiting = vec![(0, usize::from(*root), 0)];
                while let Some((from, to, depth)) = waiting.pop() {
                    let Node { threshold, right, column, .. } = tree.nodes[from];
                    let shares = packed.shares[to].iter_mut().zip(tree.shares_at(from));
                    shares.for_each(|(wide, &share)| *wide = share.into());
                    team.depth = team.depth.max(depth);
                    if right != 0 {
                        let (left, after) = (packed.add_leaf()?, packed.add_leaf()?);
                        (packed.thresholds[to], packed.lefts[to]) = (threshold, left);
                        packed.splits[to] = column;
                        packed.columns.push(column);
                        waiting.push((from + 1, left.into(), depth + 1));
                        waiting.push((right.into(), after.into(), depth + 1));
                    }
                }
            }
            packed.teams.push(team);
        }
        packed.columns.sort_unstable();
        packed.columns.dedup();
        Some(packed)
    }

    fn add_leaf(&mut self) -> Option<u16> {
        let at = self.shares.len();
        let left = at.try_into().ok()?;
        (self.thresholds[at], self.lefts[at]) = (f32::INFINITY, left);
        self.shares.push([0; MAX_CLASSES]);
        Some(left)
    }

    /// Does what [`Forest::predict`] would, and says so, unless a value that it needs is missing.
    pub fn predict(&self, row: &[f32], shares: &mut [f32]) -> bool {
        let mut values = [0.0; 256];
        for &column in &self.columns {
            match row.get(usize::from(column)) {
                Some(&value) if !value.is_nan() => values[usize::from(column)] = value,
                _ => return false,
            }
        }
        let mut totals = [0_u32; MAX_CLASSES];
        for Team { roots, depth } in &self.teams {
            let mut places = roots.map(usize::from);
            for _ in 0..*depth {
                for place in &mut places {
                    let at = *place % MAX_NODES;
                    let goes_left = values[usize::from(self.splits[at])] <= self.thresholds[at];
                    *place = usize::from(self.lefts[at]) + usize::from(!goes_left);
                }
            }
            let mut sums = [0_u16; MAX_CLASSES];
            for at in places {
                sums = std::array::from_fn(|class| sums[class] + self.shares[at][class]);
            }
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += u32::from(sum));
        }
        shares.iter_mut().zip(totals).for_each(|(share, total)| *share = total as f32);
        normalise(shares);
        true
    }
}
