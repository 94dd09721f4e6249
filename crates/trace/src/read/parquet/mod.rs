//! Parquet, as we, pandas, DuckDB and Spark write it.
//!
//! Files in our own column names take the `native` path, and the rest are spelt out as text by
//! `foreign`. `pages` bounds what the decoder may unpack.

mod arrays;
mod foreign;
mod native;
mod pages;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Encoding;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;

use self::foreign::ForeignReader;
use self::native::NativeReader;
use self::pages::{Budget, BudgetedFile};
use super::columns::{Column, Role};
use super::error::{Outcome, Stop, excerpt, refuse};
use super::limits;
use super::output::Output;
use crate::layout;

/// Small enough for a batch's samples to stay in the processor's cache.
const BATCH_ROWS: usize = 1024;
/// A cell that is stored as a change to the one before is copied out whole, however long it is.
const DELTA_BATCH_ROWS: usize = 4;

enum Reader {
    Native(Box<NativeReader>),
    Foreign(Box<ForeignReader>),
}

pub(super) fn read(file: impl ChunkReader + 'static, output: &mut Output) -> Outcome {
    let size = file.len();
    read_counted(file, size, output)
}

/// Reads a file of which `size` stored bytes have yet to be added to the progress.
pub(super) fn read_counted(
    file: impl ChunkReader + 'static,
    size: u64,
    output: &mut Output,
) -> Outcome {
    output.format = "parquet";
    let footer = guarded(|| load_footer(&file))?;
    let budget = Arc::new(Budget::default());
    let file = BudgetedFile { file, budget: Arc::clone(&budget) };
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer);
    if builder.parquet_schema().num_columns() > limits::COLUMNS {
        refuse!("more than {} columns. Keep only those about GPUs.", limits::COLUMNS);
    }
    let rows = builder.metadata().file_metadata().num_rows().max(1) as f64;
    let has_metadata = take_metadata(builder.metadata(), output)?;

    let schema = Arc::clone(builder.schema());
    let (used, columns) = choose_columns(&schema, output);
    let used_schema = guarded(|| schema.project(&used))?;
    let has = |role| columns.iter().any(|column| column.role == role);
    // Only the reader of text knows local time.
    let is_local = |kind: &DataType| matches!(kind, DataType::Timestamp(_, None));
    let is_local = output.options.timezone.is_some()
        && used_schema.fields().iter().any(|field| is_local(field.data_type()));
    let mut reader = match NativeReader::new(&used_schema, has_metadata).filter(|_| !is_local) {
        Some(native) => Reader::Native(native.into()),
        None if columns.iter().any(Column::is_gpu_evidence)
            || has(Role::Metric) && has(Role::Value) =>
        {
            Reader::Foreign(ForeignReader::new(columns).into())
        }
        None => {
            let message = "a Parquet file without GPU readings. If it has some, name its columns with --columns.";
            return Err(Stop::Unrecognised(message.to_owned()));
        }
    };
    let chunks = builder.metadata().row_groups().iter().flat_map(|group| group.columns());
    let has_deltas =
        chunks.flat_map(|chunk| chunk.encodings()).any(|e| e == Encoding::DELTA_BYTE_ARRAY);
    let batch_rows = if has_deltas { DELTA_BATCH_ROWS } else { BATCH_ROWS };
    let wanted = ProjectionMask::roots(builder.parquet_schema(), used);
    let mut batches =
        guarded(|| builder.with_projection(wanted).with_batch_size(batch_rows).build())?;
    let (mut rows_done, mut bytes_done) = (0, 0);
    while let Some(batch) = budget.spend(|| guarded(|| batches.next().transpose()))? {
        for (array, field) in batch.columns().iter().zip(used_schema.fields()) {
            if arrays::max_text_bytes(array) > limits::PARQUET_CELL_BYTES {
                refuse!(
                    "a cell of {} is longer than {} bytes. Shorten it, or drop the column.",
                    excerpt(field.name().as_bytes()),
                    limits::PARQUET_CELL_BYTES
                );
            }
        }
        match &mut reader {
            Reader::Native(reader) => reader.batch(&batch, rows_done, output)?,
            Reader::Foreign(reader) => reader.batch(&batch, rows_done, output)?,
        }
        rows_done += batch.num_rows() as u64;
        let bytes = ((rows_done as f64 / rows * size as f64) as u64).min(size);
        output.options.advance(bytes - bytes_done);
        bytes_done = bytes;
    }
    output.options.advance(size - bytes_done);
    match &mut reader {
        Reader::Native(_) => Ok(()),
        Reader::Foreign(reader) => reader.finish(output),
    }
}

/// The footer, with a schema in which all text comes as views. A view points into its page, so a
/// long string that many rows share is held once.
fn load_footer(file: &impl ChunkReader) -> parquet::errors::Result<ArrowReaderMetadata> {
    // Without the writer's Arrow schema, dictionaries and every kind of string come as plain text.
    let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let footer = ArrowReaderMetadata::load(file, plain)?;
    // The decoder would panic on these, and print that it had.
    let mut chunks = footer.metadata().row_groups().iter().flat_map(|group| group.columns());
    if chunks.any(|chunk| {
        chunk
            .compressed_size()
            .min(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()))
            < 0
    }) {
        return Err(parquet::errors::ParquetError::General("a negative offset".to_owned()));
    }
    let as_view = |field: &Arc<Field>| match field.data_type() {
        DataType::Utf8 => Field::clone(field).with_data_type(DataType::Utf8View),
        DataType::Binary => Field::clone(field).with_data_type(DataType::BinaryView),
        _ => Field::clone(field),
    };
    let schema = Schema::new(Vec::from_iter(footer.schema().fields().iter().map(as_view)));
    let views = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    ArrowReaderMetadata::try_new(Arc::clone(footer.metadata()), views)
}

/// Reads what is stored beside the signals, and no rows.
pub(super) fn read_footer(file: &impl ChunkReader, output: &mut Output) -> Outcome {
    let footer = guarded(|| ParquetMetaDataReader::new().parse_and_finish(file))?;
    take_metadata(&footer, output).map(drop)
}

/// Passes on our metadata, and says whether the footer has any.
fn take_metadata(footer: &ParquetMetaData, output: &mut Output) -> Outcome<bool> {
    let mut pairs = footer.file_metadata().key_value_metadata().into_iter().flatten();
    let Some(pair) = pairs.find(|pair| pair.key == layout::METADATA_KEY) else { return Ok(false) };
    output.add_metadata(pair.value.as_deref().unwrap_or_default().as_bytes()).map(|()| true)
}

/// The columns that are worth decoding, and their places in the file.
fn choose_columns(schema: &Schema, output: &Output) -> (Vec<usize>, Vec<Column>) {
    let own: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let (mut columns, _) = Column::parse_all(&own);
    if let Some(given) = &output.options.columns
        && given.len() == own.len()
        && !columns.iter().any(Column::is_gpu_evidence)
    {
        (columns, _) = Column::parse_all(given);
    }
    for (column, field) in columns.iter_mut().zip(schema.fields()) {
        // Such a cell is neither a reading nor a label, and can be of any size.
        if field.data_type().is_nested()
            || matches!(field.data_type(), DataType::FixedSizeBinary(_))
        {
            column.role = Role::Ignored;
        } else if column.role == Role::Ignored
            && matches!(field.data_type(), DataType::Timestamp(..))
        {
            (column.role, column.rank) = (Role::Time, u8::MAX);
        }
    }
    columns.into_iter().enumerate().filter(|(_, column)| column.role != Role::Ignored).unzip()
}

/// Runs a step of the decoder, which panics on some kinds of corruption.
fn guarded<T, E: Display>(step: impl FnOnce() -> Result<T, E>) -> Outcome<T> {
    let cause = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string().replace(char::is_control, " "),
        Err(_) => "corrupt data".to_owned(),
    };
    if cause.contains("Disabled feature") {
        refuse!("its Parquet codec is not built in. Save it with snappy, zstd, gzip or lz4.");
    }
    refuse!("the Parquet file is damaged or cut short ({cause}). Copy or record it again.")
}
