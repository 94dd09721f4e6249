//! The windows that a model would be asked about, a row each.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use gpuwarden::embed::{self, Sink};
use gpuwarden_detect::{ObservedWindow, is_polled, observe_windows};
use gpuwarden_trace::{GpuStream, Metadata, Sample, Signal};

use crate::table::Batches;

/// One GPU's polled readings. They are packed, since a `Sample` has room for every signal.
struct Series {
    track: GpuStream,
    rows: Vec<PackedRow>,
    readings: Vec<(Signal, f64)>,
}

struct PackedRow {
    time_ns: i64,
    readings: Range<usize>,
}

/// One source's series, by track.
#[derive(Default)]
struct Collector(BTreeMap<usize, Series>);

struct GpuWindows {
    source: String,
    label: Option<String>,
    family: Option<String>,
    track: GpuStream,
    windows: Vec<ObservedWindow>,
}

impl Sink for Collector {
    type Gpu = GpuWindows;

    fn push(&mut self, track: &GpuStream, sample: &Sample) {
        let new = || Series { track: track.clone(), rows: Vec::new(), readings: Vec::new() };
        let Series { rows, readings, .. } = self.0.entry(track.number).or_insert_with(new);
        if is_polled(sample) {
            let start = readings.len();
            readings.extend(sample.iter());
            rows.push(PackedRow { time_ns: sample.time_ns, readings: start..readings.len() });
        }
    }

    fn finish(self, source: &str, metadata: &Metadata) -> Vec<GpuWindows> {
        let windows = |Series { track, mut rows, readings }| {
            rows.sort_by_key(|row| row.time_ns);
            let unpack = |row: PackedRow| {
                let mut sample = Sample::new(row.time_ns);
                readings[row.readings].iter().for_each(|&(own, value)| _ = sample.set(own, value));
                sample
            };
            GpuWindows {
                source: source.to_owned(),
                label: metadata.label.clone(),
                family: metadata.family.clone(),
                windows: observe_windows(&track, rows.into_iter().map(unpack)),
                track,
            }
        };
        self.0.into_values().map(windows).collect()
    }
}

pub(crate) fn read(arguments: &[OsString]) -> anyhow::Result<Batches> {
    let gpus = embed::read_all(arguments, Collector::default)?;
    let rows = || gpus.iter().flat_map(|gpu| gpu.windows.iter().map(move |window| (gpu, window)));
    let text = |of: fn(&GpuWindows) -> Option<&str>| -> ArrayRef {
        Arc::new(StringArray::from(Vec::from_iter(rows().map(|(gpu, _)| of(gpu)))))
    };
    let number = |of: fn(&GpuWindows) -> Option<u32>| -> ArrayRef {
        Arc::new(Int64Array::from_iter(rows().map(|(gpu, _)| of(gpu).map(i64::from))))
    };
    let time = |of: fn(&ObservedWindow) -> i64| -> ArrayRef {
        let times_us = rows().map(|(_, window)| of(window).div_euclid(1000));
        Arc::new(TimestampMicrosecondArray::from_iter_values(times_us).with_timezone("UTC"))
    };
    let identity = [
        ("source", text(|own| Some(&own.source))),
        ("host", text(|own| own.track.gpu.host.as_deref())),
        ("gpu_index", number(|own| own.track.gpu.index)),
        ("gpu_uuid", text(|own| own.track.gpu.uuid.as_deref())),
        ("gpu_name", text(|own| own.track.gpu.name.as_deref())),
        ("mig_instance", number(|own| own.track.gpu.mig_instance)),
        ("label", text(|own| own.label.as_deref())),
        ("family", text(|own| own.family.as_deref())),
        ("start", time(|window| window.start_ns)),
        ("end", time(|window| window.end_ns)),
    ];
    let features = ObservedWindow::feature_names().enumerate().map(|(at, name)| {
        let values = rows().map(|(_, window)| window.features().nth(at).flatten().map(f64::from));
        (name, Arc::new(Float64Array::from_iter(values)) as ArrayRef)
    });
    let columns = identity.into_iter().chain(features).map(|(name, array)| (name, array, true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?.into())
}
