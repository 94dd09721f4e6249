//! What a plan is asked to achieve.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// What a plan is best at.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum Goal {
    /// The least energy within a slowdown budget.
    Energy {
        /// How much longer than at the highest clocks a pass may take, switches included.
        slowdown_pct: f64,
    },
    /// The least time with every kernel under a cap.
    PowerCap {
        /// The most that a kernel may draw.
        power_w: f64,
    },
    /// The least product of energy and time.
    EnergyDelay,
    /// The least time, and at that time the least energy.
    Speed,
}

/// How far predictions are trusted. Measurements are planned alike under both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    /// A budget must hold for the upper bound of the time, and a cap for a cautious estimate of power.
    #[default]
    Conservative,
    /// They must hold for the likeliest ones.
    Aggressive,
}

/// Where the clocks may change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Granularity {
    /// After every so many entries of the sequence.
    Kernels(usize),
    /// At the first kernel's end after this long, as timed at the highest clocks.
    WindowMs(f64),
    /// Nowhere: one setting serves the whole sequence.
    Whole,
}

/// A goal, and the terms on which it is pursued.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// What the plan is best at.
    pub goal: Goal,
    /// How far predictions are trusted.
    pub policy: Policy,
    /// Where the clocks may change.
    pub granularity: Granularity,
    /// How long a switch stalls the card, at the sequence's mean power at the highest clocks.
    pub switch_ms: f64,
}

impl Request {
    /// A conservative request, in which every kernel may have its own setting.
    pub fn new(goal: Goal, switch_ms: f64) -> Self {
        Self { goal, policy: Policy::default(), granularity: Granularity::Kernels(1), switch_ms }
    }

    pub(super) fn check(&self) -> Result<()> {
        let within = |what: &str, value: f64, least: f64| {
            if (least..=1e9).contains(&value) {
                return Ok(());
            }
            Err(Error::Request(format!("{what} is {value}, and should be from {least} to 1e9")))
        };
        match self.goal {
            Goal::Energy { slowdown_pct } => within("the slowdown in percent", slowdown_pct, 0.0)?,
            Goal::PowerCap { power_w } => within("the power cap in W", power_w, 0.0)?,
            Goal::EnergyDelay | Goal::Speed => {}
        }
        match self.granularity {
            Granularity::Kernels(count) => within("the number of kernels", count as f64, 1.0)?,
            Granularity::WindowMs(window_ms) => within("the window in ms", window_ms, 0.0)?,
            Granularity::Whole => {}
        }
        within("the switch latency in ms", self.switch_ms, 0.0)
    }
}
