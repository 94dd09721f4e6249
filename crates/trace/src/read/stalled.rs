//! Spots the zeros that DCGM goes on reporting after its profiling sampler has failed.

use crate::{Sample, Signal, Tier};

/// Healthy samplers give an empty interval now and then. Only zeros that last are a failure.
const TOLERATED_SAMPLES: u8 = 2;

/// Follows one GPU's profiling counters.
#[derive(Clone, Default)]
pub(super) struct Sampler {
    tolerance: u8,
}

impl Sampler {
    #[inline]
    pub(super) fn has_failed(&mut self, sample: &Sample) -> bool {
        // Any work at all touches the SMs and the memory, while a pipe can rightly stay unused.
        let Some(activity) = sample.get(Signal::SmActive).or(sample.get(Signal::DramActive)) else {
            return false;
        };
        if activity > 0.0 {
            self.tolerance = TOLERATED_SAMPLES;
            return false;
        }
        let tolerance = self.tolerance;
        is_contradiction(sample) && {
            self.tolerance = tolerance.saturating_sub(1);
            tolerance == 0
        }
    }
}

/// Whether every profiling counter reads 0 while utilisation and power say that the card works.
/// Utilisation alone would not do: a kernel that only waits gives 100%, with counters near 0.
fn is_contradiction(sample: &Sample) -> bool {
    // No card draws this much at rest.
    const WORKING_W: f64 = 250.0;
    let draws_power = || {
        let working_w = sample.get(Signal::PowerLimit).map_or(WORKING_W, |limit_w| limit_w / 2.0);
        sample.get(Signal::PowerDraw).is_some_and(|draw_w| draw_w >= working_w)
    };
    sample.get(Signal::GpuUtilization).is_some_and(|pct| pct >= 90.0)
        && draws_power()
        && profiling(sample).all(|(_, value)| value == 0.0)
}

/// Forgets the profiling readings, and says how many there were.
pub(super) fn clear(sample: &mut Sample) -> usize {
    let signals: Vec<_> = profiling(sample).map(|(signal, _)| signal).collect();
    signals.iter().for_each(|&signal| sample.remove(signal));
    signals.len()
}

fn profiling(sample: &Sample) -> impl Iterator<Item = (Signal, f64)> {
    sample.iter().filter(|(signal, _)| signal.tier() == Tier::Profiling)
}
