//! Whether a single reading shows work.

use gpuwarden_trace::{Gpu, Sample, Signal};

use crate::cards::Capacity;
use crate::time::SECOND_NS;

/// The level of each signal above which something runs. A desktop's compositor stays below.
const WORK_ABOVE_PCT: [(Signal, f64); 7] = [
    (Signal::GpuUtilization, 2.0),
    (Signal::SmActive, 1.0),
    (Signal::TensorActive, 1.0),
    (Signal::DramActive, 2.0),
    (Signal::EncoderUtil, 2.0),
    (Signal::DecoderUtil, 2.0),
    (Signal::MemUtilization, 60.0),
];
/// No card idles at this share of its rated power, even with its clocks held up by a context.
const LOUD_SHARE: f32 = 0.55;
/// The same, for a card whose rating is unknown.
const LOUD_W: f32 = 300.0;
/// Nothing runs below this share.
const SILENT_SHARE: f32 = 0.11;
/// The share of the way that resting power moves to each reading. Power can rise a reading before
/// utilisation does, so no single one may set it.
const RESTING_STEP: f32 = 0.125;
/// A card that is in use and draws this multiple of its resting power is awake.
const AWAKE_POWER_RATIO: f32 = 2.0;
/// How long after its last reading utilisation still outranks power.
const FRESH_NS: u64 = 60 * SECOND_NS as u64;
/// NVML counts the copying of a fine burst's records as utilisation: 3% on an idle H200.
const SAMPLER_LOAD_PCT: f64 = 10.0;
/// It averages utilisation over at most this long.
const AVERAGED_NS: u64 = SECOND_NS as u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Activity {
    Working,
    Resting,
    Unclear,
}

/// What is known of a card, and when it last reported its utilisation.
#[derive(Clone)]
pub(super) struct ActivityDetector {
    pub(super) capacity: Capacity,
    /// A MIG instance's power is the whole card's, and says nothing of this instance.
    pub(super) is_slice: bool,
    /// What the card has lately drawn at a utilisation of zero.
    resting_w: Option<f32>,
    /// Whether at its last reading of utilisation a card that may drive a display was awake.
    pub(super) is_awake: bool,
    direct_ns: Option<i64>,
    /// The latest fine row, and the latest that counted any work.
    fine_ns: Option<i64>,
    fine_work_ns: Option<i64>,
}

impl ActivityDetector {
    pub(super) fn new(gpu: &Gpu) -> Self {
        let is_slice = gpu.mig_instance.is_some();
        let capacity = match is_slice {
            true => Capacity { headless: Some(true), ..Capacity::default() },
            false => Capacity::rated(gpu.name.as_deref()),
        };
        Self {
            capacity,
            is_slice,
            resting_w: None,
            is_awake: false,
            direct_ns: None,
            fine_ns: None,
            fine_work_ns: None,
        }
    }

    fn follow_rest(&mut self, load_pct: f64, watts: Option<f32>) {
        let is_high =
            || watts.zip(self.resting_w).is_some_and(|(now, rest)| now > AWAKE_POWER_RATIO * rest);
        self.is_awake = !self.capacity.is_headless() && load_pct > 0.0 && is_high();
        if let Some(watts) = watts.filter(|_| load_pct == 0.0) {
            let resting_w = self.resting_w.get_or_insert(watts);
            *resting_w += RESTING_STEP * (watts - *resting_w);
        }
    }

    /// Whether this utilisation is only that of sampling a card on which nothing ran.
    #[inline]
    fn is_samplers_own(&self, sample: &Sample) -> bool {
        let is_within = |time_ns: Option<i64>, ns| {
            time_ns.is_some_and(|time_ns| time_ns.abs_diff(sample.time_ns) <= ns)
        };
        is_within(self.fine_ns, AVERAGED_NS)
            && !is_within(self.fine_work_ns, FRESH_NS)
            && sample.get(Signal::GpuUtilization).is_some_and(|pct| pct < SAMPLER_LOAD_PCT)
    }

    /// `None` means that the row has no say, like a fast power reading between two full rows.
    #[inline]
    pub(super) fn read(&mut self, sample: &Sample) -> Option<Activity> {
        let positive = |signal| sample.get(signal).filter(|&value| value > 0.0).map(|v| v as f32);
        self.capacity.power_w = positive(Signal::PowerLimit).or(self.capacity.power_w);
        self.capacity.memory_mb = positive(Signal::MemTotal).or(self.capacity.memory_mb);
        let direct = sample.get(Signal::GpuUtilization).or(sample.get(Signal::SmActive)).is_some();
        if direct {
            self.direct_ns = Some(sample.time_ns);
        }
        let watts = positive(Signal::PowerDraw).or_else(|| positive(Signal::PowerInstant));
        let watts = watts.filter(|_| !self.is_slice);
        if let Some(load_pct) = sample.get(Signal::GpuUtilization) {
            self.follow_rest(load_pct, watts);
        }
        let counts = [Signal::FineLaunches, Signal::FineTensorCycles, Signal::FineFmaInst];
        let counts = counts.into_iter().filter_map(|signal| sample.get(signal)).reduce(f64::max);
        if let Some(count) = counts {
            self.fine_ns = Some(sample.time_ns);
            self.fine_work_ns = self.fine_ns.filter(|_| count > 0.0).or(self.fine_work_ns);
        }
        let is_sampler = self.is_samplers_own(sample);
        if (direct && self.is_awake)
            || WORK_ABOVE_PCT
                .iter()
                .filter(|(signal, _)| !(is_sampler && *signal == Signal::GpuUtilization))
                .any(|&(signal, bar)| sample.get(signal).is_some_and(|v| v > bar))
        {
            return Some(Activity::Working);
        }
        if !direct && self.direct_ns.is_some_and(|time| time.abs_diff(sample.time_ns) <= FRESH_NS) {
            return None;
        }
        let full_w = self.capacity.full_w();
        let loud_w = full_w.map_or(LOUD_W, |full| (LOUD_SHARE * full).max(60.0).min(0.8 * full));
        let burst = sample.get(Signal::HwSmActive).or(counts.map(|count| 100.0 * count.min(1.0)));
        if watts.is_some_and(|watts| watts > loud_w) || burst.is_some_and(|active| active > 1.0) {
            return Some(Activity::Working);
        }
        let silent = watts.zip(full_w).is_some_and(|(watts, full)| watts < SILENT_SHARE * full);
        match direct || silent || burst.is_some() {
            true => Some(Activity::Resting),
            false => watts.map(|_| Activity::Unclear),
        }
    }
}
