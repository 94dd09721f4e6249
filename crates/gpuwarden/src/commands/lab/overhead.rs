//! `lab overhead`.

use std::fmt::Write;
use std::process::ExitCode;
use std::slice;

use gpuwarden_lab::Overhead;
use gpuwarden_trace::Tier;
use serde_json::json;

use super::recorder::RecorderArgs;
use crate::output::{self, BOLD};

const TIERS: [Tier; 3] = [Tier::Basic, Tier::Profiling, Tier::Burst];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    recorder: RecorderArgs,
    /// The planned runs whose workloads to time. Their steps must be under 300ms
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    /// The estimates to take for each, at about 3s apiece
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    blocks: u16,
}

pub(super) fn run(Args { recorder, runs, blocks }: &Args) -> anyhow::Result<ExitCode> {
    let spinner = output::spinner("Timing steps under each tier");
    let all = Overhead::measure(&recorder.corpus, runs, usize::from(*blocks), &recorder.options())?;
    drop(spinner);
    if recorder.json {
        output::json(&json!({"overheads": all}))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut text = format!("{BOLD}{:<34} TIER       SLOWDOWN  95% INTERVAL{BOLD:#}\n", "RUN");
    for (own, tier) in all.iter().flat_map(|own| TIERS.map(|tier| (own, tier))) {
        let Some(slowdown) = Overhead::slowdown(slice::from_ref(own), tier) else { continue };
        let interval = slowdown.interval_pct.map(|[low, high]| format!("{low:.2} to {high:.2}"));
        let (name, pct, interval) = (tier.name(), slowdown.pct, interval.unwrap_or("-".into()));
        writeln!(text, "{:<34} {name:<10} {pct:>7.2}%  {interval}", own.run)?;
    }
    output::print(&text)?;
    Ok(ExitCode::SUCCESS)
}
