//! Work that runs without the GIL, while the calling thread waits for Ctrl-C.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{panic, thread};

use gpuwarden::embed::{Caller, Transcript};
use gpuwarden_trace::read::Source;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::table::{self, Batches};

const SIGNAL_POLL: Duration = Duration::from_millis(50);

/// Arrow streams, by the names that stand for them among a command's paths.
pub(crate) type Tables<'py> = BTreeMap<String, Bound<'py, PyCapsule>>;

/// What came of a call. The package raises its errors and issues its warnings.
#[pyclass(frozen, get_all, module = "gpuwarden._native")]
pub(crate) struct Answer {
    json: Option<String>,
    table: Option<Py<Batches>>,
    warnings: Vec<String>,
    errors: Vec<String>,
}

pub(crate) fn call(
    py: Python,
    tables: Tables,
    work: impl FnOnce() -> anyhow::Result<Option<Batches>> + Send + 'static,
) -> PyResult<Answer> {
    let log = |(name, stream): (&String, _)| Ok(Source::from_bytes(name, table::parquet(stream)?));
    let caller = Caller::new(tables.iter().map(log).collect::<PyResult<_>>()?);
    let (is_running, mut ended) = mpsc::channel::<()>();
    let worker = thread::Builder::new().spawn({
        let caller = Arc::clone(&caller);
        move || {
            let _is_running = is_running;
            caller.run(work)
        }
    })?;
    loop {
        let ended = &mut ended;
        if py.detach(move || ended.recv_timeout(SIGNAL_POLL))
            != Err(mpsc::RecvTimeoutError::Timeout)
        {
            break;
        }
        // The worker is not waited for, since it may be blocked on a pipe.
        py.check_signals().inspect_err(|_| caller.cancel())?;
    }
    let (table, Transcript { json, warnings, errors }) =
        worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
    let table = table.flatten().map(|table| Py::new(py, table)).transpose()?;
    Ok(Answer { json, table, warnings, errors })
}
