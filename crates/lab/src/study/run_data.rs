//! A run, read once and kept in the form that the trials need.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gpuwarden_detect::Class;
use gpuwarden_trace::Clock;
use rayon::prelude::*;
use serde::Serialize;

use super::fingerprint::Fingerprint;
use super::inputs::{Burst, Channels, Kernels, Meter};
use crate::dataset::{Dataset, Labelled};
use crate::error::Error;

/// What may be done with a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Role {
    /// It is fitted on, and scored when held out.
    Fitted,
    /// Its licence allows scoring only.
    ScoredOnly,
    Sealed,
    /// It lies in a folder that nothing is fitted on.
    Test,
}

impl Role {
    /// Whether it may have a say in which signals and rates are studied.
    pub(super) fn is_open(self) -> bool {
        matches!(self, Self::Fitted | Self::ScoredOnly)
    }
}

/// Features are made from `channels`, `burst` and `kernels` alone, which hold no name and no time of day.
pub(super) struct RunData {
    /// Short, and unique in the study.
    pub(super) name: String,
    pub(super) file: String,
    pub(super) family: String,
    /// The card's model, without its vendor and variant.
    pub(super) card: Option<String>,
    pub(super) class: Class,
    pub(super) role: Role,
    pub(super) channels: Channels,
    pub(super) burst: Option<Burst>,
    pub(super) kernels: Option<Kernels>,
    pub(super) fingerprint: Fingerprint,
}

/// Sealed runs are not even read, unless `unseal` is set.
pub(super) fn gather(
    dataset: &Dataset,
    tests: &Dataset,
    unseal: bool,
    meter: Option<&Meter>,
) -> Result<Vec<RunData>, Error> {
    let role = |run: &Labelled| match (run.is_sealed, run.is_fitted()) {
        (true, _) => Role::Sealed,
        (_, true) => Role::Fitted,
        _ => Role::ScoredOnly,
    };
    let runs = dataset.runs.iter().map(|run| (run, role(run)));
    let runs = runs.chain(tests.runs.iter().map(|run| (run, Role::Test)));
    let runs = Vec::from_iter(runs.filter(|(run, _)| unseal || !run.is_sealed));
    let read = runs.par_iter().map(|&(run, role)| RunData::read(run, role, meter));
    let mut all = read.collect::<Result<Vec<_>, _>>()?;
    let mut uses = BTreeMap::<String, usize>::new();
    all.iter().for_each(|data| *uses.entry(data.name.clone()).or_default() += 1);
    for (data, (run, _)) in all.iter_mut().zip(&runs).filter(|(s, _)| uses[&s.name] > 1) {
        data.name = match run.track.number {
            0 => data.file.clone(),
            number => format!("{} #{}", data.file, number + 1),
        };
    }
    Ok(all)
}

impl RunData {
    fn read(run: &Labelled, role: Role, meter: Option<&Meter>) -> Result<Self, Error> {
        let (samples, file) = (run.samples()?, run.source.name().to_owned());
        let channels = match run.track.clock {
            Clock::Assumed => Channels::default(),
            clock => Channels::of(&samples, meter.filter(|_| clock == Clock::Utc)),
        };
        Ok(Self {
            kernels: Kernels::beside(Path::new(&file), stem(&file))?,
            name: stem(&file).to_owned(),
            file,
            family: run.family.clone(),
            card: run.track.gpu.name.as_deref().and_then(card_model),
            class: run.class,
            role,
            channels,
            burst: Burst::of(&run.track, &samples),
            fingerprint: Fingerprint::of(&samples),
        })
    }

    pub(super) fn stem(&self) -> &str {
        stem(&self.file)
    }

    /// The folder that it lies in, which stands for who recorded it.
    pub(super) fn folder(&self) -> PathBuf {
        Path::new(&self.file).parent().map(Path::to_owned).unwrap_or_default()
    }
}

/// A file's name up to its first dot.
fn stem(file: &str) -> &str {
    let name = Path::new(file).file_name().and_then(|name| name.to_str()).unwrap_or(file);
    name.split('.').next().unwrap_or(name)
}

/// Loggers spell one card in many ways, but the first word with a digit stays.
fn card_model(name: &str) -> Option<String> {
    let has_digit = |word: &&str| word.contains(|c: char| c.is_ascii_digit());
    name.split([' ', '-']).find(has_digit).map(str::to_uppercase)
}

#[cfg(test)]
impl RunData {
    /// A fitted run without readings.
    pub(super) fn named(name: &str, family: &str, class: Class) -> Self {
        Self {
            name: name.to_owned(),
            file: name.to_owned(),
            family: family.to_owned(),
            card: None,
            class,
            role: Role::Fitted,
            channels: Channels::default(),
            burst: None,
            kernels: None,
            fingerprint: Fingerprint::of(&[]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cards_spellings_are_one_model() {
        let names = ["NVIDIA H100 80GB HBM3", "h100", "Tesla V100-SXM2-32GB", "GeForce RTX 3090"];
        assert_eq!(names.map(|name| card_model(name).unwrap()), ["H100", "H100", "V100", "3090"]);
    }
}
