//! Discounts what a job can add for next to nothing, to spoil the ratios between its passes.
//!
//! An empty kernel takes a microsecond, and a fill or a sum runs at the full speed of the memory. A
//! layer both reads and writes, so traffic that goes only one way counts for little.

use crate::burst::signal::cumulative::{Channel, CumulativeCounters, Totals};

/// Launches for each millisecond count in full up to this, and by their logarithm beyond it.
const LAUNCHES_PER_MS: f64 = 30.0;
/// Each counts up to this many for each of the other, and this percentage more.
const MAX_WRITES_PER_READ: f64 = 1.5;
const FREE_WRITES_PCT: f64 = 5.0;
const MAX_READS_PER_WRITE: f64 = 2.0;
const FREE_READS_PCT: f64 = 8.0;

pub(in crate::burst) fn discounted(samples: &CumulativeCounters) -> CumulativeCounters {
    samples.edited(|cell: &mut Totals| {
        let (active_ms, reads, writes) =
            (cell[Channel::NonIdleMs], cell[Channel::Read], cell[Channel::Write]);
        let knee = LAUNCHES_PER_MS * active_ms;
        if knee > 0.0 && cell[Channel::Launches] > knee {
            cell[Channel::Launches] = knee * (1.0 + (cell[Channel::Launches] / knee).ln());
        }
        cell[Channel::Write] =
            writes.min(MAX_WRITES_PER_READ * reads + FREE_WRITES_PCT * active_ms);
        cell[Channel::Read] = reads.min(MAX_READS_PER_WRITE * writes + FREE_READS_PCT * active_ms);
    })
}
