//! GPU telemetry samples, and the file formats that hold them.
//!
//! Files, replays and live GPUs all yield the same [`Sample`], tagged with its [`GpuStream`].
//! [`read`] streams any supported log into a closure, and [`write`] stores samples.

#![forbid(unsafe_code)]

mod kernel;
mod layout;
mod metadata;
pub mod read;
mod sample;
mod signal;
pub mod spreadsheet;
pub mod write;

pub use kernel::{Kernel, Metric, Profile};
pub use metadata::{FORMAT_VERSION, Gap, Metadata, Phase, Process, ProcessSpan, Truth};
pub use sample::{Clock, Gpu, GpuStream, PackedSamples, Sample, format_time, now_ns};
pub use signal::{Signal, Tier};
