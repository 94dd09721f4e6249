//! Chooses one burst for each GPU of a source, and takes it apart.

use gpuwarden_trace::{Gpu, GpuStream, Sample, Signal};

use super::{BurstSplitter, BurstSummary};
use crate::model::Model;
use crate::verdict::BurstEvidence;

/// Keeps one burst for each GPU: the busiest, unless it is told which.
pub struct Inspector {
    wanted: Option<usize>,
    gpus: Vec<Option<Choice>>,
}

/// One GPU's chosen burst.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// Which GPU it is.
    pub gpu: Gpu,
    /// How many bursts the source holds of it.
    pub bursts: usize,
    /// Which of them was chosen, counted from 1.
    pub burst: Option<usize>,
    /// That burst's samples.
    pub samples: Vec<Sample>,
    /// What they show, unless they lack a counter or are too slow.
    pub anatomy: Option<BurstSummary>,
}

#[derive(Default)]
struct Choice {
    gpu: Gpu,
    splitter: BurstSplitter,
    bursts: usize,
    kept: Option<Kept>,
    /// The latest readings of the SM clock, with their times.
    clocks: std::collections::VecDeque<(i64, f64)>,
}

struct Kept {
    number: usize,
    busy: f64,
    sm_clock_mhz: Option<f64>,
    samples: Vec<Sample>,
}

const MAX_CLOCKS: usize = 4096;
const NEAR_NS: i64 = 10_000_000_000;

impl Inspector {
    /// `burst` counts from 1.
    pub fn new(burst: Option<usize>) -> Self {
        Self { wanted: burst, gpus: Vec::new() }
    }

    /// Takes in a sample of any tier.
    pub fn push(&mut self, track: &GpuStream, sample: &Sample) {
        if self.gpus.len() <= track.number {
            self.gpus.resize_with(track.number + 1, || None);
        }
        let choice = self.gpus[track.number]
            .get_or_insert_with(|| Choice { gpu: track.gpu.clone(), ..Choice::default() });
        choice.clocks.extend(sample.get(Signal::SmClock).map(|mhz| (sample.time_ns, mhz)));
        if choice.clocks.len() > MAX_CLOCKS {
            choice.clocks.pop_front();
        }
        if let Some(burst) = choice.splitter.push(sample) {
            choice.offer(burst, self.wanted);
        }
    }

    /// One for each GPU, in the order of their tracks. Without a model, no training is found.
    pub fn finish(self, model: Option<&Model>) -> Vec<Inspection> {
        let inspect = |mut choice: Choice| {
            if let Some(burst) = choice.splitter.flush() {
                choice.offer(burst, self.wanted);
            }
            let card = choice.gpu.name.as_deref();
            let anatomy = choice.kept.as_ref().and_then(|kept| {
                let anatomy = BurstSummary::of(&kept.samples, card, kept.sm_clock_mhz, model)?;
                let diagnosis =
                    model.and_then(|model| BurstEvidence::of(&kept.samples, model)?.diagnosis);
                let findings = diagnosis.map(|own| Vec::from_iter(own.finding()));
                Some(BurstSummary { findings, ..anatomy })
            });
            let (burst, samples) = choice.kept.map(|kept| (kept.number, kept.samples)).unzip();
            Inspection {
                gpu: choice.gpu,
                bursts: choice.bursts,
                burst,
                samples: samples.unwrap_or_default(),
                anatomy,
            }
        };
        self.gpus.into_iter().flatten().map(inspect).collect()
    }
}

impl Choice {
    fn offer(&mut self, samples: Vec<Sample>, wanted: Option<usize>) {
        self.bursts += 1;
        let level =
            |sample: &Sample| sample.get(Signal::HwSmActive).or(sample.get(Signal::FineLaunches));
        let busy = samples.iter().filter_map(level).sum();
        let is_better = self.kept.as_ref().is_none_or(|kept| busy > kept.busy);
        let (Some(first), Some(last)) = (samples.first(), samples.last()) else { return };
        if wanted.map_or(is_better, |number| number == self.bursts) {
            let near = first.time_ns.saturating_sub(NEAR_NS)..=last.time_ns;
            let clocks = Vec::from_iter(
                self.clocks.iter().filter(|clock| near.contains(&clock.0)).map(|clock| clock.1),
            );
            let sm_clock_mhz =
                (!clocks.is_empty()).then(|| clocks.iter().sum::<f64>() / clocks.len() as f64);
            self.kept = Some(Kept { number: self.bursts, busy, sm_clock_mhz, samples });
        }
    }
}
