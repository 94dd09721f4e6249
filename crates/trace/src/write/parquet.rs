//! Our Parquet: one fixed schema, so that any set of recordings can be queried as one table.

use std::fs::File;
use std::io;
use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, Float64Builder, Int64Builder, StringBuilder, TimestampMicrosecondBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::{Gpu, Sample, Signal, layout};

const BATCH_ROWS: usize = 4096;
const ROW_GROUP_ROWS: usize = 1 << 18;

pub(super) struct ParquetTable {
    out: ArrowWriter<File>,
    columns: Columns,
}

impl ParquetTable {
    pub(super) fn new(file: File) -> io::Result<Self> {
        let mut columns = Columns::default();
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_column_dictionary_enabled(layout::TIMESTAMP.into(), false)
            .set_column_encoding(layout::TIMESTAMP.into(), Encoding::DELTA_BINARY_PACKED)
            .build();
        let options =
            ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let out = ArrowWriter::try_new_with_options(file, columns.take()?.schema(), options)
            .map_err(cause)?;
        Ok(Self { out, columns })
    }

    pub(super) fn push(&mut self, gpu: &Gpu, sample: &Sample) -> io::Result<()> {
        self.columns.push(gpu, sample);
        if self.columns.time.len() >= BATCH_ROWS {
            self.out.write(&self.columns.take()?).map_err(cause)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self, metadata_json: String) -> io::Result<File> {
        self.out.write(&self.columns.take()?).map_err(cause)?;
        self.out
            .append_key_value_metadata(KeyValue::new(layout::METADATA_KEY.into(), metadata_json));
        self.out.into_inner().map_err(cause)
    }
}

/// Unwraps the library's wrapping, so that a full disk reads as one.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => io::Error::other(inner),
        other => io::Error::other(other),
    }
}

/// Gathers samples as Arrow columns, in the schema of our Parquet.
pub struct Columns {
    time: TimestampMicrosecondBuilder,
    index: Int64Builder,
    uuid: StringBuilder,
    name: StringBuilder,
    host: StringBuilder,
    mig_instance: Int64Builder,
    signals: Vec<Float64Builder>,
}

impl Default for Columns {
    fn default() -> Self {
        Self {
            time: TimestampMicrosecondBuilder::new().with_timezone("UTC"),
            index: Int64Builder::new(),
            uuid: StringBuilder::new(),
            name: StringBuilder::new(),
            host: StringBuilder::new(),
            mig_instance: Int64Builder::new(),
            signals: Signal::ALL.iter().map(|_| Float64Builder::with_capacity(0)).collect(),
        }
    }
}

impl Columns {
    /// Adds a row.
    pub fn push(&mut self, gpu: &Gpu, sample: &Sample) {
        self.time.append_value(sample.time_ns.div_euclid(1000));
        self.index.append_option(gpu.index.map(i64::from));
        self.uuid.append_option(gpu.uuid.as_ref());
        self.name.append_option(gpu.name.as_ref());
        self.host.append_option(gpu.host.as_ref());
        self.mig_instance.append_option(gpu.mig_instance.map(i64::from));
        for (column, &signal) in self.signals.iter_mut().zip(Signal::ALL) {
            column.append_option(sample.get(signal));
        }
    }

    /// The rows since the last call.
    pub fn take(&mut self) -> io::Result<RecordBatch> {
        let identity: [(&str, ArrayRef); 6] = [
            (layout::TIMESTAMP, Arc::new(self.time.finish())),
            (layout::GPU_INDEX, Arc::new(self.index.finish())),
            (layout::GPU_UUID, Arc::new(self.uuid.finish())),
            (layout::GPU_NAME, Arc::new(self.name.finish())),
            (layout::HOST, Arc::new(self.host.finish())),
            (layout::MIG_INSTANCE, Arc::new(self.mig_instance.finish())),
        ];
        let signals = Signal::ALL
            .iter()
            .zip(&mut self.signals)
            .map(|(signal, column)| (signal.name(), Arc::new(column.finish()) as ArrayRef));
        let nullable = |(name, array)| (name, array, name != layout::TIMESTAMP);
        RecordBatch::try_from_iter_with_nullable(identity.into_iter().chain(signals).map(nullable))
            .map_err(io::Error::other)
    }
}
