//! `tune plan`.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, bail};
use gpuwarden_tune::{self as tune, Frontier, Granularity, Model, Plan, Request, Sequence};
use serde::Serialize;

use super::files;
use super::flags::{self, Policy};
use crate::output::{self, BOLD, DIM, count, plain};
use crate::show::fit_ends;

const SHOWN_STRETCHES: usize = 30;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Goal {
    /// The least energy within --slowdown
    Energy,
    /// The least time with every kernel under --power-cap
    PowerCap,
    /// The least energy-delay product
    Edp,
    /// The least time
    Speed,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A measured sweep, or only the kernels' rows at the highest clocks
    sweep: PathBuf,
    /// Predict the other clocks with this model from `tune fit` [default: the measured rows, or
    /// if there are none at other clocks, the built-in prior]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The order of one pass, as a CSV of kernel and launches [default: each kernel once]
    #[arg(long, value_name = "FILE")]
    sequence: Option<PathBuf>,
    /// Only this application's kernels
    #[arg(long, value_name = "NAME")]
    application: Option<String>,
    /// What the plan is best at [default: energy, or power-cap with --power-cap]
    #[arg(long, value_enum)]
    goal: Option<Goal>,
    /// How much longer than at the highest clocks a pass may take [default: 5]
    #[arg(long, value_name = "PERCENT", value_parser = flags::percent)]
    slowdown: Option<f64>,
    /// The most that any kernel may draw
    #[arg(long, value_name = "WATTS", value_parser = flags::watts, conflicts_with = "slowdown")]
    power_cap: Option<f64>,
    /// How far to trust the model
    #[arg(long, value_enum, default_value = "conservative")]
    policy: Policy,
    /// One setting per kernel, per N kernels, per time window such as 100ms, or for all
    #[arg(long, value_name = "kernel|N|TIME|all", default_value = "kernel", value_parser = flags::granularity)]
    granularity: Granularity,
    /// How long a change of clocks stalls the card
    #[arg(long, value_name = "TIME", default_value = "50ms", value_parser = flags::milliseconds)]
    switch_latency: f64,
    /// Write the plan to this file
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Draw the time-energy frontier in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Replace those files if they exist
    #[arg(long)]
    force: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    fn request(&self) -> anyhow::Result<Request> {
        let goal = match (self.goal, self.slowdown, self.power_cap) {
            (None | Some(Goal::Energy), slowdown, None) => {
                tune::Goal::Energy { slowdown_pct: slowdown.unwrap_or(5.0) }
            }
            (None | Some(Goal::PowerCap), _, Some(power_w)) => tune::Goal::PowerCap { power_w },
            (Some(Goal::Edp), None, None) => tune::Goal::EnergyDelay,
            (Some(Goal::Speed), None, None) => tune::Goal::Speed,
            (Some(Goal::PowerCap), _, None) => bail!("--goal power-cap needs --power-cap WATTS"),
            (_, _, Some(_)) => bail!("--power-cap goes with --goal power-cap only"),
            (_, Some(_), _) => bail!("--slowdown goes with --goal energy only"),
        };
        let mut request = Request::new(goal, self.switch_latency);
        request.policy = self.policy.into();
        request.granularity = self.granularity;
        Ok(request)
    }

    fn check_outputs(&self) -> anyhow::Result<()> {
        let inputs = [&self.sweep].into_iter().chain(&self.model).chain(&self.sequence);
        let inputs = Vec::from_iter(inputs.map(PathBuf::as_path));
        let outputs = [("--out", self.out.as_deref()), ("--plot", self.plot.as_deref())];
        files::check_both_free(outputs, &inputs, self.force)
    }

    fn sequence(&self) -> anyhow::Result<Sequence> {
        let sweep = files::sweep(&self.sweep)?;
        let model = self.model.as_ref().map(|path| files::read(path, Model::from_bytes));
        let (model, name) = (model.transpose()?, || self.sweep.display().to_string());
        let mut sequence = Sequence::of(&sweep, model.as_ref()).with_context(name)?;
        if sequence.settings() == 1 {
            output::note(format_args!(
                "{} holds one setting only, so this plan rests on other cards' sweeps, and spends its budget as if every kernel slowed with the clock. `tune measure --set-clocks` sweeps this card.",
                name()
            ));
            sequence = Sequence::by_prior(&sweep)?;
        }
        if let Some(application) = &self.application {
            sequence = sequence.only(application).with_context(name)?;
        }
        match &self.sequence {
            Some(path) => files::read(path, |csv| sequence.ordered(csv)),
            None => Ok(sequence),
        }
    }
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Report {
        #[serde(flatten)]
        plan: Plan,
        frontier: Option<Frontier>,
    }
    let request = args.request()?;
    args.check_outputs()?;
    let sequence = args.sequence()?;
    let progress = output::spinner("Planning");
    let plan = sequence.plan(&request)?;
    let frontier = args.plot.as_ref().map(|_| sequence.frontier(&plan)).transpose()?;
    drop(progress);
    if let Some(path) = &args.out {
        files::write(path, &plan.to_bytes()?, args.force)?;
    }
    if let Some((path, frontier)) = args.plot.as_ref().zip(frontier.as_ref()) {
        files::write(path, frontier.svg().as_bytes(), args.force)?;
    }
    if args.json {
        return Ok(output::json(&Report { plan, frontier })?);
    }
    output::print(&describe(&plan)?)?;
    for path in args.out.iter().chain(&args.plot) {
        output::note(format_args!("Wrote {}.", path.display()));
    }
    Ok(())
}

fn describe(plan: &Plan) -> Result<String, std::fmt::Error> {
    let mut text = format!("{BOLD}core MHz  memory MHz  kernels{BOLD:#}\n");
    let stretches = Vec::from_iter(plan.steps.chunk_by(|a, b| a.setting == b.setting));
    for steps in stretches.iter().take(SHOWN_STRETCHES) {
        let (setting, name) = (steps[0].setting, fit_ends(&plain(&steps[0].kernel), 44));
        write!(text, "{:>8}  {:>10}  {}", setting.core_mhz, setting.mem_mhz, name.trim_end())?;
        match steps.len() - 1 {
            0 => writeln!(text)?,
            more => writeln!(text, " and the next {more}")?,
        }
    }
    if stretches.len() > SHOWN_STRETCHES {
        writeln!(text, "and {} more; --json lists them all", stretches.len() - SHOWN_STRETCHES)?;
    }
    writeln!(text, "\n{BOLD}one pass             time ms      energy J{BOLD:#}")?;
    for (name, outcome) in [("highest clocks", plan.default), ("this plan", plan.planned)] {
        writeln!(text, "{name:<14}{:>14.3}{:>14.3}", outcome.time_ms, outcome.energy_j)?;
    }
    let (planned, switches) = (plan.planned, plan.switches);
    writeln!(
        text,
        "\nIt saves {:.1}% of the energy for {:+.1}% time, with {switches} {} of {} ms in a pass of {}.",
        planned.saving_pct,
        planned.slowdown_pct,
        if switches == 1 { "switch" } else { "switches" },
        plan.request.switch_ms,
        count(plan.steps.len(), "kernel"),
    )?;
    if let Some(pct) = plan.slowdown_bound_pct {
        writeln!(text, "The upper bound on its time is {pct:+.1}%.")?;
    }
    let basis =
        if plan.predicted { "Predicted, and not measured" } else { "Replayed from the sweep" };
    writeln!(text, "{DIM}{basis}. No clock was changed.{DIM:#}")?;
    Ok(text)
}
