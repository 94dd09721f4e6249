//! `lab`: corpora and models.

mod corpus;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the list of runs for a corpus, and seal a fifth of its families
    Plan(corpus::PlanArgs),
    /// Record a plan's remaining runs on this machine's GPU
    Run(corpus::RunArgs),
}

pub(crate) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Plan(args) => corpus::plan(args),
        Command::Run(args) => corpus::run(args),
    }
}
