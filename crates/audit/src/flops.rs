//! Turns tensor-core activity into FLOPs. Counters do not show the precision, so it is a range.

use gpuwarden_detect::{TensorPeak, Verdict};
use gpuwarden_trace::Gpu;
use serde::Serialize;

/// Under tensor load a Hopper's SMs run at no less than this share of the clock that NVML reports.
const MIN_CLOCK_SHARE: f64 = 0.88;

/// Bounds on a count of dense tensor-core operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Flops {
    /// At the card's slowest precision, or for ML at the slowest that ML uses.
    pub low: f64,
    /// At its fastest.
    pub high: f64,
}

impl Flops {
    /// The active tensor-core cycles behind a high bound, on a card of this name.
    pub fn cycles_of(high: f64, card: Option<&str>) -> Option<f64> {
        let peak = TensorPeak::of(card?)?;
        Some(high / (peak.flops_per_cycle * peak.precisions.fastest))
    }

    pub(crate) fn of(tensor_cycles: f64, verdict: Verdict, peak: &TensorPeak) -> Self {
        let (at_16_bits, rates) = (tensor_cycles * peak.flops_per_cycle, peak.precisions);
        let slowest = if verdict.is_ml() { rates.slowest_ml } else { rates.slowest };
        Self { low: at_16_bits * slowest * MIN_CLOCK_SHARE, high: at_16_bits * rates.fastest }
    }
}

/// A MIG instance has none, since its activity is a share of its own SMs.
pub(crate) fn peak_of(gpu: &Gpu) -> Option<&'static TensorPeak> {
    TensorPeak::of(gpu.name.as_deref().filter(|_| gpu.mig_instance.is_none())?)
}
