//! Runs commands inside another program, such as the Python module.
//!
//! A [`Caller`] stands where the terminal does. Each call gets threads of its own, which know their
//! caller, so `output` hands it the report and the messages in place of printing them, and several
//! calls can run at once. Unlike rayon's global pool, those threads also exist after a fork.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{env, io, mem};

use anyhow::{bail, ensure};
use clap::Parser;
use gpuwarden_detect::Model;
use gpuwarden_monitor::BurstMode;
use gpuwarden_trace::read::{self, Source, Summary};
use gpuwarden_trace::{GpuStream, Sample};

use crate::commands::classify::logs;
pub use crate::commands::classify::logs::Sink;
use crate::flags::{self, GpuFlags, LogFlags, ModelFlags};
use crate::{cli, output};

thread_local! {
    static CALLER: OnceCell<Arc<Caller>> = const { OnceCell::new() };
}

static OWN_COMMAND: OnceLock<Vec<OsString>> = OnceLock::new();

/// Says how to start gpuwarden anew, in a process whose executable is another program.
pub fn set_own_command(command: Vec<OsString>) {
    OWN_COMMAND.get_or_init(|| command);
}

/// The program, and the arguments that come before gpuwarden's.
pub fn own_command() -> io::Result<(PathBuf, Vec<OsString>)> {
    match OWN_COMMAND.get().and_then(|command| command.split_first()) {
        Some((program, arguments)) => Ok((program.into(), arguments.to_vec())),
        None => Ok((env::current_exe()?, Vec::new())),
    }
}

/// What a command would have printed.
#[derive(Debug, Default)]
pub struct Transcript {
    /// The report of `--json`.
    pub json: Option<String>,
    /// The warnings, without their label.
    pub warnings: Vec<String>,
    /// The errors, without their label. A command can report on some logs and fail on others.
    pub errors: Vec<String>,
}

/// The program that a command runs in.
#[derive(Default)]
pub struct Caller {
    logs: Vec<Source>,
    is_cancelled: AtomicBool,
    transcript: Mutex<Transcript>,
}

/// Unwinds a cancelled call.
struct Cancelled;

impl Caller {
    /// A path that is the name of one of these `logs` stands for it.
    pub fn new(logs: Vec<Source>) -> Arc<Self> {
        Arc::new(Self { logs, ..Self::default() })
    }

    /// Does `work`, which calls this module's functions. If it fails, the transcript says why.
    pub fn run<T: Send>(
        self: &Arc<Self>,
        work: impl FnOnce() -> anyhow::Result<T> + Send,
    ) -> (Option<T>, Transcript) {
        let caller = Arc::clone(self);
        let pool = rayon::ThreadPoolBuilder::new()
            .start_handler(move |_| CALLER.with(|own| _ = own.set(Arc::clone(&caller))));
        let outcome = pool.build().map_err(Into::into).and_then(|pool| {
            match panic::catch_unwind(AssertUnwindSafe(|| pool.install(work))) {
                Ok(outcome) => outcome,
                Err(cause) if cause.is::<Cancelled>() => bail!("cancelled."),
                Err(cause) => panic::resume_unwind(cause),
            }
        });
        let mut transcript = self.transcript.lock().unwrap_or_else(PoisonError::into_inner);
        let value = outcome
            .map_err(|error| transcript.errors.push(output::plain(&format!("{error:#}"))))
            .ok();
        (value, mem::take(&mut transcript))
    }

    /// Ends the call at the next sample that it reads.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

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

fn with_caller<T>(ask: impl FnOnce(&Caller) -> T) -> Option<T> {
    CALLER.with(|caller| caller.get().map(|caller| ask(caller)))
}

/// Lets `write` add to the caller's transcript. Returns `false` if there is no caller.
pub(crate) fn capture(write: impl FnOnce(&mut Transcript)) -> bool {
    with_caller(|own| write(&mut own.transcript.lock().unwrap_or_else(PoisonError::into_inner)))
        .is_some()
}

pub(crate) fn is_embedded() -> bool {
    with_caller(|_| ()).is_some()
}

/// Like [`read::discover`], with the caller's logs first.
pub(crate) fn discover(path: &Path) -> Result<Vec<Source>, read::Error> {
    let find = |own: &Caller| own.logs.iter().find(|log| Path::new(log.name()) == path).cloned();
    with_caller(find).flatten().map_or_else(|| read::discover(path), |log| Ok(vec![log]))
}

/// Unwinds to [`Caller::run`] without a message, so that no command needs a path for it.
pub(crate) fn stop_if_cancelled() {
    if with_caller(|own| own.is_cancelled.load(Ordering::Relaxed)) == Some(true) {
        panic::resume_unwind(Box::new(Cancelled));
    }
}
