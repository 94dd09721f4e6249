//! Records a plan's runs on a GPU, and accounts for each.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuwarden_probe::{self as probe, Event, Feed, Next};
use gpuwarden_trace::write::Writer;
use gpuwarden_trace::{Metadata, Sample, Track, format_time, now_ns};
use serde::Serialize;

use crate::error::{Error, at};
use crate::plan::{Plan, Run};
use crate::server::{Answer, Server};

const LEDGER: &str = "ledger.jsonl";
const POLL: Duration = Duration::from_millis(20);
/// Phase logging starts this long before the burst, so that it covers all of it.
const MARK_LEAD: Duration = Duration::from_millis(500);
const TRIAL_BURST: Duration = Duration::from_millis(100);
/// How much longer than its own length a burst may take, with set-up and decoding.
const BURST_GRACE: Duration = Duration::from_secs(30);

/// How to record a plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CollectOptions {
    /// The GPU to use: the first that these options select.
    pub probe: probe::Options,
    /// An interpreter that has the workloads' packages.
    pub python: PathBuf,
    /// Start no run that would end after this much time.
    pub budget: Option<Duration>,
    /// Whether each run ends in a burst. If so, a run without one fails.
    pub burst: bool,
}

impl Default for CollectOptions {
    fn default() -> Self {
        Self {
            probe: probe::Options::default(),
            python: "python3".into(),
            budget: None,
            burst: true,
        }
    }
}

/// What became of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// Its recording is in the corpus.
    Recorded,
    /// It was tried, and left no recording. The next collection tries it again.
    Failed,
    /// It needs a program that this machine lacks.
    Skipped,
}

/// A line of a corpus's ledger.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The run's name.
    pub run: String,
    /// What became of it.
    pub status: Status,
    /// Why it left no recording.
    pub reason: Option<String>,
    /// When it ended.
    pub time: String,
    /// The card.
    pub gpu_name: Option<String>,
}

/// What one call of [`collect`] did.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Collection {
    /// The runs that it tried.
    pub outcomes: Vec<Outcome>,
    /// The runs of the plan that still have no recording.
    pub remaining: usize,
}

/// Records the runs in `corpus` that have no recording yet. `progress` hears of each run before
/// it starts, and again with its outcome.
pub fn collect(
    corpus: &Path,
    options: &CollectOptions,
    progress: &mut dyn FnMut(&Run, Option<&Outcome>),
) -> Result<Collection, Error> {
    let started = Instant::now();
    let plan = Plan::open(corpus)?;
    let waiting: Vec<&Run> = plan.runs().iter().filter(|run| !run.path(corpus).exists()).collect();
    let mut collection = Collection { outcomes: Vec::new(), remaining: waiting.len() };
    if waiting.is_empty() {
        return Ok(collection);
    }
    let mut bench = Bench::set_up(options)?;
    for run in waiting {
        let end_s = started.elapsed().as_secs_f64() + plan.estimated_seconds(run);
        if options.budget.is_some_and(|budget| end_s > budget.as_secs_f64()) {
            break;
        }
        progress(run, None);
        let (status, reason) = match run.workload.missing_program() {
            Some(program) => (Status::Skipped, Some(format!("{program} is not installed"))),
            None => match bench.record(&plan, run, corpus)? {
                Ok(()) => (Status::Recorded, None),
                Err(reason) => (Status::Failed, Some(reason)),
            },
        };
        collection.remaining -= usize::from(status == Status::Recorded);
        let (time, gpu_name) = (format_time(now_ns()), bench.card.gpu.name.clone());
        let outcome = Outcome { run: run.name().to_owned(), status, reason, time, gpu_name };
        let ledger = corpus.join(LEDGER);
        let line = serde_json::to_string(&outcome).map_err(at(&ledger))?;
        let file = fs::File::options().create(true).append(true).open(&ledger);
        file.and_then(|mut file| writeln!(file, "{line}")).map_err(at(&ledger))?;
        progress(run, Some(&outcome));
        collection.outcomes.push(outcome);
    }
    Ok(collection)
}

/// One GPU with its sampler and its workload server.
struct Bench {
    feed: Feed,
    card: Arc<Track>,
    server: Server,
    burst: bool,
}

/// A run's readings so far.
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

impl Bench {
    fn set_up(options: &CollectOptions) -> Result<Self, Error> {
        let feed = Feed::live(&options.probe)?;
        let card = feed.cards().first().cloned().ok_or(Error::Invalid("there is no GPU".into()))?;
        // The trial overlaps Python's imports, and finds forbidden counters before any run.
        let trial = options.burst && feed.request_burst(&card, TRIAL_BURST);
        let server = Server::start(&options.python, card.gpu.uuid.as_deref())?;
        let mut bench = Self { feed, card, server, burst: options.burst };
        if trial && let Err(cause) = bench.await_burst(&mut Take::default(), TRIAL_BURST) {
            return Err(Error::Invalid(format!(
                "no counter burst: {cause} To record runs without one, give --no-burst."
            )));
        }
        Ok(bench)
    }

    fn record(&mut self, plan: &Plan, run: &Run, corpus: &Path) -> Result<Answer<()>, Error> {
        if let Err(reason) = self.server.begin(run)? {
            return Ok(Err(reason));
        }
        let mut take = Take { start_ns: now_ns(), metadata: self.feed.header(), ..Take::default() };
        let steady_end = Instant::now() + Duration::from_secs_f64(plan.steady_seconds_of(run));
        self.gather(&mut take, |_| Instant::now() + MARK_LEAD >= steady_end);
        self.server.mark()?;
        self.gather(&mut take, |_| Instant::now() >= steady_end);
        let length = Duration::from_secs_f64(plan.burst_seconds);
        let burst = match self.burst && self.feed.request_burst(&self.card, length) {
            true => self.await_burst(&mut take, length),
            false => Ok(()),
        };
        let end_ns = *take.end_ns.insert(now_ns());
        let ended = self.server.end()?;
        // Readings come a second at a time, so the run's last ones are still on their way.
        self.gather(&mut take, |take| take.covered_ns >= end_ns);
        let (truth, phases) = match burst.and(ended) {
            Ok(account) => account,
            Err(reason) => return Ok(Err(reason)),
        };
        let Take { mut samples, mut metadata, .. } = take;
        if let Some(gap) = metadata.gaps.first() {
            return Ok(Err(format!("the GPU could not be read: {}", gap.cause)));
        }
        if samples.is_empty() {
            return Ok(Err("the run was too short for any reading".into()));
        }
        metadata.label = Some(run.class().to_owned());
        metadata.family = Some(run.family().to_owned());
        metadata.workload = Some(run.name().to_owned());
        metadata.software.extend(self.server.versions.clone());
        (metadata.truth, metadata.phases) = (Some(truth), phases);
        samples.sort_by_key(|sample| sample.time_ns);
        let mut writer = Writer::create(&run.path(corpus))?;
        samples.iter().try_for_each(|sample| writer.push(&self.card.gpu, sample))?;
        Ok(Ok(writer.finish(&metadata)?))
    }

    fn await_burst(&mut self, take: &mut Take, length: Duration) -> Answer<()> {
        let deadline = Instant::now() + 2 * length + BURST_GRACE;
        self.gather(take, |take| take.burst.is_some() || Instant::now() >= deadline);
        take.burst.take().unwrap_or_else(|| Err("the burst did not end.".into()))
    }

    /// Keeps this card's events until `done`.
    fn gather(&mut self, take: &mut Take, done: impl Fn(&Take) -> bool) {
        while !done(take) {
            let Next::Event(event) = self.feed.next(POLL) else { continue };
            if event.track().is_none_or(|track| track.number != self.card.number) {
                continue;
            }
            take.add(event);
        }
    }
}
