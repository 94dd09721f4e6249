//! The rates that a connection can keep. They are few and fixed, since the choice is visible.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;

/// The size on the wire of every paced record, and the most of an unpaced one.
pub(crate) const RECORD_BYTES: usize = 16 << 10;

/// How much is sent each way, and how often.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Profile {
    /// Whatever there is, at once. It hides neither sizes nor times.
    Unpaced = 0,
    /// 16 KiB every 4 ms.
    Light = 1,
    /// 64 KiB every millisecond.
    Standard = 2,
    /// 256 KiB every millisecond.
    Fast = 3,
    /// 1 MiB every millisecond, for links of 10 Gbit/s.
    #[serde(rename = "10g")]
    TenGigabit = 4,
}

impl Profile {
    /// Every profile.
    pub const ALL: [Self; 5] =
        [Self::Light, Self::Standard, Self::Fast, Self::TenGigabit, Self::Unpaced];

    /// As a flag spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unpaced => "unpaced",
            Self::Light => "light",
            Self::Standard => "standard",
            Self::Fast => "fast",
            Self::TenGigabit => "10g",
        }
    }

    /// The time between ticks, and the records in each.
    pub(crate) fn pace(self) -> Option<(Duration, usize)> {
        match self {
            Self::Unpaced => None,
            Self::Light => Some((Duration::from_millis(4), 1)),
            Self::Standard => Some((Duration::from_millis(1), 4)),
            Self::Fast => Some((Duration::from_millis(1), 16)),
            Self::TenGigabit => Some((Duration::from_millis(1), 64)),
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Profile {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|profile| profile.name() == name).ok_or("no such profile")
    }
}

/// What a client asks of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// Its rate.
    pub profile: Profile,
    /// A paced connection lasts a whole number of these.
    pub length_step_ms: u32,
}
