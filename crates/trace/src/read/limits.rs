//! The bounds that keep memory and time finite on any input. `docs/log-formats.md` lists them.

pub(super) const COLUMNS: usize = 4096;
pub(super) const GPUS: usize = 65_536;
/// The longest host name, UUID or product name that is kept.
pub(super) const LABEL_BYTES: usize = 256;
pub(super) const WARNINGS: usize = 12;
