//! A run's slow signals, and the windows that a logger polling them would have seen.

use std::collections::BTreeMap;
use std::ops::Range;

use gpuwarden_learn::quantile;
use gpuwarden_trace::{Sample, Signal};

use super::Meter;
use super::moments::mean;

/// The start of the work is left out, since it shows the program and not its class.
const RAMP_S: f64 = 3.0;
const WORK_ABOVE_PCT: f64 = 2.0;
/// A run that works for less of its readings is taken whole.
const RESTING_SHARE: f64 = 0.05;
/// Every run gives as many windows, so that a long one counts no more than a short one.
const WINDOWS: usize = 8;
const MIN_POLLS: usize = 5;
/// A window has a signal if this share of its polls find a fresh reading.
const FRESH_SHARE: f64 = 0.8;
/// A logger may fall this far short of its nominal rate.
const LATENESS: f64 = 1.25;

/// The length of a window, and the pace at which it is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Poll {
    pub(crate) window_s: f64,
    pub(crate) rate_hz: f64,
}

/// For each signal that is there, a value at every poll.
pub(crate) type Window = BTreeMap<Signal, Vec<f64>>;

/// Each signal's readings, after their seconds from the run's start.
#[derive(Default)]
pub(crate) struct Channels {
    channels: BTreeMap<Signal, Vec<(f64, f64)>>,
    steady_s: Range<f64>,
}

impl Channels {
    pub(crate) fn of(samples: &[Sample], meter: Option<&Meter>) -> Self {
        let (Some(first), Some(last)) = (samples.first(), samples.last()) else {
            return Self::default();
        };
        let seconds = |time_ns: i64| time_ns.abs_diff(first.time_ns) as f64 / 1e9;
        let mut channels = BTreeMap::<Signal, Vec<_>>::new();
        for sample in samples {
            for (signal, value) in sample.iter().filter(|(s, _)| !s.tier().is_burst()) {
                channels.entry(signal).or_default().push((seconds(sample.time_ns), value));
            }
        }
        let metered = meter.map_or(&[][..], |meter| meter.during(first.time_ns..=last.time_ns));
        if !metered.is_empty() {
            channels
                .insert(Signal::WallPower, metered.iter().map(|r| (seconds(r.0), r.1)).collect());
        }
        let busy = channels.get(&Signal::GpuUtilization).map_or(&[][..], Vec::as_slice);
        let working = Vec::from_iter(busy.iter().filter(|reading| reading.1 > WORK_ABOVE_PCT));
        let steady_s = match working[..] {
            [start, .., end] if working.len() as f64 >= RESTING_SHARE * busy.len() as f64 => {
                start.0 + RAMP_S..end.0
            }
            _ => RAMP_S..seconds(last.time_ns),
        };
        Self { channels, steady_s }
    }

    pub(crate) fn steady_seconds(&self) -> f64 {
        (self.steady_s.end - self.steady_s.start).max(0.0)
    }

    /// Whether the signal was logged at this rate or faster.
    pub(crate) fn reaches(&self, signal: Signal, rate_hz: f64) -> bool {
        let gaps = self.readings(signal).array_windows().map(|[a, b]| b.0 - a.0);
        quantile(gaps, 0.5).is_some_and(|gap_s| gap_s * rate_hz <= LATENESS)
    }

    fn readings(&self, signal: Signal) -> &[(f64, f64)] {
        self.channels.get(&signal).map_or(&[], Vec::as_slice)
    }

    /// A signal's mean in each of `count` equal parts of the steady stretch.
    pub(crate) fn means(&self, signal: Signal, count: usize) -> Vec<Option<f64>> {
        let readings = self.readings(signal);
        let edge = |part: usize| {
            let time_s = self.steady_s.start + self.steady_seconds() * part as f64 / count as f64;
            readings.partition_point(|reading| reading.0 < time_s)
        };
        let of_part = |part: usize| {
            let values = Vec::from_iter(readings[edge(part)..edge(part + 1)].iter().map(|r| r.1));
            (!values.is_empty()).then(|| mean(&values))
        };
        (0..count).map(of_part).collect()
    }

    /// Windows spread evenly over the steady stretch, or all of it if it is shorter. Those in
    /// which a working run pauses are left out.
    pub(crate) fn windows(&self, Poll { window_s, rate_hz }: Poll) -> Vec<Window> {
        let window_s = window_s.min(self.steady_seconds());
        let polls = (window_s * rate_hz).round() as usize;
        let fast = Vec::from_iter(self.channels.iter().filter(|(s, _)| self.reaches(**s, rate_hz)));
        let window = |number: usize| -> Window {
            let slack_s = (self.steady_seconds() - window_s) * number as f64 / (WINDOWS - 1) as f64;
            let start_s = self.steady_s.start + slack_s;
            let polled = fast
                .iter()
                .map(|(s, channel)| Some((**s, poll(channel, start_s, polls, rate_hz)?)));
            polled.flatten().collect()
        };
        let mut windows = Vec::from_iter((0..WINDOWS).filter(|_| polls >= MIN_POLLS).map(window));
        let works = |window: &Window| {
            window.get(&Signal::GpuUtilization).is_some_and(|busy| mean(busy) > WORK_ABOVE_PCT)
        };
        if windows.iter().any(works) {
            windows.retain(works);
        }
        windows
    }
}

/// The latest reading at each poll, so that no poll sees the future.
fn poll(channel: &[(f64, f64)], start_s: f64, polls: usize, rate_hz: f64) -> Option<Vec<f64>> {
    let mut fresh = 0;
    let read = |number: usize| {
        let time_s = start_s + number as f64 / rate_hz;
        let (read_s, value) = channel[channel.partition_point(|r| r.0 <= time_s).checked_sub(1)?];
        fresh += usize::from(time_s - read_s <= 2.0 * LATENESS / rate_hz);
        Some(value)
    };
    let values = (1..=polls).map(read).collect::<Option<_>>()?;
    (fresh as f64 >= FRESH_SHARE * polls as f64).then_some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLL: Poll = Poll { window_s: 10.0, rate_hz: 1.0 };

    /// Work starts at 20 s, and power is the time in seconds.
    fn log(start_s: i64, every_s: usize, is_read: impl Fn(i64) -> bool) -> Channels {
        let row = |second: i64| {
            let mut sample = Sample::new((start_s + second) * 1_000_000_000);
            sample.set(Signal::GpuUtilization, if second < 20 { 0.0 } else { 90.0 });
            _ = is_read(second) && sample.set(Signal::PowerDraw, second as f64);
            sample
        };
        Channels::of(&Vec::from_iter((0..=60).step_by(every_s).map(row)), None)
    }

    #[test]
    fn a_window_sees_neither_the_ramp_nor_the_future_nor_the_date() {
        let windows = log(0, 1, |_| true).windows(POLL);
        assert_eq!(windows[0][&Signal::PowerDraw], Vec::from_iter((24..=33).map(f64::from)));
        assert_eq!(windows[0], log(0, 1, |second| second <= 33).windows(POLL)[0]);
        assert_eq!(windows, log(1_800_000_000, 1, |_| true).windows(POLL));
    }

    #[test]
    fn a_slow_or_silent_signal_is_missing_and_not_held() {
        assert!(log(0, 5, |_| true).windows(POLL).iter().all(Window::is_empty));
        let windows = log(0, 1, |second| second < 40).windows(POLL);
        assert!(!windows[WINDOWS - 1].contains_key(&Signal::PowerDraw));
    }
}
