//! `lab`: corpora and models.
//!
//! `corpus`, `calibrate`, `overhead` and `redteam` run workloads, and `recorder` has the flags for
//! that. `train`, `evaluate` and `study` read recordings, which `inputs` and `agent_labels` gather.
//! `scores`, `fine`, `rounds` and `coverage` put the results in words.

mod agent_labels;
mod calibrate;
mod corpus;
mod coverage;
mod evaluate;
mod fine;
mod inputs;
mod overhead;
mod recorder;
mod redteam;
mod rounds;
mod scores;
mod study;
mod train;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the list of runs for a corpus, and seal a fifth of its families
    Plan(corpus::PlanArgs),
    /// Check that this machine's counters follow known work, before a collection
    Calibrate(calibrate::Args),
    /// Record a plan's remaining runs on this machine's GPU
    Run(corpus::RunArgs),
    /// Measure how much each tier of counters slows some of a plan's workloads
    Overhead(overhead::Args),
    /// Fit a model on labelled recordings
    Train(train::Args),
    /// Measure how often a model fitted on these recordings is right about others
    Evaluate(evaluate::Args),
    /// Test the detector against disguised training, round by round
    #[command(subcommand)]
    Redteam(redteam::Command),
    /// Typeset the report, the hardware proposal, the slides and the bibliography from result files
    Study(study::Args),
}

pub(crate) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Plan(args) => corpus::plan(args),
        Command::Calibrate(args) => calibrate::run(args),
        Command::Run(args) => corpus::run(args, false),
        Command::Overhead(args) => overhead::run(args),
        Command::Train(args) => train::run(args),
        Command::Evaluate(args) => evaluate::run(args),
        Command::Redteam(command) => redteam::run(command),
        Command::Study(args) => study::run(args),
    }
}
