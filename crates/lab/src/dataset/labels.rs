//! Labels that lie beside a folder's logs, in `index.csv` or `truth.csv`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use gpuwarden_trace::read::Source;
use gpuwarden_trace::spreadsheet::{self, Row, Spreadsheet};

use crate::error::{Error, at};

const TABLES: [&str; 2] = ["index.csv", "truth.csv"];
/// A model may be fitted on data under these licences, and passed on.
const PERMISSIVE: [&str; 3] = ["mit", "bsd", "apache"];

/// What a table or a recording says of a log.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Label {
    /// A path within the folder, or what comes before the first dot of a file's name.
    file: String,
    pub(super) class: Option<String>,
    pub(super) family: Option<String>,
    licence: Option<String>,
    pub(super) steps_per_second: Option<f64>,
    pub(super) layers: Option<f64>,
    pub(super) tensor_tflops: Option<f64>,
}

impl Label {
    /// Whether it is of someone else's log, as one with a licence is.
    pub(super) fn is_published(&self) -> bool {
        self.licence.is_some()
    }

    pub(crate) fn allows_fitting(&self) -> bool {
        let permits = |name: &str| PERMISSIVE.iter().any(|p| name.to_lowercase().starts_with(p));
        self.licence.as_deref().is_none_or(permits)
    }
}

#[derive(Default)]
pub(super) struct LabelTable {
    folder: PathBuf,
    rows: BTreeMap<String, Label>,
}

impl LabelTable {
    /// The folder's table, which is empty if it has none.
    pub(super) fn open(folder: &Path) -> Result<Self, Error> {
        let mut paths = TABLES.iter().map(|name| folder.join(name));
        let Some(path) = paths.find(|path| path.is_file()) else { return Ok(Self::default()) };
        let text = fs::read(&path).map_err(at(&path))?;
        let rows = parse(&text, folder).map_err(at(&path))?;
        Ok(Self { folder: folder.to_owned(), rows })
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

    /// A warning for each label that none of these logs has taken.
    pub(super) fn unused(&self, logs: &[Source]) -> Vec<String> {
        let found = logs.iter().filter_map(|log| Some(&self.find(log.name().as_ref())?.0.file));
        let (used, folder) = (BTreeSet::from_iter(found), self.folder.display());
        let unused = self.rows.keys().filter(|file| !used.contains(file));
        unused
            .map(|file| {
                format!("{folder}: the label of {file} is unused, since no log has that name.")
            })
            .collect()
    }

    pub(super) fn is_table(log: &Path) -> bool {
        log.file_name().is_some_and(|name| TABLES.iter().any(|table| name == *table))
    }
}

fn parse(bytes: &[u8], folder: &Path) -> Result<BTreeMap<String, Label>, spreadsheet::Error> {
    let (table, [file]) = Spreadsheet::parse(bytes, ["file or name"])?;
    let cell = |row: &Row, name| table.column(name).map(|column| row.cells[column].clone());
    let text = |row: &Row, name| cell(row, name).filter(|text| !text.is_empty());
    let number = |row: &Row, name| table.column(name).map_or(Ok(None), |at| table.number(row, at));
    let mut labels = BTreeMap::new();
    for row in &table.rows {
        let label = Label {
            file: within(table.name(row, file)?, folder),
            class: text(row, "class or label"),
            family: text(row, "family or repo"),
            // A blank among licences is no permission.
            licence: cell(row, "licence or license"),
            steps_per_second: number(row, "steps_per_second")?,
            layers: number(row, "layers")?,
            tensor_tflops: number(row, "tensor_tflops")?,
        };
        if *labels.entry(label.file.clone()).or_insert_with(|| label.clone()) != label {
            return Err(
                row.error(format!("{} has another label above. Keep one of them.", label.file))
            );
        }
    }
    Ok(labels)
}

/// One spelling of a path that was written by `find`, on Windows, or from the root.
fn within(file: &str, folder: &Path) -> String {
    let file = PathBuf::from(file.replace('\\', "/"));
    let own = std::path::absolute(folder).ok().and_then(|folder| file.strip_prefix(folder).ok());
    let parts = own.unwrap_or(&file).iter().filter(|part| *part != ".");
    PathBuf::from_iter(parts).to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: impl AsRef<[u8]>) -> Result<BTreeMap<String, Label>, String> {
        parse(text.as_ref(), Path::new("/runs")).map_err(|error| error.to_string())
    }

    #[test]
    fn a_spreadsheets_table_keeps_its_licences() {
        let rows = read("Our runs\r\n \r\nFile;Class;Licence\r\na.csv;hpc;GPL-3.0\r\nb.csv;hpc;\r\nc.csv;hpc;MIT").unwrap();
        assert_eq!(Vec::from_iter(rows.values().map(Label::allows_fitting)), [false, false, true]);
    }

    #[test]
    fn a_table_without_a_header_is_refused() {
        assert!(read("").is_err() && read("a.csv,hpc").is_err());
    }

    #[test]
    fn a_label_is_found_however_its_path_and_its_file_are_written() {
        let table = |file: &str| format!("file,class,steps_per_second\n{file},hpc,1.5\n");
        let plain = read(table("x/a.csv")).unwrap();
        for file in ["./x/a.csv", ".\\x\\a.csv", "/runs/x//a.csv"] {
            assert_eq!(read(table(file)).unwrap(), plain, "{file}");
        }
        let wide = "\u{feff}Name\tLabel\tSteps per second\r\nx/a.csv\thpc\t1,5\r\n".encode_utf16();
        assert_eq!(read(Vec::from_iter(wide.flat_map(u16::to_le_bytes))).unwrap(), plain);
        let unused = LabelTable { folder: "runs".into(), rows: plain }.unused(&[]);
        assert_eq!(unused, ["runs: the label of x/a.csv is unused, since no log has that name."]);
    }

    #[test]
    fn two_labels_for_one_log_must_agree() {
        assert_eq!(read("file,class\na.csv,hpc\na.csv,hpc").unwrap().len(), 1);
        let said = read("file,class\na.csv,hpc\n./a.csv,mining").unwrap_err();
        assert!(said.starts_with("line 3: a.csv has another label"), "{said}");
    }
}
