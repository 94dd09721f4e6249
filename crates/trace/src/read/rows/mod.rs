//! Turns named cells into samples. Every reader but that of our own Parquet ends here.
//!
//! [`Rows`] reads rows of fixed columns. Before the first row, [`survey`] corrects the columns'
//! roles by their first values, `timing` finds the time, and a `scale` for each reading settles
//! its unit. [`records`] lays out records whose names vary as such rows. [`series`] joins readings
//! that come one at a time. A `template` reads the rows of a long table that are like the last.

mod readings;
pub(super) mod records;
mod scale;
pub(super) mod series;
pub(super) mod survey;
mod table;
mod template;
mod ticks;
mod timing;

pub(super) use table::Rows;
