//! `lab plan` and `lab run`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use gpuwarden_lab::{Outcome, Plan, PlanOptions, Profile, Progress, Run, Status};

use super::calibrate;
use super::recorder::{RecorderArgs, cause};
use crate::flags::duration;
use crate::output::{self, BOLD, count, span};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Size {
    /// One brief run of each class, to try the machine. They enter no figure
    Smoke,
    /// Each workload once, for 35s
    Standard,
    /// Each workload twice, for 5m, with --external and --multi-gpu
    Extended,
}

#[derive(clap::Args)]
pub(crate) struct PlanArgs {
    /// The corpus folder, which gets plan.json
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// How much to record
    #[arg(long, value_name = "NAME", default_value = "standard")]
    profile: Size,
    /// Decides the order, the sealed families and what is generated
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Draw some hundreds of short runs at random, in place of the catalogue's long ones
    #[arg(long, conflicts_with_all = ["external", "multi_gpu", "profile"])]
    generated: bool,
    /// Draw 1,500 runs from over 200 families, each to be recorded as one fine burst
    #[arg(long, conflicts_with_all = ["external", "multi_gpu", "profile", "generated", "steady"])]
    wide: bool,
    /// Steady state to record before each burst [default: the profile's, or 300ms if generated]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    steady: Option<Duration>,
    /// The length of each burst [default: 3s, 500ms for smoke, or 2s if generated]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    burst: Option<Duration>,
    /// Plan only these workloads or families
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Also plan GROMACS, Blender, llama.cpp and FFmpeg, which run where they are installed
    #[arg(long)]
    external: bool,
    /// Also plan the workloads for several GPUs, which run where there are two or more
    #[arg(long)]
    multi_gpu: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct RunArgs {
    /// Start no run that would end after this much time; a later call carries on
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// Run `lab calibrate` first
    #[arg(long)]
    calibrate: bool,
    /// Record even if the calibration did not pass
    #[arg(long)]
    ungated: bool,
    /// Then profile each recorded run with Nsight Compute, or those named, into kernels/
    #[arg(long, value_name = "RUN,...", num_args = 0.., require_equals = true, value_delimiter = ',')]
    nsight: Option<Vec<String>>,
    /// Nsight Compute's program
    #[arg(long, value_name = "PATH", default_value = "ncu", requires = "nsight")]
    ncu: PathBuf,
    #[command(flatten)]
    recorder: RecorderArgs,
}

pub(super) fn plan(args: &PlanArgs) -> anyhow::Result<ExitCode> {
    let mut options = match args.profile {
        _ if args.generated => PlanOptions::generated(),
        _ if args.wide => PlanOptions::wide(),
        Size::Smoke => PlanOptions::of(Profile::Smoke),
        Size::Standard => PlanOptions::of(Profile::Standard),
        Size::Extended => PlanOptions::of(Profile::Extended),
    };
    options.seed = args.seed;
    options.steady_seconds = args.steady.map_or(options.steady_seconds, |time| time.as_secs_f64());
    options.burst_seconds = args.burst.map_or(options.burst_seconds, |time| time.as_secs_f64());
    options.only.clone_from(&args.only);
    options.external |= args.external;
    options.multi_gpu |= args.multi_gpu;
    let plan = Plan::new(&options)?;
    plan.save(&args.out)?;
    if args.json {
        output::json(&plan)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut text = format!("{BOLD}{:<34} {:<22} CLASS{BOLD:#}\n", "RUN", "FAMILY");
    for run in plan.runs() {
        let sealed = if plan.sealed_families().contains(run.family()) { " (sealed)" } else { "" };
        writeln!(text, "{:<34} {:<22} {}{sealed}", run.name(), run.family(), run.class())?;
    }
    let families: BTreeSet<&str> = plan.runs().iter().map(Run::family).collect();
    writeln!(
        text,
        "\n{} from {} {}, {} of them sealed: about {} of GPU time.\nNext: gpuwarden lab run {}{}",
        count(plan.runs().len(), "run"),
        families.len(),
        if families.len() == 1 { "family" } else { "families" },
        plan.sealed_families().len(),
        span(plan.runs().iter().map(|run| plan.estimated_seconds(run)).sum()),
        output::plain(&args.out.to_string_lossy()),
        if args.wide { "" } else { " --calibrate" },
    )?;
    output::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn run(args: &RunArgs, approve_disguises: bool) -> anyhow::Result<ExitCode> {
    let mut options = args.recorder.options();
    options.approve_disguises = approve_disguises;
    (options.budget, options.calibrate, options.ungated) =
        (args.budget, args.calibrate, args.ungated);
    options.ncu = args.nsight.as_ref().map(|_| args.ncu.clone());
    options.profiled = args.nsight.clone().unwrap_or_default();
    let spinner = output::spinner(match args.calibrate {
        true => calibrate::BUSY,
        false => "Starting Python and the counters",
    });
    let collection =
        gpuwarden_lab::collect(&args.recorder.corpus, &options, &mut |step| match step {
            Progress::Recording(run) => spinner.set_message(format!("Recording {}", run.name())),
            Progress::Profiling(run) => spinner.set_message(format!("Profiling {}", run.name())),
            other => spinner.suspend(|| tell(&other)),
        })?;
    drop(spinner);
    let (runs, profiles) = (&collection.outcomes, &collection.profiles);
    let with = |all: &[Outcome], status| all.iter().filter(|o| o.status == status).count();
    if args.recorder.json {
        output::json(&collection)?;
    } else {
        let mut text = format!(
            "{} recorded, {} failed, {} skipped. {} still to record.\n",
            with(runs, Status::Recorded),
            with(runs, Status::Failed),
            with(runs, Status::Skipped),
            count(collection.remaining, "run"),
        );
        if args.nsight.is_some() {
            let [taken, failed] = [Status::Recorded, Status::Failed].map(|s| with(profiles, s));
            writeln!(text, "{} taken, {failed} failed.", count(taken, "profile"))?;
        }
        output::print(&text)?;
    }
    let failures = with(runs, Status::Failed) + with(profiles, Status::Failed);
    Ok(ExitCode::from(if failures > 0 { crate::ERROR } else { 0 }))
}

fn tell(step: &Progress) {
    let ended = |verb: &str, outcome: &Outcome| match &outcome.reason {
        None => output::note(format_args!("{verb} {}", outcome.run)),
        Some(reason) => output::warning(format_args!("{}: {}", outcome.run, cause(reason))),
    };
    match step {
        Progress::Calibrated(calibration) => {
            calibrate::summary(calibration).iter().for_each(output::note)
        }
        Progress::Ungated(reason) => output::warning(format_args!(
            "{reason}, so these runs are marked as ungated. --calibrate would gate them."
        )),
        Progress::Recorded(outcome) => ended("Recorded", outcome),
        Progress::Profiled(outcome) => ended("Profiled", outcome),
        _ => {}
    }
}
