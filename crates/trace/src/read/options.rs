//! What the user can say of a log that it does not say itself.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// Supplies what a log leaves unsaid.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Names for a table's columns, in order (`--columns`).
    pub columns: Option<Vec<String>>,
    /// The time between samples, for a log without timestamps (`--interval`).
    pub interval: Option<Duration>,
    /// How to read a date such as 01/02/2026 (`--date-order`).
    pub date_order: Option<DateOrder>,
    /// The zone of times that name none (`--timezone`).
    pub timezone: Option<TimeZone>,
    /// The Prometheus label that names a series' job, in place of the usual ones (`--job-label`).
    pub job_label: Option<String>,
    /// The label that names its user (`--user-label`).
    pub user_label: Option<String>,
    /// Stored bytes are added here as they are consumed.
    pub progress: Option<Arc<AtomicU64>>,
}

impl Options {
    pub(super) fn advance(&self, bytes: u64) {
        if let Some(progress) = &self.progress {
            progress.fetch_add(bytes, Ordering::Relaxed);
        }
    }
}

/// Which comes first in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// 01/02/2026 is in February.
    DayFirst,
    /// 01/02/2026 is in January.
    MonthFirst,
}

/// A zone of the IANA database, parsed from a name such as `Europe/Berlin` or `UTC`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeZone(pub(super) chrono_tz::Tz);

impl FromStr for TimeZone {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_named = |zone: &&chrono_tz::Tz| zone.name().eq_ignore_ascii_case(name);
        let zone = chrono_tz::TZ_VARIANTS.iter().find(is_named);
        zone.copied().map(Self).ok_or("give a zone such as Europe/Berlin, America/New_York or UTC")
    }
}
