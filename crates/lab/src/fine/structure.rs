//! Whether what `inspect` reads of a model and its step is right.

use std::collections::BTreeMap;

use gpuwarden_detect::{Anatomy, Class};
use serde::Serialize;

use super::FineRun;

/// Tiles pad a GEMM, and the truth leaves out the smallest ones.
const FLOPS_TOLERANCE: f64 = 0.1;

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
    /// Of training with checkpointing, and without.
    recomputes: Option<Outcome>,
    keeps: Option<Outcome>,
    /// Of training under LoRA, and of all the weights.
    frozen: Option<Outcome>,
    unfrozen: Option<Outcome>,
}

impl Structure {
    pub(super) fn of(run: &FineRun, anatomy: Option<&Anatomy>) -> Self {
        let outcome = |is_right: Option<bool>| match is_right {
            Some(true) => Outcome::Right,
            Some(false) => Outcome::Wrong,
            None => Outcome::Absent,
        };
        let step = anatomy.and_then(|anatomy| anatomy.step.as_ref());
        let flops = step.filter(|step| step.is_whole).map(|step| step.flops);
        let recomputes = step.and_then(|step| step.recomputes);
        let is_frozen = step.and_then(|step| step.frozen_share).map(|share| share > 0.5);
        // Only PyTorch's loop has all of these settings.
        let recipe = run.workload.as_ref().filter(|own| {
            run.class == Class::Training && own.param("trained_share").as_f64() == Some(1.0)
        });
        let checkpoints = recipe.map(|own| own.param("checkpointing") == true);
        let has_lora = recipe.map(|own| own.param("lora_rank").is_number());
        let among = |truth: Option<bool>, side: bool, said: Option<bool>| {
            (truth == Some(side)).then(|| outcome(said.map(|said| said == side)))
        };
        Self {
            layers: run.truth.layers.map(|truth| {
                outcome(anatomy.and_then(|own| own.layers).map(|own| own == truth as usize))
            }),
            flops: run.truth.tensor_flops_per_step.map(|truth| {
                outcome(flops.map(|flops| (flops / truth - 1.0).abs() <= FLOPS_TOLERANCE))
            }),
            recomputes: among(checkpoints, true, recomputes),
            keeps: among(checkpoints, false, recomputes),
            frozen: among(has_lora, true, is_frozen),
            unfrozen: among(has_lora, false, is_frozen),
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
            ("recomputes", answers(|run| run.recomputes)),
            ("keeps", answers(|run| run.keeps)),
            ("frozen", answers(|run| run.frozen)),
            ("unfrozen", answers(|run| run.unfrozen)),
        ];
        Self { group, keys: keys.into() }
    }
}
