//! `doctor`: what this machine can measure, and why not.

use std::fmt::Write;
use std::process::ExitCode;

use anstyle::AnsiColor;
use gpuwarden_probe::{Check, Examination};

use crate::flags::GpuFlags;
use crate::output::{self, BOLD, plain};

const INDENT: &str = "             ";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    gpu: GpuFlags,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let progress = output::spinner("Trying every signal");
    let examination = gpuwarden_probe::examine(&args.gpu.options(), !args.gpu.no_burst);
    drop(progress);
    if args.json {
        output::json(&examination)?;
    } else {
        output::print(&describe(&examination)?)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(examination: &Examination) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    if let Some(problem) = &examination.problem {
        writeln!(
            text,
            "{BOLD}No GPU can be read here.{BOLD:#}\n  Cause: {}",
            plain(&problem.cause)
        )?;
        problem.cure.iter().try_for_each(|cure| writeln!(text, "  Cure:  {cure}"))?;
        return Ok(text);
    }
    let known = |value: &Option<String>| plain(value.as_deref().unwrap_or("unknown"));
    writeln!(text, "Driver {}", known(&examination.driver))?;
    examination.cupti.iter().try_for_each(|path| writeln!(text, "CUPTI  {}", plain(path)))?;
    for found in &examination.gpus {
        let (index, name) = (found.gpu.index.unwrap_or_default(), known(&found.gpu.name));
        writeln!(text, "\n{BOLD}GPU {index}: {name}{BOLD:#} ({})", known(&found.gpu.uuid))?;
        found.checks.iter().try_for_each(|check| describe_check(&mut text, check))?;
    }
    Ok(text)
}

fn describe_check(text: &mut String, check: &Check) -> std::fmt::Result {
    let missing: usize = check.missing.iter().map(|group| group.signals.len()).sum();
    let (colour, state) = match (check.available.len(), missing) {
        (_, 0) => (AnsiColor::Green, "ok".to_owned()),
        (0, _) => (AnsiColor::Red, "missing".to_owned()),
        (read, _) => (AnsiColor::Yellow, format!("{read} of {}", read + missing)),
    };
    let style = colour.on_default();
    writeln!(text, "  {:<10} {style}{state}{style:#}", check.name)?;
    for group in &check.missing {
        let subject = match check.available.is_empty() && check.missing.len() == 1 {
            true => "Cause".to_owned(),
            false => format!("No {}", group.signals.join(", ")),
        };
        writeln!(text, "{INDENT}{subject}: {}", plain(&group.problem.cause))?;
        group.problem.cure.iter().try_for_each(|cure| writeln!(text, "{INDENT}Cure: {cure}"))?;
    }
    Ok(())
}
