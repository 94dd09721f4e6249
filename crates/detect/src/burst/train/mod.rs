//! Makes the examples that the two nets are fitted on.

mod augment;
pub(super) mod example;
pub(super) mod labelled;
mod steps;
