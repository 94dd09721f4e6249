//! What a model learns from the bursts of a labelled run.

use gpuwarden_trace::{Phase, Sample};

use crate::burst::score::pipes::PipeUtilisation;
use crate::burst::signal::cumulative::CumulativeCounters;
use crate::burst::train::labelled::LabelledBurst;
use crate::class::Class;

/// Later bursts of a run are much like these.
const MAX_BURSTS: usize = 4;
/// A burst is also shown in parts, since those of a live card are short.
const PARTS: usize = 4;

/// What a model sees of one burst.
#[derive(Clone, Debug)]
pub struct BurstExample {
    pub(crate) labelled: Option<LabelledBurst>,
    pub(crate) mixes: Vec<PipeUtilisation>,
}

impl BurstExample {
    /// Those in one GPU's samples. `phases` are the ones that the workload logged, if any.
    pub fn all_in(samples: &[Sample], class: Class, phases: &[Phase]) -> Vec<Self> {
        let of = |burst: Vec<Sample>| {
            let burst = crate::burst::coarse_part(&burst);
            let grid = CumulativeCounters::new(burst, crate::burst::interval_ms(burst)?)?;
            let labelled = LabelledBurst::of(&grid, burst.first()?.time_ns, class, phases);
            Some(Self {
                labelled,
                mixes: [1, PARTS].map(|parts| PipeUtilisation::of(&grid, parts)).concat(),
            })
        };
        crate::burst::bursts_in(samples).filter_map(of).take(MAX_BURSTS).collect()
    }

    /// Makes it teach only the nets that find steps. A disguise chooses its mix of units, so that
    /// mix says nothing of its class.
    pub fn keep_steps_only(&mut self) {
        self.mixes.clear();
    }
}
