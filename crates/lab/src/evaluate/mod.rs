//! Judges runs with models that never saw them.

mod anatomy;
mod score;

use std::collections::{BTreeMap, BTreeSet};

use gpuwarden_detect::{Class, Classifier, Model, Verdict};
use gpuwarden_trace::Tier;
use rayon::prelude::*;
use serde::Serialize;

pub use self::anatomy::AnatomyScore;
pub use self::score::Score;
use crate::dataset::{Dataset, Labelled};
use crate::error::Error;
use crate::view::View;

/// Up to this many groups are held out one at a time. More share folds.
const MOST_FOLDS: usize = 48;

/// What kept a run from the model that judged it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Split {
    /// Its whole family, or for published logs its whole source, was held out.
    Family,
    /// It was held out, but other runs of its family were not. This flatters a model.
    Run,
    /// Its family was sealed by the plan.
    Sealed,
    /// It belongs to a folder that nothing is fitted on.
    Test,
}

/// Scores, and the verdicts behind them.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The model that the whole dataset gives.
    pub model: String,
    /// One for each folder, split and view.
    pub scores: Vec<Score>,
    /// One for each folder that has bursts.
    pub anatomy: Vec<AnatomyScore>,
    /// One for each run, split and view.
    pub verdicts: Vec<Judged>,
}

/// A verdict beside the truth.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Judged {
    /// The folder.
    pub set: String,
    /// How the run was kept from the model.
    pub split: Split,
    /// What the model was shown.
    pub view: View,
    /// The log.
    pub source: String,
    /// Its family.
    pub family: String,
    /// What really ran.
    pub truth: Class,
    /// The verdict.
    pub class: Verdict,
    /// The probability given to the verdict.
    pub confidence: Option<f64>,
    /// The likeliest class.
    pub best_guess: Option<Class>,
    /// The probability given to training or inference.
    pub ml_probability: Option<f64>,
    /// The probability given to training.
    pub training_probability: Option<f64>,
    /// Whether it contradicts the verdict on the run as recorded.
    pub flipped: bool,
}

/// Cross-validates `dataset`, and judges `tests` with the model that all of it gives. Sealed
/// families are judged only if `unseal` is set, which should happen once.
pub fn evaluate(
    dataset: &Dataset,
    tests: &Dataset,
    unseal: bool,
    seed: u64,
) -> Result<Evaluation, Error> {
    let model = dataset.fit(seed)?;
    let mut verdicts = cross_validate(dataset, Split::Family, seed)?;
    verdicts.extend(cross_validate(dataset, Split::Run, seed)?);
    let fitted = dataset.runs.iter().filter(|run| run.is_fitted());
    let fitted: BTreeSet<&str> = fitted.map(|run| run.family.as_str()).collect();
    let is_open = |run: &&Labelled| unseal || !run.is_sealed;
    let unfitted = dataset.runs.iter().filter_map(|run| match run.is_sealed {
        true => unseal.then_some((run, Split::Sealed)),
        false => (!fitted.contains(run.family.as_str())).then_some((run, Split::Family)),
    });
    let unseen: Vec<_> =
        unfitted.chain(tests.runs.iter().filter(is_open).map(|run| (run, Split::Test))).collect();
    let judged = unseen.par_iter().map(|&(run, split)| judge(&model, run, split));
    verdicts.extend(judged.collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
    verdicts.sort_by(|a, b| {
        (&a.set, a.split, a.view, &a.source).cmp(&(&b.set, b.split, b.view, &b.source))
    });
    let groups = verdicts.chunk_by(|a, b| (&a.set, a.split, a.view) == (&b.set, b.split, b.view));
    let scores = groups.filter_map(Score::of).collect();
    let mut open = Vec::from_iter(dataset.runs.iter().chain(&tests.runs).filter(is_open));
    open.sort_by_key(|run| &run.set);
    let anatomy = open
        .par_chunk_by(|a, b| a.set == b.set)
        .filter_map(|runs| anatomy::score(runs).transpose());
    let anatomy = anatomy.collect::<Result<_, _>>()?;
    Ok(Evaluation { model: model.id().to_owned(), scores, anatomy, verdicts })
}

fn cross_validate(dataset: &Dataset, split: Split, seed: u64) -> Result<Vec<Judged>, Error> {
    let key = |run: &'_ Labelled| match split {
        Split::Run => run.source.name().to_owned(),
        _ => run.family.clone(),
    };
    let groups: BTreeSet<_> = dataset.runs.iter().filter(|run| run.is_fitted()).map(key).collect();
    let folds: BTreeMap<String, usize> = groups.into_iter().zip((0..MOST_FOLDS).cycle()).collect();
    let fold_of = |run: &Labelled| folds.get(&key(run)).copied().filter(|_| !run.is_sealed);
    let judge_fold = |fold: usize| -> Result<Vec<Vec<Judged>>, Error> {
        let is_held_out = |run: &Labelled| fold_of(run) == Some(fold);
        let model = dataset.fit_without(seed, |number| is_held_out(&dataset.runs[number]));
        let model = model.map_err(|cause| Error::Invalid(format!("with one held out, {cause}")))?;
        let held_out = dataset.runs.iter().filter(|run| is_held_out(run));
        held_out.map(|run| judge(&model, run, split)).collect()
    };
    let judged = (0..folds.len().min(MOST_FOLDS)).into_par_iter().map(judge_fold);
    Ok(judged.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().flatten().collect())
}

/// A verdict for each view that suits the run.
fn judge(model: &Model, run: &Labelled, split: Split) -> Result<Vec<Judged>, Error> {
    let samples = run.samples()?;
    let mut judged: Vec<Judged> = Vec::new();
    let mut tiers: Vec<Tier> = Vec::new();
    for view in View::ALL {
        if !view.suits(&tiers) {
            continue;
        }
        let mut classifier = Classifier::new(model);
        view.of(&samples).iter().for_each(|sample| classifier.push(&run.track, sample));
        let Some(report) = classifier.finish().pop() else { continue };
        if view == View::Recorded {
            tiers = report.tiers;
        }
        judged.push(Judged {
            set: run.set.clone(),
            split,
            view,
            source: run.source.name().to_owned(),
            family: run.family.clone(),
            truth: run.class,
            class: report.class,
            confidence: report.confidence,
            best_guess: report.best_guess,
            ml_probability: report.probabilities.map(|all| all.of(Verdict::Ml)),
            training_probability: report.training_probability,
            flipped: judged.first().is_some_and(|whole| whole.class.contradicts(report.class)),
        });
    }
    Ok(judged)
}
