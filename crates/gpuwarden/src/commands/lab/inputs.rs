//! The recordings that `lab train` and `lab evaluate` read.

use std::path::PathBuf;

use gpuwarden_lab::{Dataset, Plan};
use tempfile::TempDir;

use super::agent_labels;
use crate::output;

#[derive(clap::Args)]
pub(super) struct Inputs {
    /// Labelled recordings, folders of them, or agents' folders
    #[arg(required = true, value_name = "CORPUS")]
    pub(super) corpora: Vec<PathBuf>,
    /// The same recordings and seed give the same model
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) seed: u64,
    /// Report as JSON
    #[arg(long)]
    pub(super) json: bool,
}

/// The corpora, with labelled recordings in place of each agent's folder.
pub(super) struct Corpora {
    pub(super) paths: Vec<PathBuf>,
    _recordings: Vec<Option<TempDir>>,
}

impl Inputs {
    pub(super) fn labelled(&self) -> anyhow::Result<Corpora> {
        let _progress = output::spinner("Looking for agents' verdicts");
        let made: Vec<_> = self
            .corpora
            .iter()
            .map(|path| agent_labels::recordings(path))
            .collect::<Result<_, _>>()?;
        let path = |(given, made): (&PathBuf, &Option<TempDir>)| {
            made.as_ref().map_or(given.clone(), |folder| folder.path().to_owned())
        };
        Ok(Corpora { paths: self.corpora.iter().zip(&made).map(path).collect(), _recordings: made })
    }
}

pub(super) fn open(paths: &[PathBuf]) -> anyhow::Result<Dataset> {
    paths.iter().try_for_each(|path| Plan::refuse_smoke(path))?;
    let progress = output::spinner("Reading recordings");
    let dataset = Dataset::open(paths)?;
    drop(progress);
    dataset.warnings().iter().for_each(output::warning);
    Ok(dataset)
}
