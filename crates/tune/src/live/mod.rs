//! Follows a running program by its counters, a second at a time.
//!
//! A clock switch takes up to half a second, so only phases that last seconds can have their own
//! clocks, and the cheap tiers are fast enough to see those.
//!
//! Each second becomes a [`Reading`]. To measure, the [`PhaseProfiler`] groups readings into phases
//! while a [`ClockSweep`] changes the clocks. To apply, the [`Governor`] follows a plan, or looks for
//! each phase's clock or power limit (a [`Knob`]) with a `Search`.
//! The [`EnergyMeter`] checks the power readings.

mod baseline;
mod energy;
mod governor;
mod knob;
mod profiler;
mod reading;
mod search;
mod sweep;

pub use self::baseline::Baseline;
pub use self::energy::{EnergyCheck, EnergyMeter};
pub use self::governor::{Decision, Governor, Tally};
pub use self::knob::{Knob, PowerLimit};
pub use self::profiler::{Measured, Measurement, PhaseProfiler};
pub use self::reading::Reading;
pub(crate) use self::search::{Cost, Limit, Search};
pub use self::sweep::{ClockChange, ClockSweep, SupportedClocks};
