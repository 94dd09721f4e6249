//! Learners and statistics that know nothing of GPUs.
//!
//! The shipped models are made of a [`Forest`] of extremely randomised trees, calibrated by
//! [`scale_by_temperature`], and three small nets: [`Tagger`], [`CircularCnn`] and [`MilMlp`]. Clocks
//! are predicted by a [`RegressionTree`] or an [`MlpRegressor`]. The other classifiers serve only
//! for comparison: a [`Learner`] names one, and fits it to [`Row`]s as a [`Fitted`]. A
//! [`Proportion`] is a count with its confidence interval.

#![forbid(unsafe_code)]

mod baseline;
mod boost;
mod calibrate;
mod components;
mod fitted;
mod forest;
mod grow;
mod learner;
mod linear;
mod logistic;
mod neural;
mod packed;
mod proportion;
mod rank;
mod regression_tree;
mod scale;
mod svm;
mod vector;

pub use boost::Boosting;
pub use calibrate::{Prediction, fit_inverse_temperature, scale_by_temperature};
pub use components::Projection;
pub use fitted::{Fitted, Shape};
pub use forest::Forest;
pub use grow::{Fit, ForestParams, Row};
pub use learner::Learner;
pub use linear::{least_absolute, quantile};
pub use logistic::Logistic;
pub use neural::{
    Bag, CircularCnn, LabelledSequence, MilMlp, MlpRegressor, TAGGER_WIDTH, TaggedSequence, Tagger,
};
pub use packed::PackedForest;
pub use proportion::Proportion;
pub use rank::{rank_correlation, rank_scores};
pub use regression_tree::RegressionTree;
