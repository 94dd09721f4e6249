//! Measures a live GPU as its readings come, and keeps none of them.

use gpuwarden_detect::{Class, Verdict};
use gpuwarden_trace::{GpuStream, Sample, Signal};

use super::gpu::{GpuMeters, HELD_MB};
use crate::baseline::Baseline;
use crate::levels::Levels;
use crate::span::Span;

/// Turns one GPU's readings into spans of time.
pub struct SpanAccumulator<'b> {
    meters: GpuMeters<'b>,
    is_held: Option<bool>,
    is_stalled: bool,
    has_mean_power: bool,
    departs: Option<bool>,
}

impl<'b> SpanAccumulator<'b> {
    /// One that has seen nothing yet. After a known gap, start a new one.
    pub fn new(track: &GpuStream, baseline: Option<&'b Baseline>) -> Self {
        Self {
            meters: GpuMeters::new(track, baseline, None),
            is_held: None,
            is_stalled: false,
            has_mean_power: false,
            departs: None,
        }
    }

    /// The time from the last reading to the end of these, unless it was a gap. The caller knows
    /// the tenants.
    pub fn advance(&mut self, samples: &[Sample], class: Verdict) -> Option<Span> {
        for sample in samples {
            self.meters.push(sample);
            self.is_held = sample.get(Signal::MemUsed).map(|mb| mb > HELD_MB).or(self.is_held);
            self.has_mean_power |= sample.get(Signal::PowerDraw).is_some();
        }
        let meters = &mut self.meters;
        // The energy counter is not used: it is read too seldom to be split between verdicts.
        let (mean_j, instant_j) = (meters.mean_w.drain(), meters.instant_w.drain());
        let tensor_cycles = meters.tensor_hz.drain();
        self.is_stalled = meters.stalled.drain().map_or(self.is_stalled, |seconds| seconds > 0.0);
        let departure = meters.departures.last();
        self.departs = departure.map_or(self.departs, |run| run.departs);
        let last = meters.read.last().copied();
        meters.forget();
        let last = last?;
        Some(Span {
            allocated: self.is_held,
            departs: self.departs,
            energy_j: if self.has_mean_power { mean_j } else { instant_j },
            tensor_cycles,
            peak: meters.peak,
            stalled: self.is_stalled && !class.admits(Class::Idle),
            levels: Levels::of(samples),
            ..Span::new(last.start_ns, last.end_ns, class)
        })
    }
}
