//! Draws gpuwarden's plots and pages. None of them loads anything from the network.
//!
//! `page` is a burst's page, made of the table in `facts`, the counters in `plot` and one iteration
//! in `step`. `perfetto` writes that iteration as a trace. [`audit`] and [`kernels`] have the pages
//! of an audit and of a per-kernel profile. `document` frames every page, and [`chart`] has the
//! general charts.

#![forbid(unsafe_code)]

pub mod audit;
pub mod chart;
mod document;
mod facts;
pub mod kernels;
mod page;
mod perfetto;
mod plot;
mod step;
mod zoom;

pub use document::{document, plain};
pub use facts::facts;
pub use page::{html, svg};
pub use perfetto::perfetto;
pub use step::{KERNEL_COLUMNS, kernel_rows};
pub use zoom::{LANES, Zoom};
