//! A part of a burst, averaged into columns.

use std::ops::Range;

use gpuwarden_detect::{BurstSummary, PhaseKind, coarse_part};
use gpuwarden_trace::{Sample, Signal};

/// The counters that are plotted, with their names.
pub const LANES: [(Signal, &str); 4] = [
    (Signal::HwTensor, "tensor"),
    (Signal::HwDramRead, "DRAM read"),
    (Signal::HwDramWrite, "DRAM write"),
    (Signal::HwSmActive, "SM active"),
];
const WITHOUT_STEPS_S: f64 = 0.25;

/// A stretch of a burst.
#[derive(Clone, Debug)]
pub struct Zoom<'a> {
    samples: &'a [Sample],
    pub(crate) anatomy: &'a BurstSummary,
    /// From the burst's start.
    pub time_s: Range<f64>,
}

impl<'a> Zoom<'a> {
    /// All of the burst's 5 kHz rows.
    pub fn whole(samples: &'a [Sample], anatomy: &'a BurstSummary) -> Self {
        let coarse = coarse_part(samples);
        let ends = coarse.first().zip(coarse.last()).filter(|_| coarse.len() < samples.len());
        let seconds = ends.map(|(first, last)| last.time_ns.abs_diff(first.time_ns) as f64 / 1e9);
        Self { samples, anatomy, time_s: 0.0..seconds.unwrap_or(anatomy.seconds) }
    }

    /// About `steps` steps from the middle of the burst, starting just before one.
    pub fn steps(samples: &'a [Sample], anatomy: &'a BurstSummary, steps: f64) -> Self {
        let is_start = |name| matches!(name, PhaseKind::Forward | PhaseKind::Step);
        let starts = Vec::from_iter(
            anatomy.phases.iter().enumerate().filter(|(_, phase)| is_start(phase.name)),
        );
        let Some(&(at, first)) = starts.get(starts.len().saturating_sub(1) / 2) else {
            return Self { samples, anatomy, time_s: 0.0..anatomy.seconds.min(WITHOUT_STEPS_S) };
        };
        let last = anatomy.phases[at + 1..].iter().take_while(|phase| !is_start(phase.name)).last();
        let marked_s = last.unwrap_or(first).end_s - first.start_s;
        let step_s = anatomy
            .steps_per_second
            .map_or(marked_s, |rate| rate.recip().clamp(marked_s, 2.0 * marked_s));
        let start_s = (first.start_s - step_s / 10.0).max(0.0);
        Self { samples, anatomy, time_s: start_s..anatomy.seconds.min(start_s + steps * step_s) }
    }

    /// A signal's mean in each of `count` columns.
    pub fn columns(&self, signal: Signal, count: usize) -> Vec<Option<f64>> {
        let start_ns = self.samples.first().map_or(0, |first| first.time_ns);
        let at = |time_s: f64| {
            self.samples.partition_point(|s| s.time_ns.abs_diff(start_ns) as f64 <= time_s * 1e9)
        };
        let mean = |column: usize| {
            let (first, end) =
                (at(self.edge(column, count)).saturating_sub(1), at(self.edge(column + 1, count)));
            let within =
                self.samples.get(first..(end.max(first + 2) - 1).min(self.samples.len()))?;
            Some(
                within.iter().map(|sample| sample.get(signal)).sum::<Option<f64>>()?
                    / within.len().max(1) as f64,
            )
        };
        (0..count).map(mean).collect()
    }

    /// The phase at the middle of each of `count` columns.
    pub fn phases(&self, count: usize) -> Vec<Option<PhaseKind>> {
        let phases = &self.anatomy.phases;
        let at = |column: usize| {
            let (start_s, end_s) = (self.edge(column, count), self.edge(column + 1, count));
            let middle_s = (start_s + end_s) / 2.0;
            let phase = phases.get(phases.partition_point(|phase| phase.end_s < middle_s))?;
            // A break shows where one turn of a loop ends and the next begins.
            let is_break = self.anatomy.training_steps == 0
                && phase.start_s > start_s - (end_s - start_s) / 2.0;
            (phase.start_s <= middle_s && !is_break).then_some(phase.name)
        };
        (0..count).map(at).collect()
    }

    fn edge(&self, column: usize, count: usize) -> f64 {
        self.time_s.start + (self.time_s.end - self.time_s.start) * column as f64 / count as f64
    }
}
