//! The two halves of `watch`: the sampler, which is a process of its own, and the block's audit.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::parent_id;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use gpuwarden::embed::{self, Settings, Sink};
use gpuwarden_audit::{Audit, Fleet, Log, Meter, Prices};
use gpuwarden_monitor::{Flow, Monitor, follow};
use gpuwarden_probe::{EnergyCounters, Event, Feed};
use gpuwarden_trace::write::Recorder;
use gpuwarden_trace::{GpuStream, Metadata, Process, ProcessSpan, Sample};
use serde::Serialize;

#[derive(Serialize)]
struct Sampled {
    /// By the driver's counters. `None` unless every card has one.
    energy_j: Option<f64>,
    warnings: BTreeSet<String>,
}

/// Records the GPUs to `out`, with the bursts that settle their verdicts.
///
/// It writes an empty line to stdout once it has begun, and ends at the first byte on stdin. The
/// job's forks keep that pipe open, so it also ends when its parent has gone.
pub(crate) fn sample(flags: &[OsString], out: &Path) -> anyhow::Result<()> {
    let (settings, parent) = (Settings::parse(flags)?, parent_id());
    let counters = EnergyCounters::open(&settings.probe)?;
    let mut feed = Feed::live(&settings.probe)?;
    let mut recorder = Recorder::create(out, feed.header())?;
    let mut monitor = Monitor::new(&settings.model, feed.cards(), settings.bursts);
    let (sender, metered) = mpsc::channel();
    let start_j = counters.read_j();
    writeln!(io::stdout())?;
    // A thread reads the counters at once, however long the loop is busy with a burst.
    thread::Builder::new().spawn(move || {
        _ = io::stdin().read(&mut [0]);
        sender.send(used_j(&start_j, &counters.read_j()))
    })?;

    let (mut energy_j, mut warnings) = (None, BTreeSet::new());
    follow(&mut feed, |feed, event, now| {
        if let Some(event) = &event {
            event.annotate(recorder.metadata());
            if let Some((track, samples)) = event.samples() {
                samples.iter().try_for_each(|sample| recorder.push(&track.gpu, sample))?;
            }
            warnings.extend(warning(event));
        }
        recorder.checkpoint()?;
        energy_j = energy_j.or(metered.try_recv().ok());
        let is_over = energy_j.is_some() || parent_id() != parent;
        if !is_over {
            monitor.step(feed, event, now);
        }
        anyhow::Ok(Flow::stop_if(is_over))
    })?;
    recorder.finish()?;
    Ok(embed::report(&Sampled { energy_j: energy_j.flatten(), warnings })?)
}

/// A card always draws power, so a counter that has not risen is stuck, reset, or yet to be updated.
fn used_j(start_j: &[Option<f64>], end_j: &[Option<f64>]) -> Option<f64> {
    let each = start_j.iter().zip(end_j).map(|(&start, &end)| Some(end? - start?));
    each.map(|used_j| used_j.filter(|&used_j| used_j > 0.0)).sum()
}

fn warning(event: &Event) -> Option<String> {
    let gpu = event.track().and_then(|track| track.gpu.index).unwrap_or_default();
    match event {
        Event::Burst { samples: Err(problem), .. } => Some(format!("no counter burst: {problem}")),
        Event::Gap { gap, .. } => Some(format!("GPU {gpu} has a gap: {}", gap.cause)),
        Event::Warning(warning) => Some(warning.clone()),
        _ => None,
    }
}

/// Audits a log as the work of one job. `audit` has findings only for the jobs that a scheduler or
/// a container names, and a watched block needs neither.
pub(crate) fn audit(flags: &[OsString], arguments: &[OsString]) -> anyhow::Result<()> {
    let model = Settings::parse(flags)?.model;
    let sink = || OneJob { meter: Meter::new(&model), spans: BTreeMap::new() };
    let fleet = Fleet::joined(embed::read_all(arguments, sink)?);
    Ok(embed::report(&Audit::of(fleet, None, Prices::default()))?)
}

struct OneJob<'m> {
    meter: Meter<'m>,
    /// By track, a process that stands for the job through all of its readings.
    spans: BTreeMap<usize, ProcessSpan>,
}

impl Sink for OneJob<'_> {
    type Gpu = Log;

    fn begin(&mut self, metadata: &Metadata) {
        self.meter.begin(metadata);
    }

    fn push(&mut self, track: &GpuStream, sample: &Sample) {
        self.meter.push(track, sample);
        let span = self.spans.entry(track.number).or_insert_with(|| ProcessSpan {
            gpu_uuid: track.gpu.uuid.clone(),
            start_ns: sample.time_ns,
            end_ns: sample.time_ns,
            process: Process {
                container: Some("watch".to_owned()),
                mig_instance: track.gpu.mig_instance,
                ..Process::default()
            },
        });
        span.start_ns = span.start_ns.min(sample.time_ns);
        span.end_ns = span.end_ns.max(sample.time_ns);
    }

    fn finish(self, source: &str, metadata: &Metadata) -> Vec<Log> {
        let mut metadata = metadata.clone();
        metadata.processes = self.spans.into_values().collect();
        self.meter.finish(source, &metadata)
    }
}
