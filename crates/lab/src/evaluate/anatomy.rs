//! What `inspect` measures, beside what each workload knew of itself.

use gpuwarden_detect::{BurstSummary, Inspector, Model};
use gpuwarden_learn::Proportion;
use serde::Serialize;

use crate::dataset::{Known, Labelled};
use crate::error::Error;

const STEP_TOLERANCE: f64 = 0.03;
/// Fewer are no stack.
const MIN_LAYERS: f64 = 3.0;
const FLOP_TOLERANCE: f64 = 0.05;

/// Picks a true figure and the measured one.
type Pair = fn(&Known, &BurstSummary) -> (Option<f64>, Option<f64>);

/// How well one folder's bursts were measured. A figure that is withheld counts as wrong.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct AnatomyScore {
    /// The folder.
    pub set: String,
    /// ML runs whose step rate is within 3%.
    pub steps_per_second: Proportion,
    /// Stacks of equal layers whose depth is exact.
    pub layers: Proportion,
    /// Loads of known size whose tensor rate is within 5%.
    pub tensor_tflops: Proportion,
}

/// `runs` share their folder. Without any burst among them there is no score.
pub(super) fn score(runs: &[(&Labelled, &Model)]) -> Result<Option<AnatomyScore>, Error> {
    let mut measured: Vec<(Known, BurstSummary)> = Vec::new();
    for (run, model) in runs {
        let mut inspector = Inspector::new(None);
        run.samples()?.iter().for_each(|sample| inspector.push(&run.track, sample));
        // What counts as a step of a solver is its author's choice.
        let known = Known {
            steps_per_second: run.known.steps_per_second.filter(|_| run.class.is_ml()),
            layers: run.known.layers.filter(|&layers| layers >= MIN_LAYERS),
            ..run.known
        };
        measured.extend(
            inspector
                .finish(Some(model))
                .pop()
                .and_then(|found| found.anatomy)
                .map(|anatomy| (known, anatomy)),
        );
    }
    let rate = |pair: Pair, tolerance: f64| {
        let pairs = measured.iter().map(|(known, anatomy)| pair(known, anatomy));
        let is_near = |truth: f64, found: Option<f64>| {
            found.is_some_and(|found| (found / truth - 1.0).abs() <= tolerance)
        };
        pairs.filter_map(|(truth, found)| Some(is_near(truth?, found))).collect()
    };
    Ok(runs.first().filter(|_| !measured.is_empty()).map(|(first, _)| AnatomyScore {
        set: first.set.clone(),
        steps_per_second: rate(
            |known, found| (known.steps_per_second, found.steps_per_second),
            STEP_TOLERANCE,
        ),
        layers: rate(|known, found| (known.layers, found.layers.map(|layers| layers as f64)), 0.0),
        tensor_tflops: rate(
            |known, found| (known.tensor_tflops, found.tensor_tflops),
            FLOP_TOLERANCE,
        ),
    }))
}
