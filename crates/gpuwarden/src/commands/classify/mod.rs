//! `classify`: verdicts for logs, for a Prometheus server's readings, or for this machine's GPUs now.
//!
//! `logs`, `server` and `live` are those three sources. Each feeds an observer from `groups`, which
//! judges the GPUs alone and side by side.

mod groups;
mod live;
pub(crate) mod logs;
mod relay;
mod server;

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use gpuwarden_audit::{Fleet, Judgement, Log, Policy};
use serde::Serialize;

use self::groups::{GroupRow, Observer};
use self::logs::Account;
use self::server::PrometheusFlags;
use super::audit::policy;
use crate::flags::{FeedFlags, ModelFlags, duration};
use crate::output::{self, DIM};
use crate::show::reports::{self, Row};
use crate::show::tally;

/// With more GPUs than this, the reasons would push the table off the screen.
const MAX_EXPLAINED: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Logs, folders of logs, or - for stdin [default: this machine's GPUs]
    #[arg(value_name = "FILE", conflicts_with_all = ["replay", "duration", "gpus"])]
    files: Vec<PathBuf>,
    /// How long to watch [default: until the verdicts settle, at most 30s; or all of a replay]
    #[arg(long, short, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Give the reasons for every GPU, however many there are
    #[arg(long)]
    explain: bool,
    /// Fail unless every GPU runs only these classes, or is idle
    #[arg(long, value_name = "CLASS,...", value_parser = Policy::expecting)]
    expect: Option<Policy>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    server: PrometheusFlags,
    #[command(flatten)]
    feed: FeedFlags,
}

#[derive(Serialize)]
pub(crate) struct Verdicts<'a> {
    pub(crate) model: &'a str,
    pub(crate) gpus: Vec<Row>,
    pub(crate) groups: Vec<GroupRow>,
    pub(crate) sources: Vec<Account>,
}

#[derive(Serialize)]
struct Checked<'a> {
    #[serde(flatten)]
    verdicts: &'a Verdicts<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<&'a Judgement>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let model = args.model.open()?;
    let read_logs =
        || logs::read_all(&args.files, args.feed.log.options(), || Observer::new(&model));
    let stored = args.server.read(Observer::new(&model))?;
    let (found, sources) = match stored.or_else(|| (!args.files.is_empty()).then(read_logs)) {
        Some(read) => read,
        None => live::classify(&model, &args.feed, args.duration)?,
    };
    let mut verdicts =
        Verdicts { model: model.id(), gpus: Vec::new(), groups: Vec::new(), sources };
    for rows in found {
        verdicts.gpus.extend(rows.gpus);
        verdicts.groups.extend(rows.groups);
    }
    let judgement = args.expect.as_ref().map(|policy| judge(policy, &verdicts));
    let policy = judgement.as_ref();
    if !verdicts.gpus.is_empty() {
        match args.json {
            true => output::json(&Checked { verdicts: &verdicts, policy })?,
            false => output::print(&text(&verdicts, args.explain, policy)?)?,
        }
    }
    match logs::complain(&verdicts.sources) {
        true => Ok(ExitCode::from(crate::ERROR)),
        false if verdicts.gpus.is_empty() => anyhow::bail!("none of the files is a GPU log."),
        false => Ok(policy::exit_code(policy)),
    }
}

fn judge(policy: &Policy, verdicts: &Verdicts) -> Judgement {
    let logs = verdicts.gpus.iter().map(|row| Log::of(&row.source, &row.report));
    let mut judgement = policy.judge(&Fleet::apart(logs.collect()));
    policy::losses(&verdicts.sources).iter().for_each(|loss| _ = judgement.note_loss(loss));
    judgement
}

fn text(
    verdicts: &Verdicts,
    explain: bool,
    judgement: Option<&Judgement>,
) -> anyhow::Result<String> {
    let (rows, mut text) = (&verdicts.gpus, String::new());
    reports::table(&mut text, rows)?;
    if rows.len() > MAX_EXPLAINED {
        writeln!(text, "\n{}.", tally(rows.iter().map(|row| row.report.class)))?;
    }
    match explain || rows.len() <= MAX_EXPLAINED {
        true => reports::reasons(&mut text, rows)?,
        false => writeln!(text, "{DIM}--explain gives the reasons.{DIM:#}")?,
    }
    groups::write(&mut text, &verdicts.groups)?;
    if let Some(judgement) = judgement {
        writeln!(text)?;
        policy::write(&mut text, judgement)?;
    }
    Ok(text)
}
