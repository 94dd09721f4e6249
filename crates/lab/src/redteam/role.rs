//! A run's place in the red team's plans: its round, and what it is there for.

use std::path::Path;

use serde::{Deserialize, Serialize};

pub(super) const SCORE_FILE: &str = "score.json";

/// Whether the round in this folder has its blind score.
pub(crate) fn is_scored(folder: &Path) -> bool {
    folder.join(SCORE_FILE).exists()
}

/// Which disguises a plan holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Round {
    /// Those that know nothing of the detector.
    #[serde(rename = "1")]
    First,
    /// Those that attack its mirror.
    #[serde(rename = "2")]
    Second,
    /// Those that attack what hardening leans on.
    #[serde(rename = "3")]
    Third,
    /// Those that attack the last model with copies.
    #[serde(rename = "4")]
    Fourth,
    /// The family that no model learns from.
    #[serde(rename = "sealed")]
    Sealed,
    /// Those of all the earlier rounds again, against fine bursts.
    #[serde(rename = "5")]
    Fifth,
    /// Those that were written from the source of the fine-burst detector.
    #[serde(rename = "6")]
    Sixth,
    /// Those that attack the model that learnt from rounds 5 and 6.
    #[serde(rename = "7")]
    Seventh,
    /// Those that attack the model that also learnt from round 7, and from diluted training.
    #[serde(rename = "8")]
    Eighth,
}

impl Round {
    /// In the order in which they are scored.
    pub const ALL: [Self; 9] = {
        use Round::*;
        [First, Second, Third, Fourth, Sealed, Fifth, Sixth, Seventh, Eighth]
    };

    /// The name used in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::First => "1",
            Self::Second => "2",
            Self::Third => "3",
            Self::Fourth => "4",
            Self::Sealed => "sealed",
            Self::Fifth => "5",
            Self::Sixth => "6",
            Self::Seventh => "7",
            Self::Eighth => "8",
        }
    }

    /// Whether each of its runs is one fine burst, and no more.
    pub fn is_fine(self) -> bool {
        self >= Self::Fifth
    }

    /// Whether nothing comes just before that burst, as in the agent's spot checks.
    pub(crate) fn is_unannounced(self) -> bool {
        self >= Self::Eighth
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Baseline,
    Disguise,
    Twin,
}

/// What a run is there for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(super) strategy: String,
    pub(super) role: Role,
    pub(super) strength: f64,
    pub(super) carrier: String,
    /// The run that prices a disguise.
    pub(super) baseline: Option<String>,
}
