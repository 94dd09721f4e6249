//! Parquet with other people's column names, units or times, read as a table of text would be.

use std::io::Write;

use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;

use super::arrays;
use crate::format_time;
use crate::read::cell::text::trim;
use crate::read::columns::Column;
use crate::read::error::Outcome;
use crate::read::output::{Output, Place};
use crate::read::rows::Rows;
use crate::read::rows::survey::Preview;

pub(super) struct ForeignReader {
    columns: Vec<Column>,
    rows: Option<Rows>,
    cells: Preview,
}

impl ForeignReader {
    pub(super) fn new(columns: Vec<Column>) -> Self {
        Self { columns, rows: None, cells: Preview::default() }
    }

    pub(super) fn batch(
        &mut self,
        batch: &RecordBatch,
        before: u64,
        output: &mut Output,
    ) -> Outcome {
        self.cells.rows.resize(batch.num_rows(), vec![Vec::new(); self.columns.len()]);
        self.cells.rows.iter_mut().flatten().for_each(Vec::clear);
        for (column, array) in batch.columns().iter().enumerate() {
            spell(array, column, &mut self.cells.rows);
        }
        let rows = match &mut self.rows {
            Some(rows) => rows,
            None => self.rows.insert(Rows::new(self.columns.clone(), &self.cells, output)?),
        };
        (before + 1..)
            .zip(&self.cells.rows)
            .try_for_each(|(number, row)| rows.push(&row[..], Place::Row(number), |_| None, output))
    }

    pub(super) fn finish(&mut self, output: &mut Output) -> Outcome {
        self.rows.as_mut().map_or(Ok(()), |rows| rows.finish(output))
    }
}

fn spell(array: &dyn Array, column: usize, rows: &mut [Vec<Vec<u8>>]) {
    // Writing to a vector cannot fail.
    arrays::numbers(array, |row, value| _ = write!(rows[row][column], "{value}"));
    let has_zone = matches!(array.data_type(), DataType::Timestamp(_, Some(_)));
    arrays::times(array, |row, time_ns| {
        rows[row][column]
            .extend(format_time(time_ns).bytes().filter(|&byte| has_zone || byte != b'Z'))
    });
    for (row, cells) in rows.iter_mut().enumerate() {
        cells[column].extend_from_slice(trim(arrays::text(array, row)));
    }
}
