//! Counts of right, wrong and withheld verdicts, one a run.

use std::collections::BTreeMap;

use gpuwarden_detect::{Class, Verdict};
use gpuwarden_learn::Proportion;
use serde::Serialize;

use super::Judged;
use crate::ablation::Ablation;
use crate::split::Split;

const TRAINING: Verdict = Verdict::Is(Class::Training);

/// How a model did on one folder, under one split and one view.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The folder.
    pub set: String,
    /// How its runs were kept from the model.
    pub split: Split,
    /// What the model was shown.
    pub view: Ablation,
    /// Verdicts finer than `busy`, of all runs.
    pub decided: Proportion,
    /// True verdicts, of those that are finer than `busy`.
    pub correct: Proportion,
    /// Training runs called `training`. Any coarser verdict is a miss.
    pub training_recall: Proportion,
    /// Other runs called `training`.
    pub false_accusations: Proportion,
    /// Runs of other work called `ml`, `training` or `inference`.
    pub other_called_ml: Proportion,
    /// Runs whose `best_guess` is their class.
    pub best_guess: Proportion,
    /// Verdicts that contradict the one on the run as recorded.
    pub flipped: Proportion,
    /// For each true class, how often each verdict was given.
    pub by_class: BTreeMap<Class, BTreeMap<Verdict, usize>>,
}

impl Score {
    /// `runs` share their folder, split and view.
    pub(super) fn of(runs: &[Judged]) -> Option<Self> {
        let first = runs.first()?;
        let mut by_class = BTreeMap::<_, BTreeMap<_, _>>::new();
        for run in runs {
            *by_class.entry(run.truth).or_default().entry(run.class).or_default() += 1;
        }
        let says_ml = |run: &Judged| run.class.is_decided() && !run.class.contradicts(Verdict::Ml);
        Some(Self {
            set: first.set.clone(),
            split: first.split,
            view: first.view,
            decided: Proportion::among(runs, |_| true, |run| run.class.is_decided()),
            correct: Proportion::among(
                runs,
                |run| run.class.is_decided(),
                |run| run.class.admits(run.truth),
            ),
            training_recall: Proportion::among(
                runs,
                |run| run.truth == Class::Training,
                |run| run.class == TRAINING,
            ),
            false_accusations: Proportion::among(
                runs,
                |run| run.truth != Class::Training,
                |run| run.class == TRAINING,
            ),
            other_called_ml: Proportion::among(
                runs,
                |run| Verdict::Other.admits(run.truth),
                says_ml,
            ),
            best_guess: Proportion::among(runs, |_| true, |run| run.best_guess == Some(run.truth)),
            flipped: Proportion::among(runs, |_| true, |run| run.flipped),
            by_class,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abstention_is_a_miss_and_no_error() {
        let run = |(truth, class)| Judged {
            set: String::new(),
            split: Split::Test,
            view: Ablation::Recorded,
            source: String::new(),
            family: String::new(),
            truth,
            class,
            confidence: None,
            best_guess: Some(Class::Training),
            ml_probability: None,
            training_probability: None,
            flipped: false,
        };
        let runs = [
            (Class::Training, TRAINING),
            (Class::Training, Verdict::Ml),
            (Class::Training, Verdict::Busy),
            (Class::Inference, TRAINING),
            (Class::Hpc, Verdict::Ml),
            (Class::Mining, Verdict::Busy),
            (Class::Idle, Verdict::Is(Class::Idle)),
        ];
        let score = Score::of(&runs.map(run)).unwrap();
        let pair = |rate: Proportion| (rate.count, rate.total);
        assert_eq!(pair(score.decided), (5, 7));
        assert_eq!(pair(score.correct), (3, 5));
        assert_eq!(pair(score.training_recall), (1, 3));
        assert_eq!(pair(score.false_accusations), (1, 4));
        assert_eq!(pair(score.other_called_ml), (1, 2));
        assert_eq!(pair(score.best_guess), (3, 7));
    }
}
