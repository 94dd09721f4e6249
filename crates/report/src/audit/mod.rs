//! An audit as a page and as a table.

mod cells;
mod gpus;
mod page;
mod sheet;
mod timeline;

pub use cells::{Column, columns, scope};
pub use page::html;
pub use sheet::{csv, csv_header};

/// A name from a log, without the characters that would hide or reorder the text around it.
fn plain(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(steers, "\u{fffd}")
}
