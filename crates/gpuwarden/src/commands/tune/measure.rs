//! `tune measure`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use gpuwarden_detect::Inspector;
use gpuwarden_probe::Feed;
use gpuwarden_trace::{GpuStream, Sample, Signal};
use gpuwarden_tune::{EnergyCheck, EnergyMeter, Measurement, PhaseProfiler, Reading, Setting};
use serde::Serialize;

use super::files;
use super::import::{self, ImportFlags, Imported};
use super::sweeper::{SweepFlags, Sweeper};
use super::watch::{self, Watch};
use crate::flags::FeedFlags;
use crate::output::{self, BOLD, DIM};

/// A phase that has lasted this long gets a burst, which times its steps.
const STEADY_S: u32 = 3;
const BURST: Duration = Duration::from_secs(2);
/// A sweep waits for a phase's burst until the phase has lasted this long.
const BURST_OVER_S: u32 = 9;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An Nsight Compute CSV or a PyTorch profiler trace, for a row per kernel in place of per
    /// phase. It is read once any command has ended
    #[arg(conflicts_with = "set_clocks")]
    profile: Option<PathBuf>,
    /// Write the phases or kernels here, as a sweep for `tune plan`
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the order of one pass here
    #[arg(long, value_name = "FILE")]
    sequence: Option<PathBuf>,
    /// Replace those files if they exist
    #[arg(long)]
    force: bool,
    /// The program's name in the sweep
    #[arg(long, value_name = "NAME", default_value = "program", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    application: String,
    #[command(flatten)]
    sweep: SweepFlags,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// Measure while this runs, and exit with its status
    #[arg(last = true, required_unless_present_any = ["replay", "profile"], conflicts_with = "replay")]
    command: Vec<OsString>,
    #[command(flatten)]
    import: ImportFlags,
    #[command(flatten)]
    feed: FeedFlags,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    watched: Option<Watched>,
    profile: Option<Imported>,
}

#[derive(Serialize)]
struct Watched {
    #[serde(flatten)]
    measurement: Measurement,
    energy_check: Option<EnergyCheck>,
    switch_ms: Option<f64>,
}

struct Session<'a> {
    top: Setting,
    profiler: PhaseProfiler,
    meter: EnergyMeter,
    sweeper: Option<Sweeper<'a>>,
    /// The phases that a burst was asked for. `None` if none is wanted.
    asked: Option<BTreeSet<usize>>,
    bursts: BTreeMap<usize, Inspector>,
    /// How many seconds had readings.
    read_s: u32,
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let inputs = Vec::from_iter(args.feed.replay.iter().chain(&args.profile).map(PathBuf::as_path));
    let outputs = [("--out", args.out.as_deref()), ("--sequence", args.sequence.as_deref())];
    files::check_both_free(outputs, &inputs, args.force)?;
    if args.command.is_empty() && args.feed.replay.is_none() {
        let is_said = args.import.clocks.is_some() && args.import.power.is_some();
        ensure!(is_said || args.out.is_none(), import::UNSAID);
        return deliver(args, None).map(|()| ExitCode::SUCCESS);
    }
    let clocks = watch::clocks(&args.feed, args.sweep.set_clocks)?;
    let top = watch::highest(clocks.as_ref(), &args.feed)?;
    let sweeper = clocks
        .as_ref()
        .filter(|_| args.sweep.set_clocks)
        .map(|clocks| Sweeper::new(clocks, &args.sweep));
    // A burst could take the counters from the command's own profiler.
    let may_profile = args.profile.is_some() && !args.command.is_empty();
    let session = Session {
        top,
        profiler: PhaseProfiler::new(top),
        meter: EnergyMeter::default(),
        sweeper: sweeper.transpose()?,
        asked: (!args.feed.gpu.no_burst && !may_profile).then(BTreeSet::new),
        bursts: BTreeMap::new(),
        read_s: 0,
    };
    let mut watch = Watch::start(&args.feed, &args.command, args.sweep.set_clocks)?;
    let outcome = session.run(&mut watch).and_then(|watched| deliver(args, Some((top, watched))));
    watch.finish(outcome)
}

impl Session<'_> {
    fn run(mut self, watch: &mut Watch) -> anyhow::Result<Watched> {
        watch.follow(|feed, samples| self.take(feed, samples))?;
        let switch_ms = self.sweeper.map(Sweeper::finish).transpose()?.flatten();
        ensure!(self.read_s > 0, watch::UNREAD);
        for (phase, burst) in self.bursts {
            let rate = burst.finish(None).pop().and_then(|found| found.anatomy?.steps_per_second);
            rate.into_iter().for_each(|rate| self.profiler.set_step(phase, 1e3 / rate));
        }
        Ok(Watched {
            measurement: self.profiler.finish()?,
            energy_check: self.meter.check(),
            switch_ms,
        })
    }

    fn take(&mut self, feed: &Feed, samples: &[Sample]) -> anyhow::Result<()> {
        if let Some((phase, _)) = self.profiler.present().filter(|_| self.asked.is_some()) {
            let fast = samples.iter().filter(|sample| sample.get(Signal::HwSmActive).is_some());
            fast.for_each(|sample| {
                self.bursts
                    .entry(phase)
                    .or_insert(Inspector::new(Some(1)))
                    .push(&GpuStream::default(), sample)
            });
        }
        samples.iter().for_each(|sample| self.meter.push(sample));
        let Some(reading) = Reading::of(samples, self.top) else { return Ok(()) };
        let setting = self.sweeper.as_ref().map_or(Some(self.top), Sweeper::setting);
        self.profiler.push(&reading, setting);
        self.read_s += 1;
        let Some((phase, seconds)) = self.profiler.present() else { return Ok(()) };
        let mut holds = false;
        // A step is timed at the highest clocks.
        if let Some(asked) = self.asked.as_mut().filter(|_| setting == Some(self.top)) {
            if seconds >= STEADY_S && asked.insert(phase) {
                feed.cards().iter().for_each(|card| _ = feed.request_burst(card, BURST));
            }
            holds = seconds < BURST_OVER_S
                && (asked.is_empty() || asked.contains(&phase))
                && !self.bursts.contains_key(&phase);
        }
        self.sweeper.as_mut().filter(|_| !holds).map_or(Ok(()), Sweeper::advance)
    }
}

fn deliver(args: &Args, watched: Option<(Setting, Watched)>) -> anyhow::Result<()> {
    let at_top =
        watched.as_ref().and_then(|(top, seen)| Some((*top, seen.measurement.power_w(*top)?)));
    let profile = args.profile.as_ref().map(|path| args.import.read(path, &args.feed, at_top));
    let report = Report { watched: watched.map(|(_, seen)| seen), profile: profile.transpose()? };
    let (sweep, sequence) = match (&report.profile, &report.watched) {
        (Some(profile), _) => (profile.sweep_csv(&args.application), profile.pass.sequence_csv()),
        (None, Some(Watched { measurement, .. })) => (
            measurement.sweep_csv(&args.application).map_err(Into::into),
            measurement.sequence_csv(),
        ),
        (None, None) => bail!("give a command, a profile or --replay"),
    };
    for (path, bytes) in [(&args.out, sweep), (&args.sequence, sequence.map_err(Into::into))] {
        if let Some(path) = path {
            files::write(path, &bytes?, args.force)?;
            output::note(format_args!("Wrote {}.", path.display()));
        }
    }
    if args.json {
        return Ok(output::json(&report)?);
    }
    let mut text = report.watched.as_ref().map(describe).transpose()?.unwrap_or_default();
    if let Some(profile) = &report.profile {
        text.extend(report.watched.is_some().then_some('\n'));
        profile.describe(&mut text)?;
    }
    Ok(output::print(&text)?)
}

fn describe(report: &Watched) -> Result<String, std::fmt::Error> {
    let mut text = format!(
        "{BOLD}phase     core MHz  memory MHz  of one     time ms  power W   energy J  busiest unit{BOLD:#}\n"
    );
    for row in &report.measurement.phases {
        let (Setting { core_mhz, mem_mhz }, each) =
            (row.setting, if row.is_step { "step" } else { "visit" });
        write!(text, "{:<10}{core_mhz:>8}{mem_mhz:>12}  {each:<6}", row.kernel)?;
        write!(text, "{:>12.2}{:>9.0}{:>11.2}", row.time_ms, row.power_w, row.energy_j)?;
        let busiest = row.counters.iter().max_by(|a, b| a.1.total_cmp(b.1));
        let busiest = busiest
            .map(|(unit, pct)| format!("{} {pct:.0}%", unit.trim_end_matches("_active_pct")));
        writeln!(text, "  {}", busiest.unwrap_or_default())?;
    }
    let pass =
        report.measurement.sequence.iter().map(|(phase, times)| format!("{times} x {phase}"));
    writeln!(text, "\nOne pass is {}.", Vec::from_iter(pass).join(", "))?;
    if let Some(ms) = report.switch_ms {
        writeln!(text, "The card reported new clocks {ms:.0} ms after they were set.")?;
    }
    if let Some(EnergyCheck { seconds, measured_j, counter_j, difference_pct, .. }) =
        report.energy_check
    {
        writeln!(
            text,
            "{DIM}Over {seconds:.0} s this measured {measured_j:.0} J, and the driver counted {counter_j:.0} J ({difference_pct:+.1}%).{DIM:#}"
        )?;
    }
    Ok(text)
}
