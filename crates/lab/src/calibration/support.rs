//! The overall result of a calibration.

use serde::{Deserialize, Serialize};

use super::check::{Check, Grade};

/// How far a machine's readings can support a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Support {
    /// Every check passed.
    Supported,
    /// Some checks passed, and the others failed or lack their signal.
    PartiallySupported,
    /// No check could be made, or other work ran on the card.
    Inconclusive,
    /// No check passed, and at least one failed.
    NotSupported,
    /// The known work did not run, or the card could not be read.
    Failed,
}

impl Support {
    /// The words for it on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Supported => "supported",
            Self::PartiallySupported => "partially supported",
            Self::Inconclusive => "inconclusive",
            Self::NotSupported => "not supported",
            Self::Failed => "failed",
        }
    }

    pub(super) fn passes(self) -> bool {
        matches!(self, Self::Supported | Self::PartiallySupported)
    }

    pub(super) fn of(checks: &[Check]) -> Self {
        let count = |grade| checks.iter().filter(|check| check.grade == grade).count();
        match (count(Grade::Passed), count(Grade::Failed)) {
            (0, 0) => Self::Inconclusive,
            (0, _) => Self::NotSupported,
            (passed, _) if passed == checks.len() => Self::Supported,
            _ => Self::PartiallySupported,
        }
    }
}
