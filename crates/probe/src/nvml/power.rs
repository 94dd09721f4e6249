//! Instant power: the driver's 50 Hz buffer, or its latest reading where there is no buffer.

use gpuwarden_trace::{Sample, Signal, now_ns};
use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_POWER_INSTANT;

use super::values::{fields, number, watts};

pub(super) struct PowerBuffer {
    /// Starts at the present: the buffer also holds 2.4 s from before the recording.
    seen_us: u64,
    available: bool,
}

impl PowerBuffer {
    pub(super) fn new() -> Self {
        Self { seen_us: now_ns().unsigned_abs() / 1000, available: true }
    }

    pub(super) fn drain(&mut self, device: &Device<'_>) -> Vec<Sample> {
        let answer = device.samples(Sampling::Power, self.seen_us);
        // NotFound means that nothing is new.
        self.available = matches!(answer, Ok(_) | Err(NvmlError::NotFound));
        let mut readings = answer.unwrap_or_default();
        readings.retain(|reading| reading.timestamp > self.seen_us);
        readings.sort_by_key(|reading| reading.timestamp);
        self.seen_us = readings.last().map_or(self.seen_us, |reading| reading.timestamp);
        let samples = readings.iter().filter_map(|reading| {
            let mut sample = Sample::new(i64::try_from(reading.timestamp).ok()?.checked_mul(1000)?);
            sample.set(Signal::PowerInstant, watts(number(&reading.value))).then_some(sample)
        });
        samples.collect()
    }

    /// The latest reading, unless the buffer already covers it.
    pub(super) fn unbuffered(&self, device: &Device<'_>) -> Option<Result<f64, NvmlError>> {
        (!self.available).then(|| fields(device, [NVML_FI_DEV_POWER_INSTANT]).map(|[mw]| watts(mw)))
    }
}
