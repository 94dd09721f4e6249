//! `record`.

mod bursts;
mod endings;
mod faults;
mod files;
mod replay;
mod signals;
