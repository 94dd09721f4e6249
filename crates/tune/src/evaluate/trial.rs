//! What an evaluation tests, and the sequences that it tests it on.

use serde::Serialize;

use crate::model::Design;
use crate::plan::{Goal, Policy, Request};
use crate::sequence::{Entry, Sequence};

/// What is put to the test.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Trial {
    /// The model to fit in each fold.
    #[serde(flatten)]
    pub design: Design,
    /// How far its predictions are trusted.
    pub policy: Policy,
    /// The budget of every plan.
    pub slowdown_pct: f64,
}

impl Trial {
    pub(super) fn request(&self, switch_ms: f64) -> Request {
        let goal = Goal::Energy { slowdown_pct: self.slowdown_pct };
        Request { policy: self.policy, ..Request::new(goal, switch_ms) }
    }
}

/// The same kernels as measured, and as predicted while their application was held out.
pub(super) struct Twins {
    pub(super) measured: Sequence,
    pub(super) predicted: Sequence,
}

impl Twins {
    pub(super) fn with(&self, entries: &[Entry]) -> Self {
        Self { measured: self.measured.pick(entries), predicted: self.predicted.pick(entries) }
    }
}
