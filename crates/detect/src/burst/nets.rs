//! Weighs what the two nets make of a burst. They err on different work, so each checks the other.

use gpuwarden_learn::quantile;
use serde::{Deserialize, Serialize};

use super::grid::{Channel, Grid};
use super::lesson::{Lesson, Shelves};
use super::mirror::{self, Matcher, Mirror};
use super::reader::{self, Reader};

/// With fewer families of any kind, the nets learn those and not the kind.
const FEWEST_FAMILIES: usize = 8;
/// The reader checks this many of the best mirrors.
const CHECKED: usize = 10;
/// The log of a step's odds is these times its mirror's score and its reading, plus the last. They
/// were set on the scores that the corpus's open families got while held out.
const WEIGHTS: [f32; 3] = [2.0, 0.77, 0.15];
/// What a mirror's score counts for at least and at most.
const SCORES: (f32, f32) = (-5.0, 8.0);
/// Among so many tries, one or two matches can be flukes. The odds of the best, second and third of
/// one size are lowered by these.
const FLUKES: [f32; 3] = [3.0, 1.5, 0.0];
/// A large model's attention and then its MLP can pass for two passes. So a match with fewer launches
/// than the first of these, of which a turn could hold more than the second, pays a toll.
const LAYER: (f64, f64) = (80.0, 10.0);
const LAYER_TOLL: f32 = 3.0;
/// Once steps are found, a mirror is a clear one if it scores no more than the first of these below
/// them, and is one at all within the second. It may then match as little as this share as much.
const SLACK: (f32, f32) = (1.5, 3.0);
const PARTIAL: f64 = 0.4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Nets {
    matcher: Matcher,
    reader: Reader,
}

/// Odds are logs, and start from even.
pub(super) struct Opinion {
    /// That training steps recur.
    pub(super) recurring: f32,
    /// That there is any.
    pub(super) any: f32,
    /// That the work is ML.
    pub(super) ml: f32,
    /// That the steps are, whatever runs between them.
    pub(super) steps_ml: f32,
    /// The steps that are most like the best, in time order.
    pub(super) clearest: Vec<Mirror>,
    /// Those, and the ones that are matched less well or only in part.
    pub(super) steps: Vec<Mirror>,
}

impl Nets {
    /// Each lesson comes with its family.
    pub(crate) fn fit(lessons: &[(&str, &Lesson)], seed: u64) -> Option<Self> {
        let shelves = Shelves::new(lessons);
        (shelves.fewest_families() >= FEWEST_FAMILIES).then_some(())?;
        std::thread::scope(|scope| {
            let matcher = scope.spawn(|| Matcher::fit(&shelves, seed));
            let reader = Reader::fit(&shelves, seed);
            Some(Self { matcher: matcher.join().ok()?, reader })
        })
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.matcher.is_valid() && self.reader.is_valid()
    }

    /// `turns` is how many the burst holds, if it is a loop.
    pub(super) fn consider(&self, samples: &Grid, turns: Option<f64>) -> Opinion {
        let grid = mirror::grid_for(samples);
        let looks = reader::looks(grid.cells(), turns.map(|turns| grid.cells() as f64 / turns));
        let (whole, mut mirrors) = (self.reader.read(&grid, &looks), self.matcher.find(&grid));
        let odds = |score: f32, reading: f32| {
            WEIGHTS[0] * score.clamp(SCORES.0, SCORES.1) + WEIGHTS[1] * reading + WEIGHTS[2]
        };
        let turn_launches =
            turns.map_or(f64::INFINITY, |turns| grid.whole()[Channel::Launches] / turns);
        let may_be_a_layer = |mirror: &Mirror| {
            mirror.launches < LAYER.0 && turn_launches > LAYER.1 * mirror.launches
        };
        // A step among other work is no part of that work's loop, so it is also read by itself.
        let check = |mirror: &Mirror| {
            let own = self.reader.read(&grid, std::slice::from_ref(&mirror.places));
            let toll = if may_be_a_layer(mirror) { LAYER_TOLL } else { 0.0 };
            (odds(mirror.score, own.training.max(whole.training)) - toll, mirror.clone(), own.ml)
        };
        let mut checked = Vec::from_iter(mirrors.iter().take(CHECKED).map(check));
        checked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let nothing = odds(SCORES.0, whole.training);
        let (mut any, mut recurring, mut typical) = (nothing, nothing, None);
        for (at, (odds, step, _)) in checked.iter().enumerate() {
            let peers =
                checked[..at].iter().filter(|peer| are_alike(peer.1.launches, step.launches));
            let rank = peers.count().min(FLUKES.len() - 1);
            let odds = odds - FLUKES[rank];
            if odds > any {
                (any, typical) = (odds, Some(step));
            }
            if rank > 0 {
                recurring = recurring.max(odds);
            }
        }
        mirrors.sort_by(|a, b| a.forward.start.total_cmp(&b.forward.start));
        let near = |slack: f32, is_sized: fn(f64, f64) -> bool| {
            let is_near = |mirror: &&Mirror| {
                typical.is_some_and(|step| {
                    is_sized(mirror.launches, step.launches) && mirror.score >= step.score - slack
                })
            };
            mirrors.iter().filter(is_near).cloned().collect()
        };
        let steps =
            near(SLACK.1, |own, typical| (PARTIAL..1.0 / PARTIAL).contains(&(own / typical)));
        let peers = checked.iter().filter(|(_, step, _)| {
            typical.is_some_and(|typical| are_alike(step.launches, typical.launches))
        });
        let steps_ml =
            quantile(peers.map(|peer| peer.2.into()), 0.5).map_or(whole.ml, |m| m as f32);
        Opinion {
            recurring,
            any,
            ml: whole.ml,
            steps_ml,
            clearest: near(SLACK.0, are_alike),
            steps,
        }
    }
}

/// Whether two steps are near enough in size to be one job's.
pub(crate) fn are_alike(launches: f64, others: f64) -> bool {
    (launches / others).ln().abs() < 0.4
}
