//! What stays the same in a recording that is converted, cut or given another date.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use gpuwarden_trace::{Sample, Signal};

/// Signals whose noise is a recording's own, each with the length of a passage, and one in how
/// many passages is kept.
const TELLING: [(&[Signal], usize, u64); 3] = [
    (&[Signal::PowerDraw], 16, 1),
    (&[Signal::GpuUtilization, Signal::MemUsed], 64, 1),
    (&[Signal::HwTensor, Signal::HwDramRead, Signal::HwDramWrite, Signal::HwInst], 256, 64),
];
/// A passage with fewer different readings could recur by chance.
const MIN_VALUES: usize = 12;

/// Hashes of passages of readings.
pub(super) struct Fingerprint(pub(super) BTreeSet<u64>);

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Fingerprint {
    pub(super) fn of(samples: &[Sample]) -> Self {
        let mut marks = BTreeSet::new();
        for (signals, length, one_in) in TELLING {
            let reading = |sample: &Sample| {
                let tenths = signals.iter().map(|&s| Some((10.0 * sample.get(s)?).round() as i64));
                tenths.collect::<Option<Vec<_>>>().map(hash)
            };
            let readings = Vec::from_iter(samples.iter().filter_map(reading));
            let kept = readings.windows(length).filter(|p| hash(&p[..4]).is_multiple_of(one_in));
            let is_varied = |passage: &&[u64]| BTreeSet::from_iter(*passage).len() >= MIN_VALUES;
            marks.extend(kept.filter(is_varied).map(hash));
        }
        Self(marks)
    }
}
