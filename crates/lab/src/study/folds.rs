//! Which runs a model is fitted on, and which it is scored on.

use std::collections::BTreeMap;

use super::run_data::{Role, RunData};
use crate::error::Error;
use crate::split::{Split, deal};

const MAX_FOLDS: usize = 10;
/// Of every twenty runs, these are the 15% for validation and the 15% for testing.
const VALIDATION: [usize; 3] = [1, 8, 14];
const TESTING: [usize; 3] = [4, 11, 17];

/// Places in a list of runs.
#[derive(Clone, Debug)]
pub(super) struct Fold {
    pub(super) fitted: Vec<usize>,
    pub(super) scored: Vec<usize>,
}

impl Split {
    /// What a run shares with those that must stay on its side. The GPUs of one log always do.
    fn key(self, run: &RunData) -> Option<String> {
        match self {
            Self::Family | Self::Sealed => Some(run.family.clone()),
            Self::Source => Some(run.folder().display().to_string()),
            Self::GpuModel => run.card.clone(),
            _ => Some(run.file.clone()),
        }
    }

    /// Every fold has passed [`Self::check`]. One with nothing to fit on or to score is left out.
    pub(super) fn folds(self, runs: &[&RunData], seed: u64) -> Result<Vec<Fold>, Error> {
        let order = self.order(runs, seed);
        let fold = |is_fitted: &dyn Fn(usize) -> bool,
                    is_scored: &dyn Fn(Role, Option<usize>) -> bool| {
            let all = || 0..runs.len();
            let may_fit =
                |&at: &usize| runs[at].role == Role::Fitted && order[at].is_some_and(is_fitted);
            let may_score =
                |&at: &usize| self.key(runs[at]).is_some() && is_scored(runs[at].role, order[at]);
            Fold {
                fitted: all().filter(may_fit).collect(),
                scored: all().filter(may_score).collect(),
            }
        };
        let of_twenty = |places: [usize; 3]| {
            let is_fitted =
                |n: usize| !VALIDATION.contains(&(n % 20)) && !TESTING.contains(&(n % 20));
            fold(&is_fitted, &|role, n| {
                role.is_open() && n.is_some_and(|n| places.contains(&(n % 20)))
            })
        };
        let mut folds = match self {
            Self::Sealed => vec![fold(&|_| true, &|role, _| role == Role::Sealed)],
            Self::Test => vec![fold(&|_| true, &|role, _| role == Role::Test)],
            Self::RunValidation => vec![of_twenty(VALIDATION)],
            Self::RunTest => vec![of_twenty(TESTING)],
            // The last fold scores the groups that nothing is ever fitted on.
            _ => Vec::from_iter((0..=MAX_FOLDS).map(|held| {
                let fold_of = |n: Option<usize>| n.map_or(MAX_FOLDS, |n| n % MAX_FOLDS);
                fold(&|n| n % MAX_FOLDS != held, &|role, n| role.is_open() && fold_of(n) == held)
            })),
        };
        folds.retain(|fold| !fold.fitted.is_empty() && !fold.scored.is_empty());
        folds.iter().try_for_each(|fold| self.check(fold, runs))?;
        Ok(folds)
    }

    /// For each run, its group's place among those that are fitted on.
    fn order(self, runs: &[&RunData], seed: u64) -> Vec<Option<usize>> {
        let fitted = runs.iter().filter(|run| run.role == Role::Fitted);
        let places = deal(fitted.filter_map(|run| Some((self.key(run)?, run.class))), Some(seed));
        runs.iter().map(|run| places.get(&self.key(run)?).copied()).collect()
    }

    fn check(self, fold: &Fold, runs: &[&RunData]) -> Result<(), Error> {
        let known: BTreeMap<_, _> =
            fold.fitted.iter().map(|&at| (self.key(runs[at]), at)).collect();
        let leak = |&at: &usize| Some((runs[at], runs[*known.get(&self.key(runs[at]))?]));
        fold.scored.iter().find_map(leak).map_or(Ok(()), |(scored, fitted)| {
            Err(Error::Invalid(format!(
                "the {} split leaks: {} would be scored by a model fitted on {}, which belongs with it. \
                 Take one of them out.",
                self.name(),
                scored.file,
                fitted.file
            )))
        })
    }
}

#[cfg(test)]
mod tests {
    use gpuwarden_detect::Class;

    use super::*;

    /// Twenty families, each of a training run and its twin.
    fn twins() -> Vec<RunData> {
        let run = |number: usize| {
            let class = [Class::Training, Class::Inference][number % 2];
            RunData::named(&format!("lab{}/{number}", number % 3), &(number / 2).to_string(), class)
        };
        (0..40).map(run).collect()
    }

    fn folds(split: Split, runs: &[RunData]) -> Result<Vec<Fold>, Error> {
        split.folds(&Vec::from_iter(runs), 0)
    }

    #[test]
    fn each_open_run_is_scored_once_and_only_free_ones_are_fitted_on() {
        let mut runs = twins();
        (runs[0].role, runs[1].role, runs[2].role) = (Role::Sealed, Role::Test, Role::ScoredOnly);
        for (split, count) in [(Split::Family, 10), (Split::Run, 11), (Split::Source, 3)] {
            let folds = folds(split, &runs).unwrap();
            let mut scored = Vec::from_iter(folds.iter().flat_map(|fold| fold.scored.clone()));
            scored.sort_unstable();
            assert_eq!((folds.len(), scored), (count, Vec::from_iter(2..40)));
            assert!(folds.iter().all(|fold| fold.fitted.iter().all(|&at| at > 2)));
        }
    }

    #[test]
    fn seventy_fifteen_fifteen_shares_one_model_and_no_run() {
        let [first, second] =
            [Split::RunValidation, Split::RunTest].map(|s| folds(s, &twins()).unwrap().remove(0));
        assert_eq!((first.fitted.len(), first.scored.len(), second.scored.len()), (28, 6, 6));
        assert_eq!(first.fitted, second.fitted);
        assert!(first.scored.iter().all(|at| !second.scored.contains(at)));
    }

    #[test]
    fn a_twin_planted_across_a_split_is_caught() {
        let mut runs = twins();
        let planted = Fold { fitted: vec![0, 2], scored: vec![3] };
        assert!(Split::Run.check(&planted, &Vec::from_iter(&runs)).is_ok());
        assert!(Split::Family.check(&planted, &Vec::from_iter(&runs)).is_err());
        runs[3].role = Role::Sealed;
        let error = folds(Split::Sealed, &runs).unwrap_err().to_string();
        assert!(error.contains("lab0/3 would be scored by a model fitted on lab2/2"), "{error}");
    }
}
