//! The files that `audit --out` writes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::bail;
use gpuwarden_audit::Audit;
use gpuwarden_report::audit::{By, csv, csv_by, html, job_html};
use serde::Serialize;

use super::view::ViewFlags;
use crate::commands::classify::logs::Account;
use crate::{disk, output};

#[derive(Serialize)]
pub(super) struct AuditReport<'a> {
    pub(super) model: &'a str,
    #[serde(flatten)]
    pub(super) audit: &'a Audit,
    pub(super) sources: &'a [Account],
}

#[derive(Clone, Copy)]
enum Format {
    Html,
    Json,
    Csv,
}

#[derive(Clone)]
pub(super) struct Out {
    pub(super) path: PathBuf,
    format: Format,
}

impl Out {
    /// Finds what it can before the logs are read, which may take minutes.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let path = PathBuf::from(text);
        let format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("html" | "htm") => Format::Html,
            Some("json") => Format::Json,
            Some("csv") => Format::Csv,
            _ => return Err("end the name with .html, .json or .csv".to_owned()),
        };
        match path.parent().filter(|folder| *folder != Path::new("") && !folder.is_dir()) {
            Some(folder) => Err(format!("there is no folder {}", folder.display())),
            None => Ok(Self { path, format }),
        }
    }

    pub(super) fn write(
        &self,
        report: &AuditReport,
        view: &ViewFlags,
        force: bool,
    ) -> anyhow::Result<()> {
        let job = view.job.as_ref().and(report.audit.jobs.by_job.first());
        let contents = match self.format {
            Format::Html => match job {
                Some(job) => job_html(report.audit, job),
                None => html(report.audit, report.model),
            },
            Format::Json => {
                // A month of a large fleet is hundreds of megabytes of it.
                let fill = |out: &mut dyn Write| {
                    Ok(serde_json::to_writer_pretty(out, &output::versioned(report))?)
                };
                return write(&self.path, fill, report.sources, force);
            }
            Format::Csv => match job.map(|_| By::Job).or(view.by) {
                Some(by) => csv_by(report.audit, by),
                None => csv(report.audit),
            },
        };
        write(&self.path, |out| out.write_all(contents.as_bytes()), report.sources, force)
    }
}

/// Not even `--force` replaces one of the logs.
pub(super) fn write(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    sources: &[Account],
    force: bool,
) -> anyhow::Result<()> {
    let name = path.display();
    if let Ok(real) = path.canonicalize() {
        let mut logs = sources.iter().filter(|s| s.format.is_some() || s.error.is_some());
        if logs.any(|log| fs::canonicalize(&log.source).is_ok_and(|path| path == real)) {
            bail!("{name} is one of the logs. Choose another name.");
        }
    }
    disk::write_with(path, force, fill)?;
    output::note(format_args!("Wrote {name}."));
    Ok(())
}
