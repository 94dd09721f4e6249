//! A 5 kHz burst: many counters, drained while they run.

use std::thread;
use std::time::{Duration, Instant};

use gpuwarden_trace::{Sample, Signal};

use super::metrics::Config;
use super::session::{Device, Session, Settings, silent};
use crate::Problem;

const SETTINGS: Settings = Settings {
    interval: Duration::from_micros(200),
    // A record takes up to 16 KB there, and 50 KB in the image. That holds four drains' worth.
    buffer_bytes: 64 << 20,
    image_records: 2000,
};
const DRAIN_EVERY: Duration = Duration::from_millis(100);
/// Counters that deliver nothing for this long never will.
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn sample(
    device: Device,
    config: &Config,
    length: Duration,
    running: &dyn Fn() -> bool,
) -> Result<Vec<Sample>, Problem> {
    let (session, mut data) = Session::open(device, config, &SETTINGS)?;
    let mut samples: Vec<Sample> = Vec::new();
    let mut heard = Instant::now();
    let done = |samples: &[Sample]| match samples {
        [first, .., last] => u128::from(last.time_ns.abs_diff(first.time_ns)) >= length.as_nanos(),
        _ => false,
    };
    while running() {
        let drained = Instant::now();
        let records = match session.drain(config, &mut data) {
            // A full buffer ends the burst early, and what came before it is sound.
            Err(_) if !samples.is_empty() => break,
            records => records?,
        };
        if heard.elapsed() > TIMEOUT && records.is_empty() {
            return Err(silent());
        }
        for record in records {
            let span_ns = record.end_ns.abs_diff(record.start_ns);
            // The first record spans the set-up, and so does any that follows lost ones.
            if u128::from(span_ns) < 2 * SETTINGS.interval.as_nanos() && !done(&samples) {
                let mut sample = Sample::new(record.start_ns);
                for (signal, value) in config.signals().zip(record.values) {
                    sample.set(signal, coarsened(signal, value));
                }
                samples.push(sample);
            }
            heard = drained;
        }
        if done(&samples) {
            break;
        }
        session.reset(&mut data)?;
        thread::sleep(DRAIN_EVERY.saturating_sub(drained.elapsed()));
    }
    Ok(samples)
}

/// Rounds away the noise that would triple a recording's size.
fn coarsened(signal: Signal, value: f64) -> f64 {
    let step = match signal {
        Signal::HwPcieRead | Signal::HwPcieWrite => 65536.0,
        // Seven significant bits are within 0.8% for one sample, and far closer over a step.
        Signal::HwTensorCycles => (value.log2().floor() - 6.0).max(14.0).exp2(),
        Signal::HwSmCycles => 2048.0,
        Signal::HwLaunches | Signal::HwPixelWarps => 1.0,
        _ if value < 10.0 => return (value * 10.0).round() / 10.0,
        // Counters of different clock domains can put a saturated unit a little over its peak.
        _ if (100.0..102.0).contains(&value) => return 100.0,
        _ => 1.0,
    };
    (value / step).round() * step
}
