//! Learners and statistics that know nothing of GPUs.

#![forbid(unsafe_code)]

mod fitted;
mod baseline;
mod boost;
mod calibrate;
mod components;
mod forest;
mod grow;
mod learner;
mod linear;
mod logistic;
mod net;
mod neural;
mod rank;
mod rate;
mod regression_tree;
mod scale;
mod svm;
mod vector;

pub use boost::Boosting;
pub use calibrate::{Prediction, fit_sharpness, sharpen};
pub use components::Projection;
pub use forest::Forest;
pub use grow::{Fit, Growth, Row};
pub use learner::Learner;
pub use fitted::{Fitted, Shape};
pub use linear::{least_absolute, quantile};
pub use logistic::Logistic;
pub use net::Net;
pub use neural::{Bag, Ring, Scorer, TAGGER_WIDTH, Tagged, TaggedSequence, Tagger};
pub use rank::{rank_correlation, rank_scores};
pub use rate::Rate;
pub use regression_tree::RegressionTree;
