//! Takes one run from its start to its recording.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuwarden_monitor::{Flow, follow_every};
use gpuwarden_probe::{Event, Feed};
use gpuwarden_trace::write::Writer;
use gpuwarden_trace::{GpuStream, Metadata, Sample, Signal, Tier, now_ns};

use crate::catalogue::Workload;
use crate::error::Error;
use crate::options::CollectOptions;
use crate::plan::{Plan, Run};
use crate::server::{Answer, Ended, Server};

const POLL: Duration = Duration::from_millis(20);
/// Phase logging starts this long before the burst, so that it covers all of it.
const MARK_LEAD: Duration = Duration::from_millis(500);
const TRIAL_BURST: Duration = Duration::from_millis(100);
/// How much longer than its own length a burst may take, with set-up and decoding.
const BURST_GRACE: Duration = Duration::from_secs(30);
const READING_TIMEOUT: Duration = Duration::from_secs(5);
/// The most runs that warm up side by side.
const MAX_GROUP: usize = 14;
/// The share of the card's memory that they may ask for.
const GROUP_MEMORY_SHARE: f64 = 0.95;

/// The selected GPUs, with their sampler and the workload server.
pub(crate) struct RunRecorder {
    feed: Feed,
    /// The first, which runs the workloads for one GPU and takes the bursts.
    pub(crate) card: Arc<GpuStream>,
    server: Server,
    burst: bool,
    pub(crate) uses_gpm: bool,
}

/// A run's readings of one card so far.
#[derive(Default)]
struct Take {
    start_ns: i64,
    /// When the workload was told to stop.
    end_ns: Option<i64>,
    /// How far the card has been accounted for, by readings or by a gap.
    covered_ns: i64,
    samples: Vec<Sample>,
    metadata: Metadata,
    burst: Option<Answer<()>>,
}

impl Take {
    /// Keeps the part of an event that falls within the run.
    fn add(&mut self, event: Event) {
        let run = self.start_ns..self.end_ns.unwrap_or(i64::MAX);
        match event {
            Event::Samples { samples, .. } => {
                self.covered_ns = samples.last().map_or(self.covered_ns, |last| last.time_ns);
                self.samples.extend(samples.into_iter().filter(|s| run.contains(&s.time_ns)));
            }
            Event::Burst { samples, .. } => {
                let kept = samples.map(|samples| {
                    self.samples.extend(samples.into_iter().filter(|s| s.time_ns >= run.start));
                });
                self.burst = Some(kept.map_err(|problem| problem.to_string()));
            }
            Event::Gap { gap, .. } => {
                self.covered_ns = gap.end_ns;
                if gap.end_ns >= run.start && gap.start_ns < run.end {
                    self.metadata.add_gap(gap);
                }
            }
            Event::Processes { time_ns, .. } if !run.contains(&time_ns) => {}
            other => other.annotate(&mut self.metadata),
        }
    }
}

impl RunRecorder {
    pub(crate) fn set_up(options: &CollectOptions) -> Result<Self, Error> {
        let feed = Feed::live(&options.probe)?;
        let card = feed.cards().first().cloned().ok_or(Error::Invalid("there is no GPU".into()))?;
        // The trial overlaps Python's imports, and finds forbidden counters before any run.
        let trial = options.burst && feed.request_burst(&card, TRIAL_BURST);
        let server = Server::start(&options.python, "serve", card.gpu.uuid.as_deref())?;
        let mut recorder =
            Self { feed, card, server, burst: options.burst, uses_gpm: options.probe.gpm };
        if trial && let Err(cause) = recorder.await_burst(&mut [Take::default()], TRIAL_BURST)? {
            return Err(Error::Invalid(format!(
                "no counter burst: {cause} To record runs without one, give --no-burst."
            )));
        }
        Ok(recorder)
    }

    pub(crate) fn cards(&self) -> &[Arc<GpuStream>] {
        self.feed.cards()
    }

    /// The machine and its software.
    pub(crate) fn header(&self) -> Metadata {
        let mut header = self.feed.header();
        header.software.extend(self.server.versions.clone());
        header
    }

    /// Warms up as many of `runs` as fit on the card together, and returns how many that is.
    pub(crate) fn prepare(&mut self, runs: &[&Run]) -> Result<usize, Error> {
        let memory_mb = |take: &Take| take.samples.iter().find_map(|s| s.get(Signal::MemTotal));
        let (mut takes, deadline) = ([Take::default()], Instant::now() + READING_TIMEOUT);
        self.gather(&mut takes, |all| memory_mb(&all[0]).is_some() || Instant::now() >= deadline)?;
        let mut free_gib = GROUP_MEMORY_SHARE * memory_mb(&takes[0]).unwrap_or_default() / 1024.0;
        let fits = |run: &&&Run| {
            free_gib -= run.workload.memory_gib().unwrap_or(f64::INFINITY);
            free_gib >= 0.0
        };
        let count = runs.iter().take(MAX_GROUP).take_while(fits).count().max(1).min(runs.len());
        self.server.prepare(&runs[..count])?;
        Ok(count)
    }

    pub(crate) fn record(
        &mut self,
        plan: &Plan,
        run: &Run,
        corpus: &Path,
    ) -> Result<Answer<()>, Error> {
        let mut takes = match self.begin(&run.workload, run.seed)? {
            Ok(takes) => takes,
            Err(reason) => return Ok(Err(reason)),
        };
        let steady_end = Instant::now() + Duration::from_secs_f64(plan.steady_seconds_of(run));
        self.gather(&mut takes, |_| Instant::now() + MARK_LEAD >= steady_end)?;
        self.server.mark()?;
        self.gather(&mut takes, |_| Instant::now() >= steady_end)?;
        let length = Duration::from_secs_f64(plan.burst_seconds);
        let burst = match self.burst && self.feed.request_burst(&self.card, length) {
            true => self.await_burst(&mut takes, length)?,
            false => Ok(()),
        };
        // A run that is little more than its burst is not worth a wait for its last readings.
        let is_whole = plan.grouped && self.burst;
        let mut metadata = match burst.and(self.end(&mut takes, is_whole)?) {
            Ok(metadata) => metadata,
            Err(reason) => return Ok(Err(reason)),
        };
        let cards = self.cards().iter().zip(takes);
        let mut rows =
            Vec::from_iter(cards.flat_map(|(card, take)| {
                take.samples.into_iter().map(|sample| (&card.gpu, sample))
            }));
        if plan.grouped {
            rows.iter_mut().for_each(|(_, sample)| keep_own_work(sample));
            rows.retain(|(_, sample)| !sample.is_empty());
            metadata.processes.clear();
        }
        if rows.is_empty() {
            return Ok(Err("the run was too short for any reading".into()));
        }
        metadata.label = Some(plan.label_of(run).to_owned());
        metadata.family = Some(run.family().to_owned());
        metadata.workload = Some(run.name().to_owned());
        rows.sort_by_key(|(_, sample)| sample.time_ns);
        let mut writer = Writer::create(&run.path(corpus))?;
        rows.iter().try_for_each(|(gpu, sample)| writer.push(gpu, sample))?;
        Ok(Ok(writer.finish(&metadata)?))
    }

    /// The first card's samples under a workload, until they are enough or the time is up.
    pub(crate) fn watch(
        &mut self,
        workload: &Workload,
        limit: Duration,
        is_enough: impl Fn(&[Sample]) -> bool,
    ) -> Result<Answer<Vec<Sample>>, Error> {
        let mut takes = match self.begin(workload, 0)? {
            Ok(takes) => takes,
            Err(reason) => return Ok(Err(reason)),
        };
        let deadline = Instant::now() + limit;
        let is_over = |take: &Take| is_enough(&take.samples) || !take.metadata.gaps.is_empty();
        self.gather(&mut takes, |takes| is_over(&takes[0]) || Instant::now() >= deadline)?;
        Ok(self.end(&mut takes, false)?.map(|_| takes.swap_remove(0).samples))
    }

    /// Brings a workload to its steady state, and opens a take for each card that it uses.
    fn begin(&mut self, workload: &Workload, seed: u32) -> Result<Answer<Vec<Take>>, Error> {
        let uuids = Vec::from_iter(self.feed.cards().iter().filter_map(|c| c.gpu.uuid.as_deref()));
        let (begun, cards) = match workload.is_multi_gpu() {
            true => (self.server.begin(&workload.across(&uuids), seed)?, self.cards().len()),
            false => (self.server.begin(workload, seed)?, 1),
        };
        let start_ns = now_ns();
        Ok(begun.map(|()| (0..cards).map(|_| Take { start_ns, ..Take::default() }).collect()))
    }

    /// Stops the workload, and returns all that is known of the run beside its samples.
    fn end(&mut self, takes: &mut [Take], is_whole: bool) -> Result<Answer<Metadata>, Error> {
        let end_ns = now_ns();
        takes.iter_mut().for_each(|take| take.end_ns = Some(end_ns));
        let ended = self.server.end()?;
        // Readings come a second at a time, so the run's last ones are still on their way.
        self.gather(takes, |takes| is_whole || takes.iter().all(|take| take.covered_ns >= end_ns))?;
        let mut metadata = self.header();
        takes.iter_mut().for_each(|take| metadata.absorb(std::mem::take(&mut take.metadata)));
        Ok(ended.and_then(|Ended { truth, phases, .. }| {
            if let Some(gap) = metadata.gaps.first() {
                return Err(format!("the GPU could not be read: {}", gap.cause));
            }
            (metadata.truth, metadata.phases) = (Some(truth), phases);
            Ok(metadata)
        }))
    }

    fn await_burst(&mut self, takes: &mut [Take], length: Duration) -> Result<Answer<()>, Error> {
        let deadline = Instant::now() + 2 * length + BURST_GRACE;
        self.gather(takes, |takes| takes[0].burst.is_some() || Instant::now() >= deadline)?;
        Ok(takes[0].burst.take().unwrap_or_else(|| Err("the burst did not end.".into())))
    }

    /// Keeps the events of the first cards, one in each take, until `done`.
    fn gather(&mut self, takes: &mut [Take], done: impl Fn(&[Take]) -> bool) -> Result<(), Error> {
        if done(takes) {
            return Ok(());
        }
        follow_every(POLL, &mut self.feed, |_, event, _| {
            if let Some(event) = event
                && let Some(take) = event.track().and_then(|track| takes.get_mut(track.number))
            {
                take.add(event);
            }
            Ok(Flow::quit_if(done(takes)))
        })
    }
}

/// A short run among parked ones has their memory and the last run's power and heat. Its burst
/// also goes without the counters that nothing learns from, since there are hundreds to store.
fn keep_own_work(sample: &mut Sample) {
    let is_kept = |signal: Signal| match signal {
        Signal::GpuUtilization | Signal::MemUtilization | Signal::SmClock => true,
        Signal::HwSmCycles | Signal::HwPcieRead | Signal::HwPcieWrite => false,
        _ => matches!(signal.tier(), Tier::Profiling | Tier::Burst | Tier::Fine),
    };
    Signal::ALL.iter().filter(|&&signal| !is_kept(signal)).for_each(|&s| sample.remove(s));
}
