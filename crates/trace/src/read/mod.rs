//! Detects a log's format and streams its samples.
//!
//! [`discover()`] turns a path into [`Source`]s. Reading one takes these steps:
//!
//! 1. `input` undoes compression and encoding, and `detect` chooses a reader by the first lines.
//!    `refusals` names the files that no reader takes.
//! 2. The reader (`table`, `text`, `json`, `xml`, `prometheus` or `parquet`) cuts out named cells.
//! 3. `columns` says what each name means, and `rows` makes samples of the cells, with `cell` to
//!    read numbers and times.
//! 4. `output` gives each sample its GPU's track, has `screen` and `energy` set aside what the card
//!    cannot have produced, and calls the sink. `loss` keeps the account of everything dropped on the way,
//!    which ends in the [`Summary`].
//!
//! `nsight` and `kineto` read per-kernel profiles, which are not samples.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//! use gpuwarden_trace::{Signal, read};
//!
//! for source in read::discover("logs".as_ref())? {
//!     let summary = source.read(&read::Options::default(), &mut |track, sample| {
//!         println!("{:?} draws {:?} W", track.gpu.index, sample.get(Signal::PowerDraw));
//!         ControlFlow::Continue(())
//!     })?;
//!     summary.warnings.iter().for_each(|warning| eprintln!("{warning}"));
//! }
//! # Ok::<(), read::Error>(())
//! ```

mod cell;
mod columns;
mod detect;
mod discover;
mod energy;
mod error;
mod input;
mod json;
mod kineto;
mod limits;
mod lines;
mod loss;
mod nsight;
mod options;
mod output;
mod owners;
mod parquet;
mod prometheus;
mod refusals;
mod rows;
mod screen;
mod source;
mod strip_ansi;
mod summary;
mod table;
mod text;
mod tracks;
mod xml;

pub use discover::discover;
pub use error::Error;
pub use loss::{Loss, LossKind};
pub use nsight::Profiles;
pub use options::{DateOrder, Options, TimeZone};
pub use source::{Content, Source};
pub use summary::{Summary, zone_conflicts};
