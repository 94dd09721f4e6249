//! Parquet, as we, pandas, DuckDB and Spark write it.

mod arrays;
mod native;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::reader::ChunkReader;

use super::error::{Outcome, Stop, refuse};
use super::limits;
use super::output::Output;
use crate::layout;

/// Small enough for a batch's samples to stay in the processor's cache.
const BATCH_ROWS: usize = 1024;

pub(super) fn read(file: impl ChunkReader + 'static, output: &mut Output) -> Outcome {
    output.format = "parquet";
    let size = file.len();
    // Without the writer's Arrow schema, dictionaries and every kind of string come as plain text.
    let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder = guarded(|| ParquetRecordBatchReaderBuilder::try_new_with_options(file, plain))?;
    if builder.parquet_schema().num_columns() > limits::COLUMNS {
        refuse!("more than {} columns. Keep only those about GPUs.", limits::COLUMNS);
    }
    let footer = builder.metadata().file_metadata();
    let rows = footer.num_rows().max(1) as f64;
    let ours = footer.key_value_metadata().into_iter().flatten();
    for pair in ours.filter(|pair| pair.key == layout::METADATA_KEY) {
        output.add_metadata(pair.value.as_deref().unwrap_or_default().as_bytes())?;
    }

    let Some(mut native) = native::Reader::new(builder.schema()) else {
        return Err(Stop::Unrecognised("a Parquet file without GPU readings.".to_owned()));
    };
    let wanted = ProjectionMask::all();
    let mut batches =
        guarded(|| builder.with_projection(wanted).with_batch_size(BATCH_ROWS).build())?;
    let (mut rows_done, mut bytes_done) = (0, 0);
    while let Some(batch) = guarded(|| batches.next().transpose())? {
        native.batch(&batch, rows_done, output)?;
        rows_done += batch.num_rows() as u64;
        let bytes = ((rows_done as f64 / rows * size as f64) as u64).min(size);
        output.options.advance(bytes - bytes_done);
        bytes_done = bytes;
    }
    output.options.advance(size - bytes_done);
    Ok(())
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
