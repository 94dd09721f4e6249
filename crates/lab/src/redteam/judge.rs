//! What a model says of one recording at each tier, and what the recording says of itself.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use gpuwarden_detect::{Class, Classifier, Inspector, Model, Verdict};
use gpuwarden_trace::read;
use gpuwarden_trace::{GpuStream, Sample, Signal, Truth};
use serde::{Deserialize, Serialize};

use super::levels;
use crate::ablation::Ablation;
use crate::error::{Error, at};

/// The slow tiers are fitted on nothing shorter.
const WINDOW_S: f64 = 12.0;
pub(super) const TRAINING: Verdict = Verdict::Is(Class::Training);

/// One recording, judged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RunVerdicts {
    pub(super) verdicts: Verdicts,
    pub(super) levels: BTreeMap<String, f64>,
    pub(super) truth: Truth,
}

/// Each tier's verdict, where the run has what that tier needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Verdicts {
    pub(super) basic: Option<String>,
    pub(super) profiling: Option<String>,
    pub(super) burst: Option<String>,
}

impl RunVerdicts {
    pub(super) fn of(recording: &Path, model: &Model) -> Result<Self, Error> {
        let (track, samples, truth) = fullest_track(recording)?;
        let verdict = |view: Ablation| {
            let mut classifier = Classifier::new(model);
            view.of(&samples).iter().for_each(|sample| classifier.push(&track, sample));
            classifier.finish().pop().map(|report| report.class.name().to_owned())
        };
        let slow = |view: Ablation, signal: Signal| {
            let mut times = samples.iter().filter(|s| s.get(signal).is_some()).map(|s| s.time_ns);
            let seconds = times.next()?.abs_diff(times.next_back()?) as f64 / 1e9;
            (seconds >= WINDOW_S).then(|| verdict(view)).flatten()
        };
        let mut inspector = Inspector::new(None);
        samples.iter().for_each(|sample| inspector.push(&track, sample));
        let burst = inspector.finish(Some(model)).pop().filter(|found| found.burst.is_some());
        Ok(Self {
            verdicts: Verdicts {
                basic: slow(Ablation::Basic, Signal::GpuUtilization),
                profiling: slow(Ablation::Profiling, Signal::TensorActive),
                burst: burst.as_ref().and_then(|_| verdict(Ablation::Recorded)),
            },
            levels: burst.as_ref().map(levels::of).unwrap_or_default(),
            truth,
        })
    }
}

/// The GPU with the most samples, which is the one that has the burst.
fn fullest_track(path: &Path) -> Result<(GpuStream, Vec<Sample>, Truth), Error> {
    let source = read::discover(path)?.pop().ok_or_else(|| at(path)("it holds no recording"))?;
    let mut all = BTreeMap::<_, (GpuStream, Vec<Sample>)>::new();
    let summary = source.read(&read::Options::default(), &mut |track, sample| {
        let own = all.entry(track.number).or_insert_with(|| (track.clone(), Vec::new()));
        own.1.push(sample.clone());
        ControlFlow::Continue(())
    })?;
    let fullest = all.into_values().max_by_key(|(_, samples)| samples.len());
    let (track, mut samples) = fullest.ok_or_else(|| at(path)("it holds no reading"))?;
    samples.sort_by_key(|sample| sample.time_ns);
    Ok((track, samples, summary.metadata.truth.unwrap_or_default()))
}
