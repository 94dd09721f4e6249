//! Reads logs side by side. One that cannot be read costs only its own verdicts.

use std::fs::File;
use std::io::Read;
use std::mem;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use gpuwarden_evidence::chain::Place;
use gpuwarden_report::audit::is_audit_csv;
use gpuwarden_trace::read::{self, Source, Summary};
use gpuwarden_trace::{GpuStream, Metadata, Sample};
use rayon::prelude::*;
use serde::Serialize;

use super::relay;
use crate::{caller, output};

/// What `lab` keeps beside a folder's logs: a plan, its ledger, calibrations and tables of labels.
const COMPANIONS: [&str; 6] = [
    "plan.json",
    "ledger.jsonl",
    "calibrations.jsonl",
    "overheads.jsonl",
    "index.csv",
    "truth.csv",
];

/// How the reading of one source went.
#[derive(Default, Serialize)]
pub(crate) struct Account {
    pub(crate) source: String,
    /// `None` unless it was read as a log.
    pub(crate) format: Option<&'static str>,
    dropped_rows: Option<u64>,
    dropped_values: Option<u64>,
    /// What it lacks. One that could not be read is lost as a whole.
    pub(crate) losses: Vec<read::Loss>,
    pub(super) warnings: Vec<String>,
    pub(crate) error: Option<String>,
}

impl Account {
    /// Of a source that was read whole in this format, or not at all.
    pub(crate) fn of(source: String, outcome: Result<&'static str, String>) -> Self {
        Self {
            source,
            format: outcome.as_ref().ok().copied(),
            error: outcome.err(),
            ..Self::default()
        }
    }
}

/// Takes in the samples of one source, and then says what it made of each GPU.
pub trait Sink {
    /// What it makes of a GPU.
    type Gpu: Send;

    /// Takes what is known of the source ahead of its samples.
    fn begin(&mut self, _: &Metadata) {}
    /// Takes a sample.
    fn push(&mut self, track: &GpuStream, sample: &Sample);
    /// Ends the source.
    fn finish(self, source: &str, metadata: &Metadata) -> Vec<Self::Gpu>;
}

/// Reads each log under `paths` into a sink of its own.
pub(crate) fn read_all<S: Sink>(
    paths: &[PathBuf],
    options: read::Options,
    new_sink: impl Fn() -> S + Sync,
) -> (Vec<S::Gpu>, Vec<Account>) {
    let mut accounts = Vec::new();
    let sources = discover(paths, &mut accounts);
    (gather(judge_all(sources, options, new_sink), &mut accounts), accounts)
}

/// The sources under `paths`. A path that cannot be opened gets an account.
pub(crate) fn discover(paths: &[PathBuf], accounts: &mut Vec<Account>) -> Vec<Source> {
    let found = paths.iter().filter_map(|path| {
        let failed = |error: read::Error| Account {
            losses: error.loss().into_iter().collect(),
            ..Account::of(path.display().to_string(), Err(error.to_string()))
        };
        caller::discover(path).map_err(|error| accounts.push(failed(error))).ok()
    });
    found.flatten().collect()
}

/// Reads logs that will be joined by card and time, and adds their accounts. A log whose hours
/// could count twice, for want of its time zone, is refused.
pub(crate) fn read<S: Sink>(
    sources: Vec<Source>,
    options: read::Options,
    new_sink: impl Fn() -> S + Sync,
    accounts: &mut Vec<Account>,
) -> Vec<S::Gpu> {
    let mut judged = judge_all(sources, options, new_sink);
    let (places, logs): (Vec<_>, Vec<_>) =
        judged.iter().enumerate().filter_map(|(at, one)| Some((at, one.summary.as_ref()?))).unzip();
    for (log, loss) in read::zone_conflicts(&logs) {
        let Judged { gpus, account, .. } = &mut judged[places[log]];
        gpus.clear();
        account.format = None;
        account.error = Some(format!("{}: {}", account.source, loss.message));
        account.losses.push(loss);
    }
    gather(judged, accounts)
}

fn gather<G>(judged: Vec<Judged<G>>, accounts: &mut Vec<Account>) -> Vec<G> {
    let mut all = Vec::new();
    for Judged { gpus, account, .. } in judged {
        all.extend(gpus);
        accounts.push(account);
    }
    all
}

/// Reads each source that is a log into a sink of its own.
fn judge_all<S: Sink>(
    mut sources: Vec<Source>,
    mut options: read::Options,
    new_sink: impl Fn() -> S + Sync,
) -> Vec<Judged<S::Gpu>> {
    sources.retain(|source| !is_companion(source));
    let (_progress, bytes) = output::reading(sources.iter().map(Source::size_bytes).sum());
    options.progress = Some(bytes);
    let has_spare_cores = 2 * sources.len() <= rayon::current_num_threads();
    let judge = |source| judge(new_sink(), source, &options, has_spare_cores);
    sources.par_iter().map(judge).collect()
}

/// Prints what went wrong with the sources, and says whether any could not be read.
pub(crate) fn complain(accounts: &[Account]) -> bool {
    accounts.iter().flat_map(|account| &account.warnings).for_each(output::warning);
    let errors = accounts.iter().filter_map(|account| account.error.as_ref());
    errors.inspect(|error| output::error(error)).count() > 0
}

fn is_companion(source: &Source) -> bool {
    let path = Path::new(source.name());
    let is_beside_logs = || COMPANIONS.iter().any(|name| path.ends_with(name)) || is_audit(path);
    Place::of(path).is_some() || !source.is_named() && is_beside_logs()
}

/// An audit's table has GPUs and their energy, and would pass for a log.
fn is_audit(path: &Path) -> bool {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start)).is_ok()
        && is_audit_csv(&start)
}

/// What came of one source.
struct Judged<G> {
    gpus: Vec<G>,
    account: Account,
    summary: Option<Summary>,
}

fn judge<S: Sink>(
    mut sink: S,
    source: &Source,
    options: &read::Options,
    has_spare_core: bool,
) -> Judged<S::Gpu> {
    sink.begin(&source.metadata(options));
    let mut push = |track: &GpuStream, sample: &Sample| {
        caller::stop_if_cancelled();
        sink.push(track, sample);
    };
    let outcome = match has_spare_core {
        true => relay::read(source, options, push),
        false => source.read(options, &mut |track, sample| {
            push(track, sample);
            ControlFlow::Continue(())
        }),
    };
    let mut account = Account { source: source.name().to_owned(), ..Account::default() };
    account.losses.extend(outcome.as_ref().err().and_then(read::Error::loss));
    match outcome {
        Ok(mut summary) => {
            account.losses = mem::take(&mut summary.losses);
            account.format = Some(summary.format);
            account.dropped_rows = Some(summary.dropped_rows);
            account.dropped_values = Some(summary.dropped_values);
            account.warnings = mem::take(&mut summary.warnings);
            let gpus = sink.finish(source.name(), &mem::take(&mut summary.metadata));
            return Judged { gpus, account, summary: Some(summary) };
        }
        Err(error) if error.is_unrecognised() && !source.is_named() => {
            account.warnings.push(format!("skipped {error}"));
        }
        Err(error) => account.error = Some(error.to_string()),
    }
    Judged { gpus: Vec::new(), account, summary: None }
}
