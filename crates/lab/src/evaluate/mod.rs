//! Judges runs with models that never saw them.

mod alerts;
mod anatomy;
mod folds;
mod score;

use gpuwarden_detect::{Class, Classifier, Model, Verdict};
use gpuwarden_trace::Tier;
use rayon::prelude::*;
use serde::Serialize;

pub use self::alerts::AlertScore;
pub use self::anatomy::AnatomyScore;
use self::folds::Folds;
pub use self::score::Score;
use crate::dataset::{Dataset, Labelled};
use crate::error::Error;
use crate::split::Split;
use crate::view::Ablation;

/// A shorter run is little more than its burst, so it is not judged without it.
const BRIEF_S: f64 = 5.0;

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
    /// One for each folder that has bursts of benign work.
    pub alerts: Vec<AlertScore>,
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
    pub view: Ablation,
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
    let (families, runs) =
        (Folds::fit(dataset, Split::Family, seed)?, Folds::fit(dataset, Split::Run, seed)?);
    let held_out_families = dataset.runs.iter().map(|run| match run.is_sealed {
        true => (run, &model, Split::Sealed),
        false => (run, families.without(run).unwrap_or(&model), Split::Family),
    });
    let held_out_families =
        held_out_families.chain(tests.runs.iter().map(|run| (run, &model, Split::Test)));
    let mut held_out_families =
        Vec::from_iter(held_out_families.filter(|(run, ..)| unseal || !run.is_sealed));
    held_out_families.sort_by_key(|(run, ..)| &run.set);
    let held_out_runs =
        dataset.runs.par_iter().filter_map(|run| Some((run, runs.without(run)?, Split::Run)));
    let judged = held_out_families
        .par_iter()
        .copied()
        .chain(held_out_runs)
        .map(|(run, model, split)| judge(model, run, split));
    let mut verdicts = Vec::from_iter(judged.collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
    verdicts.sort_by(|a, b| {
        (&a.set, a.split, a.view, &a.source).cmp(&(&b.set, b.split, b.view, &b.source))
    });
    let groups = verdicts.chunk_by(|a, b| (&a.set, a.split, a.view) == (&b.set, b.split, b.view));
    let scores = groups.filter_map(Score::of).collect();
    let held_out_families =
        Vec::from_iter(held_out_families.into_iter().map(|(run, model, _)| (run, model)));
    let folders = || held_out_families.par_chunk_by(|a, b| a.0.set == b.0.set);
    let anatomy =
        folders().filter_map(|runs| anatomy::score(runs).transpose()).collect::<Result<_, _>>()?;
    let alerts =
        folders().filter_map(|runs| alerts::score(runs).transpose()).collect::<Result<_, _>>()?;
    Ok(Evaluation { model: model.id().to_owned(), scores, anatomy, alerts, verdicts })
}

/// A verdict for each view that suits the run.
fn judge(model: &Model, run: &Labelled, split: Split) -> Result<Vec<Judged>, Error> {
    let samples = run.samples()?;
    let mut judged: Vec<Judged> = Vec::new();
    let (mut tiers, mut is_brief) = (Vec::<Tier>::new(), false);
    for view in Ablation::ALL {
        if is_brief || !view.suits(&tiers) {
            continue;
        }
        let mut classifier = Classifier::new(model);
        view.of(&samples).iter().for_each(|sample| classifier.push(&run.track, sample));
        let Some(report) = classifier.finish().pop() else { continue };
        if view == Ablation::Recorded {
            is_brief = report.bursts > 0 && report.seconds < BRIEF_S;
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
