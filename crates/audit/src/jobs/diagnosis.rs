//! Finds the GPU time that a job could save. Each moment is in at most one finding, and a finding
//! is made only where the signals that it needs were read.

use std::collections::BTreeMap;
use std::fmt;

use gpuwarden_detect::{Class, Fault, Verdict};
use gpuwarden_trace::Signal;
use serde::Serialize;

use super::group::{Group, Held, bursts, hours, mean, peak, seconds, stretches};
use crate::slice::Slice;
use crate::words::{self, amount, length, percent};

/// A job's start takes this long without anything being wrong.
const MIN_UNUSED_S: f64 = 300.0;
/// A shorter pause can be a checkpoint or the loading of a model, and shorter work a trial.
const MIN_STRETCH_S: f64 = 600.0;
/// The classifier, too, takes a GPU below this utilisation to be at rest.
const RESTING_PCT: f64 = 2.0;
/// A starved job rests for over this share of its time, and works hard when its data has come.
const MIN_RESTING_SHARE: f64 = 0.25;
const WORKING_PCT: f64 = 50.0;
const MIN_WORKING_SHARE: f64 = 0.05;
/// Fewer pauses than this are phases of the job, and not its rhythm.
const MIN_PAUSES: usize = 5;
/// One burst can fall on a checkpoint or an evaluation.
const MIN_BURSTS: u32 = 2;
/// Bursts see a small part of a job, and readings above this show that the rest did not wait.
const MAX_WAITING_LOAD_PCT: f64 = 75.0;
const UNUSED_TENSOR_PCT: f64 = 1.0;
const BUSY_FP32_PCT: f64 = 10.0;
/// Fused attention uses the tensor cores even in FP32. In mixed precision they pass the FP32 units.
const MAX_TENSOR_PER_FP32: f64 = 0.25;
/// A MIG instance of two sevenths of a card has a quarter of its memory.
const SMALL_SHARE: f64 = 0.25;

/// A way in which a job wastes GPU time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
#[non_exhaustive]
pub enum JobFindingKind {
    /// It held GPUs, and ran nothing on any.
    NeverUsed,
    /// It left a GPU that it used idle for long.
    Idle,
    /// A GPU showed full utilisation and did nothing.
    Stalled,
    /// Its GPUs waited for the host.
    Starved,
    /// Its kernels ended sooner than its host could launch the next.
    LaunchBound,
    /// It ran ML without the tensor cores.
    NoTensorCores,
    /// It would fit a part of its card.
    Oversized,
    /// It used some of its GPUs and not the others.
    Unbalanced,
}

impl From<JobFindingKind> for &str {
    fn from(kind: JobFindingKind) -> Self {
        kind.name()
    }
}

impl JobFindingKind {
    /// The name used in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::NeverUsed => "never_used",
            Self::Idle => "idle",
            Self::Stalled => Fault::Stalled.name(),
            Self::Starved => Fault::Starved.name(),
            Self::LaunchBound => Fault::LaunchBound.name(),
            Self::NoTensorCores => Fault::NoTensorCores.name(),
            Self::Oversized => "oversized",
            Self::Unbalanced => "unbalanced",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::NeverUsed => {
                "Check that the program is built for CUDA and finds the GPU. If it needs none, ask for none."
            }
            Self::Idle => {
                "End the job when its GPU work is done, and run long steps that need only CPUs as jobs of their own."
            }
            Self::Stalled => Fault::Stalled.advice(),
            Self::Starved => Fault::Starved.advice(),
            Self::LaunchBound => Fault::LaunchBound.advice(),
            Self::NoTensorCores => Fault::NoTensorCores.advice(),
            Self::Oversized => "Ask for a MIG instance or a smaller card, or raise the batch size.",
            Self::Unbalanced => {
                "Start one process for each GPU, as torchrun does, or ask for fewer GPUs."
            }
        }
    }
}

/// One way in which one job wastes GPU time. The fields are the JSON keys.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JobFinding {
    /// What happened.
    pub kind: JobFindingKind,
    /// What was measured, in a sentence.
    pub evidence: String,
    /// The GPU hours at stake.
    pub gpu_hours: f64,
    /// What its user can do.
    pub advice: &'static str,
}

/// Such as `idle, 3.50 GPU hours. It held a GPU idle ...`.
impl fmt::Display for JobFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, gpu_hours, evidence, advice } = self;
        write!(f, "{}, {} GPU hours. {evidence} {advice}", kind.name(), amount(Some(*gpu_hours)))
    }
}

fn finding(kind: JobFindingKind, gpu_hours: f64, evidence: String) -> JobFinding {
    JobFinding { kind, evidence, gpu_hours, advice: kind.advice() }
}

fn is_waste(held: &Held) -> bool {
    held.slice.is_waste() == Some(true)
}

/// `is_one_job` is false for a user's loose processes, of which only idle and stalled time is told.
pub(super) fn of(group: &Group, is_one_job: bool) -> Vec<JobFinding> {
    let mut gpus = BTreeMap::<_, Vec<Held>>::new();
    let place = |held: &Held| (held.card, held.slice.mig_instance);
    group.own.iter().for_each(|held| gpus.entry(place(held)).or_default().push(*held));
    let is_unused = |own: &Vec<Held>| {
        let shared = group.shared.iter().filter(|held| place(held) == place(&own[0]));
        // Work can hide in time that could not be judged, though not in a moment of it.
        let unjudged = own.iter().filter(|held| held.slice.verdict == Verdict::Unknown);
        is_one_job
            && own.iter().chain(shared).all(|held| held.slice.verdict.admits(Class::Idle))
            && unjudged.map(|held| held.slice.seconds()).sum::<f64>() < 0.05 * seconds(own)
            && own
                .iter()
                .filter(|held| is_waste(held))
                .map(|held| held.slice.seconds())
                .sum::<f64>()
                >= MIN_UNUSED_S
    };
    let (unused, used): (Vec<_>, Vec<_>) = gpus.into_values().partition(is_unused);
    let mut all = Vec::from_iter(unused_gpus(&unused, used.len()));

    let (mut idle, mut stalled, mut work) = (Vec::new(), Vec::new(), Vec::new());
    for run in used.iter().flat_map(|own| own.chunk_by(|a, b| is_waste(a) == is_waste(b))) {
        match is_waste(&run[0]) && seconds(run) >= MIN_STRETCH_S {
            true => idle.push(run),
            false => run.iter().for_each(|held| match held.slice.is_stalled {
                true => stalled.push(*held),
                false => work.push(*held),
            }),
        }
    }
    if let Some(longest_s) = idle.iter().map(|run| seconds(run)).reduce(f64::max) {
        let evidence = format!("It held a GPU idle for up to {} at a stretch.", length(longest_s));
        all.push(finding(JobFindingKind::Idle, hours(&idle.concat()), evidence));
    }
    if !stalled.is_empty() {
        let evidence = format!(
            "For {} of GPU time it showed full utilisation, with no memory traffic and near-idle power.",
            length(seconds(&stalled))
        );
        all.push(finding(JobFindingKind::Stalled, hours(&stalled), evidence));
    }
    if is_one_job && seconds(&work) >= MIN_STRETCH_S * used.len() as f64 {
        let is_on_one_gpu = used.len() == 1;
        let slow = starved(&work).or_else(|| by_bursts(&work)).or_else(|| no_tensor_cores(&work));
        all.extend(slow.or_else(|| oversized(&work).filter(|_| is_on_one_gpu)));
    }
    all.sort_by(|a, b| b.gpu_hours.total_cmp(&a.gpu_hours));
    all
}

fn unused_gpus(unused: &[Vec<Held>], used: usize) -> Option<JobFinding> {
    let time = length(unused.iter().map(|own| seconds(own)).reduce(f64::max)?);
    let wasted = hours(&Vec::from_iter(unused.iter().flatten().copied().filter(is_waste)));
    let gpus = words::gpus(unused.len());
    Some(match used {
        0 => {
            let evidence = format!("It held {gpus} for {time} of readings, and ran nothing.");
            finding(JobFindingKind::NeverUsed, wasted, evidence)
        }
        _ => {
            let all = unused.len() + used;
            let evidence =
                format!("It ran nothing on {} of its {all} GPUs in {time}.", unused.len());
            finding(JobFindingKind::Unbalanced, wasted, evidence)
        }
    })
}

/// Serving and rendering rest by design, so only such work can be starved.
fn may_be_training(work: &[Held]) -> bool {
    let busy =
        work.iter().map(|held| held.slice).filter(|slice| !slice.verdict.admits(Class::Idle));
    let lead_s = |slice: &Slice| {
        if slice.verdict.admits(Class::Training) { slice.seconds() } else { -slice.seconds() }
    };
    busy.map(lead_s).sum::<f64>() > 0.0
}

/// The fault that most of the job's bursts showed.
fn by_bursts(work: &[Held]) -> Option<JobFinding> {
    let counts = bursts(work);
    let (&fault, count) =
        counts.faults.iter().find(|own| *own.1 >= MIN_BURSTS && *own.1 > counts.all / 2)?;
    let seen = format!("In {count} of {} counter bursts", counts.all);
    let waiting = |kind, how: &str| {
        let load_pct =
            mean(work, Signal::GpuUtilization).filter(|&pct| pct <= MAX_WAITING_LOAD_PCT)?;
        let evidence = format!("{seen} {how}, and utilisation averaged {load_pct:.0}%.");
        Some(finding(kind, hours(work) * (1.0 - load_pct / 100.0), evidence))
    };
    match fault {
        Fault::Starved if may_be_training(work) => {
            waiting(JobFindingKind::Starved, "the GPU had nothing to run for long pauses")
        }
        Fault::LaunchBound => waiting(
            JobFindingKind::LaunchBound,
            "the GPU spent longer between tiny kernels than in them",
        ),
        Fault::NoTensorCores => {
            let evidence = format!("{seen} it was ML, with its GEMMs on the FP32 units.");
            Some(finding(JobFindingKind::NoTensorCores, hours(work), evidence))
        }
        // The readings show how long a stall lasts, which a burst cannot.
        Fault::Starved | Fault::Stalled => None,
    }
}

fn starved(work: &[Held]) -> Option<JobFinding> {
    let (mut resting_s, mut working_s, mut pauses, mut was_resting) = (0.0, 0.0, 0, false);
    for (series, whole) in stretches(work, Signal::GpuUtilization) {
        for (time, pct) in series.steps(whole) {
            let seconds = time.intersection(whole).map_or(0.0, |time| time.seconds());
            resting_s += if pct <= RESTING_PCT { seconds } else { 0.0 };
            working_s += if pct > WORKING_PCT { seconds } else { 0.0 };
            pauses += usize::from(pct <= RESTING_PCT && !was_resting);
            was_resting = pct <= RESTING_PCT;
        }
    }
    let (whole_s, load_pct) = (seconds(work), mean(work, Signal::GpuUtilization)?);
    let is_starved = resting_s > MIN_RESTING_SHARE * whole_s
        && working_s > MIN_WORKING_SHARE * whole_s
        && pauses >= MIN_PAUSES
        && may_be_training(work);
    is_starved.then(|| {
        let evidence = format!(
            "It waited for the host in {pauses} short pauses, {} of its time, and utilisation averaged {load_pct:.0}%.",
            percent(resting_s / whole_s)
        );
        finding(JobFindingKind::Starved, hours(work) * (1.0 - load_pct / 100.0), evidence)
    })
}

fn no_tensor_cores(work: &[Held]) -> Option<JobFinding> {
    let ml = Vec::from_iter(work.iter().copied().filter(|held| held.slice.verdict.is_ml()));
    let tensor_pct = mean(&ml, Signal::TensorActive)?;
    // Light or memory-bound work would gain nothing from them.
    let busy = match mean(&ml, Signal::Fp32Active) {
        Some(pct) => (pct >= BUSY_FP32_PCT && tensor_pct < MAX_TENSOR_PER_FP32 * pct)
            .then(|| format!("the FP32 units {pct:.0}%"))?,
        None => {
            let pct = mean(&ml, Signal::GpuUtilization).filter(|&pct| pct > WORKING_PCT)?;
            (tensor_pct < UNUSED_TENSOR_PCT).then(|| format!("the GPU {pct:.0}%"))?
        }
    };
    let evidence =
        format!("In its ML work, the tensor cores were {tensor_pct:.1}% active and {busy}.");
    let is_most = seconds(&ml) > seconds(work) / 2.0;
    is_most.then(|| finding(JobFindingKind::NoTensorCores, hours(&ml), evidence))
}

fn oversized(work: &[Held]) -> Option<JobFinding> {
    let whole_card = work.iter().all(|held| held.slice.mig_instance.is_none());
    let total_mb = peak(work, Signal::MemTotal).filter(|_| whole_card)?;
    let used_mb = peak(work, Signal::MemUsed).filter(|&mb| mb <= SMALL_SHARE * total_mb)?;
    let (signal, name) =
        [(Signal::SmActive, "SM activity"), (Signal::GpuUtilization, "utilisation")]
            .into_iter()
            .find(|(signal, _)| mean(work, *signal).is_some())?;
    let busy = Vec::from_iter(work.iter().copied().filter(|held| !is_waste(held)));
    let pct = mean(&busy, signal).filter(|&pct| pct <= 100.0 * SMALL_SHARE)?;
    let (used_gib, total_gib) = (used_mb / 1024.0, total_mb / 1024.0);
    let evidence = format!(
        "It used at most {used_gib:.1} of {total_gib:.0} GiB, and {name} averaged {pct:.0}%."
    );
    Some(finding(JobFindingKind::Oversized, hours(work) * (1.0 - SMALL_SHARE), evidence))
}
