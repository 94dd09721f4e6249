//! Plans and records corpora, and fits and judges gpuwarden's models.

#![forbid(unsafe_code)]

mod catalogue;
mod collect;
mod error;
mod plan;
mod server;

pub use collect::{CollectOptions, Collection, Outcome, Status, collect};
pub use error::Error;
pub use plan::{Plan, PlanOptions, Run};
