//! One iteration of a fine burst, as the rows that a profiler would give.
//!
//! A burst has no kernel names, so launches that do the same work in about the same time are one row.
//! Nor does it show a kernel's end: its counters stop moving while it still drains or writes.

use super::{BURST_COUNTERS, MIN_MS, Pass, Profiled};

/// GEMMs are the same if their work is this close, and other kernels if theirs and their times are.
const SAME_GEMM: f64 = 1.02;
const SAME_WORK: f64 = 1.1;
const SAME_TIME: f64 = 1.25;

/// One launch, as a fine burst shows it.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// How long its counters moved for.
    pub active_us: f64,
    /// From then until the next launch.
    pub quiet_us: f64,
    /// Its count of tensor cycles.
    pub tensor_cycles: f64,
    /// Its count of FMA instructions.
    pub fma_inst: f64,
    /// For a GEMM, its arithmetic.
    pub flops: Option<f64>,
    /// For a GEMM on the tensor cores, how busy it kept them.
    pub tensor_active_pct: Option<f64>,
}

impl Pass {
    /// The launches of one iteration, of a loop that has a kernel running for `busy_ms` of each.
    pub fn of_burst(launches: &[Launch], busy_ms: f64) -> Option<Self> {
        let tail_us = longest_tail_us(launches, busy_ms);
        let time_us = |launch: &Launch| launch.active_us + launch.quiet_us.min(tail_us);
        // No launch is shown as shorter than half of the burst's interval.
        let interval_us = 2.0 * launches.iter().map(|launch| launch.active_us).reduce(f64::min)?;
        let is_near =
            |a: f64, b: f64, factor: f64, slack: f64| a.max(b) <= factor * a.min(b) + slack;
        let is_same = |a: &Launch, b: &Launch| {
            let is_same_work = match (a.flops, b.flops) {
                (Some(a), Some(b)) => is_near(a, b, SAME_GEMM, 0.0),
                (None, None) => is_near(a.fma_inst, b.fma_inst, SAME_WORK, 0.0),
                _ => false,
            };
            is_same_work && is_near(time_us(a), time_us(b), SAME_TIME, interval_us)
        };
        let (mut groups, mut order) = (Vec::<Vec<&Launch>>::new(), Vec::new());
        for launch in launches {
            let place =
                groups.iter().position(|group| is_same(group[0], launch)).unwrap_or(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(launch);
            order.push(place);
        }
        let row = |(number, group): (usize, &Vec<&Launch>)| {
            let mean = |value: &dyn Fn(&Launch) -> Option<f64>| {
                Some(
                    group.iter().map(|launch| value(launch)).sum::<Option<f64>>()?
                        / group.len() as f64,
                )
            };
            let counts = [
                mean(&|launch| Some(launch.tensor_cycles)),
                mean(&|launch| Some(launch.fma_inst)),
                mean(&|launch| launch.tensor_active_pct),
            ];
            let gemm = mean(&|launch| launch.flops)
                .map(|flops| format!(", a GEMM of {:.2} GFLOP", flops / 1e9));
            Some(Profiled {
                kernel: format!("kernel-{number}{}", gemm.unwrap_or_default()),
                launches: group.len() as u32,
                time_ms: (mean(&|launch| Some(time_us(launch)))? / 1e3).max(MIN_MS),
                counters: BURST_COUNTERS
                    .into_iter()
                    .zip(counts)
                    .filter_map(|(name, n)| Some((name, n?)))
                    .collect(),
            })
        };
        let kernels = (1..).zip(&groups).map(row).collect::<Option<Vec<_>>>()?;
        let runs = order.chunk_by(|a, b| a == b);
        Some(Self {
            profiled_launches: launches.len(),
            passes: 1,
            covered_pct: 100.0,
            time_ms: kernels.iter().map(Profiled::pass_ms).sum(),
            profiled_core_mhz: None,
            sequence: runs.map(|run| (kernels[run[0]].kernel.clone(), run.len() as u32)).collect(),
            kernels,
        })
    }
}

/// A quiet stretch is a kernel's tail, a wait for the host, or the one and then the other. The card's
/// utilisation says how much of all of them is waiting, and that is taken from the longest.
fn longest_tail_us(launches: &[Launch], busy_ms: f64) -> f64 {
    let mut quiet = Vec::from_iter(launches.iter().map(|launch| launch.quiet_us));
    quiet.sort_by(f64::total_cmp);
    let active_us: f64 = launches.iter().map(|launch| launch.active_us).sum();
    let mut left_us = 1e3 * busy_ms - active_us;
    for (at, &quiet_us) in quiet.iter().enumerate() {
        let each_us = left_us / (quiet.len() - at) as f64;
        if quiet_us > each_us {
            return each_us.max(0.0);
        }
        left_us -= quiet_us;
    }
    f64::INFINITY
}
