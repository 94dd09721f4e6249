//! A count out of a total, with its confidence interval.

use serde::Serialize;

const Z_95: f64 = 1.959_964;

/// How often something happened.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Proportion {
    /// The times that it did.
    pub count: usize,
    /// The times that it could have.
    pub total: usize,
    /// The share, unless the total is 0.
    pub pct: Option<f64>,
    /// Wilson's 95% interval around that share.
    pub interval_pct: Option<[f64; 2]>,
}

impl Proportion {
    /// How many of the items that are `counted` are a `hit`.
    pub fn among<T>(items: &[T], counted: impl Fn(&T) -> bool, hit: impl Fn(&T) -> bool) -> Self {
        items.iter().filter(|item| counted(item)).map(hit).collect()
    }
}

impl FromIterator<bool> for Proportion {
    fn from_iter<I: IntoIterator<Item = bool>>(outcomes: I) -> Self {
        let (count, total) =
            outcomes.into_iter().fold((0, 0), |(c, t), o| (c + usize::from(o), t + 1));
        let (n, z2) = (total as f64, Z_95 * Z_95);
        let share = (total > 0).then(|| count as f64 / n);
        let interval_pct = share.map(|p| {
            let reach = Z_95 * (p * (1.0 - p) / n + z2 / (4.0 * n * n)).sqrt();
            [-reach, reach]
                .map(|r| (100.0 * (p + z2 / (2.0 * n) + r) / (1.0 + z2 / n)).clamp(0.0, 100.0))
        });
        Self { count, total, pct: share.map(|p| 100.0 * p), interval_pct }
    }
}
