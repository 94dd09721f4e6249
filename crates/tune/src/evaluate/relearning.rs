//! The search that follows a change of workload, replayed on each kernel of the sweeps.

use serde::Serialize;

use super::Trial;
use super::score::Replay;
use crate::error::Result;
use crate::live::{Cost, Limit, Search};
use crate::sequence::Sequence;
use crate::sweep::Setting;

/// What it takes to find clocks for work that no plan knows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Relearning {
    /// The mean number of settings that were observed, the highest among them.
    pub observations: f64,
    /// The most for any kernel.
    pub most_observations: usize,
    /// What the settings that it ended on give.
    pub outcome: Replay,
}

pub(super) fn replay(sweeps: &[Sequence], trial: &Trial) -> Result<Relearning> {
    let (mut counts, mut outcomes) = (Vec::new(), Vec::new());
    for all in sweeps {
        for &entry in &all.entries {
            let kernel = all.pick(&[entry]);
            let (choice, observations) = search(&kernel, trial.slowdown_pct);
            let oracle = kernel.choose(&trial.request(0.0))?.0;
            outcomes.push([kernel.replay(&[choice], 0.0), kernel.replay(&oracle, 0.0)]);
            counts.push(observations);
        }
    }
    Ok(Relearning {
        observations: counts.iter().sum::<usize>() as f64 / counts.len() as f64,
        most_observations: counts.into_iter().max().unwrap_or_default(),
        outcome: Replay::new(outcomes.into_iter(), trial.slowdown_pct),
    })
}

/// The place of the setting that it ends on, and how many it observed.
fn search(kernel: &Sequence, slowdown_pct: f64) -> (usize, usize) {
    let (settings, curve, top) = (&kernel.settings, &kernel.curves[0], kernel.settings.len() - 1);
    let is_rung = |&at: &usize| {
        settings[at].mem_mhz == settings[top].mem_mhz && curve.estimates[at].is_some()
    };
    let candidates = Vec::from_iter((0..top).filter(is_rung).map(|at| settings[at]));
    let mut search = Search::new(&candidates, Limit::SlowdownPct(slowdown_pct), curve.top.power_w);
    let place = |search: &Search<Setting>| {
        search.setting().and_then(|setting| settings.binary_search(&setting).ok()).unwrap_or(top)
    };
    let mut observations = 1;
    while let Some(estimate) = curve.estimates[place(&search)].filter(|_| !search.is_done()) {
        search.tell(Cost {
            time: estimate.likely.time_ms / curve.top.time_ms,
            power_w: estimate.likely.power_w,
        });
        observations += 1;
    }
    (place(&search), observations)
}
