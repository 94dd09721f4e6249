//! Reads NVIDIA GPUs, and replays logs as if they were live.
//!
//! A [`Feed`] delivers [`Event`]s from either. NVIDIA's libraries are opened at run time, and
//! only a [`Lease`] changes a card's settings. What cannot be read is left out, and [`examine`] says why.
//!
//! A live feed has a thread in `nvml` for each card, and one in `burst` for them all. A `replay` has one
//! that reads the log. Each sends through an `outlet`, and the `watchdog` reports a card that falls silent.

mod burst;
mod doctor;
mod event;
mod feed;
mod host;
mod nvml;
mod options;
mod outlet;
mod problem;
mod replay;
mod watchdog;

pub use burst::{Counters, Extent, FinePlan};
pub use doctor::{Check, Examination, GpuChecks, Missing, examine};
pub use event::Event;
pub use feed::{Feed, Next};
pub use host::host_name;
pub use nvml::clocks::{Clocks, Lease};
pub use nvml::energy::EnergyCounters;
pub use options::Options;
pub use problem::Problem;
