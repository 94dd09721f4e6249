//! What is kept of one GPU's samples as they stream past.

use gpuwarden_detect::TensorPeak;
use gpuwarden_trace::{GpuStream, Sample, Signal};

use super::stall::StallTest;
use crate::baseline::{Baseline, Window, Windows, card_model};
use crate::flops::peak_of;
use crate::levels::Levels;
use crate::pace::Pace;
use crate::series::{Resolution, SeriesBuilder, Spool};
use crate::time::{self, Interval};

/// Drivers and desktops hold less memory than this.
pub(super) const HELD_MB: f64 = 1024.0;
const MAX_WATTS: f64 = 1e4;
/// A row that has none of these says nothing of what ran.
const ACTIVITY: [Signal; 8] = [
    Signal::GpuUtilization,
    Signal::PowerDraw,
    Signal::PowerInstant,
    Signal::HwSmActive,
    Signal::SmActive,
    Signal::TensorActive,
    Signal::DramActive,
    Signal::MemUtilization,
];

/// Windows that follow each other, and compare alike with the baseline.
pub(super) struct Departure {
    pub(super) time: Interval,
    pub(super) departs: Option<bool>,
}

pub(super) struct GpuMeters<'b> {
    pub(super) first_ns: i64,
    pub(super) peak: Option<&'static TensorPeak>,
    sm_clock_mhz: Option<f64>,
    pub(super) row_pace: Pace,
    /// The time with readings of any kind.
    pub(super) read: Vec<Interval>,
    activity_pace: Pace,
    /// The time with readings of [`ACTIVITY`].
    pub(super) described: Vec<Interval>,
    /// The part of that in which they came often enough to confirm a policy.
    pub(super) observed: Vec<Interval>,
    /// Empty without a spool, since a live GPU has no use for them.
    pub(super) levels: Vec<(Signal, SeriesBuilder)>,
    stall_test: Option<StallTest>,
    /// 1 while it is stalled, and 0 otherwise.
    pub(super) stalled: SeriesBuilder,
    pub(super) counter_w: SeriesBuilder,
    pub(super) mean_w: SeriesBuilder,
    pub(super) instant_w: SeriesBuilder,
    pub(super) tensor_hz: SeriesBuilder,
    /// The baseline, and the name of this card's patterns in it.
    baseline: Option<(&'b Baseline, String)>,
    windows: Windows,
    pub(super) departures: Vec<Departure>,
}

impl<'b> GpuMeters<'b> {
    pub(super) fn new(
        track: &GpuStream,
        baseline: Option<&'b Baseline>,
        spool: Option<&Spool>,
    ) -> Self {
        let level = |signal| (signal, SeriesBuilder::new(Resolution::HUNDREDTHS, spool));
        let watts = || SeriesBuilder::new(Resolution::MILLIONTHS, spool);
        Self {
            first_ns: i64::MAX,
            peak: peak_of(&track.gpu),
            sm_clock_mhz: None,
            row_pace: Pace::default(),
            read: Vec::new(),
            activity_pace: Pace::default(),
            described: Vec::new(),
            observed: Vec::new(),
            levels: Levels::SIGNALS.into_iter().filter(|_| spool.is_some()).map(level).collect(),
            stall_test: StallTest::new(&track.gpu),
            stalled: SeriesBuilder::new(Resolution::WHOLE, spool),
            counter_w: watts(),
            mean_w: watts(),
            instant_w: watts(),
            tensor_hz: SeriesBuilder::new(Resolution::WHOLE, spool),
            baseline: baseline.map(|baseline| (baseline, card_model(&track.gpu))),
            windows: Windows::default(),
            departures: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, sample: &Sample) {
        let time_ns = sample.time_ns;
        self.first_ns = self.first_ns.min(time_ns);
        self.cover(sample);
        for (signal, series) in &mut self.levels {
            if let Some(value) = sample.get(*signal) {
                series.push(time_ns, value);
            }
        }
        if let Some(is_stalled) = self.stall_test.as_mut().and_then(|test| test.is_stalled(sample))
        {
            self.stalled.push(time_ns, f64::from(is_stalled));
        }
        // No card that answers draws nothing, so a zero is a blank.
        let positive = |signal| sample.get(signal).filter(|&value| value > 0.0);
        if let Some(total_j) = positive(Signal::Energy) {
            self.counter_w.push_total(time_ns, total_j, MAX_WATTS);
        }
        match (positive(Signal::PowerDraw), positive(Signal::PowerInstant)) {
            (Some(watts), _) => self.mean_w.push(time_ns, watts),
            (None, Some(watts)) => self.instant_w.push(time_ns, watts),
            (None, None) => {}
        }
        self.sm_clock_mhz = positive(Signal::SmClock).or(self.sm_clock_mhz);
        if let (Some(active_pct), Some(mhz), Some(peak)) =
            (sample.get(Signal::TensorActive), self.sm_clock_mhz, self.peak)
        {
            self.tensor_hz.push(time_ns, active_pct / 100.0 * mhz * 1e6 * peak.cores);
        }
        if self.baseline.is_some() {
            let window = self.windows.push(sample);
            self.compare(window);
        }
    }

    fn cover(&mut self, sample: &Sample) {
        if !sample.is_empty()
            && let Some(silence) = self.row_pace.advance(sample.time_ns)
        {
            if silence.voids_earlier {
                self.read.clear();
            }
            if !silence.is_gap() {
                time::append(&mut self.read, silence.time);
            }
        }
        if ACTIVITY.iter().any(|&signal| sample.get(signal).is_some())
            && let Some(silence) = self.activity_pace.advance(sample.time_ns)
        {
            if silence.voids_earlier {
                self.described.clear();
                self.observed.clear();
            }
            if !silence.is_gap() {
                time::append(&mut self.described, silence.time);
            }
            if let Some(observed) = silence.observed() {
                time::append(&mut self.observed, observed);
            }
        }
    }

    /// Compares the window that is still open.
    pub(super) fn flush(&mut self) {
        let window = self.windows.flush();
        self.compare(window);
    }

    /// Drops all that has been kept so far.
    pub(super) fn forget(&mut self) {
        [&mut self.read, &mut self.described, &mut self.observed].into_iter().for_each(Vec::clear);
        self.counter_w.drain();
        self.departures.clear();
    }

    fn compare(&mut self, window: Option<Window>) {
        let Some((window, (baseline, card))) = window.zip(self.baseline.as_ref()) else { return };
        let departs = baseline.departs(card, &window);
        let time = Interval::between(window.start_ns, window.end_ns);
        match self.departures.last_mut() {
            Some(last) if last.time.meets(time) && last.departs == departs => {
                last.time = last.time.hull(time);
            }
            _ => self.departures.push(Departure { time, departs }),
        }
    }
}
