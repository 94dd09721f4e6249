//! The energy, tensor work and activity of one GPU in one log, over any interval.

use gpuwarden_trace::Signal;

use crate::levels::BurstCounts;
use crate::series::{Measured, Series};
use crate::time::Interval;

/// An energy counter and power readings that differ by more than this factor are not both right.
const MAX_DISAGREEMENT: f64 = 1.5;
/// Power lags by a second, so a shorter comparison shows nothing.
const MIN_COMPARED_S: f64 = 10.0;

#[derive(Debug)]
pub(crate) struct Readings {
    /// The slope of the card's energy counter.
    pub(crate) counter_w: Option<Series>,
    /// Power readings, the best first. Each fills the holes in those before it.
    pub(crate) power_w: Vec<Series>,
    /// The active cycles of all tensor cores, a second.
    pub(crate) tensor_hz: Series,
    /// The signals that describe a job.
    pub(crate) levels: Vec<(Signal, Series)>,
    /// What its bursts showed, and when, in time order.
    pub(crate) bursts: Vec<(i64, BurstCounts)>,
}

impl Readings {
    pub(crate) fn level(&self, signal: Signal) -> Option<&Series> {
        self.levels.iter().find(|(own, _)| *own == signal).map(|(_, series)| series)
    }

    pub(crate) fn bursts(&self, time: Interval) -> impl Iterator<Item = &BurstCounts> {
        let place = |time_ns| self.bursts.partition_point(|own| own.0 < time_ns);
        self.bursts[place(time.start_ns)..place(time.end_ns)].iter().map(|own| &own.1)
    }

    /// Drops an energy counter that the power readings contradict, as one in the wrong unit does.
    /// Returns how many times as much energy it gave.
    pub(crate) fn drop_false_counter(&mut self) -> Option<f64> {
        let counter = self.counter_w.as_ref()?;
        let power = self.power_w.iter().find(|own| own.integral(Interval::ALWAYS).seconds > 0.0)?;
        let both =
            counter.covered.within(Interval::ALWAYS).flat_map(|time| power.covered.within(time));
        let both = Vec::from_iter(both);
        let [counted, drawn] = [counter, power].map(|series| {
            both.iter().map(|&time| series.integral(time)).fold(Measured::default(), Measured::plus)
        });
        let ratio = counted.amount / drawn.amount;
        let agree = (1.0 / MAX_DISAGREEMENT..=MAX_DISAGREEMENT).contains(&ratio);
        self.counter_w.take_if(|_| !agree && drawn.seconds >= MIN_COMPARED_S).map(|_| ratio)
    }

    pub(crate) fn energy_j(&self, time: Interval) -> Measured {
        let Some(counter) = &self.counter_w else { return layered(&self.power_w, time) };
        let mut counted = counter.integral(time);
        counted.amount += self.skew_j(counter, time.end_ns) - self.skew_j(counter, time.start_ns);
        let holes = counter.covered.holes(time);
        holes.map(|hole| layered(&self.power_w, hole)).fold(counted, Measured::plus)
    }

    /// The counter is often read less often than the power, which then shows how the energy between
    /// two of its readings was spread. This is the energy up to `time_ns` beyond an even spread.
    fn skew_j(&self, counter: &Series, time_ns: i64) -> f64 {
        let moment = Interval::between(time_ns, time_ns.saturating_add(1));
        let Some((step, watts)) = counter.steps(moment).next() else { return 0.0 };
        let before = Interval { end_ns: time_ns, ..step };
        let whole = layered(&self.power_w, step);
        if whole.amount <= 0.0 || whole.seconds < step.seconds() - 1e-6 {
            return 0.0;
        }
        let share = layered(&self.power_w, before).amount / whole.amount;
        watts * (share * step.seconds() - before.seconds())
    }

    /// The energy of the time that follows the log, at its last reading.
    pub(crate) fn energy_carried_over(&self, next: Interval) -> Measured {
        self.power_w.iter().find_map(|series| series.carried_over(next)).unwrap_or_default()
    }
}

fn layered(layers: &[Series], time: Interval) -> Measured {
    let Some((best, rest)) = layers.split_first() else { return Measured::default() };
    let holes = best.covered.holes(time);
    holes.map(|hole| layered(rest, hole)).fold(best.integral(time), Measured::plus)
}
