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

/// The readings of one signal.
#[derive(Clone, Default)]
struct Channel {
    times_ns: Vec<i64>,
    values: Vec<f32>,
}

#[derive(Clone)]
pub(crate) struct Window {
    channels: [Channel; SIGNALS],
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
    pub(super) rows: u32,
    true_spacing: bool,
}

impl Window {
    pub(super) fn new(true_spacing: bool) -> Self {
        Self {
            channels: Default::default(),
            span: None,
            capacity: Capacity::default(),
            is_kept_awake: false,
            graphics: None,
            continues: false,
            had_dead_counters: false,
            is_profiling_dead: false,
            work_began_ns: 0,
            readings: 0,
            rows: 0,
            true_spacing,
        }
    }

    /// A signal's readings, in time order.
    pub(crate) fn values(&self, signal: Signal) -> &[f32] {
        self.channels.get(signal as usize).map_or(&[], |channel| &channel.values)
    }

    /// The mean time between a signal's readings, if the log's times are real.
    pub(crate) fn interval_s(&self, signal: Signal) -> Option<f32> {
        match self.channels.get(signal as usize)?.times_ns.as_slice() {
            times @ [first, .., last] if self.true_spacing && last > first => {
                Some(last.abs_diff(*first) as f32 / 1e9 / (times.len() - 1) as f32)
            }
            _ => None,
        }
    }

    /// The mean of a signal's readings.
    pub(crate) fn mean(&self, signal: Signal) -> Option<f32> {
        let values = self.values(signal);
        (!values.is_empty()).then(|| values.iter().sum::<f32>() / values.len() as f32)
    }

    pub(super) fn extend_to(&mut self, time_ns: i64, is_awake: bool) {
        if self.span.is_none() && !self.continues {
            self.work_began_ns = time_ns;
        }
        self.is_kept_awake = is_awake && (self.is_kept_awake || self.span.is_none());
        self.span = Some(self.span.map_or(Span::at(time_ns), |span| span.with(time_ns)));
        self.readings = self.readings.saturating_add(1);
    }

    pub(super) fn add(&mut self, sample: &Sample) {
        let mut kept = false;
        for (signal, value) in sample.iter() {
            let Some(channel) = self.channels.get_mut(signal as usize) else { break };
            channel.times_ns.push(sample.time_ns);
            channel.values.push(value as f32);
            kept = true;
        }
        self.rows += u32::from(kept);
    }

    /// Puts the readings in order, and drops those that are not evidence of the work.
    pub(super) fn settle(&mut self, detector: &ActivityDetector) {
        let Some(mut span) = self.span else { return };
        if !self.continues && span.ns() >= 3 * RAMP_NS && self.readings > 4 {
            span.start_ns += RAMP_NS;
        }
        self.channels.iter_mut().for_each(|channel| channel.trim(span));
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
        self.drop_channels(|signal| match signal {
            Signal::GpuUtilization | Signal::MemUtilization => no_utilisation,
            _ => no_profiling && signal.tier() == Tier::Profiling,
        });
    }

    pub(super) fn clear(&mut self, continues: bool) {
        self.drop_channels(|_| true);
        self.graphics = None;
        (self.span, self.readings, self.rows, self.continues) = (None, 0, 0, continues);
    }

    fn drop_channels(&mut self, doomed: impl Fn(Signal) -> bool) {
        for (channel, _) in self.channels.iter_mut().zip(Signal::ALL).filter(|(_, s)| doomed(**s)) {
            channel.times_ns.clear();
            channel.values.clear();
        }
    }
}

impl Channel {
    fn trim(&mut self, span: Span) {
        if !self.times_ns.is_sorted() {
            let mut pairs: Vec<_> = self.times_ns.drain(..).zip(self.values.drain(..)).collect();
            pairs.sort_by_key(|pair| pair.0);
            (self.times_ns, self.values) = pairs.into_iter().unzip();
        }
        let end = self.times_ns.partition_point(|&time| time <= span.end_ns);
        let start = self.times_ns.partition_point(|&time| time < span.start_ns);
        self.times_ns.truncate(end);
        self.values.truncate(end);
        self.times_ns.drain(..start);
        self.values.drain(..start);
    }
}
