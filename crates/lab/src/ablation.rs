//! A recording as a poorer logger would have seen it.

use gpuwarden_trace::{Sample, Signal, Tier};
use serde::Serialize;

const SECOND_NS: i64 = 1_000_000_000;
/// What people usually ask `nvidia-smi --query-gpu` for.
const SMI: &[Signal] = &[
    Signal::GpuUtilization,
    Signal::MemUtilization,
    Signal::MemUsed,
    Signal::MemTotal,
    Signal::PowerDraw,
    Signal::PowerLimit,
    Signal::SmClock,
    Signal::MemClock,
    Signal::Temperature,
];

/// Which of a recording's readings are put to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
#[non_exhaustive]
pub enum Ablation {
    /// All of them.
    Recorded,
    /// The basic and profiling tiers.
    Profiling,
    /// The basic and profiling tiers, without the memory held, which is free to fake.
    ProfilingNoMemory,
    /// The basic and profiling tiers, every 30 s.
    ProfilingEvery30s,
    /// The basic tier.
    Basic,
    /// The basic tier, without the memory held.
    BasicNoMemory,
    /// The usual `nvidia-smi` columns, every second.
    Smi,
    /// The usual `nvidia-smi` columns, every 5 s.
    SmiEvery5s,
    /// Utilisation and the memory held, every second.
    UtilisationAndMemory,
}

impl Ablation {
    pub(crate) const ALL: [Self; 9] = [
        Self::Recorded,
        Self::Profiling,
        Self::ProfilingNoMemory,
        Self::ProfilingEvery30s,
        Self::Basic,
        Self::BasicNoMemory,
        Self::Smi,
        Self::SmiEvery5s,
        Self::UtilisationAndMemory,
    ];

    /// The name used in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Recorded => "recorded",
            Self::Profiling => "profiling",
            Self::ProfilingNoMemory => "profiling-no-memory",
            Self::ProfilingEvery30s => "profiling-30s",
            Self::Basic => "basic",
            Self::BasicNoMemory => "basic-no-memory",
            Self::Smi => "smi-1s",
            Self::SmiEvery5s => "smi-5s",
            Self::UtilisationAndMemory => "util-memory-1s",
        }
    }

    /// What is left of one GPU's samples, which must be in time order.
    pub fn of(self, samples: &[Sample]) -> Vec<Sample> {
        let kept = samples.iter().map(|sample| {
            let mut kept = sample.clone();
            sample.iter().filter(|(s, _)| !self.keeps(*s)).for_each(|(s, _)| kept.remove(s));
            kept
        });
        let kept = kept.filter(|sample| !sample.is_empty());
        match self {
            Self::ProfilingEvery30s => every(30, kept),
            Self::Smi | Self::UtilisationAndMemory => every(1, kept),
            Self::SmiEvery5s => every(5, kept),
            _ => kept.collect(),
        }
    }

    /// Whether it differs in kind from the views below it, for a recording with these tiers.
    pub(crate) fn suits(self, tiers: &[Tier]) -> bool {
        let needs_profiling =
            matches!(self, Self::Profiling | Self::ProfilingNoMemory | Self::ProfilingEvery30s);
        !needs_profiling || tiers.contains(&Tier::Profiling)
    }

    fn keeps(self, signal: Signal) -> bool {
        let tier = signal.tier();
        match self {
            Self::Recorded => true,
            Self::Profiling | Self::ProfilingEvery30s => tier <= Tier::Profiling,
            Self::ProfilingNoMemory => tier <= Tier::Profiling && signal != Signal::MemUsed,
            Self::Basic => tier == Tier::Basic,
            Self::BasicNoMemory => tier == Tier::Basic && signal != Signal::MemUsed,
            Self::Smi | Self::SmiEvery5s => SMI.contains(&signal),
            Self::UtilisationAndMemory => {
                matches!(signal, Signal::GpuUtilization | Signal::MemUsed)
            }
        }
    }
}

impl From<Ablation> for &str {
    fn from(view: Ablation) -> Self {
        view.name()
    }
}

/// The latest reading of each signal, once in each period, as a poller would find it.
pub(crate) fn every(seconds: i64, samples: impl IntoIterator<Item = Sample>) -> Vec<Sample> {
    let mut polled: Vec<Sample> = Vec::new();
    let (mut first_ns, mut last_period) = (None, None);
    for sample in samples {
        let since_ns = sample.time_ns.saturating_sub(*first_ns.get_or_insert(sample.time_ns));
        // The tenth keeps a log that already has this pace whole, whatever its jitter.
        let period = since_ns.saturating_add(seconds * SECOND_NS / 10) / (seconds * SECOND_NS);
        match polled.last_mut().filter(|_| last_period.replace(period) == Some(period)) {
            Some(row) => {
                sample.iter().for_each(|(signal, value)| _ = row.set(signal, value));
                row.time_ns = sample.time_ns;
            }
            None => {
                last_period = Some(period);
                polled.push(sample);
            }
        }
    }
    polled
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ten_hertz(seconds: i64) -> Vec<Sample> {
        let row = |tenth: i64| {
            let mut sample = Sample::new(tenth * SECOND_NS / 10);
            sample.set(Signal::PowerDraw, tenth as f64);
            sample.set(Signal::TensorActive, 50.0);
            sample
        };
        (0..10 * seconds).map(row).collect()
    }

    #[test]
    fn a_slower_view_takes_point_readings_and_drops_other_columns() {
        let seen = Ablation::SmiEvery5s.of(&ten_hertz(14));
        let watts: Vec<_> = seen.iter().filter_map(|s| s.get(Signal::PowerDraw)).collect();
        assert_eq!(watts, [44.0, 94.0, 139.0]);
        assert!(seen.iter().all(|sample| sample.get(Signal::TensorActive).is_none()));
    }

    #[test]
    fn a_log_at_the_pace_asked_for_is_left_whole() {
        let jittery =
            (0..20).map(|second| Sample::new(second * SECOND_NS - second % 3 * 9_000_000));
        assert_eq!(every(1, jittery).len(), 20);
    }
}
