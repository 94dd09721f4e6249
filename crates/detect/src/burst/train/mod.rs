//! Makes the examples that the two nets are fitted on.
//!
//! An `example` holds a run's bursts, and `labelled` says where their steps truly lay. From those,
//! `steps` mines hard negatives for one net, and `augment` makes iterations for the other.

mod augment;
pub(super) mod example;
pub(super) mod labelled;
mod steps;
