//! `remote leak-test`: what pacing hides.

use std::fmt::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use gpuwarden_remote::{
    Backend, CudaOptions, Finding, LeakReport, LeakTest, Profile, SchedulingMode, Scores, leak_test,
};

use super::serve::worker;
use crate::output::{self, BOLD};

const PACED: [Profile; 4] = [Profile::Light, Profile::Standard, Profile::Fast, Profile::TenGigabit];
const TRIALS: u16 = 400;
const SIMULATED_TRIALS: u16 = 200;
const SIMULATED_TIME_LIMIT: Duration = Duration::from_secs(32);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The profile to compare with no pacing
    #[arg(long, default_value_t = Profile::Standard, value_parser = super::profile(&PACED))]
    profile: Profile,
    /// Guesses to score for each kind of input [default: 400, or 200 on a simulated device]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(20..))]
    trials: Option<u16>,
    /// The GPU to use, as CUDA numbers them
    #[arg(long, value_name = "N", conflicts_with = "simulate")]
    gpu: Option<u16>,
    /// Use a simulated device even if there is a GPU
    #[arg(long)]
    simulate: bool,
    /// The seed of the images and the classifier
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    scheduling: super::SchedulingFlags,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let scheduling = args.scheduling.raise()?;
    let real = Backend::Cuda(CudaOptions { gpu: args.gpu.unwrap_or(0), ..CudaOptions::default() });
    let mut report = if args.simulate { None } else { measure(args, &real, scheduling)? };
    if report.is_none() && args.gpu.is_none() {
        output::note(
            "No GPU is in use: the device is simulated. The server, relay and sockets are real.",
        );
        report = measure(args, &Backend::Simulated, scheduling)?;
    }
    let report = report.context("CUDA cannot open that GPU. `gpuwarden doctor` may say why.")?;
    if args.json { output::json(&report) } else { output::print(&table(&report)?) }?;
    Ok(ExitCode::from(match report.finding {
        Finding::Hidden => 0,
        Finding::Leaks => 1,
        Finding::CannotTell => 3,
    }))
}

fn measure(
    args: &Args,
    backend: &Backend,
    scheduling: SchedulingMode,
) -> anyhow::Result<Option<LeakReport>> {
    let simulated = matches!(backend, Backend::Simulated);
    let test = LeakTest {
        profile: args.profile,
        trials: args.trials.unwrap_or(if simulated { SIMULATED_TRIALS } else { TRIALS }).into(),
        time_limit: (simulated && args.trials.is_none()).then_some(SIMULATED_TIME_LIMIT),
        seed: args.seed,
        worker: worker(backend)?,
        simulated,
        scheduling,
    };
    let spinner = output::spinner("");
    Ok(leak_test(&test, &|profile| spinner.set_message(format!("Watching {profile} traffic")))?)
}

fn table(report: &LeakReport) -> Result<String, std::fmt::Error> {
    let device = if report.simulated { "a simulated device" } else { &report.device };
    let mut text = format!(
        "How often an observer of the traffic names the input's class, one of {}, on {}\n\n",
        report.classes,
        output::plain(device),
    );
    let paced = format!("Paced ({})", report.profile);
    writeln!(
        text,
        "{BOLD}{:<24}{:>7}  {:<22}{paced:<22}Chance{BOLD:#}",
        "Input", "Trials", "Unpaced"
    )?;
    for case in &report.cases {
        let input = match case.batch {
            1 => "One image".into(),
            batch => format!("Batch of {batch}, {}% alike", case.class_pct),
        };
        writeln!(text, "{}", row(&input, &case.scores))?;
    }
    let finding = match report.finding {
        Finding::Hidden => {
            "The class shows in unpaced traffic. Paced, the observer did not beat chance."
        }
        Finding::Leaks => {
            "The class shows even when paced. Here the ends and the observer share one machine's cores."
        }
        Finding::CannotTell => {
            "Cannot tell: a score is too near chance to say whether it is luck. Try more --trials."
        }
    };
    writeln!(text, "{}\n\nBrackets hold 95% intervals.\n{finding}", row("All", &report.scores))?;
    Ok(text)
}

fn row(input: &str, scores: &Scores) -> String {
    let cell = |share: f64, [low, high]: [f64; 2]| {
        format!("{:.1}% ({:.1}-{:.1})", 100.0 * share, 100.0 * low, 100.0 * high)
    };
    format!(
        "{input:<24}{:>7}  {:<22}{:<22}{}",
        scores.trials_paced,
        cell(scores.accuracy_unpaced, scores.accuracy_unpaced_interval),
        cell(scores.accuracy_paced, scores.accuracy_paced_interval),
        cell(scores.chance, scores.chance_interval),
    )
}
