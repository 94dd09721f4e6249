//! The `gpuwarden` command.
//!
//! `cli` lists the commands, and each has a module in `commands` with its flags, its views and its
//! exit status. The work itself is done by the library crates. `flags`, `disk` and `output` are what
//! the commands share. [`embed`] runs a command inside another program.

#![forbid(unsafe_code)]

mod builtin;
mod caller;
mod cli;
mod commands;
mod disk;
pub mod embed;
mod flags;
mod interrupt;
mod job;
mod output;
mod show;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

const ERROR: u8 = 2;

/// Runs the command that `arguments` name. The first of them is the program.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    match cli::dispatch(&cli::command().get_matches_from(arguments)) {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(format_args!("{error:#}"));
            ExitCode::from(ERROR)
        }
    }
}

/// A reader such as `head` that has seen enough is no failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
