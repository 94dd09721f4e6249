//! One run's verdict from its fine rows.

use gpuwarden_detect::{Class, Verdict};
use serde::Serialize;

use super::structure::Structure;
use crate::split::Split;

/// What was made of one run's fine rows, beside the truth.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FineVerdict {
    /// The folder.
    pub set: String,
    /// How the run was kept from the model.
    pub split: Split,
    /// The recording.
    pub source: String,
    /// Its family.
    pub family: String,
    /// The library that ran it, if a plan says.
    pub framework: Option<&'static str>,
    /// What really ran.
    pub truth: Class,
    /// Whether it took a gradient and trained nothing.
    pub is_input_gradient: bool,
    /// The verdict.
    pub class: Verdict,
    /// The time for which it was sampled.
    pub seconds: f64,
    /// The log of the odds of training.
    pub training_logit: Option<f64>,
    /// The score of the best mirror.
    pub mirror_score: Option<f64>,
    /// The probability of training by its 5 kHz rows alone, if it has any.
    pub coarse_probability: Option<f64>,
    /// What was read of its model and its step.
    pub structure: Structure,
}
