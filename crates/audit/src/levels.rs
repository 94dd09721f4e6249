//! What an agent keeps of a span's readings and bursts, so that jobs can be diagnosed without them.

use std::collections::BTreeMap;

use gpuwarden_detect::Fault;
use gpuwarden_trace::{Sample, Signal};
use serde::{Deserialize, Serialize};

/// The mean of each signal that describes a job, and the peak of its memory. In JSON they have the
/// names of a recording's columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, f64>", into = "BTreeMap<String, f64>")]
pub struct Levels([Option<f64>; Levels::SIGNALS.len()]);

impl Levels {
    /// The signals that it has a level for.
    pub const SIGNALS: [Signal; 7] = [
        Signal::GpuUtilization,
        Signal::MemUsed,
        Signal::MemTotal,
        Signal::SmActive,
        Signal::TensorActive,
        Signal::DramActive,
        Signal::Fp32Active,
    ];

    /// Of readings that are evenly spaced.
    pub fn of(samples: &[Sample]) -> Self {
        Self(Self::SIGNALS.map(|signal| {
            let values = (1..).zip(samples.iter().filter_map(|sample| sample.get(signal)));
            let join = |(_, all), (count, next)| {
                (count, joined(signal, all, next, 1.0 / f64::from(count)))
            };
            values.reduce(join).map(|(_, level)| level)
        }))
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// In the order of [`Self::SIGNALS`].
    pub(crate) fn values(&self) -> [Option<f64>; Self::SIGNALS.len()] {
        self.0
    }

    /// Takes in those of another time, which is `share` of the two together.
    pub(crate) fn add(&mut self, other: &Self, share: f64) {
        for ((own, other), signal) in self.0.iter_mut().zip(other.0).zip(Self::SIGNALS) {
            *own = own.iter().copied().chain(other).reduce(|a, b| joined(signal, a, b, share));
        }
    }
}

fn joined(signal: Signal, own: f64, other: f64, share: f64) -> f64 {
    match signal {
        Signal::MemUsed | Signal::MemTotal => own.max(other),
        _ => own + share * (other - own),
    }
}

impl From<BTreeMap<String, f64>> for Levels {
    fn from(named: BTreeMap<String, f64>) -> Self {
        Self(Self::SIGNALS.map(|signal| named.get(signal.name()).copied()))
    }
}

impl From<Levels> for BTreeMap<String, f64> {
    fn from(levels: Levels) -> Self {
        let named = |(signal, level): (Signal, Option<f64>)| {
            Some((signal.name().to_owned(), (level? * 10.0).round() / 10.0))
        };
        Levels::SIGNALS.into_iter().zip(levels.0).filter_map(named).collect()
    }
}

/// How many bursts were diagnosed, and how many of them showed each fault. The fields are JSON keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BurstCounts {
    /// With a fault or without.
    pub all: u32,
    /// A fault that none showed is left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub faults: BTreeMap<Fault, u32>,
}

impl BurstCounts {
    /// One burst.
    pub fn one(fault: Option<Fault>) -> Self {
        Self { all: 1, faults: fault.into_iter().map(|fault| (fault, 1)).collect() }
    }

    /// Whether there were none.
    pub fn is_empty(&self) -> bool {
        self.all == 0
    }

    /// Takes in more.
    pub fn add(&mut self, more: &Self) {
        self.all = self.all.saturating_add(more.all);
        for (&fault, &count) in &more.faults {
            let own = self.faults.entry(fault).or_default();
            *own = own.saturating_add(count);
        }
    }
}
