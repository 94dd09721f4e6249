//! What a model sees of a window.
//!
//! Levels are shares of the card's capacity. Spreads are those of point readings, and rhythms are
//! taken at fixed time scales, so that no feature moves with the sampling rate: one that a log is
//! too slow for is missing. Temperature is left out, because it remembers the job before.

mod moments;
mod rhythm;
mod table;

use gpuwarden_trace::Signal;

use self::moments::{correlation, growth, mean, share, skew, spread};
pub(crate) use self::table::{Feature, Group};
use crate::windows::Window;

/// A value for each [`Feature`], in its natural unit. NaN is missing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Features([f32; Feature::ALL.len()]);

impl Features {
    pub(crate) const MISSING: Self = Self([f32::NAN; Feature::ALL.len()]);

    pub(crate) fn of(window: &Window) -> Self {
        let mut features = Self::MISSING;
        features.add_activity(window);
        features.add_memory(window);
        features.add_power(window);
        features.add_profiling(window);
        features.add_pcie(window);
        features
    }

    pub(crate) fn get(&self, feature: Feature) -> Option<f32> {
        Some(self.0[feature as usize]).filter(|value| !value.is_nan())
    }

    pub(crate) fn has(&self, group: Group) -> bool {
        self.get(group.witness()).is_some()
    }

    /// The values on the scales that a model splits.
    pub(crate) fn scaled(&self) -> [f32; Feature::ALL.len()] {
        std::array::from_fn(|index| Feature::ALL[index].scale(self.0[index]))
    }

    /// Moves `share` of the way to `other`, in the features that it has.
    pub(crate) fn blend(&mut self, other: &Self, share: f32) {
        for (own, other) in self.0.iter_mut().zip(other.0).filter(|pair| !pair.1.is_nan()) {
            *own = if own.is_nan() { other } else { *own + share * (other - *own) };
        }
    }

    fn set(&mut self, feature: Feature, value: Option<f32>) {
        self.0[feature as usize] = value.filter(|value| value.is_finite()).unwrap_or(f32::NAN);
    }

    /// One feature over another, with `floor` under both so that noise near zero makes no ratio.
    fn ratio(&self, above: Feature, below: Feature, floor: f32) -> Option<f32> {
        Some((self.get(above)? + floor) / (self.get(below)? + floor))
    }

    fn add_activity(&mut self, window: &Window) {
        let busy = window.values(Signal::GpuUtilization);
        self.set(Feature::Utilisation, mean(busy));
        self.set(Feature::Slack, mean(busy).map(|level| 100.0 - level));
        self.set(Feature::UtilisationSpread, spread(busy));
        self.set(Feature::Pauses, share(busy, |value| value < 10.0));
        let slow = rhythm::slow(busy, window.interval_s(Signal::GpuUtilization), 1.0);
        self.set(Feature::UtilisationCycle, slow.map(|slow| slow.cycle));
        let bandwidth = window.values(Signal::MemUtilization);
        self.set(Feature::Bandwidth, mean(bandwidth));
        self.set(Feature::BandwidthSpread, spread(bandwidth));
        self.set(
            Feature::BandwidthPerBusy,
            self.ratio(Feature::Bandwidth, Feature::Utilisation, 1.0),
        );
    }

    fn add_memory(&mut self, window: &Window) {
        let used = window.values(Signal::MemUsed);
        let level = mean(used).filter(|&level| level > 0.0);
        self.set(Feature::Memory, level.map(|mb| mb / 1024.0));
        let of_card =
            level.zip(window.capacity.memory_mb).map(|(mb, all)| (100.0 * mb / all).min(100.0));
        self.set(Feature::MemoryShare, of_card);
        self.set(Feature::MemoryGrowth, growth(used));
    }

    fn add_power(&mut self, window: &Window) {
        let signal = match window.values(Signal::PowerDraw) {
            [] => Signal::PowerInstant,
            _ => Signal::PowerDraw,
        };
        let power = window.values(signal);
        let Some(watts) = mean(power).filter(|&watts| watts > 0.0) else { return };
        self.set(Feature::Watts, Some(watts));
        self.set(
            Feature::Power,
            window.capacity.power_w.map(|all| (100.0 * watts / all).min(110.0)),
        );
        self.set(Feature::PowerSpread, spread(power));
        self.set(Feature::PowerSkew, skew(power, 0.01 * watts));
        self.set(Feature::PowerPerBusy, self.ratio(Feature::Power, Feature::Utilisation, 10.0));
        self.set(Feature::PowerPerBandwidth, self.ratio(Feature::Power, Feature::Bandwidth, 10.0));
        let busy = window.values(Signal::GpuUtilization);
        self.set(Feature::PowerFollowsBusy, correlation(power, 0.01 * watts, busy, 1.0));
        self.set(Feature::ClockSpread, spread(window.values(Signal::SmClock)));
        let slow = rhythm::slow(power, window.interval_s(signal), 0.01 * watts);
        self.set(Feature::PowerPersistence, slow.map(|slow| slow.persistence));
        self.set(Feature::PowerCycle, slow.map(|slow| slow.cycle));
        let instant = Signal::PowerInstant;
        if let Some(steps) = rhythm::fast(window.values(instant), window.interval_s(instant)) {
            self.set(Feature::Ripple, Some(steps.ripple_pct));
            self.set(Feature::StepRate, Some(steps.rate_hz));
            self.set(Feature::StepStrength, Some(steps.strength));
            self.set(Feature::PhaseRatio, Some(steps.phase_ratio));
            self.set(Feature::HighPhase, Some(steps.high_pct));
            self.set(Feature::SpectralEntropy, Some(steps.entropy));
        }
    }

    fn add_profiling(&mut self, window: &Window) {
        for (feature, signal) in [
            (Feature::Tensor, Signal::TensorActive),
            (Feature::Dram, Signal::DramActive),
            (Feature::SmActive, Signal::SmActive),
            (Feature::Occupancy, Signal::SmOccupancy),
            (Feature::Fp64, Signal::Fp64Active),
            (Feature::Fp32, Signal::Fp32Active),
            (Feature::Fp16, Signal::Fp16Active),
            (Feature::Integer, Signal::IntActive),
        ] {
            self.set(feature, mean(window.values(signal)));
        }
        self.set(Feature::TensorPerDram, self.ratio(Feature::Tensor, Feature::Dram, 1.0));
        self.set(Feature::TensorPerFp32, self.ratio(Feature::Tensor, Feature::Fp32, 0.5));
        self.set(Feature::IntegerPerFp32, self.ratio(Feature::Integer, Feature::Fp32, 0.5));
        self.set(Feature::SmPerBusy, self.ratio(Feature::SmActive, Feature::Utilisation, 1.0));
    }

    fn add_pcie(&mut self, window: &Window) {
        let inbound = window.values(Signal::PcieRx);
        self.set(Feature::PcieIn, mean(inbound));
        self.set(Feature::PcieOut, mean(window.values(Signal::PcieTx)));
        self.set(Feature::PcieDirection, self.ratio(Feature::PcieIn, Feature::PcieOut, 2.0));
        self.set(Feature::PcieBurstiness, spread(inbound));
    }
}
