//! What can be turned down on a card: its clocks, or its power limit.

use std::fmt;

use serde::Serialize;

use crate::sweep::Setting;

/// Limits are tried this far apart, as Zeus does.
const LIMIT_STEP_W: u32 = 25;

/// A value that a card can be set to. A greater one is faster.
pub trait Knob: Copy + Ord + fmt::Debug + fmt::Display + Serialize {
    /// Whether a search steps down through the values, in place of bisecting them.
    const DESCENDS: bool;
}

/// No work slows by more than its clock does, so a trial half way down is tolerable.
impl Knob for Setting {
    const DESCENDS: bool = false;
}

/// The most that a card may draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PowerLimit {
    /// In watts.
    pub power_limit_w: u32,
}

/// A limit above a job's draw costs nothing to try, and one far below it can triple its time.
impl Knob for PowerLimit {
    const DESCENDS: bool = true;
}

impl fmt::Display for PowerLimit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "a power limit of {} W", self.power_limit_w)
    }
}

impl PowerLimit {
    /// The limits to try below a card's present one, rising.
    pub fn below(present_w: u32, least_w: u32) -> Vec<Self> {
        let steps = least_w.div_ceil(LIMIT_STEP_W).max(1)..present_w.div_ceil(LIMIT_STEP_W);
        steps.map(|step| Self { power_limit_w: step * LIMIT_STEP_W }).collect()
    }
}
