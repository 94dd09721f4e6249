//! Puts the samples into the forms that the other stages read.

pub(super) mod autocorrelation;
pub(super) mod cumulative;
pub(super) mod levels;
pub(super) mod padding;
pub(super) mod series;
pub(super) mod subarray;
