//! The detector beside the published method, on the same runs.

use std::collections::BTreeSet;

use gpuwarden_detect::{Class, Verdict};
use gpuwarden_learn::Proportion;
use serde::Serialize;

use super::cohort::Cohort;
use super::trial::{Question, Trial};
use crate::ablation::Ablation;
use crate::evaluate::{Evaluation, Judged};
use crate::split::Split;

const TRAINING: Verdict = Verdict::Is(Class::Training);

/// One method's figures for training against the rest, with one verdict a run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Headline {
    /// `gpuwarden` or `published`.
    pub method: &'static str,
    /// What it was shown.
    pub signals: &'static str,
    /// What kept each run from the model that judged it.
    pub split: &'static str,
    /// Training runs called training. An abstention is a miss.
    pub training_recall: Proportion,
    /// Other runs called training.
    pub false_accusations: Proportion,
    /// Verdicts that neither name training nor rule it out.
    pub abstentions: Proportion,
}

/// `published` holds the runs that have the published method's signals.
pub(super) fn headlines(
    detector: &Evaluation,
    published: &Cohort,
    trials: &[Trial],
) -> Vec<Headline> {
    let files: BTreeSet<&str> = published.runs().map(|run| run.file.as_str()).collect();
    let mut all = Vec::new();
    for split in [Split::Family, Split::Run, Split::Sealed, Split::Test] {
        for view in [Ablation::Recorded, Ablation::Basic] {
            let is_like = |run: &&Judged| {
                (run.split, run.view) == (split, view) && files.contains(&*run.source)
            };
            let runs = Vec::from_iter(detector.verdicts.iter().filter(is_like));
            let flagged = |truly: bool| {
                let side = runs.iter().filter(|run| (run.truth == Class::Training) == truly);
                side.map(|run| run.class == TRAINING).collect()
            };
            let abstains =
                |run: &&Judged| run.class != TRAINING && run.class.admits(Class::Training);
            all.extend((!runs.is_empty()).then(|| Headline {
                method: "gpuwarden",
                signals: view.name(),
                split: split.name(),
                training_recall: flagged(true),
                false_accusations: flagged(false),
                abstentions: runs.iter().map(abstains).collect(),
            }));
        }
        let is_like =
            |t: &&Trial| (t.setup.question, t.setup.split) == (Question::Published, split);
        all.extend(trials.iter().filter(is_like).map(|Trial { setup, score, .. }| Headline {
            method: "published",
            signals: setup.signals.name().strip_prefix("published-").unwrap_or("basic-1s"),
            split: split.name(),
            training_recall: score.training_recall,
            false_accusations: score.false_accusations,
            abstentions: std::iter::repeat_n(false, score.accuracy.total).collect(),
        }));
    }
    all
}
