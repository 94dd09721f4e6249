//! A recording, read whole.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;

use gpuwarden_trace::{Gpu, Metadata, Sample, Signal, read};

#[derive(Debug, PartialEq)]
pub(crate) struct Recording {
    pub(crate) metadata: Metadata,
    pub(crate) rows: Vec<(Gpu, Sample)>,
}

impl Recording {
    /// Fails unless `path` is one recording that opens without a warning.
    #[track_caller]
    pub(crate) fn open(path: &Path) -> Self {
        let [source] = <[_; 1]>::try_from(read::discover(path).unwrap()).unwrap();
        let mut rows = Vec::new();
        let summary = source.read(&read::Options::default(), &mut |track, sample| {
            rows.push((track.gpu.clone(), sample.clone()));
            ControlFlow::Continue(())
        });
        let summary = summary.unwrap();
        assert_eq!(summary.warnings, [""; 0]);
        Self { metadata: summary.metadata, rows }
    }

    /// The indices of its GPUs.
    pub(crate) fn gpus(&self) -> Vec<u32> {
        Vec::from_iter(self.rows.iter().filter_map(|(gpu, _)| gpu.index).collect::<BTreeSet<_>>())
    }

    /// When a card gave a signal.
    pub(crate) fn times_ns(&self, gpu: u32, signal: Signal) -> Vec<i64> {
        let with_signal = self.samples(gpu).filter(|sample| sample.get(signal).is_some());
        with_signal.map(|sample| sample.time_ns).collect()
    }

    /// The distinct values that a card gave for a signal, in order.
    pub(crate) fn values(&self, gpu: u32, signal: Signal) -> Vec<f64> {
        let mut values: Vec<f64> = self.samples(gpu).filter_map(|s| s.get(signal)).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        values
    }

    /// The signals that a card gave at all.
    pub(crate) fn signals(&self, gpu: u32) -> BTreeSet<Signal> {
        self.samples(gpu).flat_map(Sample::iter).map(|(signal, _)| signal).collect()
    }

    fn samples(&self, index: u32) -> impl Iterator<Item = &Sample> {
        let whole_card = move |gpu: &Gpu| gpu.index == Some(index) && gpu.mig_instance.is_none();
        self.rows.iter().filter(move |(gpu, _)| whole_card(gpu)).map(|(_, sample)| sample)
    }
}
