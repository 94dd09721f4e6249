//! `tune`: measuring, predicting, planning and setting clocks. Only `--set-clocks` and
//! `--set-power-limit` change a card.
//!
//! `measure`, `fit`, `plan`, `apply` and `evaluate` are the commands, with their shared `flags` and
//! `files`. `measure` and `apply` run a program through `watch`. `measure` also times its `steps`,
//! moves its clocks with `sweeper`, and puts the result in words with `advice`; or it reads a
//! profile, with `import`.

mod advice;
mod apply;
mod evaluate;
mod files;
mod fit;
mod flags;
mod import;
mod measure;
mod plan;
mod steps;
mod sweeper;
mod watch;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Give a program's time and energy by phase and kernel, and what lower settings would save
    Measure(measure::Args),
    /// Learn time and power at every clock from a measured sweep
    Fit(fit::Args),
    /// Choose clocks for a whole sequence of kernels, charging every switch
    Plan(plan::Args),
    /// Run a program at a plan's clocks, or search for its clocks or power limit
    Apply(apply::Args),
    /// Hold each application out, and replay its plans against the measured sweep
    Evaluate(evaluate::Args),
}

pub(crate) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Measure(args) => return measure::run(args),
        Command::Apply(args) => return apply::run(args),
        Command::Fit(args) => fit::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Evaluate(args) => evaluate::run(args),
    }?;
    Ok(ExitCode::SUCCESS)
}
