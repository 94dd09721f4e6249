//! `classify`: verdicts for logs, or for this machine's GPUs now.

mod live;
mod logs;
mod relay;

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde::Serialize;

use self::logs::Account;
use crate::flags::{FeedFlags, ModelFlags, duration};
use crate::output::{self, DIM};
use crate::show::reports::{self, Row};

/// With more GPUs than this, the reasons would push the table off the screen.
const MOST_EXPLAINED: usize = 4;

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
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    feed: FeedFlags,
}

#[derive(Serialize)]
pub(crate) struct Verdicts<'a> {
    pub(crate) model: &'a str,
    pub(crate) gpus: Vec<Row>,
    pub(crate) sources: Vec<Account>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let model = args.model.open()?;
    let verdicts = match args.files.is_empty() {
        true => live::classify(&model, &args.feed, args.duration)?,
        false => logs::classify(&model, &args.files, args.feed.log.options()),
    };
    let rows = &verdicts.gpus;
    if args.json && !rows.is_empty() {
        output::json(&verdicts)?;
    } else if !rows.is_empty() {
        let mut text = String::new();
        reports::table(&mut text, rows)?;
        if rows.len() > MOST_EXPLAINED {
            reports::tally(&mut text, rows)?;
        }
        match args.explain || rows.len() <= MOST_EXPLAINED {
            true => reports::reasons(&mut text, rows)?,
            false => writeln!(text, "{DIM}--explain gives the reasons.{DIM:#}")?,
        }
        output::print(&text)?;
    }
    verdicts.sources.iter().flat_map(|source| &source.warnings).for_each(output::warning);
    let errors = verdicts.sources.iter().filter_map(|source| source.error.as_ref());
    match errors.inspect(|error| output::error(error)).count() {
        0 if rows.is_empty() => anyhow::bail!("none of the files is a GPU log."),
        0 => Ok(ExitCode::SUCCESS),
        _ => Ok(ExitCode::from(crate::ERROR)),
    }
}
