//! Draws gpuwarden's plots and pages. None of them loads anything from the network.

#![forbid(unsafe_code)]

pub mod audit;
mod facts;
mod page;
mod plot;
mod zoom;

pub use facts::facts;
pub use page::{html, svg};
pub use zoom::{LANES, Zoom};
