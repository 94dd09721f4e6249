//! `gpuwarden._native`, which the Python package beside this folder wraps.
//!
//! The package turns keywords into the command's flags. `call` does the work on another thread,
//! through [`gpuwarden::embed`], and answers with what the command would have printed. `samples`,
//! `features` and `watch` add what no command gives, and `table` exchanges Arrow data with Python.
//! `gpuwarden/_native.pyi` declares all of it.

mod call;
mod features;
mod samples;
mod table;
mod watch;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::path::PathBuf;
    use std::process::ExitCode;
    use std::{panic, process};

    use gpuwarden::embed;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::call::Answer;
    use crate::call::{Tables, call};
    #[pymodule_export]
    use crate::table::Batches;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// As for any Rust program. Python's 1 would say that a policy is broken.
    const PANICKED: u8 = 101;

    /// Becomes the command, and ends the process with its status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>, own_command: Vec<OsString>) {
        embed::set_own_command(own_command);
        let outcome = py.detach(|| panic::catch_unwind(|| gpuwarden::main(arguments)));
        let number = |status| (0..=u8::MAX).find(|&number| ExitCode::from(number) == status);
        process::exit(outcome.ok().and_then(number).unwrap_or(PANICKED).into())
    }

    #[pyfunction]
    fn command(py: Python, arguments: Vec<OsString>, tables: Tables) -> PyResult<Answer> {
        call(py, tables, move || embed::command(&arguments).map(|()| None))
    }

    #[pyfunction]
    fn read(py: Python, arguments: Vec<OsString>, tables: Tables) -> PyResult<Answer> {
        call(py, tables, move || crate::samples::read(&arguments).map(Some))
    }

    #[pyfunction]
    fn features(py: Python, arguments: Vec<OsString>, tables: Tables) -> PyResult<Answer> {
        call(py, tables, move || crate::features::read(&arguments).map(Some))
    }

    #[pyfunction]
    fn sample(py: Python, flags: Vec<OsString>, out: PathBuf) -> PyResult<Answer> {
        call(py, Tables::new(), move || crate::watch::sample(&flags, &out).map(|()| None))
    }

    #[pyfunction]
    fn audit_as_one_job(
        py: Python,
        flags: Vec<OsString>,
        arguments: Vec<OsString>,
    ) -> PyResult<Answer> {
        call(py, Tables::new(), move || crate::watch::audit(&flags, &arguments).map(|()| None))
    }
}
