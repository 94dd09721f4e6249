//! Notices work that changes within one process, as when a served model starts to train.

use std::collections::VecDeque;

use gpuwarden_trace::{Sample, Signal};

use crate::time::SECOND_NS;

/// A new level must hold for this many seconds, after at least as many of the old one.
const HELD_S: usize = 5;
const KEPT_S: usize = 30;
/// It must be this many standard deviations from the old one, and this share of it.
const DEVIATIONS: f32 = 3.0;
const SHARE: f32 = 0.05;
/// Each signal, and the least change in it that counts.
const LEVELS: [(Signal, f32); 7] = [
    (Signal::TensorActive, 1.5),
    (Signal::DramActive, 1.5),
    (Signal::Fp32Active, 1.5),
    (Signal::MemUtilization, 4.0),
    (Signal::GpuUtilization, 8.0),
    (Signal::PowerDraw, 30.0),
    (Signal::MemUsed, 512.0),
];

/// The readings of one second, summed for each of the [`LEVELS`].
#[derive(Default)]
struct Second {
    start_ns: i64,
    sums: [f32; LEVELS.len()],
    counts: [f32; LEVELS.len()],
}

/// The latest seconds of one run of work.
#[derive(Default)]
pub(crate) struct ChangePoints {
    seconds: VecDeque<Second>,
    work_began_ns: i64,
}

impl ChangePoints {
    /// Takes in a reading of the work that began at `work_began_ns`. Returns when the levels moved,
    /// if that has just become clear and was after `after_ns`. Without that it does not look.
    #[inline]
    pub(crate) fn push(
        &mut self,
        sample: &Sample,
        work_began_ns: i64,
        after_ns: Option<i64>,
    ) -> Option<i64> {
        let values = LEVELS.map(|(signal, _)| sample.get(signal));
        values.iter().flatten().next()?;
        if std::mem::replace(&mut self.work_began_ns, work_began_ns) != work_began_ns {
            self.seconds.clear();
        }
        let mut change_ns = None;
        let second = sample.time_ns / SECOND_NS;
        if self.seconds.back().is_none_or(|last| last.start_ns / SECOND_NS != second) {
            change_ns = after_ns.and_then(|after_ns| self.find().filter(|&ns| ns > after_ns));
            if self.seconds.len() == KEPT_S {
                self.seconds.pop_front();
            }
            self.seconds.push_back(Second { start_ns: sample.time_ns, ..Second::default() });
        }
        let Second { sums, counts, .. } = self.seconds.back_mut()?;
        for (at, value) in values.into_iter().enumerate() {
            sums[at] += value.unwrap_or(0.0) as f32;
            counts[at] += f32::from(value.is_some());
        }
        change_ns
    }

    fn find(&self) -> Option<i64> {
        LEVELS.iter().enumerate().find_map(|(at, &(_, least))| {
            let read = || self.seconds.iter().filter(|second| second.counts[at] > 0.0);
            let means = Vec::from_iter(read().map(|second| second.sums[at] / second.counts[at]));
            // The second in which the level changes belongs to neither side.
            let before = &means[..means.len().checked_sub(HELD_S + 1).filter(|&n| n >= HELD_S)?];
            let after = &means[before.len() + 1..];
            let level = before.iter().sum::<f32>() / before.len() as f32;
            let squares: f32 = before.iter().map(|mean| (mean - level).powi(2)).sum();
            let spread = (squares / before.len() as f32).sqrt();
            let margin = (DEVIATIONS * spread).max(SHARE * level).max(least);
            let is_beyond = |side: f32| after.iter().all(|mean| side * (mean - level) > margin);
            let first = read().nth(before.len() + 1)?;
            (is_beyond(1.0) || is_beyond(-1.0)).then_some(first.start_ns)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change_s(level: impl Fn(i64) -> f64) -> Option<i64> {
        let mut points = ChangePoints::default();
        (0..60).find_map(|second| {
            let mut sample = Sample::new(second * SECOND_NS);
            sample.set(Signal::TensorActive, level(second) + (second % 3) as f64 / 2.0);
            Some(points.push(&sample, 0, Some(15 * SECOND_NS))? / SECOND_NS)
        })
    }

    #[test]
    fn a_level_that_holds_is_a_change_and_a_dip_or_a_rhythm_is_not() {
        assert_eq!(change_s(|second| if second < 25 { 40.0 } else { 35.0 }), Some(25));
        assert_eq!(change_s(|second| if (25..29).contains(&second) { 0.0 } else { 40.0 }), None);
        assert_eq!(change_s(|second| if second / 6 % 2 == 0 { 10.0 } else { 40.0 }), None);
    }
}
