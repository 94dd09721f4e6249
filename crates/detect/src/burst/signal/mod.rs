//! Puts the samples into the forms that the other stages read.
//!
//! `padding` discounts filler, and `cumulative` keeps the counters as running totals along an axis
//! of work. A stretch of that axis gives the nets their `levels`, and the whole of it gives
//! `structure` its `series`. `autocorrelation` and `subarray` are the searches that the stages
//! share.

pub(super) mod autocorrelation;
pub(super) mod cumulative;
pub(super) mod levels;
pub(super) mod padding;
pub(super) mod series;
pub(super) mod subarray;
