//! Measures the loop: its period, its layers, its updates and its passes. None of it decides a verdict.

mod deconvolve;
pub(super) mod fold;
pub(super) mod optimiser;
pub(super) mod period;
pub(super) mod phases;
pub(super) mod stack;
