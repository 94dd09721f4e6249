//! Gathers a row's readings into a sample, and works out the signals that follow from others.

use crate::read::columns::Quantity;
use crate::{Sample, Signal};

/// The readings of one GPU at one instant, with those from which absent signals follow.
pub(super) struct Readings {
    sample: Sample,
    mem_free: Option<f64>,
    mem_reserved: Option<f64>,
    power_share: Option<f64>,
}

impl Readings {
    #[inline]
    pub(super) fn new(time_ns: i64) -> Self {
        let sample = Sample::new(time_ns);
        Self { sample, mem_free: None, mem_reserved: None, power_share: None }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.sample.reset(0);
        (self.mem_free, self.mem_reserved, self.power_share) = (None, None, None);
    }

    #[inline]
    pub(super) fn set_time(&mut self, time_ns: i64) {
        self.sample.time_ns = time_ns;
    }

    /// Stores a reading. An implausible one is left out, and the answer is then `false`.
    #[inline]
    pub(super) fn set(&mut self, quantity: Quantity, value: f64) -> bool {
        let slot = match quantity {
            Quantity::Signal(signal) => return self.sample.set(signal, value),
            Quantity::MemFree => &mut self.mem_free,
            Quantity::MemReserved => &mut self.mem_reserved,
            Quantity::PowerShare => &mut self.power_share,
        };
        quantity.is_plausible(value) && {
            *slot = Some(value);
            true
        }
    }

    #[inline]
    pub(super) fn finish(&mut self) -> &Sample {
        let has_share =
            self.power_share.is_some() || self.sample.get(Signal::MemUsedShare).is_some();
        if has_share || self.mem_free.is_some() {
            self.derive();
        }
        &self.sample
    }

    fn derive(&mut self) {
        let (used, total) = (self.sample.get(Signal::MemUsed), self.sample.get(Signal::MemTotal));
        let unused = self.mem_free.map(|free| free + self.mem_reserved.unwrap_or(0.0));
        let mem_share = self.sample.get(Signal::MemUsedShare);
        // Below 1%, the rounding of a share would swamp the whole that it gives.
        let whole = |part: f64, share: Option<f64>| {
            Some((part * 100.0 / share.filter(|&pct| pct >= 1.0)?).round())
        };
        let memory = match (used, total) {
            (Some(used), None) => unused
                .map(|unused| used + unused)
                .or_else(|| whole(used, mem_share))
                .map(|total| (Signal::MemTotal, total)),
            (None, Some(total)) => unused
                .map(|unused| total - unused)
                .or(mem_share.map(|pct| total * pct / 100.0))
                .map(|used| (Signal::MemUsed, used)),
            _ => None,
        };
        if let Some((signal, value)) = memory {
            self.sample.set(signal, value);
        }
        if mem_share.is_some() && self.sample.get(Signal::MemUsed).is_some() {
            self.sample.remove(Signal::MemUsedShare);
        }
        if self.sample.get(Signal::PowerLimit).is_none()
            && let Some(limit) =
                self.sample.get(Signal::PowerDraw).and_then(|draw| whole(draw, self.power_share))
        {
            self.sample.set(Signal::PowerLimit, limit);
        }
    }
}
