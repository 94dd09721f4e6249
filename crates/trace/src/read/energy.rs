//! Compares an energy counter with the power. One that has failed is not trusted again.
//!
//! A cached counter disagrees with the power for a while, and a wrong one for good. So a reading
//! that disagrees opens a [`Doubt`], and waits until the two agree again or the counter has failed.

use super::limits::MAX_GPU_W;
use super::loss::Damage;

/// The two are compared over at least this many readings and seconds, which evens out the moments
/// at which the power happened to be read.
const MIN_COMPARED_STEPS: u32 = 30;
const MIN_COMPARED_S: f64 = 60.0;
/// At the end of a log it is enough that the counter has moved this often, over as many seconds.
const MIN_LAST_MOVES: u32 = 10;
/// The factor by which the two may differ.
const MAX_RATIO: f64 = 2.0;

pub(super) const BAD_ENERGY: Damage =
    Damage::value("from an energy counter that contradicts the power");

#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) time_ns: i64,
    pub(super) energy_j: f64,
    pub(super) power_w: Option<f64>,
}

/// One run of readings that disagree with the power.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Doubt(u64);

#[derive(Clone, Default)]
pub(super) struct EnergyCheck {
    last: Option<Reading>,
    /// When the counter last moved. An exporter can repeat a value for many readings.
    moved_ns: i64,
    /// Catches a counter that is wrong on the whole, though single steps agree by chance.
    window: Totals,
    /// The steps since the two last agreed, and that run's name.
    doubted: Totals,
    doubt: Doubt,
    has_failed: bool,
}

#[derive(Clone, Default)]
struct Totals {
    steps: u32,
    moves: u32,
    seconds: f64,
    counted_j: f64,
    drawn_j: f64,
}

impl Totals {
    fn add(&mut self, seconds: f64, counted_j: f64, drawn_j: f64) {
        self.steps += 1;
        self.moves += u32::from(counted_j > 0.0);
        self.seconds += seconds;
        self.counted_j += counted_j;
        self.drawn_j += drawn_j;
    }

    fn disagree(&self) -> bool {
        self.drawn_j > 0.0
            && !(1.0 / MAX_RATIO..=MAX_RATIO).contains(&(self.counted_j / self.drawn_j))
    }

    fn is_long_enough(&self, has_just_moved: bool) -> bool {
        let min_seconds = if has_just_moved { MIN_COMPARED_S } else { 2.0 * MIN_COMPARED_S };
        self.steps >= MIN_COMPARED_STEPS && self.seconds >= min_seconds
    }
}

impl EnergyCheck {
    /// The doubt that the latest reading falls under, if any.
    #[inline]
    pub(super) fn doubt(&self) -> Option<Doubt> {
        (self.doubted.steps > 0 || self.has_failed).then_some(self.doubt)
    }

    /// Whether the readings under this doubt are wrong. `None` while that is open.
    pub(super) fn is_wrong(&self, doubt: Doubt) -> Option<bool> {
        if doubt == self.doubt { self.has_failed.then_some(true) } else { Some(false) }
    }

    pub(super) fn push(&mut self, now: Reading) {
        if self.has_failed {
            return;
        }
        let Some(last) = self.last.replace(now).filter(|last| last.time_ns <= now.time_ns) else {
            self.moved_ns = now.time_ns;
            return self.start_again();
        };
        let seconds_since = |time_ns: i64| now.time_ns.abs_diff(time_ns) as f64 / 1e9;
        let step_s = seconds_since(last.time_ns);
        // A counter starts again from 0 when the driver is reloaded.
        let gain_j = (now.energy_j - last.energy_j).max(0.0);
        let power_w = last.power_w.zip(now.power_w);
        if now.energy_j != last.energy_j {
            // A wrong unit is out by 1,000 or more, which shows in a single step. The first step of
            // a counter that an exporter caches can cover a whole scrape interval.
            let least_w = power_w.map_or(0.0, |(a, b)| a.min(b)) / 100.0;
            self.has_failed = gain_j > MAX_GPU_W * seconds_since(self.moved_ns).max(10.0)
                || (gain_j > 0.0 && gain_j < least_w * step_s);
            self.moved_ns = now.time_ns;
        }
        if let Some((before_w, after_w)) = power_w.filter(|_| !self.has_failed) {
            self.compare(step_s, gain_j, step_s * (before_w + after_w) / 2.0);
        }
    }

    /// Settles the last doubt on what there is.
    pub(super) fn finish(&mut self) {
        let Totals { moves, seconds, .. } = self.doubted;
        self.has_failed |= moves >= MIN_LAST_MOVES && seconds >= MIN_LAST_MOVES.into();
    }

    fn compare(&mut self, step_s: f64, counted_j: f64, drawn_j: f64) {
        // Across a silence, the power at either end says nothing of the energy in between.
        let Totals { steps, seconds, .. } = self.window;
        if steps > 0 && step_s > 10.0 * seconds / f64::from(steps) {
            return self.start_again();
        }
        for totals in [&mut self.window, &mut self.doubted] {
            totals.add(step_s, counted_j, drawn_j);
            if totals.is_long_enough(counted_j > 0.0) {
                self.has_failed |= std::mem::take(totals).disagree();
            }
        }
        if !self.has_failed && !self.doubted.disagree() {
            self.clear_doubt();
        }
    }

    fn start_again(&mut self) {
        self.window = Totals::default();
        self.clear_doubt();
    }

    fn clear_doubt(&mut self) {
        (self.doubted, self.doubt) = (Totals::default(), Doubt(self.doubt.0 + 1));
    }
}
