//! Records a wide plan: one fine burst of each run, from a pool of workloads that warm up meanwhile.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use gpuwarden_monitor::wait_for;
use gpuwarden_probe::{Counters, Feed, FinePlan};
use gpuwarden_trace::write::Writer;
use gpuwarden_trace::{Gpu, Metadata, Sample, Signal};

use crate::error::Error;
use crate::ledger::{self, LEDGER, Outcome};
use crate::options::CollectOptions;
use crate::plan::{Plan, Run};
use crate::progress::Progress;
use crate::server::{Answer, Server};

/// The share of the card's memory that the runs may ask for. Their CUDA contexts take the rest.
const MEMORY_SHARE: f64 = 0.8;
const MIN_SECONDS: f64 = 0.008;
/// Work without iterations shows what it is in this time.
const NOT_ML_SECONDS: f64 = 0.1;
/// Work that is not ML also gets a short 5 kHz burst, which has the shader and FP64 counters.
const COARSE_OTHER: Duration = Duration::from_millis(100);
/// In a round of the red team, a 5 kHz burst of this length sets the fine one's interval, as the
/// agent's does.
const COARSE_IN_ROUNDS: Duration = Duration::from_millis(150);
/// A job that hid from that burst has this long to come out again, before a spot check.
const BEFORE_SPOT_CHECK: Duration = Duration::from_millis(400);
const READING_TIMEOUT: Duration = Duration::from_secs(5);

struct Recorder {
    counters: Counters,
    server: Mutex<Server>,
    gpu: Gpu,
    header: Metadata,
    /// The wait between the two parts of a burst.
    pause: Duration,
}

pub(crate) fn record(
    plan: &Plan,
    corpus: &Path,
    options: &CollectOptions,
    deadline: Option<Instant>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Vec<Outcome>, Error> {
    let waiting = plan.waiting(corpus);
    let (mut recorder, mut outcomes) = (Recorder::set_up(plan, options, &waiting)?, Vec::new());
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let Some((begun, answer)) = recorder.server().next()? else { break };
        let run = waiting.iter().find(|run| run.name() == begun.name);
        let run = run.ok_or_else(|| Error::Invalid(format!("{} was not planned", begun.name)))?;
        let path = run.path(corpus);
        let answer = match answer {
            Ok(()) => {
                thread::sleep(Duration::from_secs_f64(plan.steady_seconds_of(run)));
                let seconds = plan.round.is_none().then_some(begun.seconds.min(plan.burst_seconds));
                recorder.take(run, seconds, &path)?
            }
            failed => failed,
        };
        let outcome = Outcome::now(run, &recorder.gpu, answer.map(|()| path.as_path()))?;
        ledger::append(&corpus.join(LEDGER), &outcome)?;
        progress(Progress::Recorded(&outcome));
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

impl Recorder {
    fn set_up(plan: &Plan, options: &CollectOptions, runs: &[&Run]) -> Result<Self, Error> {
        let mut feed = Feed::live(&options.probe)?;
        let card = feed.cards().first().ok_or(Error::Invalid("there is no GPU".into()))?;
        let gpu = card.gpu.clone();
        let mut server = Server::start(&options.python, "pool", gpu.uuid.as_deref())?;
        let workers = thread::available_parallelism().map_or(1, |cores| cores.get().max(2) - 1);
        server.fill(runs, workers, MEMORY_SHARE * memory_mb(&mut feed)? / 1024.0)?;
        let mut header = feed.header();
        header.software.extend(server.versions.clone());
        let counters = Counters::load(options.probe.cupti.as_deref())?;
        let is_unannounced = plan.round.is_some_and(|round| round.is_unannounced());
        let pause = if is_unannounced { BEFORE_SPOT_CHECK } else { Duration::ZERO };
        Ok(Self { counters, server: Mutex::new(server), gpu, header, pause })
    }

    fn server(&mut self) -> &mut Server {
        self.server.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Samples the run that is on the GPU, ends it, and stores its recording.
    fn take(&mut self, run: &Run, seconds: Option<f64>, path: &Path) -> Result<Answer<()>, Error> {
        let samples = self.sample(run, seconds)?;
        let (samples, ended) = match (samples, self.server().ended()?) {
            (Ok(samples), Ok(ended)) => (samples, ended),
            (Err(reason), _) | (_, Err(reason)) => return Ok(Err(reason)),
        };
        let mut metadata = self.header.clone();
        metadata.label = Some(run.class().to_owned());
        metadata.family = Some(run.family().to_owned());
        metadata.workload = Some(run.name().to_owned());
        (metadata.truth, metadata.phases) = (Some(ended.truth), ended.phases);
        let mut writer = Writer::create(path)?;
        samples.iter().try_for_each(|sample| writer.push(&self.gpu, sample))?;
        Ok(Ok(writer.finish(&metadata)?))
    }

    /// The run is told to stop as soon as the sampling has, so that the others warm up while its
    /// records are read. Without `seconds`, the rate of launches decides how long that is.
    fn sample(&mut self, run: &Run, seconds: Option<f64>) -> Result<Answer<Vec<Sample>>, Error> {
        let (coarse, seconds) = match (seconds, run.class()) {
            (None, _) => (COARSE_IN_ROUNDS, None),
            (_, "training" | "inference") => (Duration::ZERO, seconds),
            (Some(own), _) => (COARSE_OTHER, Some(own.clamp(NOT_ML_SECONDS / 3.0, NOT_ML_SECONDS))),
        };
        let known =
            seconds.map(|own| FinePlan::covering(Duration::from_secs_f64(own.max(MIN_SECONDS))));
        let stopped = Mutex::new(None);
        let stop = || {
            let mut stopped = stopped.lock().unwrap_or_else(PoisonError::into_inner);
            let mut server = self.server.lock().unwrap_or_else(PoisonError::into_inner);
            stopped.get_or_insert_with(|| server.stop());
        };
        let samples = self.counters.coarse(&self.gpu, coarse, &|| true).and_then(|mut samples| {
            if let Some(plan) = known.or_else(|| FinePlan::after(&samples, 1.0)) {
                samples.retain(|_| known.is_some());
                thread::sleep(self.pause);
                samples.extend(self.counters.fine(&self.gpu, plan, &|| true, &stop)?);
            }
            Ok(samples)
        });
        stop();
        stopped.into_inner().unwrap_or_else(PoisonError::into_inner).transpose()?;
        Ok(samples.map_err(|problem| problem.to_string()))
    }
}

fn memory_mb(feed: &mut Feed) -> Result<f64, Error> {
    let total_mb = wait_for(feed, READING_TIMEOUT, |event| {
        event.samples()?.1.iter().find_map(|sample| sample.get(Signal::MemTotal))
    })?;
    total_mb.ok_or(Error::Invalid("the card did not say how much memory it has".into()))
}
