//! Finds a GPU that shows full utilisation and does nothing, as under a hung collective or a kernel
//! that only keeps the card looking busy.

use gpuwarden_trace::{Gpu, Sample, Signal};

/// A shorter stall can be a wait at a barrier, as while one rank saves a checkpoint.
pub(crate) const MIN_STALL_S: f64 = 300.0;

pub(super) struct StallTest {
    /// The higher of the card's rating and its limit. A lower limit does not lower idle power.
    full_w: Option<f64>,
}

impl StallTest {
    /// A MIG instance has none, since its power is the whole card's.
    pub(super) fn new(gpu: &Gpu) -> Option<Self> {
        let full_w = gpu.name.as_deref().and_then(gpuwarden_detect::rated_power_w);
        gpu.mig_instance.is_none().then_some(Self { full_w })
    }

    /// `None` if the row lacks a signal that it takes to tell.
    #[inline]
    pub(super) fn is_stalled(&mut self, sample: &Sample) -> Option<bool> {
        if let Some(limit_w) = sample.get(Signal::PowerLimit) {
            self.full_w = Some(self.full_w.map_or(limit_w, |full_w| full_w.max(limit_w)));
        }
        gpuwarden_detect::is_stalled(|signal| sample.get(signal), self.full_w)
    }
}
