//! Weighs what the two nets make of a burst. They err on different work, so each checks the other.

use gpuwarden_learn::quantile;
use serde::{Deserialize, Serialize};

use crate::burst::score::iteration::{self, IterationClassifier};
use crate::burst::score::steps::{StepDetector, StepMatch, grid_for};
use crate::burst::signal::cumulative::{Channel, CumulativeCounters};
use crate::burst::train::labelled::{LabelledBurst, StratifiedSampler};

/// With fewer families of any kind, the nets learn those and not the kind.
const MIN_FAMILIES: usize = 8;
/// The iteration classifier checks this many of the best mirrors.
const CHECKED: usize = 10;
/// The log of a step's odds is these times its mirror's score and its reading, plus the last. They
/// were set on the scores that the corpus's open families got while held out.
const MATCH_WEIGHT: f32 = 2.0;
const ITERATION_WEIGHT: f32 = 0.77;
const BIAS: f32 = 0.15;
/// What a mirror's score counts for at least and at most.
const MIN_MATCH_SCORE: f32 = -5.0;
const MAX_MATCH_SCORE: f32 = 8.0;
/// Among so many tries, one or two matches can come by chance. The odds of the best, second and third of
/// one size are lowered by these.
const MULTIPLE_COMPARISONS: [f32; 3] = [3.0, 1.5, 0.0];
/// A large model's attention and then its MLP can pass for two passes. So a match with fewer launches
/// than the first of these, of which an iteration could hold more than the second, pays a penalty.
const MAX_LAYER_LAUNCHES: f64 = 80.0;
const MIN_LAYERS: f64 = 10.0;
const LAYER_PENALTY: f32 = 3.0;
/// Once steps are found, a mirror is a clear one if it scores no more than the first of these below
/// them, and is one at all within the second. It may then match as little as this share as much.
const CLEAR_SLACK: f32 = 1.5;
const FAINT_SLACK: f32 = 3.0;
const PARTIAL: f64 = 0.4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BurstEnsemble {
    matcher: StepDetector,
    reader: IterationClassifier,
}

/// Odds are logs, and start from even.
pub(in crate::burst) struct BurstLogits {
    /// That training steps recur.
    pub(in crate::burst) recurring: f32,
    /// That there is any.
    pub(in crate::burst) any: f32,
    /// That the work is ML.
    pub(in crate::burst) ml: f32,
    /// That the steps are, whatever runs between them.
    pub(in crate::burst) steps_ml: f32,
    /// The steps that are most like the best, in time order.
    pub(in crate::burst) clearest: Vec<StepMatch>,
    /// Those, and the ones that are matched less well or only in part.
    pub(in crate::burst) steps: Vec<StepMatch>,
}

impl BurstEnsemble {
    /// Each burst comes with its family.
    pub(crate) fn fit(bursts: &[(&str, &LabelledBurst)], seed: u64) -> Option<Self> {
        let sampler = StratifiedSampler::new(bursts);
        (sampler.min_families() >= MIN_FAMILIES).then_some(())?;
        std::thread::scope(|scope| {
            let matcher = scope.spawn(|| StepDetector::fit(&sampler, seed));
            let reader = IterationClassifier::fit(&sampler, seed);
            Some(Self { matcher: matcher.join().ok()?, reader })
        })
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.matcher.is_valid() && self.reader.is_valid()
    }

    /// `iterations` is how many the burst holds, if it is a loop.
    pub(in crate::burst) fn score(
        &self,
        samples: &CumulativeCounters,
        iterations: Option<f64>,
    ) -> BurstLogits {
        let grid = grid_for(samples);
        let windows = iteration::windows(
            grid.cells(),
            iterations.map(|iterations| grid.cells() as f64 / iterations),
        );
        let (whole, mut mirrors) = (self.reader.read(&grid, &windows), self.matcher.find(&grid));
        let logit = |score: f32, reading: f32| {
            MATCH_WEIGHT * score.clamp(MIN_MATCH_SCORE, MAX_MATCH_SCORE)
                + ITERATION_WEIGHT * reading
                + BIAS
        };
        let iteration_launches = iterations
            .map_or(f64::INFINITY, |iterations| grid.whole()[Channel::Launches] / iterations);
        let may_be_a_layer = |mirror: &StepMatch| {
            mirror.launches < MAX_LAYER_LAUNCHES
                && iteration_launches > MIN_LAYERS * mirror.launches
        };
        // A step among other work is no part of that work's loop, so it is also read by itself.
        let check = |mirror: &StepMatch| {
            let own = self.reader.read(&grid, std::slice::from_ref(&mirror.positions));
            let penalty = if may_be_a_layer(mirror) { LAYER_PENALTY } else { 0.0 };
            (
                logit(mirror.score, own.training.max(whole.training)) - penalty,
                mirror.clone(),
                own.ml,
            )
        };
        let mut checked = Vec::from_iter(mirrors.iter().take(CHECKED).map(check));
        checked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let nothing = logit(MIN_MATCH_SCORE, whole.training);
        let (mut any, mut recurring, mut typical) = (nothing, nothing, None);
        for (at, (logit, step, _)) in checked.iter().enumerate() {
            let peers =
                checked[..at].iter().filter(|peer| are_alike(peer.1.launches, step.launches));
            let rank = peers.count().min(MULTIPLE_COMPARISONS.len() - 1);
            let logit = logit - MULTIPLE_COMPARISONS[rank];
            if logit > any {
                (any, typical) = (logit, Some(step));
            }
            if rank > 0 {
                recurring = recurring.max(logit);
            }
        }
        mirrors.sort_by(|a, b| a.forward.start.total_cmp(&b.forward.start));
        let near = |slack: f32, is_sized: fn(f64, f64) -> bool| {
            let is_near = |mirror: &&StepMatch| {
                typical.is_some_and(|step| {
                    is_sized(mirror.launches, step.launches) && mirror.score >= step.score - slack
                })
            };
            mirrors.iter().filter(is_near).cloned().collect()
        };
        let steps =
            near(FAINT_SLACK, |own, typical| (PARTIAL..1.0 / PARTIAL).contains(&(own / typical)));
        let peers = checked.iter().filter(|(_, step, _)| {
            typical.is_some_and(|typical| are_alike(step.launches, typical.launches))
        });
        let steps_ml =
            quantile(peers.map(|peer| peer.2.into()), 0.5).map_or(whole.ml, |m| m as f32);
        BurstLogits {
            recurring,
            any,
            ml: whole.ml,
            steps_ml,
            clearest: near(CLEAR_SLACK, are_alike),
            steps,
        }
    }
}

/// Whether two steps are near enough in size to be one job's.
pub(crate) fn are_alike(launches: f64, others: f64) -> bool {
    (launches / others).ln().abs() < 0.4
}
