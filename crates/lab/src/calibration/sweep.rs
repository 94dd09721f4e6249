//! Known work in slots of time, and the readings that fall in each.
//!
//! The workload and the sampler both number the slots by the system's clock, so no message has to
//! arrive on time.

use std::time::Duration;

use gpuwarden_detect::tensor_cores;
use gpuwarden_learn::quantile;
use gpuwarden_trace::{Sample, Signal};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::Support;
use super::check::{Check, Trial};
use crate::catalogue::Workload;
use crate::error::Error;
use crate::recorder::RunRecorder;

/// Work is started at each tick.
const TICK_MS: i64 = 25;
/// A rate spans a refresh of 100 ms, and may be as old again.
const SETTLING_MS: i64 = 200;
/// Long enough for one settled reading at 10 Hz.
const SLOT_MS: i64 = 325;
/// The slots come round again if the sampler misses some.
const MAX_ROUNDS: u32 = 3;
const SIZES_MIB: [u32; 6] = [0, 1, 4, 16, 64, 128];
const TRANSFER_REPEATS: usize = 5;
const GEMM_COUNTS: [u32; 4] = [2, 4, 8, 16];
const GEMM_REPEATS: usize = 2;
const GEMM_ORDER: u32 = 4096;
/// What one of Hopper's tensor cores does in a cycle of dense 16-bit work.
const FLOPS_PER_TENSOR_CYCLE: f64 = 1024.0;
/// Tensor activity in an idle slot is somebody else's.
const QUIET_TENSOR_PCT: f64 = 2.0;

/// What happens at each tick of a slot.
#[derive(Clone, Copy)]
struct Slot {
    mib: u32,
    gemms: u32,
}

/// The slots, each with its settled samples.
struct Sweep(Vec<(Slot, Vec<Sample>)>);

/// The checks, or the result that stands in their place and its cause.
pub(super) fn checks(
    recorder: &mut RunRecorder,
    seed: u64,
    is_shared: bool,
) -> Result<Result<Vec<Check>, (Support, String)>, Error> {
    let transfers = SIZES_MIB.map(|mib| Slot { mib, gemms: 0 }).repeat(TRANSFER_REPEATS);
    let gemms = GEMM_COUNTS.map(|gemms| Slot { mib: 0, gemms }).repeat(GEMM_REPEATS);
    let sweep = match Sweep::run(recorder, "sweep", [&transfers[..], &gemms].concat(), seed)? {
        Ok(sweep) => sweep,
        Err(cause) => return Ok(Err((Support::Failed, cause))),
    };
    let idle = sweep.transfers(Signal::TensorActive).into_iter().filter(|trial| trial.work == 0.0);
    if quantile(idle.filter_map(|trial| trial.reading), 0.5).is_some_and(|t| t > QUIET_TENSOR_PCT) {
        return Ok(Err((Support::Inconclusive, "other work is running on the GPU".to_owned())));
    }
    let cores = recorder.card.gpu.name.as_deref().and_then(tensor_cores);
    let mut checks = vec![
        Check::transfers("pcie-in", sweep.transfers(Signal::PcieRx), true),
        Check::transfers("pcie-out", sweep.transfers(Signal::PcieTx), true),
        Check::gemms(sweep.gemms(cores), cores.is_some()),
    ];
    if is_shared {
        match Sweep::run(recorder, "all_reduce", transfers, seed)? {
            Ok(sweep) => checks.push(sweep.all_reduce()),
            Err(cause) => return Ok(Err((Support::Failed, cause))),
        }
    }
    Ok(Ok(checks))
}

impl Sweep {
    fn run(
        recorder: &mut RunRecorder,
        builder: &str,
        mut slots: Vec<Slot>,
        seed: u64,
    ) -> Result<Result<Self, String>, Error> {
        slots.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        let schedule = json!({
            "mib": Vec::from_iter(slots.iter().map(|slot| slot.mib)),
            "products": Vec::from_iter(slots.iter().map(|slot| slot.gemms)),
            "order": GEMM_ORDER, "slot_ms": SLOT_MS, "tick_ms": TICK_MS,
        });
        let workload = Workload::calibration(builder, schedule, builder == "all_reduce");
        let sort = |samples: &[Sample]| Self::sort(&slots, samples);
        let is_whole = |samples: &[Sample]| sort(samples).is_whole();
        let limit = Duration::from_millis(SLOT_MS as u64) * MAX_ROUNDS * slots.len() as u32;
        Ok(recorder.watch(&workload, limit, is_whole)?.map(|samples| sort(&samples)))
    }

    fn sort(slots: &[Slot], samples: &[Sample]) -> Self {
        let mut sorted = Vec::from_iter(slots.iter().map(|&slot| (slot, Vec::new())));
        let millis = |sample: &Sample| sample.time_ns / 1_000_000;
        let start_ms = samples.iter().map(millis).min().unwrap_or_default();
        let is_polled = |sample: &&Sample| sample.iter().any(|(s, _)| s != Signal::PowerInstant);
        for sample in samples.iter().filter(is_polled) {
            let time_ms = millis(sample);
            if time_ms.rem_euclid(SLOT_MS).min(time_ms - start_ms) >= SETTLING_MS {
                let slot = (time_ms / SLOT_MS).rem_euclid(slots.len() as i64);
                sorted[slot as usize].1.push(sample.clone());
            }
        }
        Self(sorted)
    }

    /// Whether every slot has each signal that any has. Two polls within one refresh give no rate.
    fn is_whole(&self) -> bool {
        let slots_with = |signal| {
            let has = |sample: &Sample| sample.get(signal).is_some();
            self.0.iter().filter(|slot| slot.1.iter().any(has)).count()
        };
        let counts = [Signal::PcieRx, Signal::PcieTx, Signal::TensorActive].map(slots_with);
        self.0.iter().all(|slot| !slot.1.is_empty())
            && counts.iter().all(|&count| count == 0 || count == self.0.len())
    }

    /// In MiB/s.
    fn transfers(&self, signal: Signal) -> Vec<Trial> {
        let slots = self.0.iter().filter(|(slot, _)| slot.gemms == 0);
        slots
            .map(|(slot, samples)| trial(f64::from(slot.mib), samples, |s| s.get(signal)))
            .collect()
    }

    /// In TFLOP/s. Without a count of tensor cores, the readings are those of one.
    fn gemms(&self, cores: Option<f64>) -> Vec<Trial> {
        let each = 2.0 * f64::from(GEMM_ORDER).powi(3) / 1e12;
        let rate = |sample: &Sample| {
            let mhz = sample.get(Signal::TensorActive)? / 100.0 * sample.get(Signal::SmClock)?;
            Some(mhz * cores.unwrap_or(1.0) * FLOPS_PER_TENSOR_CYCLE / 1e6)
        };
        let slots = self.0.iter().filter(|(slot, _)| slot.gemms > 0);
        slots.map(|(slot, samples)| trial(each * f64::from(slot.gemms), samples, rate)).collect()
    }

    /// NCCL takes NVLink where there is one, and otherwise PCIe.
    fn all_reduce(&self) -> Check {
        let linked = self.transfers(Signal::NvlinkTx);
        let has_link = linked.iter().any(|trial| trial.reading.is_some_and(|mbps| mbps > 0.0));
        let trials = if has_link { linked } else { self.transfers(Signal::PcieTx) };
        Check::transfers("all-reduce", trials, false)
    }
}

fn trial(per_tick: f64, samples: &[Sample], read: impl Fn(&Sample) -> Option<f64>) -> Trial {
    let work = per_tick * 1e3 / TICK_MS as f64;
    Trial { work, reading: quantile(samples.iter().filter_map(read), 0.5) }
}
