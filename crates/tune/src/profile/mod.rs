//! A profiler's or a fine burst's launches, as the rows of a sweep and one pass of their loop.

mod burst;
mod iterations;

use std::collections::{BTreeMap, HashMap};

use gpuwarden_trace::{Kernel, Metric};
use serde::Serialize;

pub use self::burst::Launch;
use self::iterations::Iterations;
use crate::error::{Error, Result};
use crate::sweep::{Point, Setting};
use crate::write::{self, Run};

/// Old traces round to whole microseconds, which leaves the shortest kernels at none.
const MIN_MS: f64 = 1e-6;
/// The first has the name that the same reading has in a live phase.
const COUNTERS: [(&str, Metric); 19] = [
    ("dram_active_pct", Metric::DramPct),
    ("sm_throughput_pct", Metric::SmPct),
    ("dram_read_bytes", Metric::DramReadBytes),
    ("dram_write_bytes", Metric::DramWrittenBytes),
    ("l1_miss_read_bytes", Metric::LoadedBytes),
    ("l1_miss_write_bytes", Metric::StoredBytes),
    ("warp_instructions", Metric::WarpInstructions),
    ("global_accesses", Metric::GlobalAccesses),
    ("shared_accesses", Metric::SharedAccesses),
    ("tensor_ops", Metric::TensorOps),
    ("fp16_simple", Metric::Fp16Simple),
    ("fp16_fused", Metric::Fp16Fused),
    ("fp32_simple", Metric::Fp32Simple),
    ("fp32_fused", Metric::Fp32Fused),
    ("fp64_simple", Metric::Fp64Simple),
    ("fp64_fused", Metric::Fp64Fused),
    ("static_registers_per_thread", Metric::RegistersPerThread),
    ("static_warps_per_sm", Metric::WarpsPerSm),
    ("static_occupancy_pct", Metric::EstimatedOccupancyPct),
];
/// What a fine burst counts, in the order of a row's counters.
const BURST_COUNTERS: [&str; 3] = ["tensor_cycles", "fma_inst", "tensor_active_pct"];

/// One pass of a profiled program's loop.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Pass {
    /// All the launches in the profile.
    pub profiled_launches: usize,
    /// How many passes were found. If nothing recurs, the whole profile is one.
    pub passes: usize,
    /// Their share of the profile's kernel time.
    pub covered_pct: f64,
    /// The time of one pass's kernels, added up.
    pub time_ms: f64,
    /// The SM clock that the profiler saw, as a mean over the kernels' time.
    pub profiled_core_mhz: Option<f64>,
    /// In the order of their first launches.
    pub kernels: Vec<Profiled>,
    /// Each kernel of the pass, and how often it runs in a row.
    pub sequence: Vec<(String, u32)>,
}

/// One function at one grid and block size, as the mean of its launches in all passes.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Profiled {
    /// The function's name, then those sizes.
    pub kernel: String,
    /// How often it runs in a pass.
    pub launches: u32,
    /// The time of one launch.
    pub time_ms: f64,
    /// What the profiler counted of one launch.
    pub counters: BTreeMap<&'static str, f64>,
}

impl Pass {
    /// Finds the loop in a profile's launches.
    pub fn recurring(launches: &[Kernel]) -> Result<Self> {
        Self::of(launches, &Iterations::find(launches).unwrap_or(Iterations::whole(launches.len())))
    }

    /// Takes all of them as one pass.
    pub fn whole(launches: &[Kernel]) -> Result<Self> {
        Self::of(launches, &Iterations::whole(launches.len()))
    }

    fn of(all: &[Kernel], iterations: &Iterations) -> Result<Self> {
        let in_passes = || iterations.alike.iter().flat_map(|iteration| &all[iteration.clone()]);
        let mut alike = HashMap::<_, Vec<_>>::new();
        in_passes().for_each(|one| alike.entry(identity(one)).or_default().push(one));
        let (mut kernels, mut places, mut sequence) = (Vec::new(), HashMap::new(), Vec::new());
        for run in all[iterations.typical.clone()].chunk_by(|a, b| identity(a) == identity(b)) {
            let place = *places.entry(identity(&run[0])).or_insert(kernels.len());
            if place == kernels.len() {
                kernels.push(Profiled::of(&alike[&identity(&run[0])])?);
            }
            kernels[place].launches += run.len() as u32;
            sequence.push((kernels[place].kernel.clone(), run.len() as u32));
        }
        if kernels.is_empty() {
            return Err(Error::Input("the profile has no kernel".to_owned()));
        }
        let seconds = |one: &Kernel| Some(one.get(Metric::Seconds)?.max(MIN_MS / 1e3));
        let clocked = in_passes().filter_map(|one| seconds(one).zip(one.get(Metric::SmHertz)));
        let (cycles, clocked_s) = clocked.fold((0.0, 0.0), |(c, t), (s, hz)| (c + s * hz, t + s));
        Ok(Self {
            profiled_launches: all.len(),
            passes: iterations.alike.len(),
            covered_pct: 100.0 * in_passes().filter_map(seconds).sum::<f64>()
                / all.iter().filter_map(seconds).sum::<f64>(),
            time_ms: kernels.iter().map(Profiled::pass_ms).sum(),
            profiled_core_mhz: (clocked_s > 0.0).then(|| cycles / clocked_s / 1e6),
            kernels,
            sequence,
        })
    }

    /// The kernels as a sweep's rows. No profiler reads power, so all get the program's mean.
    pub fn sweep_csv(&self, application: &str, setting: Setting, power_w: f64) -> Result<Vec<u8>> {
        let runs = self.kernels.iter().map(|row| Run {
            kernel: &row.kernel,
            setting,
            point: Point { time_ms: row.time_ms, power_w },
            counters: &row.counters,
        });
        let counters = [&COUNTERS.map(|(name, _)| name)[..], &BURST_COUNTERS].concat();
        write::sweep(application, &counters, &Vec::from_iter(runs))
    }

    /// The pass, for `Sequence::ordered`.
    pub fn sequence_csv(&self) -> Result<Vec<u8>> {
        write::sequence(&self.sequence)
    }
}

impl Profiled {
    /// The time of all its launches in a pass.
    pub fn pass_ms(&self) -> f64 {
        self.time_ms * f64::from(self.launches)
    }

    fn of(launches: &[&Kernel]) -> Result<Self> {
        let mean = |metric| {
            let values = Vec::from_iter(launches.iter().filter_map(|one| one.get(metric)));
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let kernel = format!("{} {}", launches[0].name, launches[0].launch).trim().to_owned();
        let Some(seconds) = mean(Metric::Seconds) else {
            return Err(Error::Input(format!(
                "kernel {kernel:?} has no duration. Add gpu__time_duration.sum to ncu's metrics."
            )));
        };
        let counters = COUNTERS.iter().filter_map(|&(name, metric)| Some((name, mean(metric)?)));
        let time_ms = (1e3 * seconds).max(MIN_MS);
        Ok(Self { kernel, launches: 0, time_ms, counters: counters.collect() })
    }
}

fn identity(kernel: &Kernel) -> (&str, &str) {
    (&kernel.name, &kernel.launch)
}
