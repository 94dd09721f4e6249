//! Turns a source's samples into a [`Log`] for each GPU.
//!
//! A [`Meter`] hands each sample to the classifier and to that GPU's `GpuMeters`, which keep its
//! readings. At the end, `cut` splits the classifier's segments wherever the owner, the allocation
//! or the coverage changes, and measures each slice. A [`SpanAccumulator`] uses the same meters on
//! a live GPU, and keeps nothing.

mod accumulator;
mod cut;
mod gpu;
mod owners;
mod stall;

use gpuwarden_detect::{Classifier, Model};
use gpuwarden_trace::{GpuStream, Metadata, Sample};

pub use self::accumulator::SpanAccumulator;
use self::gpu::GpuMeters;
pub(crate) use self::stall::MIN_STALL_S;
use crate::baseline::Baseline;
use crate::log::Log;
use crate::series::Spool;

/// Judges and measures the GPUs of one source.
pub struct Meter<'m> {
    classifier: Classifier<'m>,
    baseline: Option<&'m Baseline>,
    spool: Spool,
    gpus: Vec<Option<GpuMeters<'m>>>,
}

impl<'m> Meter<'m> {
    /// A meter that has seen nothing yet.
    pub fn new(model: &'m Model) -> Self {
        let classifier = Classifier::new(model);
        Self { classifier, baseline: None, spool: Spool::default(), gpus: Vec::new() }
    }

    /// Also holds the work against a baseline, if there is one.
    pub fn with_baseline(self, baseline: Option<&'m Baseline>) -> Self {
        Self { baseline, ..self }
    }

    /// Shares this spool with the other sources of its audit, so that memory stays flat.
    pub fn with_spool(self, spool: &Spool) -> Self {
        Self { spool: spool.clone(), ..self }
    }

    /// Takes what is known of the source ahead of its samples, so that no window of the classifier
    /// reaches across two jobs.
    pub fn begin(&mut self, metadata: &Metadata) {
        self.classifier.set_process_spans(&metadata.processes);
    }

    /// Takes in a sample.
    pub fn push(&mut self, track: &GpuStream, sample: &Sample) {
        self.classifier.push(track, sample);
        if self.gpus.len() <= track.number {
            self.gpus.resize_with(track.number + 1, || None);
        }
        self.gpus[track.number]
            .get_or_insert_with(|| GpuMeters::new(track, self.baseline, Some(&self.spool)))
            .push(sample);
    }

    /// A log for each GPU and MIG instance.
    pub fn finish(mut self, source: &str, metadata: &Metadata) -> Vec<Log> {
        self.classifier.set_process_spans(&metadata.processes);
        let gpus = self.gpus.into_iter().flatten().zip(self.classifier.finish());
        let mut owners = std::collections::BTreeSet::new();
        gpus.map(|(meters, report)| cut::log(meters, source, &report, metadata, &mut owners))
            .collect()
    }
}
