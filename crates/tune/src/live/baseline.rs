//! How a job runs at the card's own settings.

use gpuwarden_trace::{Sample, Signal};

const SIGNALS: [Signal; 5] = [
    Signal::SmClock,
    Signal::PowerInstant,
    Signal::PowerDraw,
    Signal::PowerLimit,
    Signal::GpuUtilization,
];

/// The means of a few signals, over the samples that it is given.
#[derive(Clone, Debug, Default)]
pub struct Baseline {
    sums: [f64; SIGNALS.len()],
    counts: [f64; SIGNALS.len()],
}

impl Baseline {
    /// Takes in a sample of work at the card's own settings.
    pub fn push(&mut self, sample: &Sample) {
        for (at, &signal) in SIGNALS.iter().enumerate() {
            if let Some(value) = sample.get(signal) {
                (self.sums[at], self.counts[at]) = (self.sums[at] + value, self.counts[at] + 1.0);
            }
        }
    }

    /// The share of time in which a kernel ran.
    pub fn busy_pct(&self) -> Option<f64> {
        self.mean(Signal::GpuUtilization)
    }

    pub(crate) fn core_mhz(&self) -> Option<f64> {
        self.mean(Signal::SmClock)
    }

    pub(crate) fn power_w(&self) -> Option<f64> {
        self.mean(Signal::PowerInstant).or_else(|| self.mean(Signal::PowerDraw))
    }

    pub(crate) fn power_limit_w(&self) -> Option<f64> {
        self.mean(Signal::PowerLimit)
    }

    fn mean(&self, signal: Signal) -> Option<f64> {
        let at = SIGNALS.iter().position(|&own| own == signal)?;
        (self.counts[at] > 0.0).then(|| self.sums[at] / self.counts[at])
    }
}
