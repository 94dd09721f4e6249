//! What a recording of an earlier run says of a job.

use std::collections::BTreeMap;

use gpuwarden_trace::{GpuStream, Sample, Signal};

use crate::readings::{IDLE_PCT, Readings};

/// Sums a log's samples, on each GPU, from its first busy one to its last.
#[derive(Debug, Default)]
pub struct Trace(BTreeMap<usize, Span>);

#[derive(Debug, Default)]
struct Span {
    running: Readings,
    until_last_busy: Readings,
    peak_mb: Option<f64>,
}

impl Trace {
    /// Takes in a sample.
    pub fn add(&mut self, track: &GpuStream, sample: &Sample) {
        let span = self.0.entry(track.number).or_default();
        span.peak_mb = span.peak_mb.into_iter().chain(sample.get(Signal::MemUsed)).reduce(f64::max);
        let is_busy = sample.get(Signal::GpuUtilization).is_some_and(|pct| pct > IDLE_PCT);
        if is_busy || span.until_last_busy.busy_pct().is_some() {
            span.running.add(sample);
        }
        if is_busy {
            span.until_last_busy.clone_from(&span.running);
        }
    }

    /// The readings and the peak memory of the GPU that was busiest, if any was busy.
    pub(crate) fn busiest(&self) -> Option<(&Readings, Option<f64>)> {
        let busy =
            self.0.values().filter_map(|span| Some((span.until_last_busy.busy_pct()?, span)));
        let (_, span) = busy.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((&span.until_last_busy, span.peak_mb))
    }
}
