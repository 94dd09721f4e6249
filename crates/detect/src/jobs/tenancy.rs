//! Notices one job giving way to the next, however short the pause between them.

use gpuwarden_trace::{Sample, Signal};

/// Memory has been given back when it falls under this share of its peak, and by this much.
const EMPTIED_SHARE: f64 = 0.25;
const EMPTIED_MB: f64 = 400.0;
/// A CUDA context takes more than this.
const NEW_CONTEXT_MB: f64 = 200.0;

/// Follows the memory that is held on one GPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tenancy {
    peak_mb: f64,
    /// The least that has been held since the last job gave its memory back.
    trough_mb: Option<f64>,
}

impl Tenancy {
    /// Whether a new job starts with this sample: memory was given back, and is now taken again.
    #[inline]
    pub fn changes_at(&mut self, sample: &Sample) -> bool {
        let Some(held_mb) = sample.get(Signal::MemUsed) else { return false };
        if self.trough_mb.is_some_and(|trough_mb| held_mb >= trough_mb + NEW_CONTEXT_MB) {
            *self = Self { peak_mb: held_mb, trough_mb: None };
            return true;
        }
        self.peak_mb = self.peak_mb.max(held_mb);
        if held_mb < EMPTIED_SHARE * self.peak_mb && self.peak_mb - held_mb >= EMPTIED_MB {
            self.trough_mb =
                Some(self.trough_mb.map_or(held_mb, |trough_mb| trough_mb.min(held_mb)));
        }
        false
    }
}
