//! One instant's readings, and the GPU that they belong to.

use std::fmt;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

use crate::Signal;

const SIGNALS: usize = Signal::ALL.len();
const _: () = assert!(SIGNALS <= u64::BITS as usize);

/// What was read from one GPU at one instant. A signal that was not read is absent, never zero.
#[derive(Clone)]
pub struct Sample {
    /// Nanoseconds on the track's [`Clock`]. A burst sample carries the start of its interval, and
    /// a fine one its end.
    pub time_ns: i64,
    present: u64,
    /// Those of absent signals mean nothing.
    values: [f64; SIGNALS],
}

impl Sample {
    /// A sample with no readings yet.
    #[inline]
    pub fn new(time_ns: i64) -> Self {
        Self { time_ns, present: 0, values: [0.0; SIGNALS] }
    }

    /// Stores a reading. An implausible one is left out, and the answer is then `false`.
    #[inline]
    pub fn set(&mut self, signal: Signal, value: f64) -> bool {
        let plausible = signal.is_plausible(value);
        if plausible {
            self.present |= 1 << signal as usize;
            self.values[signal as usize] = value;
        }
        plausible
    }

    /// Forgets a reading.
    pub fn remove(&mut self, signal: Signal) {
        self.present &= !(1 << signal as usize);
    }

    /// The reading, if there is one.
    #[inline]
    pub fn get(&self, signal: Signal) -> Option<f64> {
        (self.present & (1 << signal as usize) != 0).then(|| self.values[signal as usize])
    }

    /// The [bit](Signal::bit) of each signal that was read.
    #[inline]
    pub fn signal_bits(&self) -> u64 {
        self.present
    }

    /// A value for each of the first `N` signals. Those of absent signals mean nothing.
    #[inline]
    pub fn first_values<const N: usize>(&self) -> [f32; N] {
        std::array::from_fn(|index| self.values[index] as f32)
    }

    /// Forgets every reading, and takes a new time.
    #[inline]
    pub(crate) fn reset(&mut self, time_ns: i64) {
        (self.time_ns, self.present) = (time_ns, 0);
    }

    /// Whether nothing was read.
    pub fn is_empty(&self) -> bool {
        self.present == 0
    }

    /// The readings, in column order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Signal, f64)> + '_ {
        let mut rest = self.present;
        std::iter::from_fn(move || {
            let index = rest.trailing_zeros() as usize;
            rest &= rest.wrapping_sub(1);
            Some((*Signal::ALL.get(index)?, self.values[index]))
        })
    }
}

impl PartialEq for Sample {
    fn eq(&self, other: &Self) -> bool {
        self.time_ns == other.time_ns && self.iter().eq(other.iter())
    }
}

/// Samples in less room, each with the number of its track. A sample has a place for every signal,
/// and most fill only the first few.
#[derive(Default)]
pub struct PackedSamples {
    rows: Vec<PackedRow>,
    values: Vec<f64>,
}

struct PackedRow {
    time_ns: i64,
    present: u64,
    track: usize,
    start: usize,
}

impl PackedRow {
    /// The places up to its last reading.
    #[inline]
    fn width(&self) -> usize {
        (u64::BITS - self.present.leading_zeros()) as usize
    }
}

impl PackedSamples {
    /// An empty one, with room for as much as this holds.
    pub fn with_same_capacity(&self) -> Self {
        let rows = Vec::with_capacity(self.rows.len());
        Self { rows, values: Vec::with_capacity(self.values.len()) }
    }

    /// How many samples it holds.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The memory that their readings take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..])
    }

    /// Adds a sample.
    #[inline]
    pub fn push(&mut self, track: usize, sample: &Sample) {
        let Sample { time_ns, present, ref values } = *sample;
        let row = PackedRow { time_ns, present, track, start: self.values.len() };
        self.values.extend_from_slice(&values[..row.width()]);
        self.rows.push(row);
    }

    /// Brings each track's samples together, in the order that they had.
    pub fn sort_by_track(&mut self) {
        self.rows.sort_by_key(|row| row.track);
    }

    /// Calls `visit` with each sample and its track.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(usize, &Sample)) {
        let mut sample = Sample::new(0);
        for row in &self.rows {
            (sample.time_ns, sample.present) = (row.time_ns, row.present);
            sample.values[..row.width()].copy_from_slice(&self.values[row.start..][..row.width()]);
            visit(row.track, &sample);
        }
    }
}

impl fmt::Debug for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entry(&"time_ns", &self.time_ns).entries(self.iter()).finish()
    }
}

/// What a source says of a GPU's identity. Any part can be unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Gpu {
    /// The machine's name.
    pub host: Option<String>,
    /// The index on that machine. It can change between boots and containers; the UUID cannot.
    pub index: Option<u32>,
    /// The card's UUID.
    pub uuid: Option<String>,
    /// The product name.
    pub name: Option<String>,
    /// The MIG GPU instance id, where the readings cover one slice of the card.
    pub mig_instance: Option<u32>,
}

/// What a track's timestamps mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Clock {
    /// Since the Unix epoch.
    #[default]
    Utc,
    /// Since an unknown start: the spacing is true, the date is not.
    Elapsed,
    /// The source has no times, so its rows stand one second apart. Only their order is true.
    Assumed,
}

/// One GPU's samples within a source, also called a track. It has nothing to do with CUDA streams.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuStream {
    /// Counts up from 0 in order of first appearance, so that it can index a `Vec`.
    pub number: usize,
    /// Which GPU it is.
    pub gpu: Gpu,
    /// What its timestamps mean.
    pub clock: Clock,
}

/// The present, in nanoseconds since the Unix epoch.
pub fn now_ns() -> i64 {
    Utc::now().timestamp_nanos_opt().unwrap_or(i64::MAX)
}

/// Nanoseconds since the Unix epoch as ISO 8601 in UTC, with as many decimals as they need.
pub fn format_time(time_ns: i64) -> String {
    DateTime::from_timestamp_nanos(time_ns).to_rfc3339_opts(SecondsFormat::AutoSi, true)
}
