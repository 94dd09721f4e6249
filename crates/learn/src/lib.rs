//! Learners and statistics that know nothing of GPUs.

#![forbid(unsafe_code)]

mod calibrate;
mod forest;
mod grow;
mod linear;
mod net;
mod rate;
mod regression_tree;

pub use calibrate::{Prediction, fit_sharpness, sharpen};
pub use forest::Forest;
pub use grow::{Fit, Growth, Row, grow};
pub use linear::{least_absolute, quantile};
pub use net::Net;
pub use rate::Rate;
pub use regression_tree::RegressionTree;
