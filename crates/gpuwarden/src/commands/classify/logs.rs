//! Reads logs side by side. One that cannot be read costs only its own verdicts.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use gpuwarden_detect::{Classifier, Model};
use gpuwarden_trace::read::{self, Source};
use rayon::prelude::*;
use serde::Serialize;

use super::{Verdicts, relay};
use crate::output;
use crate::show::reports::Row;

/// What `lab` keeps beside a folder's logs: a plan, its ledger and tables of labels.
const COMPANIONS: [&str; 4] = ["plan.json", "ledger.jsonl", "index.csv", "truth.csv"];

/// How the reading of one source went.
#[derive(Default, Serialize)]
pub(crate) struct Account {
    pub(super) source: String,
    format: Option<&'static str>,
    dropped_rows: Option<u64>,
    dropped_values: Option<u64>,
    pub(super) warnings: Vec<String>,
    pub(super) error: Option<String>,
}

pub(super) fn classify<'m>(
    model: &'m Model,
    paths: &[PathBuf],
    mut options: read::Options,
) -> Verdicts<'m> {
    let mut verdicts = Verdicts { model: model.id(), gpus: Vec::new(), sources: Vec::new() };
    let mut sources = Vec::new();
    for path in paths {
        match read::discover(path) {
            Ok(found) => sources.extend(found.into_iter().filter(|s| !is_companion(s))),
            Err(error) => verdicts.sources.push(Account {
                source: path.display().to_string(),
                error: Some(error.to_string()),
                ..Account::default()
            }),
        }
    }
    let (_progress, bytes) = output::reading(sources.iter().map(Source::size_bytes).sum());
    options.progress = Some(bytes);
    let has_spare_cores = 2 * sources.len() <= rayon::current_num_threads();
    let judge = |source| judge(model, source, &options, has_spare_cores);
    let judged: Vec<_> = sources.par_iter().map(judge).collect();
    for (rows, account) in judged {
        verdicts.gpus.extend(rows);
        verdicts.sources.push(account);
    }
    verdicts
}

fn is_companion(source: &Source) -> bool {
    !source.is_named() && COMPANIONS.iter().any(|name| Path::new(source.name()).ends_with(name))
}

fn judge(
    model: &Model,
    source: &Source,
    options: &read::Options,
    has_spare_core: bool,
) -> (Vec<Row>, Account) {
    let mut classifier = Classifier::new(model);
    let outcome = match has_spare_core {
        true => relay::read(source, options, |track, sample| classifier.push(track, sample)),
        false => source.read(options, &mut |track, sample| {
            classifier.push(track, sample);
            ControlFlow::Continue(())
        }),
    };
    let mut account = Account { source: source.name().to_owned(), ..Account::default() };
    match outcome {
        Ok(summary) => {
            account.format = Some(summary.format);
            account.dropped_rows = Some(summary.dropped_rows);
            account.dropped_values = Some(summary.dropped_values);
            account.warnings = summary.warnings;
            return (Row::all(source.name(), classifier), account);
        }
        Err(error) if error.is_unrecognised() && !source.is_named() => {
            account.warnings.push(format!("skipped {error}"));
        }
        Err(error) => account.error = Some(error.to_string()),
    }
    (Vec::new(), account)
}
