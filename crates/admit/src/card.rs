//! A GPU as it is now, and who has been promised a part of it.

use gpuwarden_trace::{Gpu, Signal};

use crate::readings::{IDLE_PCT, Readings};
use crate::{Demand, Mode};

/// What the driver and a display may hold on a card that runs nothing.
const IDLE_MB: u64 = 1024;

/// A process on a card.
#[derive(Clone, Debug)]
pub struct Occupant {
    /// What it holds.
    pub used_mb: Option<u64>,
    /// The [`Tenant`] that it belongs to, where that can be told.
    pub tenant: Option<String>,
}

/// A job that was admitted to a card, whether or not it has started.
#[derive(Clone, Debug)]
pub struct Tenant {
    /// Its reservation.
    pub id: String,
    /// What it was admitted with.
    pub demand: Demand,
}

/// One GPU.
#[derive(Clone, Debug, Default)]
pub struct Card {
    /// Which one.
    pub gpu: Gpu,
    /// Why it cannot be judged, whatever its readings say.
    pub problem: Option<String>,
    /// Why it takes no job now, although it can be read.
    pub closed: Option<String>,
    /// How jobs take turns on it.
    pub mode: Mode,
    /// What it shows.
    pub readings: Readings,
    /// What runs on it.
    pub occupants: Vec<Occupant>,
    /// What has been admitted to it.
    pub tenants: Vec<Tenant>,
}

/// What must be read of a card before it can be judged.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub(crate) total_mb: u64,
    used_mb: u64,
    pub(crate) busy_pct: f64,
}

impl Card {
    /// What reservations know it by: its UUID, or in a log without one, its index.
    pub fn key(&self) -> String {
        self.gpu.uuid.clone().unwrap_or_else(|| self.gpu.index.unwrap_or(0).to_string())
    }

    /// Its memory in all and in use, and its utilisation; or why it cannot be judged.
    pub(crate) fn load(&self) -> Result<Load, String> {
        if let Some(problem) = &self.problem {
            return Err(problem.clone());
        }
        let total = self.readings.highest(Signal::MemTotal);
        let memory = total.zip(self.readings.highest(Signal::MemUsed));
        let (total, used) = memory.ok_or("its memory cannot be read")?;
        let busy_pct = self.readings.busy_pct().ok_or("its utilisation cannot be read")?;
        Ok(Load { total_mb: total as u64, used_mb: used.ceil() as u64, busy_pct })
    }

    fn occupants_of<'a>(&'a self, tenant: &'a Tenant) -> impl Iterator<Item = &'a Occupant> {
        self.occupants.iter().filter(|occupant| occupant.tenant.as_ref() == Some(&tenant.id))
    }

    /// Memory that is neither in use nor promised. A tenant whose processes cannot be told from
    /// others is counted twice, which errs on the safe side.
    pub(crate) fn free_mb(&self) -> Option<u64> {
        let Load { total_mb, used_mb, .. } = self.load().ok()?;
        let still_due = self.tenants.iter().map(|tenant| {
            let held_mb =
                self.occupants_of(tenant).filter_map(|o| o.used_mb).fold(0, u64::saturating_add);
            tenant.demand.reserved_mb().unwrap_or(total_mb).saturating_sub(held_mb)
        });
        Some(still_due.fold(total_mb.saturating_sub(used_mb), u64::saturating_sub))
    }

    /// The work on it: each tenant's, and as one more job, whatever they do not explain.
    pub(crate) fn jobs(&self) -> Vec<Demand> {
        let Load { used_mb, busy_pct, .. } = self.load().unwrap_or_default();
        let started =
            self.tenants.iter().filter(|tenant| self.occupants_of(tenant).next().is_some());
        let rest_pct = busy_pct - started.map(|tenant| 100.0 * tenant.demand.busy()).sum::<f64>();
        let has_unreserved = rest_pct > IDLE_PCT
            || self.occupants.iter().any(|occupant| occupant.tenant.is_none())
            || (self.tenants.is_empty() && used_mb > IDLE_MB);
        let unreserved = has_unreserved.then(|| Demand {
            busy_pct: Some(rest_pct.max(0.0)),
            class: self.readings.bound(),
            ..Demand::default()
        });
        self.tenants.iter().map(|tenant| tenant.demand.clone()).chain(unreserved).collect()
    }
}
