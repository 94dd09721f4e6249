//! Whether readings follow the known work behind them.

use gpuwarden_learn::{quantile, rank_correlation};
use serde::Serialize;

const MIN_TRANSFER_CORRELATION: f64 = 0.7;
const MIN_SPREAD: f64 = 1.2;
const TIMES_IDLE: f64 = 3.0;
const MIN_ABOVE_IDLE: f64 = 0.8;
const MIN_GEMM_CORRELATION: f64 = 0.9;
/// Tensor activity times the reported clock overstates the true rate by about a tenth.
const GEMM_SCALES: std::ops::RangeInclusive<f64> = 0.8..=1.25;

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// The readings follow the work.
    Passed,
    /// They do not.
    Failed,
    /// There are none, for some of the work or all of it.
    Unmeasured,
}

/// One counter against known work.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `pcie-in`, `pcie-out`, `tensor` or `all-reduce`.
    pub name: &'static str,
    /// How it came out.
    pub grade: Grade,
    /// What fell short.
    pub reason: Option<String>,
    /// Between the work and the reading, without the idle trials.
    pub rank_correlation: Option<f64>,
    /// The largest of the sizes' median readings, over the smallest.
    pub spread: Option<f64>,
    /// The share of the trials that read over three times the idle median.
    pub above_idle_share: Option<f64>,
    /// The median of reading over work, where both have one unit.
    pub scale: Option<f64>,
    trials: Vec<Trial>,
}

/// Work of 0 is idle.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Trial {
    pub(super) work: f64,
    pub(super) reading: Option<f64>,
}

impl Check {
    /// `is_scaled` says whether readings have the unit of the work.
    pub(super) fn transfers(name: &'static str, trials: Vec<Trial>, is_scaled: bool) -> Self {
        let check = Self::measure(name, trials, is_scaled);
        let below = |figure: Option<f64>, least| figure.is_none_or(|figure| figure < least);
        let shortfalls = [
            (below(check.rank_correlation, MIN_TRANSFER_CORRELATION), "do not rise with the size"),
            (below(check.spread, MIN_SPREAD), "differ too little from size to size"),
            (below(check.above_idle_share, MIN_ABOVE_IDLE), "are too near to idle"),
        ];
        check.graded(&shortfalls)
    }

    pub(super) fn gemms(trials: Vec<Trial>, is_scaled: bool) -> Self {
        let check = Self::measure("tensor", trials, is_scaled);
        let shortfalls = [
            (
                check.rank_correlation.is_none_or(|figure| figure < MIN_GEMM_CORRELATION),
                "do not rise with the work",
            ),
            (
                check.scale.is_some_and(|scale| !GEMM_SCALES.contains(&scale)),
                "give a FLOP rate far from the true one",
            ),
        ];
        check.graded(&shortfalls)
    }

    fn measure(name: &'static str, trials: Vec<Trial>, is_scaled: bool) -> Self {
        let read = trials.iter().filter_map(|trial| Some((trial.work, trial.reading?)));
        let (idle, busy): (Vec<_>, Vec<_>) = read.partition(|trial| trial.0 == 0.0);
        let median_at = |work| quantile(busy.iter().filter(|t| t.0 == work).map(|t| t.1), 0.5);
        let medians = || busy.iter().filter_map(|trial| median_at(trial.0));
        let ends = medians().reduce(f64::min).zip(medians().reduce(f64::max));
        let floor = quantile(idle.iter().map(|trial| trial.1), 0.5).filter(|_| !busy.is_empty());
        let above = |floor| busy.iter().filter(|trial| trial.1 > TIMES_IDLE * floor).count();
        Self {
            name,
            grade: Grade::Unmeasured,
            reason: None,
            rank_correlation: rank_correlation(&busy),
            spread: ends.filter(|ends| ends.1 > 0.0).map(|(least, most)| most / least.max(0.01)),
            above_idle_share: floor.map(|floor| above(floor) as f64 / busy.len() as f64),
            scale: quantile(busy.iter().map(|t| t.1 / t.0), 0.5).filter(|_| is_scaled),
            trials,
        }
    }

    fn graded(self, shortfalls: &[(bool, &str)]) -> Self {
        let unread = self.trials.iter().filter(|trial| trial.reading.is_none()).count();
        let (grade, reason) = match shortfalls.iter().find(|shortfall| shortfall.0) {
            _ if unread == self.trials.len() => {
                (Grade::Unmeasured, Some("this card gives no such reading".to_owned()))
            }
            _ if unread > 0 => {
                let all = self.trials.len();
                (Grade::Unmeasured, Some(format!("{unread} of {all} trials have no reading")))
            }
            Some((_, how)) => (Grade::Failed, Some(format!("its readings {how}"))),
            None => (Grade::Passed, None),
        };
        Self { grade, reason, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Support;
    use super::*;

    /// Five repeats of idle and of five sizes.
    fn trials(reading: impl Fn(f64) -> Option<f64>) -> Vec<Trial> {
        let works = [0.0, 1.0, 4.0, 16.0, 64.0, 128.0].repeat(5);
        works.into_iter().map(|work| Trial { work, reading: reading(work) }).collect()
    }

    fn transfers(reading: impl Fn(f64) -> Option<f64>) -> Check {
        Check::transfers("pcie-in", trials(reading), true)
    }

    #[test]
    fn each_bar_for_transfers_fails_a_counter_by_itself() {
        let reason = |reading: fn(f64) -> f64| transfers(|work| Some(reading(work))).reason;
        assert_eq!(reason(|work| 0.1 + work), None);
        assert_eq!(reason(|work| 1.0 + work), None, "four sizes of five are enough");
        assert!(reason(|work| 3.0 + work).unwrap().ends_with("near to idle"));
        assert!(
            reason(|work| work.min(1.0) * (900.0 + work)).unwrap().contains("differ too little")
        );
        assert!(reason(|work| work.min(1.0) * (200.0 - work)).unwrap().contains("do not rise"));
        assert!(reason(|_| 0.0).unwrap().contains("do not rise"));
    }

    #[test]
    fn a_flop_counter_must_have_the_right_scale_where_that_is_known() {
        let grade = |scale: f64, known| Check::gemms(trials(|w| Some(scale * w)), known).grade;
        let grades = [grade(1.1, true), grade(2.0, true), grade(2.0, false), grade(0.0, false)];
        assert_eq!(grades, [Grade::Passed, Grade::Failed, Grade::Passed, Grade::Failed]);
    }

    #[test]
    fn a_missing_reading_is_neither_a_pass_nor_a_failure() {
        let (good, flat) = (|| transfers(Some), || transfers(|_| Some(7.0)));
        let gappy = || transfers(|work| (work != 4.0).then_some(work));
        assert_eq!(gappy().reason.unwrap(), "5 of 30 trials have no reading");
        assert_eq!(Support::of(&[good(), good()]), Support::Supported);
        assert_eq!(Support::of(&[good(), gappy()]), Support::PartiallySupported);
        assert_eq!(Support::of(&[good(), flat()]), Support::PartiallySupported);
        assert_eq!(Support::of(&[gappy(), transfers(|_| None)]), Support::Inconclusive);
        assert_eq!(Support::of(&[gappy(), flat()]), Support::NotSupported);
    }
}
