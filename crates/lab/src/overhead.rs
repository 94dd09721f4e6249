//! How much each tier of counters slows a job.
//!
//! One job runs throughout. A block holds a short slot for each tier and one with no reading, in
//! shuffled order, and gives one estimate for each tier.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::thread;
use std::time::Duration;

use gpuwarden_monitor::{Flow, follow, wait_for};
use gpuwarden_probe::{self as probe, Event, Feed};
use gpuwarden_trace::{Signal, Tier, format_time, now_ns};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::error::{Error, at};
use crate::ledger::{self, OVERHEADS};
use crate::options::CollectOptions;
use crate::plan::{Plan, Run};
use crate::server::Server;

const FORMAT: u32 = 1;
const SLOT: Duration = Duration::from_millis(600);
/// The card's clocks settle in this time after a job starts.
const SETTLE: Duration = Duration::from_secs(1);
const BURST_TIMEOUT: Duration = Duration::from_secs(30);
/// The feed that takes the bursts must not poll between them.
const NEVER: Duration = Duration::from_secs(86_400);

/// A line of a corpus's `overheads.jsonl`.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Overhead {
    format: u32,
    time: String,
    /// The run whose workload was timed.
    pub run: String,
    gpu_name: Option<String>,
    interval_ms: f64,
    /// For each tier, how much longer a step took in each block, in percent.
    estimates_pct: BTreeMap<String, Vec<f64>>,
}

/// The mean of some estimates of a slowdown.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Slowdown {
    /// How much longer a step takes.
    pub pct: f64,
    /// Student's 95% interval, from three estimates up.
    pub interval_pct: Option<[f64; 2]>,
    /// How many there are.
    pub estimates: usize,
}

impl Slowdown {
    pub(crate) fn of(estimates: &[f64]) -> Option<Self> {
        let count = estimates.len() as f64;
        let pct = Some(estimates.iter().sum::<f64>() / count).filter(|pct| pct.is_finite())?;
        let variance = estimates.iter().map(|e| (e - pct).powi(2)).sum::<f64>() / (count - 1.0);
        let reach = (count >= 3.0).then(|| student(count - 1.0) * (variance / count).sqrt());
        let interval_pct = reach.map(|reach| [pct - reach, pct + reach]);
        Some(Self { pct, interval_pct, estimates: estimates.len() })
    }
}

/// The 97.5th percentile of Student's t, by its series about the normal one. It is 3% low at worst.
fn student(freedom: f64) -> f64 {
    [1.959_964, 2.372_272, 2.822_499, 2.555_850].iter().rev().fold(0.0, |t, c| t / freedom + c)
}

impl Overhead {
    /// Times the workloads of these runs, and adds a line for each to `corpus`.
    pub fn measure(
        corpus: &Path,
        runs: &[String],
        blocks: usize,
        options: &CollectOptions,
    ) -> Result<Vec<Self>, Error> {
        let plan = Plan::open(corpus)?;
        if plan.round.is_some() {
            return Err(at(corpus)("its runs are training in disguise. Time an ordinary corpus."));
        }
        let runs = runs.iter().map(|name| plan.profilable(name)).collect::<Result<Vec<_>, _>>()?;
        let mut quiet = options.probe.clone();
        (quiet.interval, quiet.gpm) = (NEVER, false);
        let bursts = Feed::live(&quiet)?;
        let card = bursts.cards().first().ok_or(Error::Invalid("there is no GPU".into()))?;
        let gpu = card.gpu.clone();
        let mut polling = options.probe.clone();
        polling.gpus = Vec::from_iter(gpu.uuid.clone());
        let mut server = Server::start(&options.python, "serve", gpu.uuid.as_deref())?;
        let mut watchers = Watchers { bursts, polling };
        let mut tiers = vec![None, Some(Tier::Basic)];
        tiers.extend(options.probe.gpm.then_some(Some(Tier::Profiling)));
        tiers.extend(options.burst.then_some(Some(Tier::Burst)));
        let time = |run: &Run| {
            let line = Self {
                format: FORMAT,
                time: format_time(now_ns()),
                run: run.name().to_owned(),
                gpu_name: gpu.name.clone(),
                interval_ms: 1e3 * options.probe.interval.as_secs_f64(),
                estimates_pct: watchers.time(&mut server, run, &tiers, blocks)?,
            };
            ledger::append(&corpus.join(OVERHEADS), &line).map(|_| line)
        };
        runs.into_iter().map(time).collect()
    }

    /// Those stored in a folder. A line that a crash tore is passed over.
    pub(crate) fn stored(folder: &Path) -> Result<Vec<Self>, Error> {
        let path = folder.join(OVERHEADS);
        let lines = ledger::versioned(&path, "overhead", FORMAT)?;
        ledger::entries(&path, &lines).map(|entry| Ok(entry?.1)).collect()
    }

    /// A tier's slowdown over all the blocks of these.
    pub fn slowdown(all: &[Self], tier: Tier) -> Option<Slowdown> {
        let estimates = all.iter().filter_map(|own| own.estimates_pct.get(tier.name()));
        Slowdown::of(&Vec::from_iter(estimates.flatten().copied()))
    }
}

struct Watchers {
    bursts: Feed,
    polling: probe::Options,
}

impl Watchers {
    fn time(
        &mut self,
        server: &mut Server,
        run: &Run,
        tiers: &[Option<Tier>],
        blocks: usize,
    ) -> Result<BTreeMap<String, Vec<f64>>, Error> {
        let fault = |reason: String| Error::Invalid(format!("{}: {reason}", run.name()));
        server.begin(&run.workload, run.seed)?.map_err(fault)?;
        server.mark()?;
        thread::sleep(SETTLE);
        let (mut rng, mut order) = (ChaCha8Rng::seed_from_u64(run.seed.into()), tiers.to_vec());
        let mut block = |_| {
            order.shuffle(&mut rng);
            order.iter().map(|&tier| Ok((tier, self.watch(tier)?))).collect()
        };
        let slots: Result<Vec<Vec<_>>, Error> = (0..blocks).map(&mut block).collect();
        let (ended, mut estimates) = (server.end()?, BTreeMap::<_, Vec<_>>::new());
        let ends_ns = ended.map_err(fault)?.step_ends_ns;
        for block in slots? {
            let paces = block
                .iter()
                .filter_map(|(tier, span)| Some((*tier, mean_step_ns(&ends_ns, span.as_ref()?)?)));
            let Some((_, plain)) = paces.clone().find(|(tier, _)| tier.is_none()) else { continue };
            for (tier, pace) in paces.filter_map(|(tier, pace)| Some((tier?, pace))) {
                let pct = (1e5 * (pace / plain - 1.0)).round() / 1e3;
                estimates.entry(tier.name().to_owned()).or_default().push(pct);
            }
        }
        match estimates.is_empty() {
            true => {
                Err(fault(format!("no step fits in {SLOT:?}. Choose a run with shorter ones.")))
            }
            false => Ok(estimates),
        }
    }

    /// When the tier was read, unless the card lacks it.
    fn watch(&mut self, tier: Option<Tier>) -> Result<Option<Range<i64>>, Error> {
        if tier == Some(Tier::Burst) {
            return self.burst();
        }
        self.polling.gpm = tier == Some(Tier::Profiling);
        let feed = tier.map(|_| Feed::live(&self.polling)).transpose()?;
        let start_ns = now_ns();
        thread::sleep(SLOT);
        let span = start_ns..now_ns();
        let Some(mut feed) = feed else { return Ok(Some(span)) };
        feed.stop();
        let wanted = if self.polling.gpm { Signal::TensorActive } else { Signal::GpuUtilization };
        let mut was_read = false;
        follow(&mut feed, |_, event, _| {
            if let Some(Event::Samples { samples, .. }) = event {
                was_read |= samples.iter().any(|sample| sample.get(wanted).is_some());
            }
            Ok::<_, Error>(Flow::Continue)
        })?;
        Ok(was_read.then_some(span))
    }

    fn burst(&mut self) -> Result<Option<Range<i64>>, Error> {
        let unended = || Error::Invalid("a counter burst did not end.".into());
        let card = self.bursts.cards().first();
        card.filter(|card| self.bursts.request_burst(card, SLOT)).ok_or_else(unended)?;
        let answer = wait_for(&mut self.bursts, BURST_TIMEOUT, |event| match event {
            Event::Burst { samples, .. } => Some(samples),
            _ => None,
        })?;
        let samples = answer.ok_or_else(unended)?.map_err(|cause| {
            Error::Invalid(format!("no counter burst: {cause} --no-burst leaves them out."))
        })?;
        Ok(samples.first().zip(samples.last()).map(|(a, b)| a.time_ns..b.time_ns))
    }
}

/// Of the steps that lie wholly within the span.
fn mean_step_ns(ends_ns: &[i64], span: &Range<i64>) -> Option<f64> {
    let [first, last] = [span.start, span.end].map(|ns| ends_ns.partition_point(|&end| end < ns));
    match ends_ns.get(first..last)? {
        all @ [first, .., last] => Some(last.abs_diff(*first) as f64 / (all.len() - 1) as f64),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_line_is_passed_over_and_a_damaged_one_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let stored = |text: String| {
            std::fs::write(folder.path().join(OVERHEADS), text).unwrap();
            Overhead::stored(folder.path())
        };
        let whole = include_str!("../tests/fixtures/v1/overheads.jsonl");
        for cut in 0..whole.find('\n').unwrap() {
            assert_eq!(stored(format!("{}\n{whole}", &whole[..cut])).unwrap().len(), 2);
        }
        let error = stored(whole.replace("\"bert_large_train\"", "7")).unwrap_err().to_string();
        assert!(error.contains("entry 2: invalid type"), "{error}");
    }

    #[test]
    fn a_step_that_crosses_a_slots_edge_is_not_counted() {
        let ends = [0, 100, 110, 122, 300];
        assert_eq!(mean_step_ns(&ends, &(50..200)), Some(11.0));
        assert_eq!(mean_step_ns(&ends, &(115..200)), None);
    }

    #[test]
    fn the_interval_is_students() {
        let slowdown = Slowdown::of(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap();
        let [low, high] = slowdown.interval_pct.unwrap();
        assert!((low - 1.537).abs() < 0.01 && (high - 5.463).abs() < 0.01, "{low} {high}");
        assert!(Slowdown::of(&[]).is_none());
        assert_eq!(Slowdown::of(&[1.0, 2.0]).unwrap().interval_pct, None);
    }
}
