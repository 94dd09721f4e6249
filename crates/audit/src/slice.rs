//! The unit of account: a time on one GPU with one verdict and one owner.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use gpuwarden_detect::{Class, Verdict};
use serde::Serialize;

pub(crate) fn seconds(start_ns: i64, end_ns: i64) -> f64 {
    end_ns.saturating_sub(start_ns) as f64 / 1e9
}

/// The users with a process on a GPU at one time.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Owner {
    /// Empty where no process was recorded, or none could be traced to a user.
    pub users: BTreeSet<String>,
    /// Whether the GPU had several users, or one and a process of an unknown user. Counters cover
    /// the whole GPU, so such time cannot be split.
    pub shared: bool,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let users = Vec::from_iter(self.users.iter().map(String::as_str)).join(", ");
        match (self.users.len(), self.shared) {
            (0, _) => f.write_str("(none recorded)"),
            (1, true) => write!(f, "(shared: {users} and an unknown user)"),
            (_, true) => write!(f, "(shared: {users})"),
            (_, false) => f.write_str(&users),
        }
    }
}

/// A quantity, and the time for which it was measured.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Measured {
    pub(crate) amount: f64,
    pub(crate) seconds: f64,
}

impl Measured {
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self { amount: self.amount * factor, seconds: self.seconds * factor }
    }
}

/// A time with readings. A gap has no slice.
#[derive(Clone, Debug)]
pub struct Slice {
    /// When it began, on its card's clock.
    pub start_ns: i64,
    /// When it ended.
    pub end_ns: i64,
    /// What ran.
    pub verdict: Verdict,
    /// The part of the card's time that it stands for. MIG instances take equal parts.
    pub share: f64,
    pub(crate) mig_instance: Option<u32>,
    pub(crate) owner: Arc<Owner>,
    /// Whether a job held the GPU, if that is known. It is looked into only for idle time.
    pub(crate) is_held: Option<bool>,
    /// Whether bursts showed training steps, which count however brief they are.
    pub(crate) is_seen_to_train: bool,
    pub(crate) energy_j: Measured,
    pub(crate) tensor_cycles: Measured,
}

impl Slice {
    /// Whether the GPU was allocated but idle, if that can be told.
    pub fn is_waste(&self) -> Option<bool> {
        match self.verdict {
            Verdict::Is(Class::Idle) => self.is_held,
            Verdict::Unknown => None,
            _ => Some(false),
        }
    }

    pub(crate) fn seconds(&self) -> f64 {
        seconds(self.start_ns, self.end_ns)
    }

    pub(crate) fn card_seconds(&self) -> f64 {
        self.seconds() * self.share
    }

    /// The part between two times, with its quantities in proportion.
    pub(crate) fn part(&self, start_ns: i64, end_ns: i64) -> Self {
        let factor = seconds(start_ns, end_ns) / self.seconds();
        Self {
            start_ns,
            end_ns,
            energy_j: self.energy_j.scaled(factor),
            tensor_cycles: self.tensor_cycles.scaled(factor),
            ..self.clone()
        }
    }
}
