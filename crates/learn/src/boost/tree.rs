//! One tree, which takes a Newton step in each leaf.

use super::bins::{BINS, Binned};

const RIDGE: f32 = 1.0;
/// The least curvature in a leaf, which is about four rows still in doubt.
const MIN_CHILD_WEIGHT: f32 = 1.0;

/// The derivatives of the loss, summed over some rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Derivatives {
    pub(super) first: f32,
    pub(super) second: f32,
}

impl Derivatives {
    fn plus(self, other: Self) -> Self {
        Self { first: self.first + other.first, second: self.second + other.second }
    }

    fn minus(self, other: Self) -> Self {
        Self { first: self.first - other.first, second: self.second - other.second }
    }

    fn gain(self) -> f32 {
        self.first * self.first / (self.second + RIDGE)
    }
}

/// Nodes in depth-first order, so a split's lower branch follows it.
pub(super) struct Tree(Vec<Node>);

enum Node {
    Leaf(f32),
    Split { column: usize, cut: f32, upper: usize },
}

/// For each column that the tree may use, the derivatives in each bin.
type Histogram = Vec<[Derivatives; BINS]>;

struct Grower<'a> {
    binned: &'a Binned,
    derivatives: &'a [Derivatives],
    columns: &'a [usize],
    rate: f32,
    nodes: Vec<Node>,
}

impl Tree {
    pub(super) fn grow(
        binned: &Binned,
        derivatives: &[Derivatives],
        members: &[usize],
        columns: &[usize],
        rate: f32,
        depth: usize,
    ) -> Self {
        let mut grower = Grower { binned, derivatives, columns, rate, nodes: Vec::new() };
        grower.branch(members, None, depth);
        Self(grower.nodes)
    }

    pub(super) fn step(&self, row: &[f32]) -> f32 {
        let mut at = 0;
        loop {
            match self.0[at] {
                Node::Leaf(step) => return step,
                Node::Split { column, cut, upper } => {
                    at = if row[column] <= cut { at + 1 } else { upper }
                }
            }
        }
    }
}

impl Grower<'_> {
    fn branch(&mut self, members: &[usize], known: Option<Histogram>, depth: usize) {
        let total = members
            .iter()
            .fold(Derivatives::default(), |sum, &row| sum.plus(self.derivatives[row]));
        let here = self.nodes.len();
        self.nodes.push(Node::Leaf(-self.rate * total.first / (total.second + RIDGE)));
        if depth == 0 || total.second < 2.0 * MIN_CHILD_WEIGHT {
            return;
        }
        let histogram = known.unwrap_or_else(|| self.histogram(members));
        let Some((column, bin)) = self.best_split(&histogram, total) else { return };
        let (low, high): (Vec<usize>, Vec<usize>) =
            members.iter().partition(|&&row| usize::from(self.binned.row(row)[column]) <= bin);
        let (of_low, of_high) = (depth > 1).then(|| self.divide(histogram, &low, &high)).unzip();
        self.branch(&low, of_low, depth - 1);
        let cut = self.binned.cuts[column][bin];
        self.nodes[here] = Node::Split { column, cut, upper: self.nodes.len() };
        self.branch(&high, of_high, depth - 1);
    }

    fn histogram(&self, members: &[usize]) -> Histogram {
        let mut histogram = vec![[Derivatives::default(); BINS]; self.columns.len()];
        for &row in members {
            let (bins, derivatives) = (self.binned.row(row), self.derivatives[row]);
            for (sums, &column) in histogram.iter_mut().zip(self.columns) {
                let sum = &mut sums[usize::from(bins[column]) % BINS];
                *sum = sum.plus(derivatives);
            }
        }
        histogram
    }

    /// Counts the smaller side. The other is what remains.
    fn divide(&self, mut rest: Histogram, low: &[usize], high: &[usize]) -> (Histogram, Histogram) {
        let counted = self.histogram(if low.len() < high.len() { low } else { high });
        let pairs = rest.as_flattened_mut().iter_mut().zip(counted.as_flattened());
        pairs.for_each(|(rest, counted)| *rest = rest.minus(*counted));
        if low.len() < high.len() { (counted, rest) } else { (rest, counted) }
    }

    /// A column, and the last bin of the lower side.
    fn best_split(&self, histogram: &Histogram, total: Derivatives) -> Option<(usize, usize)> {
        let (mut best, mut most) = (None, total.gain() + 1e-6);
        for (sums, &column) in histogram.iter().zip(self.columns) {
            let mut low = Derivatives::default();
            for (bin, &sum) in sums[..self.binned.cuts[column].len()].iter().enumerate() {
                low = low.plus(sum);
                let high = total.minus(low);
                let gain = low.gain() + high.gain();
                if gain > most && low.second.min(high.second) >= MIN_CHILD_WEIGHT {
                    (best, most) = (Some((column, bin)), gain);
                }
            }
        }
        best
    }
}
