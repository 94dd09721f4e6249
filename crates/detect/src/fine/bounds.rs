//! Whether two launches could be of one kernel, doing the same work.

use super::kernels::{BLOCK_STEP, Counts, Kernel};

/// One kernel's counts differ this much from launch to launch, as its warps wait on each other.
const JITTER: Counts = Counts { tensor_cycles: 0.02, fma_inst: 0.06, blocks: 0.04 };
const NOISE: Counts = Counts { tensor_cycles: 1024.0, fma_inst: 1024.0, blocks: 2.0 * BLOCK_STEP };
const FMA_PER_TENSOR_CYCLE: f64 = 0.001;

/// The range that each of a kernel's counts lies in.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    low: [f32; 4],
    high: [f32; 4],
}

impl Bounds {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let mut slack = kernel.counts.map(JITTER, |count, share| count * share / 2.0);
        slack.add(NOISE.scaled(0.5));
        slack.add(kernel.error);
        // A GEMM's few FMA instructions include those of its waits.
        slack.fma_inst += kernel.counts.tensor_cycles * FMA_PER_TENSOR_CYCLE;
        let edge = |sign: f64| {
            let edge = kernel.counts.map(slack, |count, slack| count + sign * slack);
            [edge.tensor_cycles as f32, edge.fma_inst as f32, edge.blocks as f32, 0.0]
        };
        Self { low: edge(-1.0), high: edge(1.0) }
    }

    pub(super) fn meets(&self, other: &Self) -> bool {
        (0..4).fold(true, |all, at| {
            all & (self.low[at] <= other.high[at]) & (other.low[at] <= self.high[at])
        })
    }
}
