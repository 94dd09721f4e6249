//! A second of a card's counters, as the kind of work and its speed.
//!
//! A unit's activity times its clock is the work that it does in a second. When a clock changes,
//! every unit's work changes by the same factor as the program's speed. So their sum measures that
//! speed, and their shares tell the phase at any clocks.

use gpuwarden_trace::{Sample, Signal};

use crate::sweep::Setting;

/// The first follows the memory clock, and the rest the core clock.
pub(super) const UNITS: [Signal; 6] = [
    Signal::DramActive,
    Signal::TensorActive,
    Signal::Fp64Active,
    Signal::Fp32Active,
    Signal::Fp16Active,
    Signal::IntActive,
];
/// Less activity than this, over all units, is a card at rest.
const RESTING_PCT: f64 = 2.0;
/// Work is of one phase if at most this share of it would have to move between units.
const ALIKE: f64 = 0.15;

/// Each unit's work, as a percentage of its peak at the highest clocks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work(pub(super) [Option<f64>; UNITS.len()]);

impl Work {
    pub(super) fn speed(&self) -> f64 {
        self.0.iter().flatten().sum()
    }

    /// Which of `known` is the same phase, if any.
    pub(super) fn among<'a>(&self, known: impl Iterator<Item = &'a Self>) -> Option<usize> {
        let apart = |other: &Self| {
            let share = |work: &Self, unit: usize| work.0[unit].unwrap_or(0.0) / work.speed();
            (0..UNITS.len()).map(|unit| (share(self, unit) - share(other, unit)).abs()).sum::<f64>()
                / 2.0
        };
        let near = known.map(apart).enumerate().filter(|(_, apart)| *apart <= ALIKE);
        near.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
    }
}

/// The mean of some readings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub(super) work: Work,
    pub(super) power_w: f64,
    /// How many seconds' readings it is the mean of.
    pub(super) seconds: u32,
}

impl Reading {
    /// From about a second of samples, on a card whose highest clocks are `top`. `None` if they
    /// lack power, the clocks or memory activity.
    pub fn of(samples: &[Sample], top: Setting) -> Option<Self> {
        let mean = |value: &dyn Fn(&Sample) -> Option<f64>| {
            let values = Vec::from_iter(samples.iter().filter_map(value));
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let work = |unit, clock, top_mhz: u32| {
            mean(&|sample| Some(sample.get(unit)? * sample.get(clock)? / f64::from(top_mhz)))
        };
        let in_memory = |unit| work(unit, Signal::MemClock, top.mem_mhz);
        let mut units = UNITS.map(|unit| work(unit, Signal::SmClock, top.core_mhz));
        units[0] = Some(in_memory(UNITS[0]).or_else(|| in_memory(Signal::MemUtilization))?);
        let power = |signal| mean(&|sample| sample.get(signal));
        let power_w = power(Signal::PowerInstant).or_else(|| power(Signal::PowerDraw))?;
        Some(Self { work: Work(units), power_w, seconds: 1 })
    }

    /// A second of one kind of work, at a share of its speed at the card's own settings.
    pub(crate) fn at_speed(speed: f64, power_w: f64) -> Self {
        let mut work = Work::default();
        work.0[0] = Some(100.0 * speed);
        Self { work, power_w, seconds: 1 }
    }

    /// Whether next to nothing ran.
    pub fn is_resting(&self) -> bool {
        self.work.speed() < RESTING_PCT
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.seconds = self.seconds.saturating_add(other.seconds);
        let share = f64::from(other.seconds) / f64::from(self.seconds.max(1));
        let toward = |own: f64, theirs: f64| own + share * (theirs - own);
        self.power_w = toward(self.power_w, other.power_w);
        for (own, theirs) in self.work.0.iter_mut().zip(other.work.0) {
            *own = theirs.map(|theirs| own.map_or(theirs, |own| toward(own, theirs))).or(*own);
        }
    }
}
