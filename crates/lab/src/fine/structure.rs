//! Whether what `inspect` reads of a model and its step is right.

use std::collections::BTreeMap;

use gpuwarden_detect::{BurstSummary, Class};
use serde::Serialize;

use super::FineRun;

/// Tiles pad a GEMM, and a host's pace varies.
const TOLERANCE: f64 = 0.1;

/// How one answer compares with the truth.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Right,
    Wrong,
    Absent,
}

/// One run's outcomes. Each is `None` where the truth is not known.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Structure {
    layers: Option<Outcome>,
    flops: Option<Outcome>,
    backward_ratio: Option<Outcome>,
    steps_per_second: Option<Outcome>,
}

impl Structure {
    pub(super) fn of(run: &FineRun, anatomy: Option<&BurstSummary>) -> Self {
        let outcome = |is_right: Option<bool>| match is_right {
            Some(true) => Outcome::Right,
            Some(false) => Outcome::Wrong,
            None => Outcome::Absent,
        };
        let step = anatomy.and_then(|anatomy| anatomy.step.as_ref());
        let flops = step.filter(|step| step.is_whole).map(|step| step.flops);
        let ratio = step.and_then(|step| step.backward_ratio);
        // Only PyTorch's loop has all of these settings.
        let recipe = run.workload.as_ref().filter(|own| {
            run.class == Class::Training && own.param("trained_share").as_f64() == Some(1.0)
        });
        let true_ratio = recipe.map(|own| {
            2.0 + f64::from(own.param("checkpointing") == true)
                - f64::from(own.param("lora_rank").is_number())
        });
        let is_near = |said: Option<f64>, truth: f64| {
            outcome(said.map(|said| (said / truth - 1.0).abs() <= TOLERANCE))
        };
        Self {
            layers: run.truth.layers.map(|truth| {
                outcome(anatomy.and_then(|own| own.layers).map(|own| own == truth as usize))
            }),
            flops: run.truth.tensor_flops_per_step.map(|truth| is_near(flops, truth)),
            backward_ratio: true_ratio.map(|truth| outcome(ratio.map(|own| own.round() == truth))),
            steps_per_second: run
                .truth
                .steps_per_second
                .map(|truth| is_near(anatomy.and_then(|own| own.steps_per_second), truth)),
        }
    }
}

/// Counts of one kind of answer.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Answers {
    /// Those that were right.
    pub right: usize,
    /// Those that were wrong.
    pub wrong: usize,
    /// Runs that had none.
    pub absent: usize,
}

/// The answers for some runs.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct StructureScore {
    /// Which runs.
    pub group: String,
    /// By what was asked.
    pub keys: BTreeMap<&'static str, Answers>,
}

impl StructureScore {
    pub(super) fn of(group: String, runs: &[Structure]) -> Self {
        let answers = |key: fn(&Structure) -> Option<Outcome>| {
            let count = |outcome| runs.iter().filter(|run| key(run) == Some(outcome)).count();
            let [right, wrong, absent] =
                [Outcome::Right, Outcome::Wrong, Outcome::Absent].map(count);
            Answers { right, wrong, absent }
        };
        let keys = [
            ("layers", answers(|run| run.layers)),
            ("flops", answers(|run| run.flops)),
            ("backward_ratio", answers(|run| run.backward_ratio)),
            ("steps_per_second", answers(|run| run.steps_per_second)),
        ];
        Self { group, keys: keys.into() }
    }
}
