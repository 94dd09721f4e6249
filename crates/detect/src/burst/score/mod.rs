//! Scores the evidence: of training by two nets, and of other work by the units that it uses.

pub(super) mod candidate;
pub(super) mod ensemble;
pub(super) mod iteration;
pub(crate) mod pipes;
pub(super) mod steps;
pub(super) mod units;
