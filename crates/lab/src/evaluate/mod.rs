//! Judges runs with models that never saw them.
//!
//! `held_out` fits the models that each lack a fold, and `judge` gives a run its verdicts. `score` counts
//! those, `alerts` counts the bursts that would raise an alert, and `anatomy` checks what `inspect` reads.

mod alerts;
mod anatomy;
mod held_out;
mod judge;
mod score;

use rayon::prelude::*;
use serde::Serialize;

pub use self::alerts::AlertScore;
pub use self::anatomy::AnatomyScore;
use self::held_out::HeldOutModels;
pub use self::judge::Judged;
use self::judge::judge;
pub use self::score::Score;
use crate::dataset::Dataset;
use crate::error::Error;
use crate::split::Split;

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

/// Cross-validates `dataset`, and judges `tests` with the model that all of it gives. Sealed
/// families are judged only if `unseal` is set, which should happen once.
pub fn evaluate(
    dataset: &Dataset,
    tests: &Dataset,
    unseal: bool,
    seed: u64,
) -> Result<Evaluation, Error> {
    let model = dataset.fit(seed)?;
    let (families, runs) = (
        HeldOutModels::fit(dataset, Split::Family, seed)?,
        HeldOutModels::fit(dataset, Split::Run, seed)?,
    );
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
