//! Takes the bursts that time a program's steps, and reads their kernels.

use std::collections::BTreeMap;
use std::time::Duration;

use gpuwarden_detect::{Inspector, Model, Step, StepKernel};
use gpuwarden_probe::Feed;
use gpuwarden_trace::{GpuStream, Sample, Signal};
use gpuwarden_tune::{Launch, Setting};

/// A phase that has lasted this long gets a burst.
const STEADY_S: u32 = 3;
/// The length of a burst's 5 kHz part on a card with fine bursts, which time the steps, and on any other.
const BEFORE_FINE: Duration = Duration::from_millis(500);
const ALONE: Duration = Duration::from_secs(2);
/// A sweep waits this long for a burst.
const TIMEOUT_S: u32 = 6;

/// A phase at a setting.
type Place = (usize, Setting);

pub(super) struct StepTimer {
    top: Setting,
    bursts: BTreeMap<Place, Inspector>,
    /// The burst that was asked for and has not come, and the seconds since.
    pending: Option<(Place, u32)>,
}

/// What one burst showed.
pub(super) struct Timed {
    pub(super) phase: usize,
    pub(super) setting: Setting,
    pub(super) step_ms: f64,
    /// One whole iteration, if a fine burst held it.
    pub(super) launches: Option<Vec<Launch>>,
}

impl StepTimer {
    pub(super) fn new(top: Setting) -> Self {
        Self { top, bursts: BTreeMap::new(), pending: None }
    }

    /// Keeps any burst among the samples. A log's bursts come unasked, and are the present phase's.
    pub(super) fn push(&mut self, track: &GpuStream, samples: &[Sample], phase: Option<usize>) {
        let is_fast = |sample: &&Sample| {
            sample.get(Signal::HwSmActive).or(sample.get(Signal::FineNs)).is_some()
        };
        let mut fast = samples.iter().filter(is_fast).peekable();
        if fast.peek().is_none() {
            return;
        }
        let place = match self.pending.take() {
            // The sweep has moved on from a burst that is late.
            Some((place, waited_s)) => {
                (waited_s < TIMEOUT_S || place.1 == self.top).then_some(place)
            }
            None => phase.map(|phase| (phase, self.top)),
        };
        if let Some(place) = place {
            let inspector = self.bursts.entry(place).or_insert(Inspector::new(Some(1)));
            fast.for_each(|sample| inspector.push(track, sample));
        }
    }

    /// Counts a second of a phase that has lasted `seconds`, and asks for a burst if one is due. Says
    /// whether the clocks must stay as they are.
    pub(super) fn tick(
        &mut self,
        feed: &Feed,
        phase: usize,
        seconds: u32,
        setting: Option<Setting>,
    ) -> bool {
        if let Some((_, waited_s)) = &mut self.pending {
            *waited_s += 1;
            return *waited_s < TIMEOUT_S;
        }
        let Some(setting) = setting.filter(|&setting| !self.bursts.contains_key(&(phase, setting)))
        else {
            return false;
        };
        // A step at a lower setting is of no use without the one at the highest.
        if setting != self.top && !self.bursts.contains_key(&(phase, self.top)) {
            return false;
        }
        if seconds < STEADY_S {
            return self.bursts.is_empty();
        }
        let extent = gpuwarden_probe::Extent { length_alone: ALONE, ..BEFORE_FINE.into() };
        let is_asked = feed.cards().iter().any(|card| feed.request_burst(card, extent));
        self.pending = is_asked.then_some(((phase, setting), 0));
        is_asked
    }

    pub(super) fn finish(self) -> anyhow::Result<Vec<Timed>> {
        let model = (!self.bursts.is_empty()).then(Model::shipped).transpose()?;
        let timed = self.bursts.into_iter().filter_map(|((phase, setting), burst)| {
            let anatomy = burst.finish(model.as_ref()).pop()?.anatomy?;
            let launches = anatomy.step.as_ref().filter(|step| step.is_whole).map(launches);
            Some(Timed { phase, setting, step_ms: 1e3 / anatomy.steps_per_second?, launches })
        });
        Ok(timed.collect())
    }
}

fn launches(step: &Step) -> Vec<Launch> {
    let launch = |kernel: &StepKernel| Launch {
        active_us: kernel.mean_duration_us,
        quiet_us: kernel.mean_gap_us,
        tensor_cycles: kernel.tensor_cycles,
        fma_inst: kernel.fma_inst,
        flops: kernel.flops,
        tensor_active_pct: kernel
            .peak_share
            .filter(|_| kernel.gemm == Some("tensor"))
            .map(|share| 100.0 * share),
    };
    step.kernels.iter().map(launch).collect()
}
