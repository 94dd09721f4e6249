//! Every classifier behind one interface, so that they can be compared on the same rows.

use serde::Serialize;

use crate::baseline::{Majority, Thresholds};
use crate::boost::Boosting;
use crate::fitted::{Fitted, Model, Shape};
use crate::forest::Forest;
use crate::grow::{ForestParams, Row};
use crate::logistic::Logistic;
use crate::neural::{Cnn, Lstm, Trained};
use crate::svm::Svm;

/// A kind of classifier, with fixed settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
#[non_exhaustive]
pub enum Learner {
    /// Always the commonest class.
    Majority,
    /// One threshold fewer than there are classes.
    Threshold,
    /// Multinomial logistic regression.
    Logistic,
    /// A support vector machine with a Gaussian kernel.
    Svm,
    /// Extremely randomised trees, on the first 256 columns.
    Forest,
    /// Gradient-boosted trees.
    Boosting,
    /// A one-dimensional convolutional net.
    Cnn,
    /// A long short-term memory.
    Lstm,
}

impl Learner {
    /// Every learner, simplest first.
    pub const ALL: &[Self] = &[
        Self::Majority,
        Self::Threshold,
        Self::Logistic,
        Self::Svm,
        Self::Forest,
        Self::Boosting,
        Self::Cnn,
        Self::Lstm,
    ];

    /// The name used in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Majority => "majority",
            Self::Threshold => "threshold",
            Self::Logistic => "logistic",
            Self::Svm => "svm",
            Self::Forest => "forest",
            Self::Boosting => "boosting",
            Self::Cnn => "cnn",
            Self::Lstm => "lstm",
        }
    }

    /// Whether it is meant for a series, and not for statistics of one.
    pub fn reads_series(self) -> bool {
        matches!(self, Self::Cnn | Self::Lstm)
    }

    /// Fits a classifier, with its scaling and calibration, on these rows alone. The same seed
    /// gives the same one. Without a usable row there is none.
    pub fn fit(self, rows: &[Row], shape: Shape, seed: u64) -> Option<Fitted> {
        Fitted::new(rows, shape, |rows, shape| match self {
            Self::Majority => Box::new(Majority::fit(rows, shape.classes)),
            Self::Threshold => Box::new(Thresholds::fit(rows, shape.classes)),
            Self::Logistic => Box::new(Logistic::fit(rows, shape.classes)),
            Self::Svm => Box::new(Svm::fit(rows, shape.classes)),
            Self::Forest => Box::new(forest(rows, shape.classes, seed)),
            Self::Boosting => Box::new(Boosting::default().grow(rows, shape.classes, seed)),
            Self::Cnn => Box::new(Trained::fit(Cnn::new(shape), rows, seed)),
            Self::Lstm => Box::new(Trained::fit(Lstm::new(shape), rows, seed)),
        })
    }
}

impl From<Learner> for &str {
    fn from(learner: Learner) -> Self {
        learner.name()
    }
}

fn forest(rows: &[Row], classes: usize, seed: u64) -> Forest {
    let columns = Vec::from_iter((0..=u8::MAX).take(rows[0].values.len()));
    let column_share = (columns.len() as f32).sqrt().recip();
    let params = ForestParams {
        depth: 14,
        leaf_share: 0.0,
        column_share,
        group_share: 1.0,
        seed,
        trees: 100,
    };
    Forest::fit(rows, &columns, classes, &params).forest
}

impl Model for Forest {
    fn probabilities(&self, row: &[f32]) -> Vec<f32> {
        let mut shares = vec![0.0; self.classes];
        self.predict(row, &mut shares);
        shares
    }
}
