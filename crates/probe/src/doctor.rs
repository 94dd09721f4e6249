//! Tries every signal on every card, and says why the absent ones are absent.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use gpuwarden_trace::{Gpu, Sample, Signal, Tier};
use serde::Serialize;

use crate::burst::Counters;
use crate::nvml::{Card, Driver, explain};
use crate::{Options, Problem};

/// Long enough for GPM to refresh and the power buffer to fill.
const SETTLE: Duration = Duration::from_millis(300);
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
        let signals = Signal::ALL.iter().filter(|signal| signal.tier() == tier);
        let outcome = |signal| if read.contains(&signal) { Ok(()) } else { Err(why(signal)) };
        Self::new(tier.name(), signals.map(|&signal| (signal.name(), outcome(signal))))
    }
}

/// Reads each card for a moment, with a short counter burst if `burst` is set.
pub fn examine(options: &Options, burst: bool) -> Examination {
    let mut examination =
        Examination { driver: None, cupti: None, problem: None, gpus: Vec::new() };
    let driver = match Driver::open(options) {
        Ok(driver) => driver,
        Err(problem) => return Examination { problem: Some(problem), ..examination },
    };
    examination.driver = driver.nvml.sys_driver_version().ok();
    let mut counters = match burst {
        true => Counters::load(options.cupti.as_deref()),
        false => Err(Problem::new("not tried").cure("Leave out --no-burst.")),
    };
    examination.cupti = counters.as_ref().ok().map(Counters::library);
    for gpu in &driver.gpus {
        let mut checks = examine_nvml(&driver, gpu, options.gpm);
        let burst = counters.as_mut().map_err(|problem| problem.clone());
        let burst = burst.and_then(|counters| counters.sample(gpu, TRIAL_BURST, &|| true));
        let why = |_| match &burst {
            Ok(_) => Problem::new("this chip has no such counter, or no room for it in one pass"),
            Err(problem) => problem.clone(),
        };
        checks.insert(2, Check::of_tier(Tier::Burst, burst.as_deref().unwrap_or_default(), why));
        examination.gpus.push(GpuChecks { gpu: gpu.clone(), checks });
    }
    examination
}

fn examine_nvml(driver: &Driver, gpu: &Gpu, use_gpm: bool) -> Vec<Check> {
    let mut samples = Vec::new();
    let device = driver.device(gpu).map_err(|error| explain(&error));
    let card = device.and_then(|device| {
        let mut card = Card::new(device, use_gpm);
        for pause in [Duration::ZERO, SETTLE] {
            thread::sleep(pause);
            samples.push(card.read(true)?);
            samples.extend(card.drain_power());
            samples.extend(card.read_instances().into_iter().map(|(_, sample)| sample));
        }
        Ok(card)
    });
    let why = |signal| match &card {
        Ok(card) => {
            card.missing.get(&signal).cloned().unwrap_or_else(|| Problem::new("no reading came"))
        }
        Err(problem) => problem.clone(),
    };
    let tiers = [Tier::Basic, Tier::Profiling, Tier::Health];
    let mut checks: Vec<Check> = tiers.map(|tier| Check::of_tier(tier, &samples, why)).into();
    let pids = card.as_ref().map_err(Problem::clone).and_then(Card::processes).map(drop);
    let owners = pids.clone().and_then(|()| driver.host.sees_gpu_processes());
    checks
        .push(Check::new("processes", [("pid", pids), ("name", owners.clone()), ("user", owners)]));
    checks
}
