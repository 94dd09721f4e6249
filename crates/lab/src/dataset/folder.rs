//! A path that the user gave: its logs, and the labels and plans that lie beside them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use gpuwarden_detect::Class;
use gpuwarden_trace::read::{self, Source};
use gpuwarden_trace::{GpuStream, Metadata, Sample};

use super::labels::{Label, LabelTable};
use crate::error::Error;
use crate::ledger;
use crate::plan::Plan;

#[derive(Default)]
pub(crate) struct Folder {
    name: String,
    pub(crate) sources: Vec<Source>,
    pub(super) table: LabelTable,
    /// By the folder that each lies in.
    plans: BTreeMap<PathBuf, Plan>,
}

/// A labelled log.
pub(crate) struct Recording {
    /// The folder, and the file's ending where one label covers several.
    pub(crate) set: String,
    pub(crate) class: Class,
    pub(crate) family: String,
    pub(crate) is_sealed: bool,
    pub(crate) label: Label,
    pub(crate) metadata: Metadata,
    pub(crate) tracks: Tracks,
}

impl Folder {
    /// A folder of logs that carry their own labels.
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let (table, mut sources) = (LabelTable::open(path)?, read::discover(path)?);
        sources.retain(|source| !LabelTable::is_table(source.name().as_ref()));
        sources.retain(|source| !ledger::is_bookkeeping(source.name().as_ref()));
        let parents = BTreeSet::from_iter(sources.iter().filter_map(parent));
        let planned = parents.into_iter().filter(|parent| Plan::exists(parent));
        let plans = planned.map(|parent| Ok((parent.to_owned(), Plan::open(parent)?)));
        let plans = plans.collect::<Result<_, Error>>()?;
        let name = path.file_name().unwrap_or(path.as_os_str()).display().to_string();
        Ok(Self { name, sources, table, plans })
    }

    /// The plan beside a recording binds it, however it was named.
    pub(crate) fn plan_of(&self, source: &Source) -> Option<&Plan> {
        self.plans.get(parent(source)?)
    }

    /// A file that is no labelled log gives what the user should be told of that, if anything.
    pub(crate) fn read(&self, source: &Source) -> Result<Result<Recording, Vec<String>>, Error> {
        let listed = self.table.find(source.name().as_ref());
        let (tracks, metadata) = match read_tracks(source) {
            Err(error) if error.is_unrecognised() && !source.is_named() && listed.is_none() => {
                return Ok(Err(Vec::new()));
            }
            other => other?,
        };
        let (label, ending) =
            listed.map(|(label, ending)| (label.clone(), ending)).unwrap_or_default();
        let class = match class_of(label.class.as_deref().or(metadata.label.as_deref())) {
            Ok(class) => class,
            Err(cause) => {
                return Ok(Err(vec![format!("{}: left out, since {cause}.", source.name())]));
            }
        };
        let family =
            label.family.clone().or(metadata.family.clone()).unwrap_or(source.name().to_owned());
        Ok(Ok(Recording {
            set: ending.map_or(self.name.clone(), |ending| format!("{}/*.{ending}", self.name)),
            is_sealed: self
                .plan_of(source)
                .is_some_and(|plan| plan.sealed_families().contains(&family)),
            class,
            family,
            label,
            metadata,
            tracks,
        }))
    }
}

fn parent(source: &Source) -> Option<&Path> {
    Path::new(source.name()).parent()
}

fn class_of(label: Option<&str>) -> Result<Class, String> {
    match label.ok_or("it has no label")? {
        "disguised" => Ok(Class::Training),
        name => Class::from_name(name).ok_or(format!("its label {name:?} is not a class")),
    }
}

pub(crate) type Tracks = Vec<(GpuStream, Vec<Sample>)>;

pub(crate) fn read_tracks(source: &Source) -> Result<(Tracks, Metadata), read::Error> {
    let mut tracks = Tracks::new();
    let summary = source.read(&read::Options::default(), &mut |track, sample| {
        match tracks.get_mut(track.number) {
            Some((_, samples)) => samples.push(sample.clone()),
            None => tracks.push((track.clone(), vec![sample.clone()])),
        }
        ControlFlow::Continue(())
    })?;
    tracks.iter_mut().for_each(|(_, samples)| samples.sort_by_key(|sample| sample.time_ns));
    Ok((tracks, summary.metadata))
}
