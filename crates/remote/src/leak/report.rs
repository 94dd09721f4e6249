//! What the leak test found.

use gpuwarden_learn::Proportion;
use serde::Serialize;

use super::images::CLASSES;
use crate::profile::Profile;
use crate::realtime::SchedulingMode;
use crate::relay::Traffic;

const CHANCE: f64 = 1.0 / CLASSES as f64;
const Z_95: f64 = 1.959_964;
/// A guesser gets this many standard errors above chance once in a thousand runs.
const Z_SURE: f64 = 3.090_232;

/// The whole test.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LeakReport {
    /// Whether the device was a model of a GPU's timing.
    pub simulated: bool,
    /// Its name.
    pub device: String,
    /// The paced connection's.
    pub profile: Profile,
    /// What kept both ends' schedules, and the relay, apart from the network's work.
    pub shield: SchedulingMode,
    /// The network's depth, which is chosen to suit the device.
    pub layers: u32,
    /// How many classes there are to tell apart.
    pub classes: usize,
    /// What the scores come to.
    pub finding: Finding,
    /// Of all cases together.
    #[serde(flatten)]
    pub scores: Scores,
    /// Of each kind of input.
    pub cases: Vec<Case>,
    /// All that the unpaced connection carried.
    pub traffic_unpaced: Traffic,
    /// All that the paced one did.
    pub traffic_paced: Traffic,
    /// The share of the paced connection's ticks that left more than a tick late.
    pub late_tick_share: f64,
}

/// A verdict on the paced channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// The observer beat chance without pacing, and not with it.
    Hidden,
    /// It beat chance despite pacing.
    Leaks,
    /// It did not beat chance even without pacing, or with pacing it may only have been lucky.
    CannotTell,
}

/// One kind of input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Case {
    /// Images in a batch.
    pub batch: usize,
    /// How many of them are of the secret class.
    pub class_pct: usize,
    /// How the observer did.
    #[serde(flatten)]
    pub scores: Scores,
}

/// How often the observer named the class, from 0 to 1, with 95% intervals.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// How many guesses were scored without pacing.
    pub trials_unpaced: usize,
    /// And with it.
    pub trials_paced: usize,
    /// What a guesser gets on average.
    pub chance: f64,
    /// Where a guesser's score falls, over as many trials as were paced.
    pub chance_interval: [f64; 2],
    /// Without pacing.
    pub accuracy_unpaced: f64,
    /// Wilson's.
    pub accuracy_unpaced_interval: [f64; 2],
    /// With pacing.
    pub accuracy_paced: f64,
    /// Wilson's.
    pub accuracy_paced_interval: [f64; 2],
}

fn standard_error(trials: usize) -> f64 {
    (CHANCE * (1.0 - CHANCE) / trials as f64).sqrt()
}

impl Scores {
    pub(super) fn new(unpaced: &[bool], paced: &[bool]) -> Self {
        let [unpaced, paced] =
            [unpaced, paced].map(|guesses| Proportion::from_iter(guesses.iter().copied()));
        let share = |rate: Proportion| rate.count as f64 / rate.total as f64;
        let interval = |rate: Proportion| {
            rate.interval_pct.map_or([0.0, 1.0], |ends| ends.map(|pct| pct / 100.0))
        };
        let reach = Z_95 * standard_error(paced.total);
        Self {
            trials_unpaced: unpaced.total,
            trials_paced: paced.total,
            chance: CHANCE,
            chance_interval: [CHANCE - reach, CHANCE + reach].map(|end| end.clamp(0.0, 1.0)),
            accuracy_unpaced: share(unpaced),
            accuracy_unpaced_interval: interval(unpaced),
            accuracy_paced: share(paced),
            accuracy_paced_interval: interval(paced),
        }
    }

    pub(super) fn finding(&self) -> Finding {
        let beats_chance =
            |accuracy: f64, trials| accuracy > CHANCE + Z_SURE * standard_error(trials);
        if beats_chance(self.accuracy_paced, self.trials_paced) {
            Finding::Leaks
        } else if beats_chance(self.accuracy_unpaced, self.trials_unpaced)
            && self.accuracy_paced <= self.chance_interval[1]
        {
            Finding::Hidden
        } else {
            Finding::CannotTell
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scores(unpaced: usize, paced: usize) -> Scores {
        let guesses = |right| Vec::from_iter((0..400).map(|trial| trial < right));
        Scores::new(&guesses(unpaced), &guesses(paced))
    }

    #[test]
    fn pacing_passes_only_where_the_observer_would_otherwise_have_won() {
        assert_eq!(scores(380, 110).finding(), Finding::Hidden);
        assert_eq!(scores(380, 140).finding(), Finding::Leaks);
        assert_eq!(scores(380, 120).finding(), Finding::CannotTell);
        assert_eq!(scores(110, 100).finding(), Finding::CannotTell);
        assert_eq!(scores(0, 0).chance_interval.map(|end| (end * 1e3).round()), [208.0, 292.0]);
    }
}
