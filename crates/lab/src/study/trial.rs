//! One learner on one set of signals, task and split.

use gpuwarden_learn::Learner;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::cohort::Cohort;
use super::folds::Fold;
use super::inputs::Signals;
use super::score::TrialScore;
use super::table::FeatureTable;
use super::task::Task;
use crate::error::Error;
use crate::split::Split;

/// One deal of a few dozen labels can score far from chance, so the control pools this many.
pub(super) const DEALS: usize = 10;

/// What a trial is there to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Question {
    Published,
    Learners,
    Windows,
    Rates,
    Ablations,
    /// A control. With labels dealt at random, only a leak can beat chance.
    ShuffledLabels,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Setup {
    pub(super) question: Question,
    pub(super) signals: Signals,
    pub(super) learner: Learner,
    pub(super) split: Split,
    pub(super) task: Task,
}

#[derive(Debug, Serialize)]
pub(super) struct Trial {
    #[serde(flatten)]
    pub(super) setup: Setup,
    pub(super) cohort: &'static str,
    pub(super) window_s: Option<f64>,
    pub(super) rate_hz: Option<f64>,
    pub(super) folds: usize,
    #[serde(flatten)]
    pub(super) score: TrialScore,
}

impl Setup {
    /// Nothing, if the cohort lacks the signals, or the split has no run to score.
    pub(super) fn run(self, cohort: &Cohort, seed: u64) -> Result<Option<Trial>, Error> {
        let Some(mut table) = FeatureTable::new(cohort, self.signals, self.learner, self.task)
        else {
            return Ok(None);
        };
        let folds = self.split.folds(&table.runs, seed)?;
        let is_control = self.question == Question::ShuffledLabels;
        let (mut outcomes, mut rng) = (Vec::new(), ChaCha8Rng::seed_from_u64(seed));
        for _ in 0..if is_control { DEALS } else { 1 } {
            if is_control {
                let is_open = |&at: &usize| table.runs[at].role.is_open();
                let open = Vec::from_iter((0..table.truths.len()).filter(is_open));
                let mut dealt = Vec::from_iter(open.iter().map(|&at| table.truths[at]));
                dealt.shuffle(&mut rng);
                open.into_iter().zip(dealt).for_each(|(at, truth)| table.truths[at] = truth);
            }
            let judge = |fold: &Fold| {
                let model = table.fit(fold, seed)?;
                Some(table.judge(fold, |row| model.predict(row)))
            };
            outcomes.par_extend(folds.par_iter().filter_map(judge).flatten_iter());
        }
        Ok((!outcomes.is_empty()).then(|| Trial {
            setup: self,
            cohort: cohort.terms.name,
            window_s: cohort.poll.map(|poll| poll.window_s),
            rate_hz: cohort.poll.map(|poll| poll.rate_hz),
            folds: folds.len(),
            score: TrialScore::of(&outcomes, &self.task.classes(), seed),
        }))
    }
}
