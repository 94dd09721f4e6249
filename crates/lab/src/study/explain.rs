//! What the reference learner leans on, and what it mixes up.

use std::collections::{BTreeMap, BTreeSet};

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::cohort::Cohort;
use super::design::REFERENCE;
use super::inputs::Signals;
use super::score::{TrialScore, brier};
use super::table::FeatureTable;
use super::task::Task;
use crate::error::Error;
use crate::split::Split;

/// How much worse held-out families are predicted when values are swapped for other runs'.
#[derive(Debug, Serialize)]
pub(super) struct Importance {
    pub(super) task: Task,
    /// Each with all of its features swapped at once.
    pub(super) signals: Vec<Reliance>,
    pub(super) features: Vec<Reliance>,
}

#[derive(Debug, Serialize)]
pub(super) struct Reliance {
    pub(super) name: String,
    pub(super) brier_increase: f64,
}

/// Two classes, and the runs of either that were called the other.
#[derive(Debug, Serialize)]
pub(super) struct ConfusedPair {
    pub(super) classes: [&'static str; 2],
    pub(super) runs: Vec<String>,
}

pub(super) fn importance(
    cohort: &Cohort,
    task: Task,
    seed: u64,
) -> Result<Option<Importance>, Error> {
    let Some(table) = FeatureTable::new(cohort, Signals::All, REFERENCE, task) else {
        return Ok(None);
    };
    let folds = Split::Family.folds(&table.runs, seed)?;
    let models: Vec<_> = folds.par_iter().filter_map(|f| Some((f, table.fit(f, seed)?))).collect();
    let error_swapping = |columns: &[usize]| {
        let (mut rng, mut outcomes) = (ChaCha8Rng::seed_from_u64(seed), Vec::new());
        for (fold, model) in &models {
            outcomes.extend(table.judge(fold, |row| {
                let donor =
                    fold.fitted.choose(&mut rng).and_then(|&run| table.rows[run].choose(&mut rng));
                let mut swapped = row.to_vec();
                columns
                    .iter()
                    .for_each(|&at| swapped[at] = donor.map_or(row[at], |donor| donor[at]));
                model.predict(&swapped)
            }));
        }
        brier(&outcomes)
    };
    let untouched = error_swapping(&[]);
    let rank = |groups: BTreeMap<String, Vec<usize>>| {
        let reliance = |(name, columns): (String, Vec<usize>)| Reliance {
            name,
            brier_increase: error_swapping(&columns) - untouched,
        };
        let mut all: Vec<_> = groups.into_par_iter().map(reliance).collect();
        all.sort_by(|a, b| b.brier_increase.total_cmp(&a.brier_increase));
        all
    };
    let (mut signals, mut features) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    let shown = cohort.members[0].rows[0].iter().filter(|f| Signals::All.keeps(f.origin));
    for (column, feature) in shown.enumerate() {
        signals.entry(feature.origin.name().to_owned()).or_default().push(column);
        features.insert(feature.name(), vec![column]);
    }
    Ok(Some(Importance { task, signals: rank(signals), features: rank(features) }))
}

/// The most confused come first.
pub(super) fn confused_pairs(score: &TrialScore) -> Vec<ConfusedPair> {
    let mut pairs = BTreeMap::<_, BTreeSet<_>>::new();
    for mistake in &score.mistakes {
        let classes = [mistake.truth.min(mistake.guess), mistake.truth.max(mistake.guess)];
        pairs.entry(classes).or_default().insert(mistake.run.clone());
    }
    let pair = |(classes, runs)| ConfusedPair { classes, runs: Vec::from_iter(runs) };
    let mut pairs = Vec::from_iter(pairs.into_iter().map(pair));
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.runs.len()));
    pairs
}
