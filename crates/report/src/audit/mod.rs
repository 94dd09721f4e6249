//! An audit as a page and as a table.

mod cells;
mod gpus;
mod page;
mod sheet;
mod timeline;

pub use cells::{Column, columns, scope};
pub use page::html;
pub use sheet::{csv, csv_header};

use crate::plain;
