//! A log as Arrow columns, with the names and units of a recording.

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::Schema;
use gpuwarden::embed;
use gpuwarden_trace::Clock;
use gpuwarden_trace::write::{Columns, METADATA_KEY};

use crate::table::{BATCH_ROWS, Batches};

/// A batch without its empty columns. Most logs have few of the signals.
struct SparseBatch {
    rows: usize,
    columns: Vec<Option<ArrayRef>>,
}

impl From<RecordBatch> for SparseBatch {
    fn from(batch: RecordBatch) -> Self {
        let filled = |own: &ArrayRef| (own.null_count() < own.len()).then(|| Arc::clone(own));
        Self { rows: batch.num_rows(), columns: batch.columns().iter().map(filled).collect() }
    }
}

/// The table has the columns that hold anything, and the recording's metadata in its schema.
pub(crate) fn read(arguments: &[OsString]) -> anyhow::Result<Batches> {
    let (mut columns, mut parts) = (Columns::default(), Vec::new());
    let (mut rows, mut clock) = (0, Clock::Utc);
    let mut summary = embed::read_one(arguments, |track, sample| {
        if rows > 0 && rows % BATCH_ROWS == 0 {
            parts.push(columns.take().map(SparseBatch::from));
        }
        columns.push(&track.gpu, sample);
        (rows, clock) = (rows + 1, track.clock);
        ControlFlow::Continue(())
    })?;
    let last = columns.take()?;
    let all_fields = last.schema().fields().clone();
    parts.push(Ok(last.into()));
    let parts = parts.into_iter().collect::<Result<Vec<_>, _>>()?;

    let is_used = |at: &usize| parts.iter().any(|part| part.columns[*at].is_some());
    let used = Vec::from_iter((0..all_fields.len()).filter(is_used));
    summary.metadata.clock = clock;
    let json = serde_json::to_string(&summary.metadata)?;
    let schema = Schema::new(Vec::from_iter(used.iter().map(|&at| Arc::clone(&all_fields[at]))));
    let schema = Arc::new(schema.with_metadata(HashMap::from([(METADATA_KEY.to_owned(), json)])));
    let batch = |part: SparseBatch| {
        let nulls = |at: usize| new_null_array(all_fields[at].data_type(), part.rows);
        let arrays = used.iter().map(|&at| part.columns[at].clone().unwrap_or_else(|| nulls(at)));
        RecordBatch::try_new(Arc::clone(&schema), arrays.collect())
    };
    let batches = parts.into_iter().map(batch).collect::<Result<_, _>>()?;
    Ok(Batches { schema, batches })
}
