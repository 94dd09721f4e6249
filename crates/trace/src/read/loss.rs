//! The account of what a log should have held and a read could not use.
//!
//! Readers name each fault as a [`Damage`]. The [`Ledger`] counts them, and bounds each in time by
//! the good samples on either side. The caller gets one [`Loss`] for each kind of fault.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Serialize;

use crate::{Gpu, GpuStream};

/// Data that a source lacks or that was set aside. What is lost is unknown, never idle.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// What was lost.
    pub kind: LossKind,
    /// How many rows, values, segments or files.
    pub count: u64,
    /// The GPU, where the whole loss is known to be one GPU's.
    pub gpu: Option<Gpu>,
    /// The last good sample before the loss. Without one, the loss may reach back any way.
    pub start_ns: Option<i64>,
    /// The first good sample after the loss. Without one, the loss may run on for any time.
    pub end_ns: Option<i64>,
    /// The longest time between good samples across any one part of the loss, where every part has
    /// a good sample on both sides.
    pub longest_gap_ns: Option<i64>,
    /// A sentence for the user, without the source's name.
    pub message: String,
}

/// What a [`Loss`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LossKind {
    /// Rows or records that could not be read.
    SkippedRows,
    /// Rows or records that were cut short, as when a logger is stopped while it writes.
    TornRows,
    /// Lines on which the driver reported a failure in place of readings.
    DriverErrors,
    /// Single readings that were set aside. The rest of each row was read.
    Values,
    /// Rows whose true time is in doubt: time runs backwards, or logs are on different clocks.
    AmbiguousTime,
    /// Whatever followed a break in compressed data.
    CutFile,
    /// Segments of a recording that could not be read, or only in part.
    DamagedSegment,
    /// The owners, gaps and labels stored beside the signals.
    Metadata,
    /// A file with nothing in it.
    EmptyFile,
    /// A file in no format that is read.
    UnrecognisedFile,
    /// A file that could not be opened, such as a link to nothing, or that was refused part way.
    UnreadableFile,
}

impl Loss {
    /// A single loss of unknown extent.
    pub(super) fn unbounded(kind: LossKind, message: String) -> Self {
        let (start_ns, end_ns, longest_gap_ns) = (None, None, None);
        Self { kind, count: 1, gpu: None, start_ns, end_ns, longest_gap_ns, message }
    }
}

/// A kind of fault. Each gives one [`Loss`], however often it occurs.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Damage {
    kind: LossKind,
    /// Completes "dropped 3 rows ...".
    cause: &'static str,
}

impl Damage {
    pub(super) const fn row(cause: &'static str) -> Self {
        Self { kind: LossKind::SkippedRows, cause }
    }

    pub(super) const fn value(cause: &'static str) -> Self {
        Self { kind: LossKind::Values, cause }
    }

    fn noun(self) -> &'static str {
        match self.kind {
            LossKind::Values => "value",
            LossKind::DamagedSegment => "segment",
            _ => "row",
        }
    }
}

pub(super) const BAD_TIME: Damage = Damage::row("without a readable time");
pub(super) const OUT_OF_RANGE: Damage = Damage::value("that no GPU could report");
pub(super) const TORN: Damage = Damage {
    kind: LossKind::TornRows,
    cause: "cut short, as when a logger is stopped while it writes",
};
pub(super) const DRIVER_ERROR: Damage =
    Damage { kind: LossKind::DriverErrors, cause: "with a driver's error in place of readings" };
pub(super) const BAD_SEGMENT: Damage =
    Damage { kind: LossKind::DamagedSegment, cause: "that could not be read" };

/// Whether a line is what `nvidia-smi`, `dcgmi` or AMD's tools print when they cannot reach a GPU.
pub(super) fn is_driver_error(line: &[u8]) -> bool {
    const MESSAGES: [&str; 9] = [
        "NVIDIA-SMI has failed",
        "Failed to initialize NVML",
        "Unable to determine the device handle",
        "No devices were found",
        "GPU is lost",
        "GPU requires reset",
        "has fallen off the bus",
        "Unable to connect to host engine",
        "Driver not initialized",
    ];
    static FINDERS: LazyLock<[Finder; MESSAGES.len()]> =
        LazyLock::new(|| MESSAGES.map(Finder::new));
    FINDERS.iter().any(|finder| finder.find(line).is_some())
}

struct Tally {
    damage: Damage,
    count: u64,
    /// Where the first was.
    first: String,
    start_ns: Option<i64>,
    end_ns: Option<i64>,
    longest_gap_ns: i64,
    /// Whether no good sample has followed the latest.
    is_open: bool,
    /// The tracks of the samples that lost values.
    tracks: Tracks,
}

impl Tally {
    fn close(&mut self, track: usize, time_ns: i64, gap_ns: i64) {
        self.is_open = false;
        self.end_ns = self.end_ns.max(Some(time_ns));
        self.longest_gap_ns = self.longest_gap_ns.max(gap_ns);
        self.tracks = match self.tracks {
            Tracks::None => Tracks::One(track),
            same if same == Tracks::One(track) => same,
            _ => Tracks::Several,
        };
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Tracks {
    None,
    One(usize),
    Several,
}

#[derive(Default)]
pub(super) struct Ledger {
    tallies: Vec<Tally>,
    others: Vec<Loss>,
    last_ns: Option<i64>,
    has_open_tally: bool,
    /// Whether a row's neighbours in the file say nothing of its time.
    pub(super) is_unordered: bool,
}

impl Ledger {
    /// Counts a fault. `describe` says where it was, and runs only for the first.
    pub(super) fn count(&mut self, damage: Damage, describe: impl FnOnce() -> String) {
        self.has_open_tally = true;
        match self.tallies.iter_mut().find(|tally| tally.damage == damage) {
            Some(tally) => (tally.count, tally.is_open) = (tally.count + 1, true),
            None => self.tallies.push(Tally {
                damage,
                count: 1,
                first: describe(),
                start_ns: self.last_ns,
                end_ns: None,
                longest_gap_ns: 0,
                is_open: true,
                tracks: Tracks::None,
            }),
        }
    }

    /// Counts a value that is set aside after its sample has passed.
    pub(super) fn count_earlier(
        &mut self,
        damage: Damage,
        describe: impl FnOnce() -> String,
        track: usize,
        time_ns: i64,
    ) {
        self.count(damage, describe);
        for tally in self.tallies.iter_mut().filter(|tally| tally.damage == damage) {
            tally.start_ns = tally.start_ns.min(Some(time_ns));
            tally.close(track, time_ns, 0);
        }
    }

    /// Notes a loss that has no place among the rows. One of each kind is kept.
    pub(super) fn add(&mut self, kind: LossKind, message: String) {
        match self.others.iter_mut().find(|loss| loss.kind == kind) {
            Some(loss) => loss.count += 1,
            None => self.others.push(Loss::unbounded(kind, message)),
        }
    }

    /// Notes that nothing after the last good sample could be read.
    pub(super) fn cut(&mut self, message: String) {
        let start_ns = self.last_ns.filter(|_| !self.is_unordered);
        self.others.push(Loss { start_ns, ..Loss::unbounded(LossKind::CutFile, message) });
    }

    /// Notes a good sample, which ends the losses before it.
    #[inline]
    pub(super) fn pass(&mut self, track: usize, time_ns: i64) {
        if self.has_open_tally {
            self.close(track, time_ns);
        }
        self.last_ns = Some(time_ns);
    }

    #[cold]
    fn close(&mut self, track: usize, time_ns: i64) {
        self.has_open_tally = false;
        let gap_ns = self.last_ns.map_or(0, |last_ns| time_ns.saturating_sub(last_ns));
        let open = self.tallies.iter_mut().filter(|tally| tally.is_open);
        open.for_each(|tally| tally.close(track, time_ns, gap_ns));
    }

    pub(super) fn has_dropped_rows(&self) -> bool {
        self.tallies.iter().any(|tally| tally.damage.kind != LossKind::Values)
    }

    pub(super) fn finish(self, tracks: &[GpuStream]) -> Vec<Loss> {
        let is_ordered = !self.is_unordered;
        let loss = |tally: Tally| {
            let Tally { damage, count, first, .. } = &tally;
            let (noun, cause) = (damage.noun(), damage.cause);
            let start_ns = tally.start_ns.filter(|_| is_ordered);
            let end_ns = tally.end_ns.filter(|_| is_ordered && !tally.is_open);
            let gpu = match (tally.tracks, tracks) {
                (Tracks::One(track), _) if is_ordered && damage.kind == LossKind::Values => {
                    Some(tracks[track].gpu.clone())
                }
                _ => None,
            };
            Loss {
                kind: damage.kind,
                count: *count,
                gpu,
                start_ns,
                end_ns,
                longest_gap_ns: start_ns.and(end_ns).map(|_| tally.longest_gap_ns),
                message: match count {
                    1 => format!("dropped 1 {noun} {cause} ({first})."),
                    _ => format!("dropped {count} {noun}s {cause} (the first: {first})."),
                },
            }
        };
        self.tallies.into_iter().map(loss).chain(self.others).collect()
    }
}
