//! The one engine that judges files and live GPUs.
//!
//! A [`Classifier`] keeps a `GpuEngine` for each track, which takes samples in as they come. Two
//! questions can be put to it: [`Classifier::finish`] reports on all that it has seen, and
//! [`Classifier::current`] gives the verdict that such a report would end with.

mod gpu;
mod live;

use std::collections::BTreeMap;

use gpuwarden_trace::{GpuStream, Process, ProcessSpan, Sample};

use self::gpu::{GpuEngine, POLLED_BITS};
pub use self::live::LiveVerdict;
use crate::features::Features;
use crate::jobs::Jobs;
use crate::model::{Model, Observation};
use crate::verdict::{BurstEvidence, Report, rules, timeline};
use crate::windows::{Interval, Windower};

/// Judges the GPUs of one source. It holds one window and one burst of samples for each.
pub struct Classifier<'m> {
    model: &'m Model,
    /// By track.
    gpus: Vec<Option<GpuEngine<'m>>>,
    /// By the UUID of their card.
    process_spans: BTreeMap<Option<String>, Vec<ProcessSpan>>,
}

impl<'m> Classifier<'m> {
    /// A classifier that has seen nothing yet.
    pub fn new(model: &'m Model) -> Self {
        Self { model, gpus: Vec::new(), process_spans: BTreeMap::new() }
    }

    /// Gives it a recording's processes, so that each job is judged by itself. Only the first call
    /// that has any counts.
    ///
    /// Call it before the samples. Where the processes are known only afterwards, as with a pipe,
    /// windows can no longer be cut, but each burst still stays within its job.
    pub fn set_process_spans(&mut self, spans: &[ProcessSpan]) {
        if !self.process_spans.is_empty() {
            return;
        }
        for span in spans {
            self.process_spans.entry(span.gpu_uuid.clone()).or_default().push(span.clone());
        }
        for gpu in self.gpus.iter_mut().flatten() {
            if let Some(own) = self.process_spans.get(&gpu.track.gpu.uuid) {
                gpu.expect(own);
            }
        }
    }

    /// Tells it all that runs on a live track's card at this time.
    pub fn push_processes(&mut self, track: &GpuStream, time_ns: i64, processes: &[Process]) {
        self.gpu(track).jobs.list(time_ns, processes);
    }

    /// Takes in a sample. Each track's should come roughly in time order, either way round.
    pub fn push(&mut self, track: &GpuStream, sample: &Sample) {
        self.push_and_take_burst(track, sample);
    }

    /// Like [`Self::push`]. If the sample shows that a burst is over, returns that burst's rows.
    pub fn push_and_take_burst(
        &mut self,
        track: &GpuStream,
        sample: &Sample,
    ) -> Option<Vec<Sample>> {
        match self.gpus.get_mut(track.number) {
            Some(Some(gpu)) => gpu,
            _ => self.gpu(track),
        }
        .push(sample)
    }

    /// Analyses the burst that is held, for a caller that knows it to be over. Returns its rows.
    pub fn end_burst(&mut self, track: &GpuStream) -> Option<Vec<Sample>> {
        self.gpu(track).end_burst()
    }

    /// Whether rows of a burst have come, and its end has not.
    pub fn is_in_burst(&self, track: &GpuStream) -> bool {
        self.known(track).is_some_and(GpuEngine::is_in_burst)
    }

    /// Takes in a burst that has been analysed already, in place of its samples.
    pub fn push_finding(&mut self, track: &GpuStream, burst: BurstEvidence) {
        self.gpu(track).push_evidence(burst);
    }

    /// The verdict on a track at its latest sample. Asking changes nothing.
    pub fn current(&self, track: &GpuStream) -> LiveVerdict {
        self.known(track).map_or_else(LiveVerdict::default, GpuEngine::current)
    }

    /// Drops what [`Self::current`] no longer needs, so that a track can be followed for ever in
    /// bounded memory. Its report from [`Self::finish`] is then incomplete.
    pub fn forget_past(&mut self, track: &GpuStream) {
        self.gpu(track).forget_past();
    }

    /// A report for each GPU, in the order of their tracks.
    pub fn finish(self) -> Vec<Report> {
        self.gpus.into_iter().flatten().filter_map(GpuEngine::report).collect()
    }

    fn known(&self, track: &GpuStream) -> Option<&GpuEngine<'m>> {
        self.gpus.get(track.number)?.as_ref()
    }

    fn gpu(&mut self, track: &GpuStream) -> &mut GpuEngine<'m> {
        if self.gpus.len() <= track.number {
            self.gpus.resize_with(track.number + 1, || None);
        }
        self.gpus[track.number].get_or_insert_with(|| {
            let mut gpu = GpuEngine::new(self.model, track);
            gpu.expect(self.process_spans.get(&track.gpu.uuid).map_or(&[], Vec::as_slice));
            gpu
        })
    }
}

/// Whether a sample holds a reading of the tiers that are always on, and not only a burst's row.
#[inline]
pub fn is_polled(sample: &Sample) -> bool {
    sample.signal_bits() & POLLED_BITS != 0
}

/// The windows of one GPU's samples that a [`Classifier`] would put to its model.
pub fn observe(track: &GpuStream, samples: impl IntoIterator<Item = Sample>) -> Vec<Observation> {
    let (mut windower, mut jobs) = (Windower::new(track), Jobs::default());
    let mut observations = Vec::new();
    let mut keep = |interval: Interval, pace_ns| {
        let Interval::Work(window) = interval else { return };
        let features = Features::of(window);
        let judged =
            !timeline::is_tail(window, pace_ns) && rules::by_rule(window, &features).is_none();
        if judged && !rules::is_faint(&features) {
            observations.push(Observation(features));
        }
    };
    for sample in samples {
        jobs.push(&sample);
        windower.push(&sample, &jobs, &mut keep);
    }
    windower.flush(&mut keep);
    observations
}
