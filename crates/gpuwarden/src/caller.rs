//! The program that a command runs in, where that is not a terminal.
//!
//! Each call gets threads of its own, which know their [`Caller`], so `output` hands it the report
//! and the messages in place of printing them, and several calls can run at once. Unlike rayon's
//! global pool, those threads also exist after a fork.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{env, io, mem};

use anyhow::bail;
use gpuwarden_report::plain;
use gpuwarden_trace::read::{self, Source};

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

    /// Does `work`, which calls the functions of [`embed`](crate::embed). If it fails, the transcript says why.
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
        let value =
            outcome.map_err(|error| transcript.errors.push(plain(&format!("{error:#}")))).ok();
        (value, mem::take(&mut transcript))
    }

    /// Ends the call at the next sample that it reads.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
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
