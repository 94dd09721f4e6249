//! Reads NVIDIA GPUs, and replays logs as if they were live.
//!
//! A [`Feed`] delivers [`Event`]s from either. NVIDIA's libraries are opened at run time, and
//! only a [`Lease`] changes a card's settings. What cannot be read is left out, and [`examine`] says why.

mod burst;
mod doctor;
mod event;
mod feed;
mod host;
mod nvml;
mod problem;
mod replay;
mod watchdog;

pub use burst::{Counters, Extent, FinePlan};
pub use doctor::{Check, Examination, GpuChecks, Missing, examine};
pub use event::Event;
pub use feed::{Feed, Next, Options};
pub use host::host_name;
pub use nvml::clocks::{Clocks, Lease};
pub use nvml::energy::EnergyCounters;
pub use problem::Problem;
