//! A cohort's rows as one kind of learner reads them, and a model's verdicts on them.

use gpuwarden_learn::{Boosting, Fitted, Learner, Row, Shape};

use super::cohort::{Cohort, Member};
use super::folds::Fold;
use super::inputs::{SLICE_CHANNELS, Signals, series};
use super::run_data::RunData;
use super::score::Outcome;
use super::task::Task;

/// As in the published detector's source.
const PUBLISHED: Boosting = Boosting { rounds: 500, depth: 6, rate: 0.05, sample_share: 0.8 };

pub(super) struct FeatureTable<'a> {
    pub(super) runs: Vec<&'a RunData>,
    /// For each run, its rows.
    pub(super) rows: Vec<Vec<Vec<f32>>>,
    /// For each run, its class in the task.
    pub(super) truths: Vec<usize>,
    pub(super) shape: Shape,
    learner: Learner,
    is_published: bool,
    one_window_of_s: Option<f64>,
}

impl<'a> FeatureTable<'a> {
    /// Nothing, if the cohort has none of these signals.
    pub(super) fn new(
        cohort: &Cohort<'a>,
        signals: Signals,
        learner: Learner,
        task: Task,
    ) -> Option<Self> {
        let is_kept = |origin| cohort.origins.contains(&origin) && signals.keeps(origin);
        let rows_of = |member: &Member| -> Vec<(Vec<f32>, usize)> {
            match (learner.reads_series(), cohort.poll) {
                (true, Some(_)) => member.windows.iter().map(|w| series(w, is_kept)).collect(),
                (true, None) => {
                    let slices = member.run.burst.iter().flat_map(|burst| &burst.slices);
                    slices.map(|slice| (slice.clone(), SLICE_CHANNELS.len())).collect()
                }
                (false, _) => {
                    let kept =
                        member.rows.iter().map(|row| row.iter().filter(|f| is_kept(f.origin)));
                    let rows = kept.map(|row| Vec::from_iter(row.map(|feature| feature.value)));
                    rows.map(|row| (row.len(), row)).map(|(width, row)| (row, width)).collect()
                }
            }
        };
        let rows = Vec::from_iter(cohort.members.iter().map(rows_of));
        let columns = rows.first()?.first()?.1;
        (columns > 0).then(|| Self {
            runs: cohort.runs().collect(),
            rows: rows.into_iter().map(|own| own.into_iter().map(|row| row.0).collect()).collect(),
            truths: cohort.runs().map(|run| task.number(run.class)).collect(),
            shape: Shape { columns, classes: task.classes().len() },
            learner,
            is_published: signals.is_published(),
            one_window_of_s: cohort.terms.one_window_of_s,
        })
    }

    /// Only the fold's own runs reach the learner, so its scaling and calibration see no others.
    pub(super) fn fit(&self, fold: &Fold, seed: u64) -> Option<Fitted> {
        let mut runs_of_class = vec![0.0; self.shape.classes];
        fold.fitted.iter().for_each(|&at| runs_of_class[self.truths[at]] += 1.0);
        let most_rows = fold.fitted.iter().map(|&at| self.rows[at].len()).max()?;
        let mut rows = Vec::new();
        for &at in &fold.fitted {
            let (class, family) = (self.truths[at], &self.runs[at].family);
            let group = self.runs.iter().position(|run| run.family == *family)?;
            let mut weight = most_rows as f32 / self.rows[at].len() as f32;
            if self.is_published {
                weight *=
                    fold.fitted.len() as f32 / self.shape.classes as f32 / runs_of_class[class];
            }
            rows.extend(self.rows[at].iter().map(|values| Row { values, class, group, weight }));
        }
        match self.is_published {
            true => PUBLISHED.fit(&rows, self.shape, seed),
            false => self.learner.fit(&rows, self.shape, seed),
        }
    }

    /// One outcome a run, from the mean of `predict` over its rows.
    pub(super) fn judge(
        &self,
        fold: &Fold,
        mut predict: impl FnMut(&[f32]) -> Vec<f32>,
    ) -> Vec<Outcome<'a>> {
        let outcome = |&at: &usize| {
            let (run, all) = (self.runs[at], self.rows[at].as_slice());
            let rows = match self.one_window_of_s {
                Some(least_s) if run.channels.steady_seconds() < least_s => return None,
                Some(_) => &all[all.len() / 2..][..1],
                None => all,
            };
            let mut probabilities = vec![0.0; self.shape.classes];
            for row in rows {
                let pairs = probabilities.iter_mut().zip(predict(row));
                pairs.for_each(|(mean, share)| *mean += f64::from(share) / rows.len() as f64);
            }
            Some(Outcome { run, truth: self.truths[at], probabilities })
        };
        fold.scored.iter().filter_map(outcome).collect()
    }
}
