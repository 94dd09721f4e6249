//! Tries every signal on every card, and says why the absent ones are absent.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use gpuwarden_trace::{Gpu, Sample, Signal, Tier};
use serde::Serialize;

use crate::burst::{Counters, FinePlan};
use crate::nvml::{Card, Driver, explain};
use crate::{Options, Problem, feed, watchdog};

/// Long enough for GPM to refresh and the power buffer to fill.
const SETTLE: Duration = Duration::from_millis(300);
/// A card that has not been read in this time is stuck in the driver.
const TIMEOUT: Duration = Duration::from_secs(5);
const TRIAL_BURST: Duration = Duration::from_millis(200);

/// What this machine can measure.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Examination {
    /// The GPU driver's version.
    pub driver: Option<String>,
    /// The CUPTI library in use.
    pub cupti: Option<String>,
    /// Why no GPU can be reached at all.
    pub problem: Option<Problem>,
    /// The findings for each card.
    pub gpus: Vec<GpuChecks>,
}

/// The findings for one card.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct GpuChecks {
    /// The card.
    #[serde(flatten)]
    pub gpu: Gpu,
    /// One for each tier, and one for processes.
    pub checks: Vec<Check>,
}

/// What one tier gave.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The tier's name, or `processes`.
    pub name: &'static str,
    /// What was read.
    pub available: Vec<&'static str>,
    /// What was not, grouped by cause.
    pub missing: Vec<Missing>,
}

/// Signals that are absent for one reason.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Missing {
    /// Their column names.
    pub signals: Vec<&'static str>,
    /// The reason.
    #[serde(flatten)]
    pub problem: Problem,
}

impl Check {
    fn new(
        name: &'static str,
        outcomes: impl IntoIterator<Item = (&'static str, Result<(), Problem>)>,
    ) -> Self {
        let mut check = Self { name, available: Vec::new(), missing: Vec::new() };
        for (signal, outcome) in outcomes {
            let Err(problem) = outcome else {
                check.available.push(signal);
                continue;
            };
            match check.missing.iter_mut().find(|group| group.problem == problem) {
                Some(group) => group.signals.push(signal),
                None => check.missing.push(Missing { signals: vec![signal], problem }),
            }
        }
        check
    }

    fn of_tier(tier: Tier, samples: &[Sample], why: impl Fn(Signal) -> Problem) -> Self {
        let read: BTreeSet<Signal> = samples.iter().flat_map(Sample::iter).map(|r| r.0).collect();
        // The share of memory held is only for logs that give no size.
        let is_expected = |own: &&Signal| own.tier() == tier && **own != Signal::MemUsedShare;
        let signals = Signal::ALL.iter().filter(is_expected);
        let outcome = |signal| if read.contains(&signal) { Ok(()) } else { Err(why(signal)) };
        Self::new(tier.name(), signals.map(|&signal| (signal.name(), outcome(signal))))
    }

    fn of_processes(pids: Result<(), Problem>, driver: &Driver) -> Self {
        let owners = pids.clone().and_then(|()| driver.host.sees_gpu_processes());
        Self::new("processes", [("pid", pids), ("name", owners.clone()), ("user", owners)])
    }
}

/// Reads each card for a moment, with a short counter burst if `burst` is set.
pub fn examine(options: &Options, burst: bool) -> Examination {
    let mut examination =
        Examination { driver: None, cupti: None, problem: None, gpus: Vec::new() };
    let driver = match Driver::open(options) {
        Ok(driver) => Arc::new(driver),
        Err(problem) => return Examination { problem: Some(problem), ..examination },
    };
    examination.driver = driver.nvml.sys_driver_version().ok();
    let cards = examine_cards(&driver, options.gpm);
    let mut counters = if !burst {
        Err(Problem::new("not tried").cure("Leave out --no-burst."))
    } else if cards.iter().any(|card| card.as_ref().err() == Some(&watchdog::stuck())) {
        Err(Problem::new("not tried, since starting CUDA would wait for the card that is stuck"))
    } else {
        Counters::load(options.cupti.as_deref())
    };
    examination.cupti = counters.as_ref().ok().map(Counters::library);
    for (gpu, card) in driver.gpus.iter().zip(cards) {
        let checks = match card {
            Ok([basic, profiling, health, processes]) => {
                let [burst, fine] = examine_bursts(&mut counters, gpu);
                vec![basic, profiling, burst, health, processes, fine]
            }
            Err(problem) => {
                let tiers = [Tier::Basic, Tier::Profiling, Tier::Burst, Tier::Health];
                let lost = tiers.map(|tier| Check::of_tier(tier, &[], |_| problem.clone()));
                let fine = Check::of_tier(Tier::Fine, &[], |_| problem.clone());
                lost.into_iter().chain([Check::of_processes(Err(problem), &driver), fine]).collect()
            }
        };
        examination.gpus.push(GpuChecks { gpu: gpu.clone(), checks });
    }
    examination
}

/// Each card gets a thread, so that a stuck one can be left behind.
fn examine_cards(driver: &Arc<Driver>, use_gpm: bool) -> Vec<Result<[Check; 4], Problem>> {
    let start = |gpu: &Gpu| {
        let (driver, gpu, (sender, answer)) = (Arc::clone(driver), gpu.clone(), mpsc::channel());
        let work = move || drop(sender.send(examine_card(&driver, &gpu, use_gpm)));
        feed::spawn("doctor", work).map(|()| answer)
    };
    let answers: Vec<_> = driver.gpus.iter().map(start).collect();
    let deadline = Instant::now() + TIMEOUT;
    let left = || deadline.saturating_duration_since(Instant::now());
    let answers = answers.into_iter();
    answers.map(|answer| answer?.recv_timeout(left()).map_err(|_| watchdog::stuck())?).collect()
}

/// The basic, profiling and health tiers and the processes, or why the card is out of reach.
fn examine_card(driver: &Driver, gpu: &Gpu, use_gpm: bool) -> Result<[Check; 4], Problem> {
    let mut card = Card::new(driver.device(gpu).map_err(|error| explain(&error))?, use_gpm);
    let (mut samples, mut sliced) = (Vec::new(), false);
    for pause in [Duration::ZERO, SETTLE] {
        thread::sleep(pause);
        samples.push(card.read(true)?);
        samples.extend(card.drain_power());
        let instances = card.read_instances();
        sliced = !instances.is_empty();
        samples.extend(instances.into_iter().map(|(_, sample)| sample));
    }
    let why = |signal| match signal {
        Signal::GpuUtilization | Signal::MemUtilization if sliced => {
            Problem::new("NVML has no utilisation under MIG")
        }
        _ => card.missing.get(&signal).cloned().unwrap_or_else(|| Problem::new("no reading came")),
    };
    let [basic, profiling, health] =
        [Tier::Basic, Tier::Profiling, Tier::Health].map(|t| Check::of_tier(t, &samples, why));
    Ok([basic, profiling, health, Check::of_processes(card.processes().map(drop), driver)])
}

/// The burst and fine tiers.
fn examine_bursts(counters: &mut Result<Counters, Problem>, gpu: &Gpu) -> [Check; 2] {
    [Tier::Burst, Tier::Fine].map(|tier| {
        let counters = counters.as_mut().map_err(|problem| problem.clone());
        let burst = counters.and_then(|counters| match tier {
            Tier::Fine => counters.fine(gpu, FinePlan::covering(TRIAL_BURST), &|| true, &|| ()),
            _ => counters.coarse(gpu, TRIAL_BURST, &|| true),
        });
        let why = |_| match &burst {
            Ok(_) => Problem::new("this chip has no such counter, or no room for it in one pass"),
            Err(problem) => problem.clone(),
        };
        Check::of_tier(tier, burst.as_deref().unwrap_or_default(), why)
    })
}
