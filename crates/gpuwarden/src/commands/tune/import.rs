//! `tune measure` on a profiler's output: a row for each kernel.

use std::fmt::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, bail};
use gpuwarden_trace::read::Content;
use gpuwarden_trace::{Gpu, Profile};
use gpuwarden_tune::{Pass, Setting};
use serde::Serialize;

use super::flags;
use crate::flags::{FeedFlags, one_source};
use crate::output::{self, BOLD, DIM, count, plain};
use crate::show::fit_ends;

const SHOWN_KERNELS: usize = 15;
/// A profile whose SM clock lies further than this from that of its rows gets a warning.
const CLOCK_SLACK: f64 = 0.1;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading a profile")]
pub(super) struct ImportFlags {
    /// The clocks that it was taken at [default: the highest of the card that is watched]
    #[arg(long, value_name = "CORE,MEMORY", value_parser = flags::clocks, requires = "profile")]
    pub(super) clocks: Option<Setting>,
    /// The program's mean power [default: as measured while the command runs]
    #[arg(long, value_name = "WATTS", value_parser = flags::watts, requires = "profile")]
    pub(super) power: Option<f64>,
    /// Take all its launches as one pass, and look for no loop
    #[arg(long, requires = "profile")]
    whole: bool,
}

#[derive(Serialize)]
pub(super) struct Imported {
    core_mhz: Option<u32>,
    mem_mhz: Option<u32>,
    power_w: Option<f64>,
    /// Of one pass's kernels.
    energy_j: Option<f64>,
    #[serde(flatten)]
    pub(super) pass: Pass,
}

impl ImportFlags {
    /// `watched` holds the highest clocks and the power at them, if a card or a log was watched.
    pub(super) fn read(
        &self,
        path: &Path,
        feed: &FeedFlags,
        watched: Option<(Setting, f64)>,
    ) -> anyhow::Result<Imported> {
        // CUDA and NVML may number the cards differently, so a live `--gpu` says nothing of these.
        let launches = busiest(path, Some(feed).filter(|_| watched.is_none()))?.kernels;
        let pass = if self.whole { Pass::whole(&launches) } else { Pass::recurring(&launches) };
        let pass = pass.with_context(|| path.display().to_string())?;
        let setting = self.clocks.or(watched.map(|(top, _)| top));
        let power_w = self.power.or(watched.map(|(_, power_w)| power_w));
        if let Some((seen, Setting { core_mhz, .. })) = pass.profiled_core_mhz.zip(setting)
            && (seen / f64::from(core_mhz) - 1.0).abs() > CLOCK_SLACK
        {
            output::warning(format_args!(
                "the profile's kernels ran at {seen:.0} MHz, and their rows say {core_mhz}. Unless \
                 it is given --clock-control none, ncu holds the clocks down."
            ));
        }
        Ok(Imported {
            core_mhz: setting.map(|setting| setting.core_mhz),
            mem_mhz: setting.map(|setting| setting.mem_mhz),
            power_w,
            energy_j: power_w.map(|power_w| power_w * pass.time_ms / 1e3),
            pass,
        })
    }
}

/// The process and GPU with the most launches, of those that `--gpu` lets in.
fn busiest(path: &Path, feed: Option<&FeedFlags>) -> anyhow::Result<Profile> {
    let name = path.display();
    let content =
        one_source(path)?.read_any(&Default::default(), &mut |_, _| ControlFlow::Break(()));
    let mut found = match content {
        Ok(Content::Kernels(found)) => found,
        Ok(Content::Samples(_)) => bail!("{name} is a log and not a profile. Give it to --replay."),
        Err(error) if error.is_unrecognised() => {
            return Err(error).context("not an Nsight Compute CSV or a PyTorch profiler trace");
        }
        Err(error) => return Err(error.into()),
    };
    found.warnings.iter().for_each(output::warning);
    found.profiles.retain(|profile| {
        feed.is_none_or(|feed| feed.gpu.selects(&Gpu { index: profile.index, ..Gpu::default() }))
    });
    let others = found.profiles.len().saturating_sub(1);
    let profile = found.profiles.into_iter().rev().max_by_key(|profile| profile.kernels.len());
    let profile = profile.with_context(|| format!("{name}: no such GPU."))?;
    if others > 0 {
        let gpu = profile.index.map(|index| format!(", on GPU {index},")).unwrap_or_default();
        output::warning(format_args!(
            "{name} holds several GPUs or processes. The one with the most launches{gpu} is taken."
        ));
    }
    Ok(profile)
}

impl Imported {
    pub(super) fn sweep_csv(&self, application: &str) -> anyhow::Result<Vec<u8>> {
        let ((core_mhz, mem_mhz), power_w) =
            self.core_mhz.zip(self.mem_mhz).zip(self.power_w).context(UNSAID)?;
        Ok(self.pass.sweep_csv(application, Setting { core_mhz, mem_mhz }, power_w)?)
    }

    pub(super) fn describe(&self, text: &mut String) -> fmt::Result {
        let pass = &self.pass;
        list_kernels(text, pass, "kernel, grid and block")?;
        let kernels = &pass.kernels;
        let launches: u32 = kernels.iter().map(|row| row.launches).sum();
        let (plural, kinds) =
            (if launches == 1 { "" } else { "es" }, count(kernels.len(), "kernel"));
        write!(text, "\nOne pass is {launches} launch{plural} of {kinds}: {:.3} ms", pass.time_ms)?;
        match self.energy_j.zip(self.power_w) {
            Some((joules, watts)) => writeln!(text, ", or {joules:.3} J at a mean {watts:.0} W.")?,
            None => writeln!(text, ". A profile holds no power, so its energy is not known.")?,
        }
        match (pass.passes, pass.covered_pct) {
            (1, _) => writeln!(text, "{DIM}That is the whole profile, taken as one pass.{DIM:#}"),
            (passes, pct) => writeln!(
                text,
                "{DIM}It recurs {passes} times, over {pct:.0}% of the profile's kernel time.{DIM:#}"
            ),
        }
    }
}

/// The kernels that take most of a pass.
pub(super) fn list_kernels(text: &mut String, pass: &Pass, heading: &str) -> fmt::Result {
    let mut kernels = Vec::from_iter(&pass.kernels);
    kernels.sort_by(|a, b| b.pass_ms().total_cmp(&a.pass_ms()));
    writeln!(text, "{BOLD}of a pass  launches     ms each  {heading}{BOLD:#}")?;
    for row in kernels.iter().take(SHOWN_KERNELS) {
        let name = fit_ends(&plain(row.kernel.trim_start_matches("void ")), 66);
        let share_pct = 100.0 * row.pass_ms() / pass.time_ms;
        write!(text, "{share_pct:>8.1}%{:>10}{:>12.4}", row.launches, row.time_ms)?;
        writeln!(text, "  {}", name.trim_end())?;
    }
    if kernels.len() > SHOWN_KERNELS {
        writeln!(text, "and {} more; --json lists them all", kernels.len() - SHOWN_KERNELS)?;
    }
    Ok(())
}

pub(super) const UNSAID: &str = "a sweep's rows need the clocks and the power, which a profile \
    does not hold. Put the program after `--` to measure them, give a log of it to --replay, or \
    give --clocks and --power.";
