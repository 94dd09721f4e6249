//! A GPU as it is now, and who has been promised a part of it.

use std::collections::BTreeMap;

use gpuwarden_trace::{Gpu, Sample, Signal};

use crate::{Bound, Demand, Mode};

/// Utilisation up to this is noise.
pub(crate) const IDLE_PCT: f64 = 5.0;
/// What the driver and a display may hold on a card that runs nothing.
const IDLE_MB: u64 = 1024;
/// Work that stays under this share of every peak is bound by latency.
const LATENCY_PCT: f64 = 20.0;
/// A unit that is this busy bounds the work, even if the others cannot be read.
const SATURATED_PCT: f64 = 60.0;
const PIPES: [Signal; 5] = [
    Signal::TensorActive,
    Signal::Fp32Active,
    Signal::Fp64Active,
    Signal::Fp16Active,
    Signal::IntActive,
];

/// A few seconds of a GPU's signals: for each, the sum, the count and the highest.
#[derive(Clone, Debug, Default)]
pub struct Readings(BTreeMap<Signal, (f64, f64, f64)>);

impl Readings {
    /// Takes in a sample.
    pub fn add(&mut self, sample: &Sample) {
        for (signal, value) in sample.iter() {
            let (sum, count, highest) = self.0.entry(signal).or_insert((0.0, 0.0, value));
            (*sum, *count, *highest) = (*sum + value, *count + 1.0, highest.max(value));
        }
    }

    pub(crate) fn mean(&self, signal: Signal) -> Option<f64> {
        self.0.get(&signal).map(|(sum, count, _)| sum / count)
    }

    pub(crate) fn highest(&self, signal: Signal) -> Option<f64> {
        self.0.get(&signal).map(|(.., highest)| *highest)
    }

    pub(crate) fn busy_pct(&self) -> Option<f64> {
        self.mean(Signal::GpuUtilization)
    }

    /// The activity of the memory and of each arithmetic unit that is read, added up.
    pub(crate) fn work_pct(&self) -> Option<f64> {
        let pipes = PIPES.iter().filter_map(|&pipe| self.mean(pipe));
        Some(self.mean(Signal::DramActive)? + pipes.sum::<f64>()).filter(|&pct| pct > 0.0)
    }

    /// What bounds the kernels, while any run.
    pub(crate) fn bound(&self) -> Option<Bound> {
        let busy = self.busy_pct().filter(|&pct| pct > IDLE_PCT)? / 100.0;
        let compute = PIPES.iter().filter_map(|&pipe| self.mean(pipe)).reduce(f64::max);
        // Counters at zero on a busy card have failed.
        let counters =
            compute.zip(self.mean(Signal::DramActive)).filter(|&pair| pair != (0.0, 0.0));
        let Some((compute, memory)) =
            counters.map(|(compute, memory)| (compute / busy, memory / busy))
        else {
            return (self.mean(Signal::MemUtilization)? / busy >= SATURATED_PCT)
                .then_some(Bound::Memory);
        };
        // Where only the tensor cores are counted, the other units may be full.
        let is_whole = self.mean(Signal::Fp32Active).is_some();
        match compute.max(memory) {
            ..SATURATED_PCT if !is_whole => None,
            ..LATENCY_PCT => Some(Bound::Latency),
            _ => Some(if compute > memory { Bound::Compute } else { Bound::Memory }),
        }
    }
}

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

impl Card {
    /// What reservations know it by: its UUID, or in a log without one, its index.
    pub fn key(&self) -> String {
        self.gpu.uuid.clone().unwrap_or_else(|| self.gpu.index.unwrap_or(0).to_string())
    }

    /// Its memory in all and in use, and its utilisation; or why it cannot be judged.
    pub(crate) fn vitals(&self) -> Result<(u64, u64, f64), String> {
        if let Some(problem) = &self.problem {
            return Err(problem.clone());
        }
        let total = self.readings.highest(Signal::MemTotal);
        let memory = total.zip(self.readings.highest(Signal::MemUsed));
        let (total, used) = memory.ok_or("its memory cannot be read")?;
        let busy_pct = self.readings.busy_pct().ok_or("its utilisation cannot be read")?;
        Ok((total as u64, used.ceil() as u64, busy_pct))
    }

    fn occupants_of<'a>(&'a self, tenant: &'a Tenant) -> impl Iterator<Item = &'a Occupant> {
        self.occupants.iter().filter(|occupant| occupant.tenant.as_ref() == Some(&tenant.id))
    }

    /// Memory that is neither in use nor promised. A tenant whose processes cannot be told from
    /// others is counted twice, which errs on the safe side.
    pub(crate) fn free_mb(&self) -> Option<u64> {
        let (total_mb, used_mb, _) = self.vitals().ok()?;
        let still_due = self.tenants.iter().map(|tenant| {
            let held_mb =
                self.occupants_of(tenant).filter_map(|o| o.used_mb).fold(0, u64::saturating_add);
            tenant.demand.reserved_mb().unwrap_or(total_mb).saturating_sub(held_mb)
        });
        Some(still_due.fold(total_mb.saturating_sub(used_mb), u64::saturating_sub))
    }

    /// The work on it: each tenant's, and as one more job, whatever they do not explain.
    pub(crate) fn jobs(&self) -> Vec<Demand> {
        let (_, used_mb, busy_pct) = self.vitals().unwrap_or_default();
        let started =
            self.tenants.iter().filter(|tenant| self.occupants_of(tenant).next().is_some());
        let rest_pct = busy_pct - started.map(|tenant| 100.0 * tenant.demand.busy()).sum::<f64>();
        let has_stranger = rest_pct > IDLE_PCT
            || self.occupants.iter().any(|occupant| occupant.tenant.is_none())
            || (self.tenants.is_empty() && used_mb > IDLE_MB);
        let stranger = has_stranger.then(|| Demand {
            busy_pct: Some(rest_pct.max(0.0)),
            class: self.readings.bound(),
            ..Demand::default()
        });
        self.tenants.iter().map(|tenant| tenant.demand.clone()).chain(stranger).collect()
    }
}

#[cfg(test)]
mod tests {
    use gpuwarden_trace::Sample;
    use gpuwarden_trace::Signal::*;

    use super::{Bound, Readings};

    #[test]
    fn a_unit_that_was_not_read_is_not_taken_for_idle() {
        for (signals, expected) in [
            (
                &[(TensorActive, 0.0), (DramActive, 5.0), (Fp32Active, 5.0)][..],
                Some(Bound::Latency),
            ),
            (&[(TensorActive, 0.0), (DramActive, 5.0), (Fp32Active, 15.0)], Some(Bound::Compute)),
            (&[(TensorActive, 0.0), (DramActive, 5.0)], None),
            (&[(TensorActive, 0.0), (DramActive, 0.0), (Fp32Active, 0.0)], None),
            (&[(MemUtilization, 40.0)], Some(Bound::Memory)),
            (&[(MemUtilization, 5.0)], None),
        ] {
            let (mut readings, mut sample) = (Readings::default(), Sample::new(0));
            for &(signal, value) in signals.iter().chain(&[(GpuUtilization, 50.0)]) {
                sample.set(signal, value);
            }
            readings.add(&sample);
            assert_eq!(readings.bound(), expected, "{signals:?}");
        }
    }
}
