//! Sets aside readings that are in range by themselves, and that the card cannot have produced.
//!
//! A wrong unit, a stuck counter or a failed sampler shows only beside the card's other readings.
//! Our own recordings are not screened.

use super::energy::{EnergyCheck, Reading};
use super::limits::MAX_GPU_W;
use super::loss::Damage;
use crate::{Sample, Signal, Tier};

/// No GPU works on less, and none has a limit this low. A smaller figure is in kilowatts.
pub(super) const MIN_GPU_W: f64 = 1.5;
/// A card overshoots its limit for moments, and never by this factor.
const MAX_OVERSHOOT: f64 = 2.0;
/// Healthy samplers give an empty interval now and then. Only zeros that last are a failure.
const TOLERATED_ZEROS: u8 = 2;

const TOO_MUCH_POWER: Damage = Damage::value(
    "of power above 3 kW, which no single GPU draws; if they are milliwatts, name the column \
     power_mw with --columns",
);
const OVER_LIMIT: Damage = Damage::value("of power at more than twice the card's limit");
const TOO_LITTLE_POWER: Damage = Damage::value(
    "of power below 1.5 W on a busy GPU; if they are kilowatts, name the column power_kw with \
     --columns",
);
const BAD_LIMIT: Damage = Damage::value("of a power limit that no GPU has");
const OVERFULL: Damage = Damage::value("of memory in use above the card's total");
const STALLED: Damage = Damage::value("from profiling counters that all read 0 on a busy GPU");
pub(super) const IDLE_INSTANCES: Damage =
    Damage::value("from MIG instances that all read 0 while their card draws a working power");

/// A reading to set aside, and why.
pub(super) struct Fault {
    pub(super) signal: Signal,
    pub(super) damage: Damage,
}

/// Follows one GPU's readings.
#[derive(Clone, Default)]
pub(super) struct Screen {
    tolerated_zeros: u8,
    pub(super) energy: EnergyCheck,
}

impl Screen {
    /// Adds the sample's faults to `faults`. `is_timed` says whether its time is a true one.
    #[inline(always)]
    pub(super) fn check(&mut self, sample: &Sample, is_timed: bool, faults: &mut Vec<Fault>) {
        let mut limit_w = sample.get(Signal::PowerLimit);
        if limit_w.take_if(|watts| !(MIN_GPU_W..MAX_GPU_W).contains(watts)).is_some() {
            faults.push(Fault { signal: Signal::PowerLimit, damage: BAD_LIMIT });
        }
        let mut power_w = None;
        for signal in [Signal::PowerInstant, Signal::PowerDraw] {
            let Some(watts) = sample.get(signal) else { continue };
            match power_fault(watts, limit_w, sample) {
                Some(damage) => faults.push(Fault { signal, damage }),
                None => power_w = Some(watts),
            }
        }
        if let (Some(used), Some(total)) = (sample.get(Signal::MemUsed), sample.get(Signal::MemTotal))
            // The two can be rounded differently, or be in MB and MiB.
            && used > 1.1 * total
        {
            let signal = if total == 0.0 { Signal::MemTotal } else { Signal::MemUsed };
            faults.push(Fault { signal, damage: OVERFULL });
        }
        if let Some(energy_j) = sample.get(Signal::Energy).filter(|_| is_timed) {
            self.energy.push(Reading { time_ns: sample.time_ns, energy_j, power_w });
        }
        if self.sampler_has_failed(sample) {
            faults.extend(profiling(sample).map(|(signal, _)| Fault { signal, damage: STALLED }));
        }
    }

    /// DCGM goes on reporting zeros after its profiling sampler has failed.
    #[inline]
    fn sampler_has_failed(&mut self, sample: &Sample) -> bool {
        // Any work at all touches the SMs and the memory, while a pipe can rightly stay unused.
        let Some(activity) = sample.get(Signal::SmActive).or(sample.get(Signal::DramActive)) else {
            return false;
        };
        if activity > 0.0 {
            self.tolerated_zeros = TOLERATED_ZEROS;
            return false;
        }
        // Utilisation alone would not do: a kernel that only waits gives 100%, with counters near 0.
        let is_contradiction = sample.get(Signal::GpuUtilization).is_some_and(|pct| pct >= 90.0)
            && draws_working_power(sample, None)
            && profiling(sample).all(|(_, value)| value == 0.0);
        let tolerated = self.tolerated_zeros;
        self.tolerated_zeros = tolerated.saturating_sub(is_contradiction.into());
        is_contradiction && tolerated == 0
    }
}

#[inline]
fn power_fault(watts: f64, limit_w: Option<f64>, sample: &Sample) -> Option<Damage> {
    if watts >= MAX_GPU_W {
        Some(TOO_MUCH_POWER)
    } else if limit_w.is_some_and(|limit_w| watts > MAX_OVERSHOOT * limit_w) {
        Some(OVER_LIMIT)
    } else if watts < MIN_GPU_W && sample.get(Signal::GpuUtilization) >= Some(50.0) {
        Some(TOO_LITTLE_POWER)
    } else {
        None
    }
}

/// Whether the card draws half of its limit, which no card does at rest. Without a limit in the
/// log, that of the lowest-powered model of the product is taken, or else 500 W.
pub(super) fn draws_working_power(sample: &Sample, product: Option<&str>) -> bool {
    const LOWEST_LIMITS_W: [(&str, f64); 5] =
        [("A30", 165.0), ("A100", 250.0), ("A800", 250.0), ("H100", 350.0), ("H800", 350.0)];
    let of_product = || {
        let is_named =
            |model| product.is_some_and(|name| name.split([' ', '-']).any(|w| w == model));
        LOWEST_LIMITS_W.iter().find(|(model, _)| is_named(*model)).map(|&(_, watts)| watts)
    };
    let limit_w = sample.get(Signal::PowerLimit).or_else(of_product).unwrap_or(500.0);
    sample.get(Signal::PowerDraw).is_some_and(|draw_w| draw_w >= limit_w / 2.0)
}

/// The readings that say how active a GPU or an instance is.
pub(super) fn activity(sample: &Sample) -> impl Iterator<Item = (Signal, f64)> {
    let utilisation = sample.get(Signal::GpuUtilization).map(|pct| (Signal::GpuUtilization, pct));
    profiling(sample).chain(utilisation)
}

fn profiling(sample: &Sample) -> impl Iterator<Item = (Signal, f64)> {
    sample.iter().filter(|(signal, _)| signal.tier() == Tier::Profiling)
}
