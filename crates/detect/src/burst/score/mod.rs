//! Scores the evidence: of training by two nets, and of other work by the units that it uses.
//!
//! `steps` has one net score each `candidate` for a forward and backward pass. `iteration` has
//! another classify whole iterations, and `ensemble` joins the two. `pipes` and `units` tell the
//! other kinds of work apart.

pub(super) mod candidate;
pub(super) mod ensemble;
pub(super) mod iteration;
pub(crate) mod pipes;
pub(super) mod steps;
pub(super) mod units;
