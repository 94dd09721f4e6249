//! Every run that was planned or found, and what became of it.

use std::collections::BTreeSet;

use gpuwarden_detect::Class;
use serde::Serialize;

use super::cohort::{Cohort, WINDOW_S};
use super::subject::{Role, RunData};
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

fn twin<'a>(of: &RunData, subjects: &'a [RunData], coverage: &Coverage) -> Option<&'a RunData> {
    let name = coverage.find(&of.file)?.twin.as_deref()?;
    subjects.iter().find(|other| other.folder() == of.folder() && other.stem() == name)
}

/// Refuses twins in different families, since each would show the model the other.
pub(super) fn check_twins(subjects: &[RunData], coverage: &Coverage) -> Result<(), Error> {
    let mut pairs = subjects.iter().filter_map(|run| Some((run, twin(run, subjects, coverage)?)));
    pairs.find(|(run, twin)| run.family != twin.family).map_or(Ok(()), |(run, twin)| {
        Err(Error::Invalid(format!(
            "{} and {} are twins, but their families are {:?} and {:?}. Give them one family.",
            run.file, twin.file, run.family, twin.family
        )))
    })
}

pub(super) fn all(
    subjects: &[RunData],
    cohorts: &[&Cohort],
    coverage: &Coverage,
) -> Vec<RunStatus> {
    let found = subjects.iter().map(|subject| {
        let planned = coverage.find(&subject.file);
        let holds = |cohort: &&&Cohort| cohort.subjects().any(|s| s.name == subject.name);
        let cohorts: BTreeSet<_> = cohorts.iter().filter(holds).map(|c| c.terms.name).collect();
        let needs_twin = planned.is_some() && subject.class == Class::Training;
        RunStatus {
            run: subject.name.clone(),
            source: Some(subject.file.clone()),
            family: subject.family.clone(),
            class: subject.class.name().to_owned(),
            stand_in: planned.is_some_and(|run| run.stand_in),
            has_twin: needs_twin.then(|| twin(subject, subjects, coverage).is_some()),
            calibration: planned.and_then(|run| run.calibration),
            role: Some(subject.role),
            excluded: cohorts.is_empty().then(|| shortfall(subject)),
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

fn shortfall(subject: &RunData) -> String {
    match subject.lanes.steady_seconds() {
        seconds if seconds < WINDOW_S => {
            format!(
                "too short: {seconds:.0} s of steady, timed readings, where a window takes {WINDOW_S}"
            )
        }
        _ => "it lacks a signal that the other runs have, or reads it too seldom".to_owned(),
    }
}
