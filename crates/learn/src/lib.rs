//! Learners and statistics that know nothing of GPUs.

#![forbid(unsafe_code)]

mod calibrate;
mod forest;
mod grow;
mod rate;

pub use calibrate::{Prediction, fit_sharpness, sharpen};
pub use forest::Forest;
pub use grow::{Fit, Growth, Row, grow};
pub use rate::Rate;
