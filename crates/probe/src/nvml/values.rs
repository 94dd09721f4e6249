//! Turns NVML's answers into numbers in the signals' units.

use nvml_wrapper::Device;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;

pub(super) const MIB: f64 = 1024.0 * 1024.0;

pub(super) fn number(value: &SampleValue) -> f64 {
    match *value {
        SampleValue::F64(value) => value,
        SampleValue::U32(value) => value.into(),
        SampleValue::U64(value) => value as f64,
        SampleValue::I64(value) => value as f64,
    }
}

/// Reads field values. The wrapper renumbers ids by driver version, so answers go by position.
pub(super) fn fields<const N: usize>(
    device: &Device<'_>,
    ids: [u32; N],
) -> Result<[f64; N], NvmlError> {
    let mut values = [f64::NAN; N];
    for (slot, answer) in values.iter_mut().zip(device.field_values_for(&ids.map(FieldId))?) {
        *slot = number(&answer?.value?);
    }
    Ok(values)
}

/// Drops digits below a sensor's accuracy, which would only bloat recordings.
pub(super) fn rounded(value: f64, steps_per_unit: f64) -> f64 {
    (value * steps_per_unit).round() / steps_per_unit
}

pub(super) fn watts(milliwatts: impl Into<f64>) -> f64 {
    rounded(milliwatts.into() / 1e3, 10.0)
}

/// Used and total memory, without what the driver reserves, as `nvidia-smi` shows it.
pub(super) fn memory_mb(device: &Device<'_>) -> Result<[f64; 2], NvmlError> {
    device.memory_info().map(|memory| [memory.used, memory.total].map(|b| (b as f64 / MIB).round()))
}
