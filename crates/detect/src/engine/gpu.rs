//! The state of one GPU, and the report on all of its time.

use std::collections::BTreeSet;

use gpuwarden_trace::{GpuStream, ProcessSpan, Sample, Signal, Tier};

use crate::burst::{BurstSplitter, Sign};
use crate::jobs::{ChangePoints, Jobs};
use crate::model::Model;
use crate::time::Span;
use crate::verdict::timeline::Timeline;
use crate::verdict::{BurstEvidence, BurstRecord, Overall, Report, reach, reasons, report};
use crate::windows::Windower;

/// The signals of the tiers that are always on.
pub(super) const POLLED_BITS: u64 = {
    let (mut bits, mut rest) = (0, Signal::ALL);
    while let [signal, later @ ..] = rest {
        bits |= if signal.tier().is_burst() { 0 } else { signal.bit() };
        rest = later;
    }
    bits
};

pub(super) struct GpuEngine<'m> {
    pub(super) model: &'m Model,
    pub(super) track: GpuStream,
    pub(super) jobs: Jobs,
    change_points: ChangePoints,
    pub(super) windower: Windower,
    pub(super) timeline: Timeline<'m>,
    splitter: BurstSplitter,
    /// Of the bursts that held work, in the order that they came.
    pub(super) bursts: Vec<BurstEvidence>,
    pub(super) records: Vec<BurstRecord>,
    sm_clock_mhz: Option<f64>,
    first_burst_ns: Option<i64>,
    span: Option<Span>,
    /// The time of the latest reading that was not part of a burst.
    pub(super) polled_ns: Option<i64>,
    samples: u64,
    /// A bit for each signal that has been seen.
    signals: u64,
    peak_held: reasons::Held,
    pub(super) held: reasons::Held,
}

impl<'m> GpuEngine<'m> {
    pub(super) fn new(model: &'m Model, track: &GpuStream) -> Self {
        Self {
            model,
            track: track.clone(),
            jobs: Jobs::new(track.gpu.mig_instance),
            change_points: ChangePoints::default(),
            windower: Windower::new(track),
            timeline: Timeline::new(model),
            splitter: BurstSplitter::default(),
            bursts: Vec::new(),
            records: Vec::new(),
            sm_clock_mhz: None,
            first_burst_ns: None,
            span: None,
            polled_ns: None,
            samples: 0,
            signals: 0,
            peak_held: reasons::Held::default(),
            held: reasons::Held::default(),
        }
    }

    pub(super) fn expect(&mut self, processes: &[ProcessSpan]) {
        self.jobs.expect(processes);
        self.polled_ns.inspect(|&time_ns| self.jobs.advance(time_ns));
    }

    /// Returns the rows of the burst before this sample, if that is now over.
    #[inline]
    pub(super) fn push(&mut self, sample: &Sample) -> Option<Vec<Sample>> {
        let time_ns = sample.time_ns;
        self.samples += 1;
        self.span = Some(self.span.map_or(Span::at(time_ns), |span| span.with(time_ns)));
        self.signals |= sample.signal_bits();
        self.held.update(sample);
        self.peak_held.raise(self.held);
        if sample.signal_bits() & POLLED_BITS != 0 {
            self.polled_ns = Some(time_ns);
            self.sm_clock_mhz = sample.get(Signal::SmClock).or(self.sm_clock_mhz);
            self.jobs.push(sample);
        }
        self.windower.push(sample, &self.jobs, &mut |interval, pace_ns| {
            self.timeline.push(interval, pace_ns)
        });
        // Change points are there to end a burst's reach, so a log without bursts needs none.
        if let Some(began_ns) =
            self.windower.work_began_ns().filter(|_| !self.windower.is_in_idle_spell())
            && let Some(change_ns) = self.change_points.push(sample, began_ns, self.first_burst_ns)
        {
            self.jobs.boundaries.start_phase(change_ns);
        }
        if sample.signal_bits() & !POLLED_BITS == 0 && self.splitter.is_empty() {
            return None;
        }
        self.splitter.push(sample).inspect(|rows| self.analyse(rows))
    }

    pub(super) fn end_burst(&mut self) -> Option<Vec<Sample>> {
        self.splitter.flush().inspect(|rows| self.analyse(rows))
    }

    pub(super) fn is_in_burst(&self) -> bool {
        !self.splitter.is_empty()
    }

    fn analyse(&mut self, rows: &[Sample]) {
        if let Some((burst, record)) = BurstEvidence::recorded(rows, self.model, self.sm_clock_mhz)
        {
            self.records.push(record);
            self.keep(burst);
        }
    }

    pub(super) fn push_evidence(&mut self, burst: BurstEvidence) {
        self.span.get_or_insert(Span::at(burst.time_ns));
        self.signals |= Signal::HwSmActive.bit();
        self.keep(burst);
    }

    fn keep(&mut self, burst: BurstEvidence) {
        self.first_burst_ns.get_or_insert(burst.time_ns);
        self.bursts.extend(Some(burst).filter(|burst| burst.sign != Sign::Idle));
    }

    pub(super) fn tiers(&self) -> BTreeSet<Tier> {
        let seen = Signal::ALL.iter().filter(|&&signal| self.signals & signal.bit() != 0);
        seen.map(|signal| signal.tier()).collect()
    }

    pub(super) fn tested_card(&self) -> Option<bool> {
        self.track.gpu.name.as_deref().map(|name| self.model.knows_card(name))
    }

    /// `None` if nothing was read.
    pub(super) fn report(mut self) -> Option<Report> {
        self.end_burst();
        self.windower.flush(&mut |interval, pace_ns| self.timeline.push(interval, pace_ns));
        let (span, tiers, tested_card) = (self.span?, self.tiers(), self.tested_card());
        let bursts = reach::corroborate(&self.bursts, &self.jobs.boundaries);
        let segments = reach::apply(&bursts, &self.timeline.segments, &self.jobs.boundaries);
        let overall = Overall::of(&segments);
        let profile = self.timeline.profile_for(overall.verdict);
        let explanation = reasons::explain(self.model, &profile, &overall, &bursts, self.peak_held);
        let GpuStream { gpu, clock, .. } = self.track;
        Some(Report {
            tested_card,
            host: gpu.host,
            index: gpu.index,
            uuid: gpu.uuid,
            name: gpu.name,
            mig_instance: gpu.mig_instance,
            samples: self.samples,
            seconds: span.seconds(),
            clock,
            tiers: Vec::from_iter(tiers),
            bursts: bursts.len(),
            class: overall.verdict,
            confidence: report::confidence(overall.verdict, overall.probabilities),
            best_guess: overall.probabilities.map(|probabilities| probabilities.best_guess()),
            training_probability: report::training_probability(overall.probabilities),
            probabilities: overall.probabilities,
            reasons: explanation.reasons,
            advice: explanation.advice,
            segments: report::segments(segments, span, clock),
            diagnoses: bursts.iter().filter_map(|burst| burst.diagnosis).collect(),
            burst_records: self.records,
        })
    }
}
