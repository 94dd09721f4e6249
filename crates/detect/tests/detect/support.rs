//! Recordings from the corpus, and ways to cut and join them.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::LazyLock;

use gpuwarden_detect::{Class, Classifier, Model, Report, Verdict};
use gpuwarden_trace::{GpuStream, Sample, Signal, Tier, read};

pub(crate) const SECOND_NS: i64 = 1_000_000_000;
pub(crate) const IDLE: Verdict = Verdict::Is(Class::Idle);
/// Plain cases of each class that a model learns, from families that are not sealed.
pub(crate) const WORK: [(&str, Class); 5] = [
    ("bert_large_train", Class::Training),
    ("t5_base_forward", Class::Inference),
    ("stencil_fp64", Class::Hpc),
    ("sha256d", Class::Mining),
    ("volume_render", Class::Rendering),
];

pub(crate) static SHIPPED: LazyLock<Model> = LazyLock::new(|| Model::shipped().unwrap());

#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) track: GpuStream,
    pub(crate) samples: Vec<Sample>,
}

impl Run {
    pub(crate) fn whole(name: &str) -> Self {
        Self::read(&format!("../../corpus/{name}.parquet"))
    }

    /// A log of one GPU, by its path from this crate.
    pub(crate) fn read(path: &str) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
        let mut run = Self { track: GpuStream::default(), samples: Vec::new() };
        let mut keep = |track: &GpuStream, sample: &Sample| {
            run.track.clone_from(track);
            run.samples.push(sample.clone());
            ControlFlow::Continue(())
        };
        read::discover(&path).unwrap()[0].read(&read::Options::default(), &mut keep).unwrap();
        run
    }

    /// A recording without its burst, in time order.
    pub(crate) fn steady(name: &str) -> Self {
        let mut run = Self::whole(name).keeping(|signal| signal.tier() != Tier::Burst);
        run.samples.sort_by_key(|sample| sample.time_ns);
        run
    }

    pub(crate) fn keeping(mut self, keeps: impl Fn(Signal) -> bool) -> Self {
        for sample in &mut self.samples {
            Signal::ALL.iter().filter(|&&signal| !keeps(signal)).for_each(|&s| sample.remove(s));
        }
        self.samples.retain(|sample| !sample.is_empty());
        self
    }

    /// Overwrites every reading of the chosen signals.
    pub(crate) fn with(mut self, chosen: impl Fn(Signal) -> bool, value: f64) -> Self {
        for sample in &mut self.samples {
            for (signal, _) in sample.clone().iter().filter(|reading| chosen(reading.0)) {
                assert!(sample.set(signal, value));
            }
        }
        self
    }

    /// Goes on with `next`, after a silence.
    pub(crate) fn then(mut self, silence_s: i64, mut next: Self) -> Self {
        let start_ns = self.samples.last().unwrap().time_ns + silence_s * SECOND_NS + 1;
        let shift_ns = start_ns - next.samples[0].time_ns;
        next.samples.iter_mut().for_each(|sample| sample.time_ns += shift_ns);
        self.samples.extend(next.samples);
        self
    }

    pub(crate) fn seconds(&self) -> f64 {
        (self.samples.last().unwrap().time_ns - self.samples[0].time_ns) as f64 / 1e9
    }

    pub(crate) fn report(&self) -> Report {
        self.report_by(&SHIPPED)
    }

    pub(crate) fn report_by(&self, model: &Model) -> Report {
        let mut classifier = Classifier::new(model);
        self.samples.iter().for_each(|sample| classifier.push(&self.track, sample));
        classifier.finish().pop().unwrap()
    }
}

#[track_caller]
pub(crate) fn assert_true_of(verdict: Verdict, class: Class) {
    assert!(verdict.is_decided() && verdict.admits(class), "{class:?} is called {verdict}");
}

#[track_caller]
pub(crate) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
