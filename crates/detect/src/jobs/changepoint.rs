//! Notices work that changes within one process, as when a served model starts to train.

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

const LEVEL_BITS: u64 = {
    let (mut bits, mut at) = (0, 0);
    while at < LEVELS.len() {
        (bits, at) = (bits | LEVELS[at].0.bit(), at + 1);
    }
    bits
};

/// The readings of one second, summed for each of the [`LEVELS`].
#[derive(Clone, Copy, Default)]
struct Second {
    start_ns: i64,
    sums: [f32; LEVELS.len()],
    counts: [u32; LEVELS.len()],
}

/// The latest seconds of one run of work.
#[derive(Default)]
pub(crate) struct ChangePoints {
    /// A ring, of which the `count` before `next` are in use.
    seconds: [Second; KEPT_S],
    count: usize,
    next: usize,
    /// The number of the latest second.
    second: i64,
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
        (sample.signal_bits() & LEVEL_BITS != 0).then_some(())?;
        if std::mem::replace(&mut self.work_began_ns, work_began_ns) != work_began_ns {
            self.count = 0;
        }
        let add = |Second { sums, counts, .. }: &mut Second| {
            for (at, &(signal, _)) in LEVELS.iter().enumerate() {
                if let Some(value) = sample.get(signal) {
                    (sums[at], counts[at]) = (sums[at] + value as f32, counts[at] + 1);
                }
            }
        };
        let second = sample.time_ns / SECOND_NS;
        if std::mem::replace(&mut self.second, second) == second && self.count > 0 {
            add(&mut self.seconds[(self.next + KEPT_S - 1) % KEPT_S]);
            return None;
        }
        let change_ns = after_ns.and_then(|after_ns| self.find().filter(|&ns| ns > after_ns));
        let latest = &mut self.seconds[self.next];
        *latest = Second { start_ns: sample.time_ns, ..Second::default() };
        add(latest);
        self.next = if self.next + 1 == KEPT_S { 0 } else { self.next + 1 };
        self.count = KEPT_S.min(self.count + 1);
        change_ns
    }

    fn find(&self) -> Option<i64> {
        let (newer, older) = self.seconds.split_at(self.next);
        let seconds = || older.iter().chain(newer).skip(KEPT_S - self.count);
        LEVELS.iter().enumerate().find_map(|(at, &(_, least))| {
            let read = || seconds().filter(|second| second.counts[at] > 0);
            let means =
                Vec::from_iter(read().map(|second| second.sums[at] / second.counts[at] as f32));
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
