//! The readings of one stretch of work, a series for each signal.

use gpuwarden_trace::{Sample, Signal, Tier};

use super::activity::ActivityDetector;
use crate::cards::Capacity;
use crate::time::{SECOND_NS, Span};

/// The signals up to this one are the basic and profiling tiers.
const SIGNALS: usize = Signal::IntActive as usize + 1;
/// Power is a one-second average, so the first moments of work show a ramp that is no rhythm.
const RAMP_NS: i64 = 3 * SECOND_NS / 2;
const HEAVY_LOAD_PCT: f32 = 50.0;

/// A sample, of which only the values count whose bits are in `signals`.
#[derive(Clone, Copy)]
struct Row {
    time_ns: i64,
    signals: u64,
    values: [f32; SIGNALS],
}

#[derive(Clone)]
pub(crate) struct Window {
    /// Each signal's readings, once the window is settled.
    channels: [Vec<f32>; SIGNALS],
    rows: Vec<Row>,
    /// From the first working reading to the last. `None` while no window is open.
    pub(crate) span: Option<Span>,
    pub(crate) capacity: Capacity,
    /// Whether the card was in use, at well above its resting power, all through it.
    pub(crate) is_kept_awake: bool,
    /// Whether graphics processes were at work in it. `None` if the processes do not tell.
    pub(crate) graphics: Option<bool>,
    /// Whether it follows straight on from another window.
    pub(crate) continues: bool,
    /// Whether a counter stood at zero while others showed work, and was set aside.
    pub(crate) had_dead_counters: bool,
    /// Whether that was the profiling tier, under a load too heavy to have been rounded to zero.
    pub(crate) is_profiling_dead: bool,
    /// The first reading of this window, or of the first of those that it continues.
    pub(super) work_began_ns: i64,
    pub(super) readings: u32,
    true_spacing: bool,
}

impl Window {
    pub(super) fn new(true_spacing: bool) -> Self {
        Self {
            channels: Default::default(),
            rows: Vec::new(),
            span: None,
            capacity: Capacity::default(),
            is_kept_awake: false,
            graphics: None,
            continues: false,
            had_dead_counters: false,
            is_profiling_dead: false,
            work_began_ns: 0,
            readings: 0,
            true_spacing,
        }
    }

    /// A signal's readings, in time order.
    pub(crate) fn values(&self, signal: Signal) -> &[f32] {
        self.channels.get(signal as usize).map_or(&[], Vec::as_slice)
    }

    /// The mean time between a signal's readings, if the log's times are real.
    pub(crate) fn interval_s(&self, signal: Signal) -> Option<f32> {
        let steps = self.values(signal).len().checked_sub(1).filter(|_| self.true_spacing)?;
        let mut rows = self.rows.iter().filter(|row| row.signals & signal.bit() != 0);
        let (first, last) = (rows.next()?.time_ns, rows.next_back()?.time_ns);
        (last > first).then(|| last.abs_diff(first) as f32 / 1e9 / steps as f32)
    }

    pub(super) fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The mean of a signal's readings.
    pub(crate) fn mean(&self, signal: Signal) -> Option<f32> {
        let values = self.values(signal);
        (!values.is_empty()).then(|| values.iter().sum::<f32>() / values.len() as f32)
    }

    #[inline]
    pub(super) fn extend_to(&mut self, time_ns: i64, is_awake: bool) {
        if self.span.is_none() && !self.continues {
            self.work_began_ns = time_ns;
        }
        self.is_kept_awake = is_awake && (self.is_kept_awake || self.span.is_none());
        self.span = Some(self.span.map_or(Span::at(time_ns), |span| span.with(time_ns)));
        self.readings = self.readings.saturating_add(1);
    }

    #[inline]
    pub(super) fn add(&mut self, sample: &Sample) {
        let signals = sample.signal_bits() & ((1 << SIGNALS) - 1);
        if signals != 0 {
            self.rows.push(Row { time_ns: sample.time_ns, signals, values: sample.first_values() });
        }
    }

    /// Puts the readings in order, and drops those that are not evidence of the work.
    pub(super) fn settle(&mut self, detector: &ActivityDetector) {
        let Some(mut span) = self.span else { return };
        if !self.continues && span.ns() >= 3 * RAMP_NS && self.readings > 4 {
            span.start_ns += RAMP_NS;
        }
        self.fill_channels(span);
        let mut capacity = detector.capacity;
        capacity.recognise(self.values(Signal::MemUsed), self.values(Signal::MemClock));
        self.capacity = capacity;
        if detector.is_slice {
            self.drop_channels(|signal| matches!(signal, Signal::PowerDraw | Signal::PowerInstant));
        }
        let is_dead = |signal| {
            let values: &[f32] = self.values(signal);
            !values.is_empty() && values.iter().all(|&value| value == 0.0)
        };
        let video = [Signal::EncoderUtil, Signal::DecoderUtil];
        let video = video.iter().any(|&signal| self.values(signal).iter().any(|&v| v > 0.0));
        let no_utilisation = is_dead(Signal::GpuUtilization) && !video;
        let no_profiling = !video
            && match self.values(Signal::SmActive) {
                [] => is_dead(Signal::DramActive) && is_dead(Signal::TensorActive),
                _ => is_dead(Signal::SmActive),
            };
        self.had_dead_counters = no_utilisation || no_profiling;
        self.is_profiling_dead = no_profiling
            && self.mean(Signal::GpuUtilization).is_some_and(|load| load > HEAVY_LOAD_PCT);
        if self.had_dead_counters {
            self.drop_channels(|signal| match signal {
                Signal::GpuUtilization | Signal::MemUtilization => no_utilisation,
                _ => no_profiling && signal.tier() == Tier::Profiling,
            });
        }
    }

    pub(super) fn clear(&mut self, continues: bool) {
        self.rows.clear();
        self.graphics = None;
        (self.span, self.readings, self.continues) = (None, 0, continues);
    }

    fn drop_channels(&mut self, doomed: impl Fn(Signal) -> bool) {
        for (channel, _) in self.channels.iter_mut().zip(Signal::ALL).filter(|(_, s)| doomed(**s)) {
            channel.clear();
        }
    }

    /// Takes the readings within `span`, in time order.
    fn fill_channels(&mut self, span: Span) {
        let rows = &mut self.rows;
        if !rows.is_sorted_by_key(|row| row.time_ns) {
            rows.sort_by_key(|row| row.time_ns);
        }
        rows.truncate(rows.partition_point(|row| row.time_ns <= span.end_ns));
        rows.drain(..rows.partition_point(|row| row.time_ns < span.start_ns));
        let (in_any, in_all) =
            rows.iter().fold((0, !0), |(any, all), row| (any | row.signals, all & row.signals));
        for (index, channel) in self.channels.iter_mut().enumerate() {
            channel.clear();
            let bit = in_any & 1 << index;
            if bit & in_all != 0 {
                channel.extend(rows.iter().map(|row| row.values[index]));
            } else if bit != 0 {
                let holders = rows.iter().filter(|row| row.signals & bit != 0);
                channel.extend(holders.map(|row| row.values[index]));
            }
        }
    }
}
