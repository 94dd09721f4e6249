//! How evenly the sampler keeps to an interval, and what that costs.

use std::time::{Duration, Instant};

use gpuwarden_learn::quantile;
use gpuwarden_monitor::{Flow, follow};
use gpuwarden_probe::{self as probe, Event, Feed};
use gpuwarden_trace::Signal;
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

use crate::error::Error;

const INTERVALS_MS: [u64; 3] = [10, 30, 100];
const LENGTH: Duration = Duration::from_secs(1);

/// The sampler at one interval.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Pace {
    /// The interval that it was asked for.
    pub interval_ms: u64,
    /// The first GPU's readings.
    pub readings: usize,
    /// How far the time from one to the next lies from the interval: the median.
    pub jitter_ms: Option<f64>,
    /// The same at its worst.
    pub worst_jitter_ms: Option<f64>,
    /// The share of one core that reading all selected GPUs takes.
    pub duty_pct: f64,
}

pub(super) fn measure(options: &probe::Options) -> Result<Vec<Pace>, Error> {
    INTERVALS_MS.into_iter().map(|interval_ms| pace(options.clone(), interval_ms)).collect()
}

fn pace(mut options: probe::Options, interval_ms: u64) -> Result<Pace, Error> {
    options.interval = Duration::from_millis(interval_ms);
    let mut feed = Feed::live(&options)?;
    let (started, cpu_before_s, mut times_ns) = (Instant::now(), cpu_seconds(), Vec::new());
    follow(&mut feed, |_, event, now| {
        if let Some(Event::Samples { track, samples }) = event
            && track.number == 0
        {
            let polled = samples.iter().filter(|s| s.get(Signal::PowerDraw).is_some());
            times_ns.extend(polled.map(|sample| sample.time_ns));
        }
        Ok::<_, Error>(Flow::stop_if(now >= started + LENGTH))
    })?;
    let error_ms = |[a, b]: &[i64; 2]| ((b - a) as f64 / 1e6 - interval_ms as f64).abs();
    let jitter = |share| quantile(times_ns.array_windows().map(error_ms), share);
    Ok(Pace {
        interval_ms,
        readings: times_ns.len(),
        jitter_ms: jitter(0.5),
        worst_jitter_ms: jitter(1.0),
        duty_pct: 100.0 * (cpu_seconds() - cpu_before_s) / started.elapsed().as_secs_f64(),
    })
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
