//! The three things that can limit a job.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What limits a job's speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    /// The arithmetic units.
    Compute,
    /// The memory's bandwidth.
    Memory,
    /// Neither: its kernels are too small, or wait too long, to fill the card.
    Latency,
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["compute", "memory", "latency"][*self as usize])
    }
}
