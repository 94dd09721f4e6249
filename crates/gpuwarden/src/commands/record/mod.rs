//! `record`: telemetry to disk, for a time or around a command.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::bail;
use gpuwarden_monitor::{Flow, PeriodicBursts, follow};
use gpuwarden_probe::{Event, Feed, Problem};
use gpuwarden_trace::read;
use gpuwarden_trace::write::{self, Recorder};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::disk;
use crate::flags::{FeedFlags, burst_length, duration};
use crate::interrupt::Interrupt;
use crate::job::Job;
use crate::output::{self, count};

const FASTEST: Duration = Duration::from_millis(10);
const SLOWEST: Duration = Duration::from_secs(1);
const DEFAULT_BURST_EVERY: Duration = Duration::from_secs(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// NAME.parquet or NAME.csv for one file; any other name is a folder of segments
    #[arg(long, short, value_name = "PATH")]
    out: PathBuf,
    /// Delete a recording that has this name
    #[arg(long)]
    force: bool,
    /// What runs on the GPUs. `lab train` learns from the labels that are class names
    #[arg(long, value_name = "LABEL")]
    label: Option<String>,
    /// The architecture or algorithm, so that `lab train` can hold its runs out together
    #[arg(long, value_name = "NAME")]
    family: Option<String>,
    /// Stop after this time (30, 5m, 2h) [default: at Ctrl-C, or when COMMAND ends]
    #[arg(long, short, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Samples a second, from 1 to 100. At 1, bursts are taken only with --burst-every
    #[arg(long, value_name = "HZ", value_parser = period, conflicts_with_all = ["interval", "replay"])]
    rate: Option<Duration>,
    /// The length of a counter burst
    #[arg(long, value_name = "TIME", value_parser = burst_length, default_value = "2s")]
    burst: Duration,
    /// The mean time between a GPU's bursts, which come at random [default: 100s]
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "no_burst")]
    burst_every: Option<Duration>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// Record while this runs, and exit with its status
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    feed: FeedFlags,
}

fn period(text: &str) -> Result<Duration, String> {
    let hz = text.parse().ok().filter(|hz: &f64| (1.0..=100.0).contains(hz));
    hz.map(|hz| Duration::from_secs_f64(1.0 / hz)).ok_or_else(|| "give 1 to 100".to_owned())
}

#[derive(Default, Serialize)]
struct RecordReport {
    out: String,
    gpus: usize,
    samples: usize,
    bursts: usize,
    seconds: f64,
    warnings: BTreeSet<String>,
}

struct Session<'a> {
    recorder: Recorder,
    bursts: Option<PeriodicBursts>,
    report: &'a mut RecordReport,
    progress: ProgressBar,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let interval = args.rate.or(args.feed.log.interval).filter(|_| args.feed.replay.is_none());
    if interval.is_some_and(|interval| !(FASTEST..=SLOWEST).contains(&interval)) {
        bail!("a GPU is sampled every 10ms to 1s. Give --interval within that, or --rate.");
    }
    if args.burst_every.is_some_and(|every| every < args.burst) {
        bail!("--burst-every is shorter than a burst. Lengthen it, or shorten --burst.");
    }
    let interrupt = Interrupt::watch()?;
    let feed = args.feed.open(interval)?;
    let mut header = feed.header();
    header.label = args.label.clone().or(header.label);
    header.family = args.family.clone().or(header.family);
    if args.force {
        let is_input = |input: &PathBuf| disk::real(input).starts_with(disk::real(&args.out));
        if args.feed.replay.as_ref().is_some_and(is_input) {
            bail!("{} is also an input. Choose another name.", args.out.display());
        }
        write::remove(&args.out)?;
    }
    let recorder = match Recorder::create(&args.out, header) {
        Err(write::Error::Exists(path)) if !args.force => {
            bail!("{} already exists. Choose another name, or give --force.", path.display())
        }
        created => created?,
    };
    let mut job = Job::spawn(&args.command)?;
    let every = args.burst_every.or((interval != Some(SLOWEST)).then_some(DEFAULT_BURST_EVERY));
    let bursts = every
        .filter(|_| !args.feed.gpu.no_burst)
        .map(|every| PeriodicBursts::new(&feed, args.burst, every, args.duration, Instant::now()));
    let mut report =
        RecordReport { out: args.out.to_string_lossy().into(), ..RecordReport::default() };
    let progress = match job {
        Some(_) => ProgressBar::hidden(),
        None => {
            output::spinner(format!("Recording to {}. Ctrl-C ends it.", output::plain(&report.out)))
        }
    };
    let session = Session { recorder, bursts, report: &mut report, progress };
    let recorded = session.run(feed, args.duration, &interrupt, job.as_mut());
    match &recorded {
        Ok(()) if args.json => output::json(&report)?,
        Ok(()) => output::note(format_args!(
            "Recorded {} for {} to {}: {}, {}.",
            count(report.gpus, "GPU"),
            output::span(report.seconds),
            report.out,
            count(report.samples, "sample"),
            count(report.bursts, "burst"),
        )),
        Err(error) => output::error(format_args!("{error:#}")),
    }
    // A failed recording is no reason to end somebody's job.
    let status = job.map(|job| job.wait(&interrupt)).transpose()?.unwrap_or(0);
    Ok(ExitCode::from(if status == 0 && recorded.is_err() { crate::ERROR } else { status }))
}

impl Session<'_> {
    fn run(
        mut self,
        mut feed: Feed,
        limit: Option<Duration>,
        interrupt: &Interrupt,
        mut job: Option<&mut Job>,
    ) -> anyhow::Result<()> {
        let started = Instant::now();
        let followed = follow(&mut feed, |feed, event, now| {
            let has_ended = match (job.as_deref_mut(), interrupt.take()) {
                (Some(job), signal) => job.has_ended(signal)?,
                (None, signal) => signal.is_some(),
            };
            self.bursts.iter_mut().for_each(|bursts| bursts.step(feed, event.as_ref(), now));
            let stored = event.map_or(Ok(()), |event| self.store(&event));
            if let Err(error) = stored.and_then(|()| self.recorder.checkpoint()) {
                let out = &self.report.out;
                if read::discover(out.as_ref()).is_err() {
                    bail!("{error}. Nothing was recorded.");
                }
                bail!("{error}. What was recorded until a few seconds ago is kept: {out} opens.");
            }
            Ok(Flow::stop_if(has_ended || limit.is_some_and(|limit| now - started >= limit)))
        });
        self.report.seconds = started.elapsed().as_secs_f64();
        // What a replay gave before it failed is kept.
        if followed.as_ref().err().is_none_or(|error| error.is::<Problem>()) {
            self.recorder.finish()?;
        }
        followed?;
        if self.report.samples == 0 {
            bail!("no GPU could be read, so nothing was recorded. See `gpuwarden doctor`.");
        }
        Ok(())
    }

    fn store(&mut self, event: &Event) -> Result<(), write::Error> {
        event.annotate(self.recorder.metadata());
        if let Some((track, samples)) = event.samples() {
            samples.iter().try_for_each(|sample| self.recorder.push(&track.gpu, sample))?;
            self.report.samples += samples.len();
            self.report.gpus = self.report.gpus.max(track.number + 1);
        }
        let gpu = event.track().and_then(|track| track.gpu.index).unwrap_or_default();
        match event {
            Event::Burst { samples, .. } => match samples {
                Ok(samples) => self.report.bursts += usize::from(!samples.is_empty()),
                Err(problem) => self.warn(format!("no counter burst: {problem}")),
            },
            Event::Gap { gap, .. } => self.warn(format!("GPU {gpu} has a gap: {}", gap.cause)),
            Event::Warning(warning) => self.warn(warning.clone()),
            _ => {}
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        if !self.report.warnings.contains(&warning) {
            self.progress.suspend(|| output::warning(&warning));
            self.report.warnings.insert(warning);
        }
    }
}
