//! Labels that lie beside a folder's logs, in `index.csv` or `truth.csv`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, at};

const TABLES: [&str; 2] = ["index.csv", "truth.csv"];
/// A model may be fitted on data under these licences, and passed on.
const PERMISSIVE: [&str; 3] = ["mit", "bsd", "apache"];

/// What a table or a recording says of a log.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Label {
    /// A path within the folder, or what comes before the first dot of a file's name.
    #[serde(alias = "name")]
    file: String,
    #[serde(alias = "label")]
    pub(super) class: Option<String>,
    #[serde(alias = "repo")]
    pub(super) family: Option<String>,
    #[serde(alias = "license")]
    licence: Option<String>,
    pub(super) steps_per_second: Option<f64>,
    pub(super) layers: Option<f64>,
    pub(super) tensor_tflops: Option<f64>,
}

impl Label {
    pub(super) fn allows_fitting(&self) -> bool {
        let permits = |name: &str| PERMISSIVE.iter().any(|p| name.to_lowercase().starts_with(p));
        self.licence.as_deref().is_none_or(permits)
    }
}

#[derive(Default)]
pub(super) struct Table {
    folder: PathBuf,
    rows: BTreeMap<String, Label>,
}

impl Table {
    /// The folder's table, which is empty if it has none.
    pub(super) fn open(folder: &Path) -> Result<Self, Error> {
        let mut paths = TABLES.iter().map(|name| folder.join(name));
        let Some(path) = paths.find(|path| path.is_file()) else { return Ok(Self::default()) };
        let reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_path(&path);
        let rows = reader.map_err(at(&path))?.into_deserialize();
        let rows = rows.map(|row| row.map(|label: Label| (label.file.clone(), label)));
        Ok(Self {
            folder: folder.to_owned(),
            rows: rows.collect::<Result<_, _>>().map_err(at(&path))?,
        })
    }

    /// A log's label, and where a name stands for several files, this one's ending.
    pub(super) fn find<'a>(&self, log: &'a Path) -> Option<(&Label, Option<&'a str>)> {
        let within = log.strip_prefix(&self.folder).ok()?.to_str()?;
        let by_stem = || {
            let (stem, ending) = log.file_name()?.to_str()?.split_once('.')?;
            Some((self.rows.get(stem)?, Some(ending)))
        };
        self.rows.get(within).map(|label| (label, None)).or_else(by_stem)
    }

    pub(super) fn is_table(log: &Path) -> bool {
        log.file_name().is_some_and(|name| TABLES.iter().any(|table| name == *table))
    }
}
