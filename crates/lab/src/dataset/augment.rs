//! The windows that a model learns from: each run as several loggers would have seen it.

use gpuwarden_detect::{Observation, observe};
use gpuwarden_trace::{GpuStream, Sample, Signal};

use crate::ablation::{Ablation, every};

/// Short looks, as `top` has after it starts or after the work changes.
const GLIMPSE_NS: i64 = 12_000_000_000;
/// A long run says little more than a short one, and would slow every fit.
const MAX_WINDOWS: usize = 12;

pub(super) fn observations(track: &GpuStream, samples: &[Sample]) -> Vec<Observation> {
    let full = Ablation::Profiling.of(samples);
    let glimpses = full.chunk_by(|a, b| {
        let glimpse = |sample: &Sample| sample.time_ns.saturating_sub(full[0].time_ns) / GLIMPSE_NS;
        glimpse(a) == glimpse(b)
    });
    let is_whole = |glimpse: &&[Sample]| match glimpse {
        [first, .., last] => last.time_ns.saturating_sub(first.time_ns) > GLIMPSE_NS / 2,
        _ => false,
    };
    let glimpsed = glimpses.filter(is_whole).flat_map(|glimpse| observe(track, glimpse.to_vec()));
    let mut all = thinned(glimpsed.collect());
    let unaveraged = unaveraged_power(&full);
    for series in [Some(&full), unaveraged.as_ref()].into_iter().flatten() {
        for polled in [series.clone(), every(1, series.clone()), every(5, series.clone())] {
            all.extend(thinned(observe(track, polled)));
        }
    }
    all
}

/// The windows by which a site's model knows a run again, at the usual rates of its loggers.
pub(super) fn site_observations(track: &GpuStream, samples: &[Sample]) -> Vec<Observation> {
    let full = Ablation::Profiling.of(samples);
    let slower = [1, 5, 30].map(|seconds| every(seconds, full.clone()));
    [full].into_iter().chain(slower).flat_map(|polled| thinned(observe(track, polled))).collect()
}

/// Cards before Hopper and Ada report power at an instant, where later ones average over a second.
fn unaveraged_power(samples: &[Sample]) -> Option<Vec<Sample>> {
    let mut instant = None;
    let swap = |sample: &Sample| {
        let mut sample = sample.clone();
        instant = sample.get(Signal::PowerInstant).or(instant);
        if let (Some(watts), Some(_)) = (instant, sample.get(Signal::PowerDraw)) {
            sample.set(Signal::PowerDraw, watts);
        }
        sample
    };
    let swapped = samples.iter().map(swap).collect();
    instant.map(|_| swapped)
}

fn thinned(windows: Vec<Observation>) -> Vec<Observation> {
    let stride = windows.len().div_ceil(MAX_WINDOWS).max(1);
    windows.into_iter().step_by(stride).collect()
}
