//! `tune apply`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use gpuwarden_probe::{Lease, Problem};
use gpuwarden_tune::{Decision, Governor, Knob, Plan, PowerLimit, Reading, Setting, Tally};
use serde::Serialize;

use super::watch::{self, WatchedCommand};
use super::{files, flags};
use crate::flags::FeedFlags;
use crate::output::{self, count};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("mode").required(true))]
pub(crate) struct Args {
    /// A plan from `tune plan` [default: search for each phase's setting]
    plan: Option<PathBuf>,
    /// Without a plan, how much longer the program may take [default: 5]
    #[arg(long, value_name = "PERCENT", value_parser = flags::percent, conflicts_with = "plan")]
    slowdown: Option<f64>,
    /// The sweep from `tune measure`, whose counters tell the plan's phases apart
    #[arg(long, value_name = "FILE", requires = "plan")]
    runs: Option<PathBuf>,
    /// Change the card's clocks, which needs root
    #[arg(long, group = "mode", conflicts_with = "replay")]
    set_clocks: bool,
    /// Search for a lower power limit, which changes the card and needs root
    #[arg(long, group = "mode", conflicts_with_all = ["replay", "plan"])]
    set_power_limit: bool,
    /// Say what the plan would set, and change nothing
    #[arg(long, group = "mode", requires = "plan")]
    dry_run: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// Follow the plan while this runs, and exit with its status
    #[arg(last = true, required_unless_present = "replay", conflicts_with = "replay")]
    command: Vec<OsString>,
    #[command(flatten)]
    feed: FeedFlags,
}

#[derive(Serialize)]
struct ApplyReport<K> {
    dry_run: bool,
    #[serde(flatten)]
    tally: Tally,
    decisions: Vec<Decision<K>>,
}

/// A knob, with how it is set and spoken of.
trait Settable: Knob {
    const NAME: &str;

    fn set(self, lease: &mut Lease) -> Result<(), Problem>;
}

impl Settable for Setting {
    const NAME: &str = "clocks";

    fn set(self, lease: &mut Lease) -> Result<(), Problem> {
        lease.lock(watch::pair(self))
    }
}

impl Settable for PowerLimit {
    const NAME: &str = "power limit";

    fn set(self, lease: &mut Lease) -> Result<(), Problem> {
        lease.limit_power(self.power_limit_w)
    }
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let plan = args.plan.as_deref().map(|path| files::read(path, Plan::from_bytes)).transpose()?;
    let runs = args.runs.as_deref().map(files::sweep).transpose()?;
    let clocks = watch::clocks(&args.feed, !args.dry_run)?;
    let (top, mut candidates) = (watch::highest(clocks.as_ref(), &args.feed)?, Vec::new());
    let slowdown_pct = args.slowdown.unwrap_or(5.0);
    if let Some(clocks) = clocks.as_ref().filter(|_| args.set_power_limit) {
        // The lease comes first, since it undoes a limit that a killed run left.
        let lease = clocks.lease_power_limit()?;
        let [own_w, least_w] = clocks.power_limits_w()?;
        let limits = PowerLimit::below(own_w, least_w);
        ensure!(
            !limits.is_empty(),
            "this card's power limit is {own_w} W, and can go no lower than {least_w} W."
        );
        return follow(args, Governor::searching(slowdown_pct, limits), Some(lease), top);
    }
    if let Some(clocks) = &clocks {
        let supported = watch::supported(clocks)?;
        if let Some((path, plan)) = args.plan.as_ref().zip(plan.as_ref()) {
            let checked = plan.steps.iter().try_for_each(|step| supported.check(step.setting));
            checked.with_context(|| path.display().to_string())?;
        }
        candidates = supported.candidates(top.mem_mhz);
    }
    let governor = match &plan {
        Some(plan) => Governor::new(plan, runs.as_ref(), candidates)?,
        None => Governor::searching(slowdown_pct, candidates),
    };
    let lease = clocks.as_ref().filter(|_| args.set_clocks).map(|clocks| clocks.lease());
    follow(args, governor, lease.transpose()?, top)
}

fn follow<K: Settable>(
    args: &Args,
    governor: Governor<K>,
    lease: Option<Lease>,
    top: Setting,
) -> anyhow::Result<ExitCode> {
    let mut watch = WatchedCommand::start(&args.feed, &args.command, lease.is_some())?;
    let outcome = govern(&mut watch, governor, lease, top).and_then(|report| match args.json {
        true => Ok(output::json(&report)?),
        false => Ok(output::print(&describe(&report, args.plan.is_some()))?),
    });
    watch.finish(outcome)
}

/// However this ends, the lease ends with it.
fn govern<K: Settable>(
    watch: &mut WatchedCommand,
    mut governor: Governor<K>,
    mut lease: Option<Lease>,
    top: Setting,
) -> anyhow::Result<ApplyReport<K>> {
    let (mut decisions, mut was_read) = (Vec::new(), false);
    watch.follow(|_, _, samples| {
        let Some(reading) = Reading::of(samples, top) else { return Ok(()) };
        was_read = true;
        let decision =
            if lease.is_some() { governor.observe(&reading) } else { governor.foresee(&reading) };
        let Some(decision) = decision else { return Ok(()) };
        match (&mut lease, decision.setting) {
            (Some(lease), Some(setting)) => setting.set(lease)?,
            (Some(lease), None) => lease.release()?,
            (None, _) => {}
        }
        let value = decision
            .setting
            .map_or(format!("the card's own {}", K::NAME), |setting| setting.to_string());
        let verb = if lease.is_some() { "set" } else { "would set" };
        output::note(format_args!("{}: {verb} {value} ({}).", decision.phase, decision.reason));
        decisions.push(decision);
        Ok(())
    })?;
    lease.as_mut().map(Lease::release).transpose()?;
    ensure!(was_read, watch::UNREAD);
    Ok(ApplyReport { dry_run: lease.is_none(), tally: governor.tally(), decisions })
}

fn describe<K: Settable>(report: &ApplyReport<K>, has_plan: bool) -> String {
    let Tally { measured_s, slowdown_pct, saving_pct, back_offs, new_phases, .. } = report.tally;
    let knob = K::NAME;
    let outcome = match slowdown_pct.zip(saving_pct) {
        _ if report.dry_run => "No clock was changed.".to_owned(),
        Some((slowdown, saving)) => format!(
            "Over {measured_s} s, it saved {saving:.1}% of the energy for {slowdown:+.1}% time. The card has its own {knob} again."
        ),
        None => {
            format!("No phase ran for long enough to be measured. The card has its own {knob}.")
        }
    };
    format!(
        "{} of {knob}, {}, and {}{}.\n{outcome}\n",
        count(report.decisions.len(), "change"),
        count(back_offs, "back-off"),
        count(new_phases, "phase"),
        if has_plan { " that the plan lacks" } else { "" },
    )
}
