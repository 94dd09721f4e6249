//! Every run that was planned or found, and what became of it.

use std::collections::BTreeSet;

use gpuwarden_detect::Class;
use serde::Serialize;

use super::cohort::{Cohort, WINDOW_S};
use super::run_data::{Role, RunData};
use crate::calibration::Support;
use crate::coverage::Coverage;
use crate::error::Error;

#[derive(Debug, Serialize)]
pub(super) struct RunStatus {
    pub(super) run: String,
    /// The log, unless it was planned and cannot be used.
    pub(super) source: Option<String>,
    pub(super) family: String,
    pub(super) class: String,
    /// Whether it imitates a program of its class.
    pub(super) stand_in: bool,
    /// For a planned training run, whether its forward-only twin was recorded.
    pub(super) has_twin: Option<bool>,
    /// The result of the calibration that gates it.
    pub(super) calibration: Option<Support>,
    pub(super) role: Option<Role>,
    pub(super) cohorts: BTreeSet<&'static str>,
    /// Why it is in no cohort.
    pub(super) excluded: Option<String>,
}

fn twin<'a>(of: &RunData, runs: &'a [RunData], coverage: &Coverage) -> Option<&'a RunData> {
    let name = coverage.find(&of.file)?.twin.as_deref()?;
    runs.iter().find(|other| other.folder() == of.folder() && other.stem() == name)
}

/// Refuses twins in different families, since each would show the model the other.
pub(super) fn check_twins(runs: &[RunData], coverage: &Coverage) -> Result<(), Error> {
    let mut pairs = runs.iter().filter_map(|run| Some((run, twin(run, runs, coverage)?)));
    pairs.find(|(run, twin)| run.family != twin.family).map_or(Ok(()), |(run, twin)| {
        Err(Error::Invalid(format!(
            "{} and {} are twins, but their families are {:?} and {:?}. Give them one family.",
            run.file, twin.file, run.family, twin.family
        )))
    })
}

pub(super) fn all(runs: &[RunData], cohorts: &[&Cohort], coverage: &Coverage) -> Vec<RunStatus> {
    let found = runs.iter().map(|run| {
        let planned = coverage.find(&run.file);
        let holds = |cohort: &&&Cohort| cohort.runs().any(|s| s.name == run.name);
        let cohorts: BTreeSet<_> = cohorts.iter().filter(holds).map(|c| c.terms.name).collect();
        let needs_twin = planned.is_some() && run.class == Class::Training;
        RunStatus {
            run: run.name.clone(),
            source: Some(run.file.clone()),
            family: run.family.clone(),
            class: run.class.name().to_owned(),
            stand_in: planned.is_some_and(|run| run.stand_in),
            has_twin: needs_twin.then(|| twin(run, runs, coverage).is_some()),
            calibration: planned.and_then(|run| run.calibration),
            role: Some(run.role),
            excluded: cohorts.is_empty().then(|| shortfall(run)),
            cohorts,
        }
    });
    let missing = coverage.planned_runs.iter().filter(|run| run.excluded.is_some());
    let missing = missing.map(|run| RunStatus {
        run: run.run.clone(),
        source: None,
        family: run.family.clone(),
        class: run.class.clone(),
        stand_in: run.stand_in,
        has_twin: None,
        calibration: run.calibration,
        role: None,
        cohorts: BTreeSet::new(),
        excluded: run.excluded.clone(),
    });
    found.chain(missing).collect()
}

fn shortfall(run: &RunData) -> String {
    match run.channels.steady_seconds() {
        seconds if seconds < WINDOW_S => {
            format!(
                "too short: {seconds:.0} s of steady, timed readings, where a window takes {WINDOW_S}"
            )
        }
        _ => "it lacks a signal that the other runs have, or reads it too seldom".to_owned(),
    }
}
