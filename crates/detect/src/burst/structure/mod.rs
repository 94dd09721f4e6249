//! Measures the loop: its period, its layers, its updates and its passes. None of it decides a verdict.
//!
//! `period` finds the step, and `stack` the layers within it. Where either is too short for the
//! samples, `fold` lays the steps over one another, and `deconvolve` separates their kernels.
//! `phases` marks each step's passes, with the update that `optimiser` finds.

mod deconvolve;
pub(super) mod fold;
pub(super) mod optimiser;
pub(super) mod period;
pub(super) mod phases;
pub(super) mod stack;
