//! Predicts what a job needs, and whether it may share a GPU.
//!
//! A [`Job`] and any [`Evidence`] of it give a [`Demand`]. A [`Policy`] weighs that against each
//! [`Card`], and gives a [`Decision`]. It shares a card only if an upper bound on the slowdown, from a
//! [`BoundFactor`], keeps the budget.
//!
//! On one machine, [`GpuSnapshot`]s supply the cards, and [`Reservations`] remember the decisions.
//! In a cluster, [`kube`] does both from what the agents and the API server say. Both learn from
//! what they see of jobs that recur.
//!
//! ```
//! use gpuwarden_admit::{Answer, Evidence, Job, Policy, Predictor};
//!
//! let job = Job::parse(b"{vram: 8GiB, kernels: [{name: sgemm, grid: 4096, block: 256}]}")?;
//! let demand = Predictor::shipped()?.demand(&job, &Evidence::default());
//! assert!(demand.class.is_some());
//! // Nothing is known of any GPU, so nothing is shared.
//! assert_eq!(Policy::default().decide(&demand, &[]).decision, Answer::Exclusive);
//! # Ok::<(), gpuwarden_admit::Error>(())
//! ```

#![forbid(unsafe_code)]

mod bottleneck;
mod bound;
mod card;
mod decide;
mod demand;
mod document;
mod evidence;
mod history;
mod job;
pub mod kube;
mod pairs;
mod placement;
mod predict;
mod ptx;
mod readings;
mod reservations;
mod slowdown;
mod trace;

pub use bottleneck::Bound;
pub use bound::BoundFactor;
pub use card::{Card, Occupant, Tenant};
pub use decide::{Answer, Decision, Policy, Recheck, Review};
pub use demand::Demand;
pub use evidence::Evidence;
pub use history::Windows;
pub use job::{Extent, Job, Kernel};
pub use pairs::{Pair, Pairs, Solo};
pub use placement::{GpuSnapshot, Grant, ReservationLifetime};
pub use predict::{Example, Predictor, Probabilities};
pub use ptx::{Code, Work};
pub use readings::Readings;
pub use reservations::{Hold, Reservation, Reservations};
pub use slowdown::Mode;
pub use trace::Trace;

/// What is wrong with an input, in words for whoever gave it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(message: impl std::fmt::Display) -> Self {
        Self(message.to_string())
    }
}
