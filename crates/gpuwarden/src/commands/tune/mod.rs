//! `tune`: predicting and planning clocks. No command here touches a card.

mod evaluate;
mod files;
mod fit;
mod flags;
mod plan;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Learn time and power at every clock from a measured sweep
    Fit(fit::Args),
    /// Choose clocks for a whole sequence of kernels, charging every switch
    Plan(plan::Args),
    /// Hold each application out, and replay its plans against the measured sweep
    Evaluate(evaluate::Args),
}

pub(crate) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Fit(args) => fit::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Evaluate(args) => evaluate::run(args),
    }?;
    Ok(ExitCode::SUCCESS)
}
