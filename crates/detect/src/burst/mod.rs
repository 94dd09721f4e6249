//! Finds the bursts among a GPU's samples, and reads their 5 kHz rows. `fine` reads the rest.
//!
//! ```text
//! rows ─ signal ─┬─ score ─────┬─ analysis ─┬─ a verdict's evidence
//!                └─ structure ─┘            └─ summary ─ inspector
//! ```
//!
//! `signal` lays the counters out along an axis of work done, so that a slow host changes nothing.
//! `score` looks there for a forward pass and its mirror image with one net, and classifies whole
//! iterations with another. `structure` measures the loop. `analysis` joins the two, and `summary`
//! is what `inspect` reports of it. `train` makes the examples that the nets are fitted on.

mod analysis;
mod hopper;
mod inspector;
mod score;
mod signal;
mod structure;
mod summary;
mod train;

use gpuwarden_trace::{Sample, Signal};

pub use self::analysis::Sign;
pub(crate) use self::analysis::{BurstAnalysis, DETECT_LOGIT, Logits};
pub(crate) use self::hopper::FLOPS_PER_TENSOR_CYCLE;
pub use self::hopper::tensor_cores;
pub use self::inspector::{Inspection, Inspector};
pub(crate) use self::score::ensemble::{BurstEnsemble, are_alike};
pub(crate) use self::score::pipes;
pub(crate) use self::score::units::Units;
pub use self::structure::phases::{Phase, PhaseKind};
pub use self::summary::{Bottleneck, BurstSummary};
pub use self::train::example::BurstExample;
use crate::fine::is_fine;

/// Any sample this far from a burst's last one shows that the burst is over.
const APART_NS: u64 = 50_000_000;
/// Setting the counters up again takes less than this, so 5 kHz rows wait so long for fine ones.
const FINE_FOLLOWS_NS: u64 = 1_500_000_000;
const MIN_COARSE_SAMPLES: usize = 200;
/// A longer burst is taken in parts, which bounds memory and time.
const MAX_COARSE_SAMPLES: usize = 50_000;
const MAX_SAMPLES: usize = 200_000;
/// Slower samples blur the layers together.
const SLOWEST_INTERVAL_MS: f64 = 1.1;

/// Picks one GPU's bursts out of its samples. A burst is 5 kHz rows, fine rows, or one and then the other.
#[derive(Default)]
pub(crate) struct BurstSplitter {
    samples: Vec<Sample>,
}

impl BurstSplitter {
    /// Returns the burst before this sample, if that one is now complete.
    #[inline]
    pub(crate) fn push(&mut self, sample: &Sample) -> Option<Vec<Sample>> {
        let is_coarse = sample.get(Signal::HwSmActive).is_some();
        let is_over = self.samples.last().is_some_and(|last| {
            // A fine row is stamped with its end, and one that sums a long kernel can be long.
            let length_ns = sample.get(Signal::FineNs).map_or(0, |ns| ns as u64);
            let apart_ns = last.time_ns.abs_diff(sample.time_ns).saturating_sub(length_ns);
            match is_fine(last) {
                true => is_coarse || apart_ns > APART_NS || self.samples.len() >= MAX_SAMPLES,
                false if is_coarse => {
                    apart_ns > APART_NS || self.samples.len() >= MAX_COARSE_SAMPLES
                }
                false => apart_ns > FINE_FOLLOWS_NS,
            }
        });
        let burst = is_over.then(|| self.flush()).flatten();
        if is_coarse || is_fine(sample) {
            self.samples.push(sample.clone());
        }
        burst
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// The burst that is held, in time order.
    pub(crate) fn flush(&mut self) -> Option<Vec<Sample>> {
        let mut samples = std::mem::take(&mut self.samples);
        samples.sort_by_key(|sample| sample.time_ns);
        (samples.len() >= MIN_COARSE_SAMPLES || samples.iter().any(is_fine)).then_some(samples)
    }
}

/// The bursts among one GPU's samples.
pub fn bursts_in(samples: &[Sample]) -> impl Iterator<Item = Vec<Sample>> {
    let mut splitter = BurstSplitter::default();
    let ended = samples.iter().map(Some).chain([None]);
    ended.filter_map(move |sample| match sample {
        Some(sample) => splitter.push(sample),
        None => splitter.flush(),
    })
}

/// A burst's 5 kHz rows, if they are enough to read.
pub fn coarse_part(burst: &[Sample]) -> &[Sample] {
    let count = burst.iter().take_while(|sample| !is_fine(sample)).count();
    if count >= MIN_COARSE_SAMPLES { &burst[..count] } else { &[] }
}

/// The median time between samples, if it is fine enough.
fn interval_ms(samples: &[Sample]) -> Option<f64> {
    let mut steps =
        Vec::from_iter(samples.windows(2).map(|pair| pair[1].time_ns.abs_diff(pair[0].time_ns)));
    steps.sort_unstable();
    let median_ms = *steps.get(steps.len() / 2)? as f64 / 1e6;
    (median_ms > 0.0 && median_ms <= SLOWEST_INTERVAL_MS).then_some(median_ms)
}
