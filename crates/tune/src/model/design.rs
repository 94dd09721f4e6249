//! The choices that are made before a model is fitted.

use serde::{Deserialize, Serialize};

/// How a model learns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Learner {
    /// A roofline for time, and a linear model of power.
    Analytical,
    /// That, corrected by randomised trees.
    #[default]
    Trees,
    /// That, corrected by small neural nets.
    Net,
}

/// What a model learns from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Features {
    /// Every numeric column of the run at the highest clocks.
    #[default]
    Counters,
    /// Only the columns named `static_...`. The run's time and power just scale the answer.
    Static,
}

/// The choices behind a model. The same sweep and design give the same model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Design {
    /// How it learns.
    pub learner: Learner,
    /// What it learns from.
    pub features: Features,
    /// The seed of its random choices.
    pub seed: u64,
}
