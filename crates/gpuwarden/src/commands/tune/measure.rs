//! `tune measure`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use gpuwarden_probe::Feed;
use gpuwarden_trace::{GpuStream, Sample};
use gpuwarden_tune::{
    Advice, Baseline, EnergyCheck, EnergyMeter, Measurement, Pass, PhaseProfiler, Reading, Setting,
};
use serde::Serialize;

use super::import::{self, ImportFlags, Imported};
use super::steps::{StepTimer, Timed};
use super::sweeper::{SweepFlags, Sweeper};
use super::watch::{self, WatchedCommand};
use super::{advice, files};
use crate::flags::FeedFlags;
use crate::output::{self, BOLD, DIM};

const NO_KERNELS: &str = "no fine burst held a whole iteration, so there are no kernels to write. That \
    takes a card with fine bursts, and a loop of up to about 1,500 launches that runs for 10 s.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An Nsight Compute CSV or a PyTorch profiler trace, for a row per kernel in place of per
    /// phase. It is read once any command has ended
    #[arg(conflicts_with = "set_clocks")]
    profile: Option<PathBuf>,
    /// Write the phases or kernels here, as a sweep for `tune plan`
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the kernels of one step in place of the phases, as a fine burst showed them
    #[arg(long, conflicts_with_all = ["profile", "no_burst", "set_clocks"])]
    kernels: bool,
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
struct MeasureReport {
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
    /// One step of the longest phase that is a loop.
    step: Option<Pass>,
    advice: Option<Advice>,
}

struct Session<'a> {
    top: Setting,
    profiler: PhaseProfiler,
    meter: EnergyMeter,
    sweeper: Option<Sweeper<'a>>,
    /// `None` if no burst is wanted.
    timer: Option<StepTimer>,
    /// All the work at the card's own settings, and each phase's with its seconds.
    baseline: Baseline,
    phases: BTreeMap<usize, (u32, Baseline)>,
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
        timer: (!args.feed.gpu.no_burst && !may_profile).then(|| StepTimer::new(top)),
        baseline: Baseline::default(),
        phases: BTreeMap::new(),
        read_s: 0,
    };
    let mut watch = WatchedCommand::start(&args.feed, &args.command, args.sweep.set_clocks)?;
    let outcome = session.run(&mut watch).and_then(|watched| deliver(args, Some((top, watched))));
    watch.finish(outcome)
}

impl Session<'_> {
    fn run(mut self, watch: &mut WatchedCommand) -> anyhow::Result<Watched> {
        watch.follow(|feed, track, samples| self.take(feed, track, samples))?;
        // A sweep has measured what the advice would guess.
        let advice = Advice::of(&self.baseline, self.top)?.filter(|_| self.sweeper.is_none());
        let switch_ms = self.sweeper.map(Sweeper::finish).transpose()?.flatten();
        ensure!(self.read_s > 0, watch::UNREAD);
        let mut steps = Vec::new();
        for timed in self.timer.map(StepTimer::finish).transpose()?.unwrap_or_default() {
            let Timed { phase, setting, step_ms, launches } = timed;
            self.profiler.set_step_at(phase, setting, step_ms);
            if let Some((seconds, own)) = self.phases.get(&phase).filter(|_| setting == self.top) {
                let seen = launches.zip(own.busy_pct());
                let pass = seen.and_then(|(all, pct)| Pass::of_burst(&all, step_ms * pct / 100.0));
                steps.extend(pass.map(|pass| (*seconds, pass)));
            }
        }
        Ok(Watched {
            measurement: self.profiler.finish()?,
            energy_check: self.meter.check(),
            switch_ms,
            step: steps.into_iter().max_by_key(|(seconds, _)| *seconds).map(|(_, pass)| pass),
            advice,
        })
    }

    fn take(&mut self, feed: &Feed, track: &GpuStream, samples: &[Sample]) -> anyhow::Result<()> {
        if let Some(timer) = &mut self.timer {
            timer.push(track, samples, self.profiler.present().map(|(phase, _)| phase));
        }
        samples.iter().for_each(|sample| self.meter.push(sample));
        let Some(reading) = Reading::of(samples, self.top) else { return Ok(()) };
        let setting = self.sweeper.as_ref().map_or(Some(self.top), Sweeper::setting);
        self.profiler.push(&reading, setting);
        self.read_s += 1;
        let Some((phase, seconds)) = self.profiler.present() else { return Ok(()) };
        // A visit's first second holds some of what came before it.
        if seconds > 1 && setting == Some(self.top) {
            let (watched_s, own) = self.phases.entry(phase).or_default();
            *watched_s += 1;
            for sample in samples {
                own.push(sample);
                self.baseline.push(sample);
            }
        }
        let holds =
            self.timer.as_mut().is_some_and(|timer| timer.tick(feed, phase, seconds, setting));
        self.sweeper.as_mut().filter(|_| !holds).map_or(Ok(()), Sweeper::advance)
    }
}

fn deliver(args: &Args, watched: Option<(Setting, Watched)>) -> anyhow::Result<()> {
    let at_top =
        watched.as_ref().and_then(|(top, seen)| Some((*top, seen.measurement.power_w(*top)?)));
    let profile = args.profile.as_ref().map(|path| args.import.read(path, &args.feed, at_top));
    let report =
        MeasureReport { watched: watched.map(|(_, seen)| seen), profile: profile.transpose()? };
    let (sweep, sequence) = match (&report.profile, &report.watched) {
        (Some(profile), _) => (profile.sweep_csv(&args.application), profile.pass.sequence_csv()),
        (None, Some(Watched { step, .. })) if args.kernels => {
            let (step, (top, power_w)) = step.as_ref().zip(at_top).context(NO_KERNELS)?;
            (
                step.sweep_csv(&args.application, top, power_w).map_err(Into::into),
                step.sequence_csv(),
            )
        }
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
    if let Some(advice) = report.watched.as_ref().and_then(|seen| seen.advice.as_ref()) {
        advice::describe(&mut text, advice)?;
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
    if let Some(step) = &report.step {
        writeln!(text)?;
        import::list_kernels(&mut text, step, "kernel")?;
        writeln!(
            text,
            "\nA fine burst showed {} launches in a step, which take {:.2} ms.",
            step.profiled_launches, step.time_ms
        )?;
    }
    Ok(text)
}
