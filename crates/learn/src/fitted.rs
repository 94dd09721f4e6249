//! What every fitted classifier shares: scaled rows in, and a probability for each class out.

use crate::grow::Row;
use crate::scale::Scaler;

/// The form of the rows that a learner is given.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The values in a row, or in each step of a series. A series lies in its row step by step.
    pub columns: usize,
    /// The number of classes.
    pub classes: usize,
}

/// A fitted classifier.
pub struct Fitted {
    scaler: Scaler,
    length: usize,
    classes: usize,
    /// The classes that had rows. The rest are never predicted.
    seen: Vec<usize>,
    model: Box<dyn Model>,
}

pub(crate) trait Model: Send + Sync {
    /// A probability for each class, given a scaled row.
    fn probabilities(&self, row: &[f32]) -> Vec<f32>;
}

impl Fitted {
    /// `fit` gets scaled rows of one length, with at least two classes and none without a row.
    pub(crate) fn new(
        rows: &[Row],
        shape: Shape,
        fit: impl FnOnce(&[Row], Shape) -> Box<dyn Model>,
    ) -> Option<Self> {
        let is_usable = |row: &&Row| row.class < shape.classes && row.weight.is_finite();
        let rows = Vec::from_iter(rows.iter().filter(is_usable).filter(|row| row.weight > 0.0));
        let longest = rows.iter().map(|row| row.values.len()).max()?;
        let length = longest.max(1).checked_next_multiple_of(shape.columns)?;
        let scaler = Scaler::fit(rows.iter().map(|row| row.values), shape.columns);
        let is_seen = |class: &usize| rows.iter().any(|row| row.class == *class);
        let seen = Vec::from_iter((0..shape.classes).filter(is_seen));
        let scaled = Vec::from_iter(rows.iter().map(|row| scaler.apply(row.values, length)));
        let rows = Vec::from_iter(rows.iter().zip(&scaled).map(|(&&row, values)| Row {
            values,
            class: seen.partition_point(|&class| class < row.class),
            ..row
        }));
        let model = match seen.len() {
            1 => Box::new(OneClass),
            classes => fit(&rows, Shape { classes, ..shape }),
        };
        Some(Self { scaler, length, classes: shape.classes, seen, model })
    }

    /// A probability for each class. A missing value is NaN, and stands at its column's mean.
    pub fn predict(&self, row: &[f32]) -> Vec<f32> {
        let mut all = vec![0.0; self.classes];
        let found = self.model.probabilities(&self.scaler.apply(row, self.length));
        self.seen.iter().zip(found).for_each(|(&class, share)| all[class] = share);
        all
    }
}

/// For rows that are all of one class.
struct OneClass;

impl Model for OneClass {
    fn probabilities(&self, _: &[f32]) -> Vec<f32> {
        vec![1.0]
    }
}
