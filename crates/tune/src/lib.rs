//! Predicts time and power at every clock, and plans clocks for a sequence of kernels.
//!
//! A [`Sweep`] holds measurements. A [`Model`] fitted on one fills in a kernel's other clocks
//! from its run at the highest. A [`Sequence`] of kernels, measured or predicted, is given a
//! [`Plan`], and [`evaluate`] replays such plans against measurements. A [`PhaseProfiler`] makes a sweep
//! of a running program, and a [`Pass`] of a profiled one. A [`Governor`] holds a program to a
//! plan, and a [`ClockSweep`] says which clocks to measure it at. On a card that was never swept,
//! [`Advice`] says what lower settings did elsewhere. Nothing here touches a card.
//!
//! ```
//! use gpuwarden_tune::{Goal, Request, Sequence, Sweep};
//!
//! let sweep = Sweep::parse(
//!     b"application,kernel,core_mhz,mem_mhz,time_ms,power_w
//!       solver,copy,1400,900,10.0,200
//!       solver,copy,1000,900,10.1,150",
//! )?;
//! let request = Request::new(Goal::Energy { slowdown_pct: 5.0 }, 50.0);
//! let plan = Sequence::of(&sweep, None)?.plan(&request)?;
//! assert_eq!(plan.steps[0].setting.core_mhz, 1000);
//! # Ok::<(), gpuwarden_tune::Error>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod estimate;
mod evaluate;
mod file;
mod live;
mod model;
mod plan;
mod prior;
mod profile;
mod sequence;
mod sweep;
mod write;

pub use error::Error;
pub use evaluate::{
    Evaluation, HeldOut, LimitSearch, LimitTrace, Relearning, Replay, Score, Split, Switching,
    Trial, evaluate, evaluate_limits, evaluate_split,
};
pub use live::{
    Baseline, ClockChange, ClockSweep, Decision, EnergyCheck, EnergyMeter, Governor, Knob,
    Measured, Measurement, PhaseProfiler, PowerLimit, Reading, SupportedClocks, Tally,
};
pub use model::{Design, Features, Learner, Model, Pool};
pub use plan::{Frontier, Goal, Granularity, Outcome, Plan, Policy, Request, Step};
pub use prior::{Advice, Basis, Forecast, Options, Spread, Suggestion};
pub use profile::{Launch, Pass, Profiled};
pub use sequence::Sequence;
pub use sweep::{Setting, Sweep};
