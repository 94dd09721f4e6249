//! Arrow data, to and from Python through the C stream interface, which shares its buffers.

use std::ffi::CStr;
use std::fmt::Display;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::types::{
    ArrowPrimitiveType, DurationMicrosecondType, DurationMillisecondType, DurationNanosecondType,
    DurationSecondType, Float64Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, RecordBatchIterator,
    RecordBatchReader, StringArray, new_null_array,
};
use arrow_schema::{ArrowError, DataType, SchemaRef, TimeUnit};
use gpuwarden_trace::write::METADATA_KEY;
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};

const STREAM: &CStr = c"arrow_array_stream";
pub(crate) const BATCH_ROWS: usize = 1 << 16;

/// The data behind a `gpuwarden.Table`.
#[pyclass(frozen, module = "gpuwarden._native")]
pub(crate) struct Batches {
    pub(crate) schema: SchemaRef,
    pub(crate) batches: Vec<RecordBatch>,
}

impl From<RecordBatch> for Batches {
    fn from(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: vec![batch] }
    }
}

#[pymethods]
impl Batches {
    /// Each column is its name, its Python type's name, and its values.
    #[new]
    fn new(columns: Vec<(String, String, Bound<PyList>)>) -> PyResult<Self> {
        let column = |(name, kind, values): (String, String, Bound<PyList>)| {
            let array: ArrayRef = match kind.as_str() {
                "bool" => Arc::new(BooleanArray::from(values.extract::<Vec<Option<bool>>>()?)),
                "int" => Arc::new(Int64Array::from(values.extract::<Vec<Option<i64>>>()?)),
                "float" => Arc::new(Float64Array::from(values.extract::<Vec<Option<f64>>>()?)),
                _ => Arc::new(StringArray::from(values.extract::<Vec<Option<String>>>()?)),
            };
            Ok((name, array, true))
        };
        let columns = columns.into_iter().map(column).collect::<PyResult<Vec<_>>>()?;
        Ok(RecordBatch::try_from_iter_with_nullable(columns).map_err(invalid)?.into())
    }

    #[getter]
    fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    fn is_time(&self, name: &str) -> bool {
        let field = self.schema.field_with_name(name);
        field.is_ok_and(|field| matches!(field.data_type(), DataType::Timestamp(..)))
    }

    /// A column's first `limit` values. Times are microseconds.
    fn values<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        limit: usize,
    ) -> PyResult<Bound<'py, PyList>> {
        let column =
            self.schema.index_of(name).map_err(|_| PyKeyError::new_err(name.to_owned()))?;
        let list = PyList::empty(py);
        for batch in &self.batches {
            let array = batch.column(column).slice(0, batch.num_rows().min(limit - list.len()));
            match array.data_type() {
                DataType::Boolean => extend(&list, array.as_boolean()),
                DataType::Int64 => extend(&list, array.as_primitive::<Int64Type>()),
                DataType::Float64 => extend(&list, array.as_primitive::<Float64Type>()),
                DataType::Utf8 => extend(&list, array.as_string::<i32>()),
                DataType::Timestamp(TimeUnit::Microsecond, _) => {
                    extend(&list, array.as_primitive::<TimestampMicrosecondType>())
                }
                other => Err(invalid(format_args!("{name} is of the type {other}"))),
            }?;
        }
        Ok(list)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let batches = self.batches.clone().into_iter().map(Ok);
        let reader = RecordBatchIterator::new(batches, Arc::clone(&self.schema));
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }
}

fn extend<'py>(
    list: &Bound<'py, PyList>,
    values: impl IntoIterator<Item = impl IntoPyObject<'py>>,
) -> PyResult<()> {
    values.into_iter().try_for_each(|value| list.append(value))
}

fn invalid(cause: impl Display) -> PyErr {
    PyValueError::new_err(format!("cannot take this table: {cause}"))
}

/// A caller's table as Parquet in memory, so that its names, units and times are read as a file's.
pub(crate) fn parquet(stream: &Bound<PyCapsule>) -> PyResult<Vec<u8>> {
    let (py, pointer) = (stream.py(), stream.pointer_checked(Some(STREAM))?);
    #[allow(unsafe_code, reason = "the interface hands over a C struct")]
    // SAFETY: a capsule of this name holds an `ArrowArrayStream`. The call moves it out, and leaves
    // one that is marked as released for the capsule's destructor.
    let reader = unsafe { RecordBatchStreamReader::from_raw(pointer.cast().as_ptr()) };
    let reader = reader.map_err(invalid)?;
    let schema = reader.schema();
    if schema.fields().is_empty() {
        return Err(invalid("it has no columns."));
    }
    let ours = schema.metadata().get(METADATA_KEY);
    let properties = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::None)
        .set_key_value_metadata(
            ours.map(|json| vec![KeyValue::new(METADATA_KEY.into(), json.clone())]),
        )
        .build();
    let stored = storable(&RecordBatch::new_empty(schema)).map_err(invalid)?.schema();
    let mut writer = ArrowWriter::try_new(Vec::new(), stored, Some(properties)).map_err(invalid)?;
    for batch in reader {
        let batch = batch.map_err(invalid)?;
        for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
            let part = batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start));
            py.detach(|| writer.write(&storable(&part)?)).map_err(invalid)?;
            py.check_signals()?;
        }
    }
    py.detach(|| writer.into_inner()).map_err(invalid)
}

/// Parquet would lose a duration's unit, and cannot hold every type that is no reading anyway.
fn storable(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    fn divide<T: ArrowPrimitiveType<Native = i64>>(array: &ArrayRef, per_second: f64) -> ArrayRef {
        Arc::new(array.as_primitive::<T>().unary::<_, Float64Type>(|n| n as f64 / per_second))
    }
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, array)| {
        let array = match array.data_type() {
            DataType::Duration(TimeUnit::Second) => divide::<DurationSecondType>(array, 1.0),
            DataType::Duration(TimeUnit::Millisecond) => {
                divide::<DurationMillisecondType>(array, 1e3)
            }
            DataType::Duration(TimeUnit::Microsecond) => {
                divide::<DurationMicrosecondType>(array, 1e6)
            }
            DataType::Duration(TimeUnit::Nanosecond) => {
                divide::<DurationNanosecondType>(array, 1e9)
            }
            kind if kind.is_nested() || matches!(kind, DataType::Interval(_)) => {
                new_null_array(&DataType::Null, array.len())
            }
            _ => Arc::clone(array),
        };
        (field.name(), array, true)
    });
    RecordBatch::try_from_iter_with_nullable(columns)
}
