//! Accounts for every planned run, and keeps out of a figure what cannot support it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::calibration::{self, Support};
use crate::dataset::{Dataset, Labelled};
use crate::digest;
use crate::error::Error;
use crate::ledger::{self, Outcome, Status};
use crate::plan::{Plan, Run};

/// A recording must span this share of its planned steady time, less a second.
const MIN_LENGTH_SHARE: f64 = 0.8;

/// What became of the runs of every plan that lies beside a dataset's recordings.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The planned runs that are not sealed.
    pub planned_runs: Vec<Planned>,
    /// The families with too few usable runs, of which none is used.
    pub refused_families: BTreeSet<String>,
    /// Planned runs that stay sealed, of which nothing more is said.
    pub sealed_runs: usize,
}

/// One planned run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Planned {
    /// The corpus that it belongs to.
    pub folder: String,
    /// Its name.
    pub run: String,
    pub(crate) family: String,
    pub(crate) class: String,
    pub(crate) twin: Option<String>,
    pub(crate) stand_in: bool,
    /// Whether it is among the dataset's recordings.
    pub is_recorded: bool,
    /// The result of the calibration that gates it. Without one it is ungated.
    pub calibration: Option<Support>,
    /// Why it is in no figure.
    pub excluded: Option<String>,
    /// Whether its family is judged by it.
    #[serde(skip)]
    is_due: bool,
}

impl Coverage {
    /// Takes the runs that fall short out of `dataset`, and with `only_gated` the ungated ones too.
    /// Recordings that no plan lists stay. So do sealed ones, unexamined unless `unseal` is set.
    pub fn enforce(dataset: &mut Dataset, unseal: bool, only_gated: bool) -> Result<Self, Error> {
        let mut coverage = Self::default();
        let folders: BTreeSet<PathBuf> = dataset.runs.iter().map(|run| place(run).0).collect();
        for folder in folders.into_iter().filter(|folder| Plan::exists(folder)) {
            let plan = Plan::open(&folder)?;
            // A label beside the recordings, or another plan, can seal a run too.
            let is_sealed = |run: &Run| {
                let is_own = |own: &Labelled| place(own).1 == run.path(&folder);
                plan.sealed_families().contains(run.family())
                    || dataset.runs.iter().filter(|own| own.is_sealed).any(is_own)
            };
            let is_open = |run: &&Run| unseal || !is_sealed(run);
            let (open, sealed): (Vec<_>, Vec<_>) = plan.runs().iter().partition(is_open);
            let records = Records::of(&plan, &folder, only_gated)?;
            let runs = open.into_iter().map(|run| records.account(run, dataset));
            let mut runs = runs.collect::<Result<Vec<_>, _>>()?;
            coverage.refused_families.extend(refuse_thin_families(&mut runs));
            coverage.sealed_runs += sealed.len();
            coverage.planned_runs.extend(runs);
        }
        let is_kept = |run: &Labelled| {
            coverage.find(run.source.name()).is_none_or(|planned| planned.excluded.is_none())
        };
        dataset.runs.retain(is_kept);
        Ok(coverage)
    }

    /// The planned run that this file records.
    pub(crate) fn find(&self, file: &str) -> Option<&Planned> {
        self.planned_runs.iter().find(|planned| planned.path() == Path::new(file))
    }
}

impl Planned {
    pub(crate) fn path(&self) -> PathBuf {
        Path::new(&self.folder).join(format!("{}.parquet", self.run))
    }
}

fn place(run: &Labelled) -> (PathBuf, &Path) {
    let file = Path::new(run.source.name());
    (file.parent().map(Path::to_owned).unwrap_or_default(), file)
}

/// What a corpus says of its own runs.
struct Records<'a> {
    plan: &'a Plan,
    folder: &'a Path,
    /// Each run's last attempt.
    outcomes: BTreeMap<String, Outcome>,
    calibrations: BTreeMap<String, Support>,
    only_gated: bool,
}

impl<'a> Records<'a> {
    fn of(plan: &'a Plan, folder: &'a Path, only_gated: bool) -> Result<Self, Error> {
        let outcomes = ledger::outcomes(folder)?.into_iter().map(|o| (o.run.clone(), o)).collect();
        Ok(Self { plan, folder, outcomes, calibrations: calibration::passed(folder)?, only_gated })
    }

    fn account(&self, run: &Run, dataset: &Dataset) -> Result<Planned, Error> {
        let (path, outcome) = (run.path(self.folder), self.outcomes.get(run.name()));
        let recording = dataset.runs.iter().find(|own| place(own).1 == path);
        let calibration = outcome
            .filter(|outcome| recording.is_some() && outcome.sha256.is_some())
            .and_then(|outcome| self.calibrations.get(outcome.calibration.as_ref()?).copied());
        let excluded = match (recording, outcome.and_then(|outcome| outcome.reason.as_ref())) {
            (Some(recording), _) => self.fault(run, recording)?.or_else(|| {
                (self.only_gated && calibration.is_none()).then(|| "it is ungated".to_owned())
            }),
            (None, Some(reason)) => Some(format!("not recorded: {reason}")),
            (None, None) => Some("planned, but not among the recordings".to_owned()),
        };
        let status = outcome.map(|outcome| outcome.status);
        // A generated run that was never tried is one draw fewer, and leaves no hole in a design.
        let is_due = recording.is_some()
            || status == Some(Status::Failed)
            || (status.is_none() && !self.plan.grouped && !path.exists())
            || (status == Some(Status::Recorded) && !path.exists());
        Ok(Planned {
            folder: self.folder.display().to_string(),
            run: run.name().to_owned(),
            family: run.family().to_owned(),
            class: run.class().to_owned(),
            twin: run.workload.twin().map(str::to_owned),
            stand_in: run.workload.is_stand_in(),
            is_recorded: recording.is_some(),
            calibration,
            excluded,
            is_due,
        })
    }

    fn fault(&self, run: &Run, recording: &Labelled) -> Result<Option<String>, Error> {
        let listed = self.outcomes.get(run.name()).and_then(|outcome| outcome.sha256.as_ref());
        if let Some(listed) = listed
            && *listed != digest::file_sha256(place(recording).1)?
        {
            return Ok(Some("it has changed since it was recorded".to_owned()));
        }
        let samples = recording.samples()?;
        let ends = samples.first().zip(samples.last());
        let seconds = ends.map_or(0.0, |(a, b)| b.time_ns.abs_diff(a.time_ns) as f64 / 1e9);
        let planned = self.plan.steady_seconds_of(run);
        Ok((seconds + 1.0 < MIN_LENGTH_SHARE * planned)
            .then(|| format!("too short: {seconds:.0} s, where {planned:.0} s were planned")))
    }
}

/// What is left of a family that lost most of its runs says little of the family.
fn refuse_thin_families(runs: &mut [Planned]) -> BTreeSet<String> {
    let mut counts = BTreeMap::<String, (usize, usize)>::new();
    for run in runs.iter().filter(|run| run.is_due) {
        let (usable, due) = counts.entry(run.family.clone()).or_default();
        (*usable, *due) = (*usable + usize::from(run.excluded.is_none()), *due + 1);
    }
    counts.retain(|_, &mut (usable, due)| usable > 0 && 2 * usable < due);
    for run in runs.iter_mut().filter(|run| run.excluded.is_none()) {
        run.excluded = counts.get(&run.family).map(|(usable, due)| {
            format!("only {usable} of its family's {due} runs can be used, where it takes half")
        });
    }
    counts.into_keys().collect()
}
