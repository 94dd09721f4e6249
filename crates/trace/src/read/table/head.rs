//! Sorts a table's first lines into rows, blocks and times, and finds its decimal mark.

use super::header::Header;
use super::split::Separator;
use crate::read::cell::number::{self, Mark};
use crate::read::cell::time::Times;
use crate::read::cell::unit::{Dimension, Unit};
use crate::read::columns::{Column, Quantity, Role};
use crate::read::error::excerpt;
use crate::read::output::Output;
use crate::read::rows::survey::Preview;

const PREVIEW_ROWS: usize = 2000;

#[derive(Default)]
pub(super) struct Head {
    pub(super) preview: Preview,
    /// How many rows stand between one repeated header or line with a time and the next.
    pub(super) blocks: Vec<usize>,
    /// The lines that hold only a time.
    pub(super) stamps: Vec<Vec<u8>>,
}

impl Head {
    pub(super) fn scan(
        lines: &[&[u8]],
        header_line: &[u8],
        header: &mut Header,
        output: &mut Output,
    ) -> Self {
        let mut head = Self::default();
        let (width, mut block) = (header.columns.len(), 0);
        for &line in lines {
            if head.preview.rows.len() == PREVIEW_ROWS {
                break;
            } else if header.is_data(line) {
                head.preview.rows.push(header.splitter.split(line, width).to_vec(width));
                block += 1;
                continue;
            } else if Times::default().read_line(line).is_some() {
                head.stamps.push(line.to_vec());
            } else if line != header_line {
                continue;
            }
            head.blocks.extend((block > 0).then_some(block));
            block = 0;
        }
        head.blocks.push(block);
        head.preview.mark = decimal_mark(&head.preview, header, output);
        head
    }
}

fn decimal_mark(preview: &Preview, header: &Header, output: &mut Output) -> Mark {
    let is_numeric = |&at: &usize| {
        matches!(
            header.columns[at].role,
            Role::Reading(_) | Role::Unlabelled | Role::Value | Role::Time
        )
    };
    // Times often keep their point in a file whose readings have commas, so they vote last.
    for is_time in [false, true] {
        let voters = (0..header.columns.len())
            .filter(|at| is_numeric(at) && (header.columns[*at].role == Role::Time) == is_time);
        let marks = voters.flat_map(|at| preview.cells(at)).filter_map(number::proven_mark);
        let (commas, points): (Vec<_>, Vec<_>) = marks.partition(|&mark| mark == Mark::Comma);
        if points.len() + commas.len() > 0 {
            return if commas.len() > points.len() { Mark::Comma } else { Mark::Point };
        }
    }
    // Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
    let has_semicolons = header.splitter.separator == Separator::Byte(b';');
    let doubtful = |symbol: u8| {
        (0..header.columns.len()).filter(is_numeric).find_map(|at| {
            let is_doubtful = |cell: &&[u8]| cell.contains(&symbol) && number::is_number(cell);
            Some((&header.columns[at], preview.cells(at).find(is_doubtful)?))
        })
    };
    let (cell, mark, symbol, meaning) = match (doubtful(b','), doubtful(b'.'), has_semicolons) {
        (Some((_, cell)), _, true) => (cell, Mark::Comma, "comma", "decimal"),
        (Some((_, cell)), _, false) => (cell, Mark::Point, "comma", "thousands"),
        (_, Some((column, cell)), true) if runs_to_thousands(column) => {
            (cell, Mark::Comma, "point", "thousands")
        }
        (_, Some((_, cell)), true) => (cell, Mark::Point, "point", "decimal"),
        _ => return Mark::Point,
    };
    output.warn(format!(
        "the {symbol} in {} was read as a {meaning} mark. If that is wrong, save it with commas \
         between cells, decimal points and no grouping.",
        excerpt(cell)
    ));
    mark
}

/// Whether the column's values are usually whole numbers of four digits or more, as MiB and MHz are.
fn runs_to_thousands(column: &Column) -> bool {
    let dimension = column.quantity().map(Quantity::dimension);
    matches!(dimension, Some(Dimension::Data | Dimension::Frequency))
        && column.unit.is_none_or(|unit| unit.convert(1.0) <= 1.0)
        || column.unit == Some(Unit::MILLIWATTS)
}
