//! The bounds that keep memory and time finite on any input. `docs/log-formats.md` lists them.

pub(super) const MIB: usize = 1 << 20;

pub(super) const LINE_BYTES: usize = MIB;
pub(super) const COLUMNS: usize = 4096;
pub(super) const NESTING: usize = 32;
pub(super) const GPUS: usize = 65_536;
/// Launches in a per-kernel profile, which is held in memory.
pub(super) const KERNELS: usize = 500_000;
/// Values in one JSON record. A record is held in memory while it is read.
pub(super) const RECORD_VALUES: usize = 1_000_000;
/// JSON records that bring a new key of use. Each has the columns worked out again.
pub(super) const KEY_CHANGES: usize = 512;
/// Points of series that wait in memory for their GPU's other series.
pub(super) const WAITING_POINTS: usize = 6_000_000;
/// Text that may pass without a reading, which ends endless and bomb-like input.
pub(super) const BYTES_WITHOUT_SAMPLE: usize = 32 * MIB;
/// Parquet keeps its index at the end, so from a pipe it must be held in memory.
pub(super) const PIPED_PARQUET_BYTES: usize = 128 * MIB;
/// The start of a log, from which its format, header and conventions are worked out.
pub(super) const HEAD_BYTES: usize = 256 * 1024;
/// The longest host name, UUID or product name that is kept.
pub(super) const LABEL_BYTES: usize = 256;
/// Titles, prompts and warnings can stand above a log. This many lines of them are looked past.
pub(super) const PREAMBLE_LINES: usize = 200;
/// Lines, or rows of Parquet, that may pass without a reading.
pub(super) const ROWS_WITHOUT_SAMPLE: u64 = 500_000;
/// What the pages that are opened for one batch of Parquet rows may unpack to.
pub(super) const PARQUET_PAGE_BYTES: usize = 256 * MIB;
/// A text cell of Parquet, in a column that is read.
pub(super) const PARQUET_CELL_BYTES: usize = 4096;
/// Times that a job or pod comes to a GPU, in a log that names owners.
pub(super) const OWNER_STAYS: usize = 500_000;
pub(super) const WARNINGS: usize = 12;
/// No single GPU draws this much. A larger figure is a whole machine's, or is in milliwatts.
pub(super) const MAX_GPU_W: f64 = 3000.0;
/// The samples that may wait while an energy counter is in doubt.
pub(super) const HELD_SAMPLES: usize = 1 << 16;
