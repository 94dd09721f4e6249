//! Runs commands inside another program, such as the Python module.
//!
//! A [`Caller`] stands where the terminal does, and the functions here are the work that it can run.

use std::ffi::OsString;
use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::Parser;
use gpuwarden_detect::Model;
use gpuwarden_monitor::BurstMode;
use gpuwarden_trace::read::Summary;
use gpuwarden_trace::{GpuStream, Sample};

use crate::caller::stop_if_cancelled;
pub use crate::caller::{Caller, Transcript, own_command, set_own_command};
use crate::commands::classify::logs;
pub use crate::commands::classify::logs::Sink;
use crate::flags::{self, GpuFlags, LogFlags, ModelFlags};
use crate::{cli, output};

/// Runs a command, without the program's name. Its exit status follows from its report.
pub fn command(arguments: &[OsString]) -> anyhow::Result<()> {
    let arguments = ["gpuwarden".into()].into_iter().chain(arguments.iter().cloned());
    cli::dispatch(&cli::command().try_get_matches_from(arguments).map_err(misuse)?).map(drop)
}

/// Reports as `--json` does.
pub fn report(report: &impl serde::Serialize) -> io::Result<()> {
    output::json(report)
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Logs {
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    log: LogFlags,
}

/// Reads logs as `classify` does. `arguments` are their paths and the flags for reading logs.
pub fn read_all<S: Sink>(
    arguments: &[OsString],
    new_sink: impl Fn() -> S + Sync,
) -> anyhow::Result<Vec<S::Gpu>> {
    let Logs { files, log } = Logs::try_parse_from(arguments).map_err(misuse)?;
    let (gpus, sources) = logs::read_all(&files, log.options(), new_sink);
    ensure!(logs::complain(&sources) || !gpus.is_empty(), "none of the files is a GPU log.");
    Ok(gpus)
}

/// Reads one log as `convert` does.
pub fn read_one(
    arguments: &[OsString],
    mut sink: impl FnMut(&GpuStream, &Sample) -> ControlFlow<()>,
) -> anyhow::Result<Summary> {
    let Logs { files, log } = Logs::try_parse_from(arguments).map_err(misuse)?;
    let [path] = &files[..] else { bail!("name one log.") };
    let summary = flags::one_source(path)?.read(&log.options(), &mut |track, sample| {
        stop_if_cancelled();
        sink(track, sample)
    })?;
    summary.warnings.iter().for_each(output::warning);
    Ok(summary)
}

/// What `--model` and the flags for live GPUs stand for.
pub struct Settings {
    /// The model that judges.
    pub model: Model,
    /// How to reach the GPUs.
    pub probe: gpuwarden_probe::Options,
    /// Which bursts to take.
    pub bursts: BurstMode,
}

impl Settings {
    /// Takes those flags, and their environment variables.
    pub fn parse(arguments: &[OsString]) -> anyhow::Result<Self> {
        #[derive(Parser)]
        #[command(no_binary_name = true)]
        struct Flags {
            #[command(flatten)]
            model: ModelFlags,
            #[command(flatten)]
            gpu: GpuFlags,
        }
        let Flags { model, gpu } = Flags::try_parse_from(arguments).map_err(misuse)?;
        Ok(Self { model: model.open()?, probe: gpu.options(), bursts: gpu.burst_mode() })
    }
}

/// clap's message, without its label and its hints for a shell.
fn misuse(error: clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    anyhow::Error::msg(Vec::from_iter(cause.lines().map(str::trim)).join(" "))
}
