//! The list of commands. Help, the man page and completions all come from here.

use std::process::ExitCode;

use clap::builder::StyledStr;
use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::*;

/// The commands by task, in the order of `--help`.
const TASKS: [(&str, &[&str]); 6] = [
    ("Get started", &["demo", "doctor"]),
    ("See what a GPU is doing", &["classify", "top", "inspect", "record", "convert"]),
    ("Watch and audit a fleet", &["agent", "audit", "bundle", "verify"]),
    ("Share and tune GPUs", &["run", "admit", "webhook", "tune", "remote"]),
    ("Fit and judge models", &["lab"]),
    ("Set up a shell", &["completions", "man"]),
];

/// Flags that a command takes as part of a shared group, but has no use for, by name or heading.
/// Its help leaves them out.
const UNUSED_FLAGS: [(&str, &[&str]); 3] = [
    ("admit", &["no-burst", "cupti", "pause-dcgm"]),
    ("tune apply", &["no-burst", "cupti", "pause-dcgm"]),
    // With --admit, `run` takes the flags of `admit`, which lists them.
    (
        "run",
        &[
            "no-burst",
            "no-gpm",
            "cupti",
            "pause-dcgm",
            "nvml",
            "host-root",
            "replay",
            "speed",
            "Reading logs",
            "Evidence of the job",
            "Limits on sharing",
            "This machine",
        ],
    ),
];

/// Says what a GPU is really doing, from its counters alone
#[derive(Parser)]
#[command(
    name = "gpuwarden",
    version,
    max_term_width = 100,
    after_help = "Exit status: 0 done, 1 a policy is broken or evidence fails, 2 an error, 3 a policy can be neither confirmed nor refuted. `record` passes on its command's status."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say what the GPUs in a log were doing, or what this machine's are doing now
    Classify(classify::Args),
    /// Show a live verdict for each GPU
    Top(top::Args),
    /// Show the passes, step rate, layers and FLOPs in a counter burst or an Nsight profile
    Inspect(inspect::Args),
    /// Total hours, energy and waste by class and owner, and check them against a policy
    Audit(audit::Args),
    /// Watch this machine's GPUs as a service: metrics, alerts and a signed log
    Agent(Box<agent::Args>),
    /// Pack files and folders with a signed manifest
    Bundle(bundle::Args),
    /// Check a bundle, or an agent's signed log
    Verify(verify::Args),
    /// Record telemetry, for a time or around a command
    Record(record::Args),
    /// Turn any readable log into our CSV or Parquet
    Convert(convert::Args),
    /// Show what this machine can measure, and why not
    Doctor(doctor::Args),
    /// Take a tour of built-in recordings, which needs no GPU
    Demo(demo::Args),
    /// Build a corpus, and fit and judge models
    #[command(subcommand)]
    #[cfg(feature = "lab")]
    Lab(lab::Command),
    /// Run a command within a GPU memory quota
    Run(run::Args),
    /// Decide whether a job may share a GPU
    Admit(admit::Args),
    /// Serve admission decisions to Kubernetes
    #[cfg(feature = "webhook")]
    Webhook(webhook::Args),
    /// Measure and predict what each clock costs, plan clocks for a program, and apply them
    #[command(subcommand)]
    #[cfg(feature = "tune")]
    Tune(tune::Command),
    /// Use another machine's GPU, over a channel that hides the job's timing
    #[command(subcommand)]
    #[cfg(feature = "remote")]
    Remote(remote::Command),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Print the man page, or write one for each command
    Man(manual::ManArgs),
}

/// The definition of the command line, with its help arranged.
pub(crate) fn command() -> clap::Command {
    let root = Cli::command().mut_subcommands(|command| hide_unused(command, ""));
    let template = help_template(&root);
    root.help_template(template)
}

fn hide_unused(command: clap::Command, parent: &str) -> clap::Command {
    let name = format!("{parent} {}", command.get_name());
    let unused =
        UNUSED_FLAGS.iter().find(|(own, _)| *own == name.trim()).map_or(&[][..], |own| own.1);
    let hide = |flag: Arg| {
        let names = [flag.get_long(), flag.get_help_heading()];
        if names.iter().flatten().any(|own| unused.contains(own)) { flag.hide(true) } else { flag }
    };
    command.mut_args(hide).mut_subcommands(|own| hide_unused(own, &name))
}

/// clap can put flags under headings, but not commands.
fn help_template(root: &clap::Command) -> StyledStr {
    let (header, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let mut text = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (task, names) in TASKS {
        let line = |command: &clap::Command| {
            let about = command.get_about().cloned().unwrap_or_default();
            format!("  {literal}{:<13}{literal:#}{about}\n", command.get_name())
        };
        let lines =
            String::from_iter(names.iter().filter_map(|name| root.find_subcommand(name)).map(line));
        text.extend((!lines.is_empty()).then(|| format!("\n{header}{task}:{header:#}\n{lines}")));
    }
    format!("{text}\n{header}Options:{header:#}\n{{options}}{{after-help}}").into()
}

/// Runs the command that was parsed.
pub(crate) fn dispatch(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let cli = Cli::from_arg_matches(matches)?;
    match cli.command {
        Command::Classify(args) => classify::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Audit(args) => audit::run(&args),
        Command::Agent(args) => agent::run(&args),
        Command::Bundle(args) => bundle::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Demo(args) => demo::run(&args),
        Command::Record(args) => record::run(&args),
        Command::Convert(args) => convert::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        #[cfg(feature = "lab")]
        Command::Lab(command) => lab::run(&command),
        Command::Run(args) => run::run(&args),
        Command::Admit(args) => admit::run(&args),
        #[cfg(feature = "webhook")]
        Command::Webhook(args) => webhook::run(&args),
        #[cfg(feature = "tune")]
        Command::Tune(command) => tune::run(&command),
        #[cfg(feature = "remote")]
        Command::Remote(command) => remote::run(&command),
        Command::Completions(args) => manual::completions(&args),
        Command::Man(args) => manual::man(&args),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_under_a_task() {
        let help = super::command().render_help().to_string();
        for command in super::command().get_subcommands() {
            assert!(help.contains(&format!("\n  {} ", command.get_name())), "{help}");
        }
    }
}
