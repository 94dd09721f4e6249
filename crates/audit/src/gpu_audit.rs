//! What one card did. The fields are the JSON keys.

use std::sync::Arc;

use gpuwarden_detect::Verdict;
use serde::{Serialize, Serializer};

use crate::fleet::Card;
use crate::owner::Owner;
use crate::policy::Status;
use crate::totals::{Prices, Totals, coverage, totals_by};

/// The totals of one owner.
#[derive(Debug, Serialize)]
pub struct ByOwner {
    /// The owner.
    #[serde(flatten, serialize_with = "shared")]
    pub owner: Arc<Owner>,
    /// Its totals.
    #[serde(flatten)]
    pub totals: Totals,
}

fn shared<S: Serializer>(owner: &Arc<Owner>, out: S) -> Result<S::Ok, S::Error> {
    Owner::serialize(owner, out)
}

/// The totals of one verdict and one owner on one card.
#[derive(Debug, Serialize)]
pub struct Line {
    /// The verdict.
    pub class: Verdict,
    /// The owner and the totals.
    #[serde(flatten)]
    pub owned: ByOwner,
}

/// What one card did.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct GpuAudit {
    /// The card.
    #[serde(flatten)]
    pub card: Card,
    /// How it stands, if any rule is about it.
    pub status: Option<Status>,
    /// The share of its time that has readings.
    pub coverage: Option<f64>,
    /// Its hours without readings.
    pub gap_hours: f64,
    /// Over all its time.
    pub total: Totals,
    /// By verdict and owner.
    pub lines: Vec<Line>,
}

impl GpuAudit {
    pub(crate) fn of(card: Card, status: Option<Status>, prices: Prices) -> Self {
        let (total, gap_hours) = (Totals::of(&card.slices, prices), card.gap_seconds() / 3600.0);
        let lines = totals_by(card.slices.iter(), |slice| (slice.verdict, &slice.owner), prices);
        let lines = Vec::from_iter(lines.map(|((class, owner), totals)| Line {
            class,
            owned: ByOwner { owner: Arc::clone(owner), totals },
        }));
        Self { card, status, coverage: coverage(total.hours, gap_hours), gap_hours, total, lines }
    }
}
