//! Joint against kernel-by-kernel planning, on sequences composed from the sweeps.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::score::Replay;
use super::trial::{Trial, Twins};
use crate::error::Result;
use crate::plan::{Granularity, Outcome, Request};
use crate::sequence::Entry;

const LATENCIES_MS: [f64; 4] = [0.0, 5.0, 50.0, 480.0];
const SEQUENCES: usize = 20;
const PHASES: usize = 12;
/// A phase repeats one kernel for 10 ms to 10 s, evenly on a logarithmic scale.
const PHASE_DECADES_MS: std::ops::Range<f64> = 1.0..4.0;

/// Ways of planning the same sequences, at one switch latency.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Switching {
    /// What each switch was charged.
    pub switch_ms: f64,
    /// The whole sequence at once, from held-out predictions.
    pub joint: Replay,
    /// Each kernel within the budget by itself, from the same predictions, heedless of switches.
    pub kernel_by_kernel: Replay,
    /// The same, from measurements.
    pub measured_kernel_by_kernel: Replay,
    /// The best one setting for each sequence, from measurements.
    pub best_single_clock: Replay,
    /// The whole sequence at once, from measurements.
    pub oracle: Replay,
}

/// Draws sequences from a sweep's kernels.
pub(super) fn compose(all: &Twins, seed: u64) -> Vec<Twins> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let curves = &all.measured.curves;
    let mut phase = || {
        let curve = rng.random_range(0..curves.len());
        let time_ms = 10_f64.powf(rng.random_range(PHASE_DECADES_MS));
        Entry { curve, launches: (time_ms / curves[curve].top.time_ms).ceil() as u32 }
    };
    (0..SEQUENCES).map(|_| all.with(&Vec::from_iter((0..PHASES).map(|_| phase())))).collect()
}

pub(super) fn compare(sequences: &[Twins], trial: &Trial) -> Result<Vec<Switching>> {
    let alone = |twins: &Twins| -> Result<[Vec<usize>; 2]> {
        let mut choices = [Vec::new(), Vec::new()];
        for &entry in &twins.measured.entries {
            let one = twins.with(&[entry]);
            choices[0].extend(one.predicted.choose(&trial.request(0.0))?.0);
            choices[1].extend(one.measured.choose(&trial.request(0.0))?.0);
        }
        Ok(choices)
    };
    let alone = sequences.par_iter().map(alone).collect::<Result<Vec<_>>>()?;
    let at = |switch_ms: f64| {
        let request = trial.request(switch_ms);
        let whole = Request { granularity: Granularity::Whole, ..request };
        let outcomes = sequences.par_iter().zip(&alone).map(|(twins, alone)| {
            let Twins { measured, predicted } = twins;
            let (joint, single) = (predicted.choose(&request)?.0, measured.choose(&whole)?.0);
            let plans = [&joint, &alone[0], &alone[1], &single, &measured.choose(&request)?.0];
            Ok(plans.map(|choices| measured.replay(choices, switch_ms)))
        });
        let outcomes: Vec<[Outcome; 5]> = outcomes.collect::<Result<_>>()?;
        let [joint, kernel_by_kernel, measured_kernel_by_kernel, best_single_clock, oracle] =
            std::array::from_fn(|way| {
                Replay::new(outcomes.iter().map(|all| [all[way], all[4]]), trial.slowdown_pct)
            });
        Ok(Switching {
            switch_ms,
            joint,
            kernel_by_kernel,
            measured_kernel_by_kernel,
            best_single_clock,
            oracle,
        })
    };
    LATENCIES_MS.into_iter().map(at).collect()
}
