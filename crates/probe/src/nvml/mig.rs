//! MIG instances. Their parent has no utilisation and may refuse memory queries, so each
//! instance is asked for its own memory, and GPM for its activity.

use gpuwarden_trace::{Sample, Signal, now_ns};
use nvml_wrapper::Device;

use super::gpm::Gpm;
use super::values::memory_mb;

pub(super) struct Instance<'nvml> {
    id: u32,
    device: Device<'nvml>,
    gpm: Option<Gpm<'nvml>>,
}

impl<'nvml> Instance<'nvml> {
    pub(super) fn read(&mut self, parent: &Device<'nvml>) -> (u32, Sample) {
        let mut sample = Sample::new(now_ns());
        if let Ok([used, total]) = memory_mb(&self.device) {
            sample.set(Signal::MemUsed, used);
            sample.set(Signal::MemTotal, total);
        }
        let readings = self.gpm.as_mut().and_then(|gpm| gpm.read(parent).ok());
        for (signal, reading) in readings.unwrap_or_default() {
            if let Ok(value) = reading {
                sample.set(signal, value);
            }
        }
        (self.id, sample)
    }
}

/// The card's instances now, with fresh handles, since a card can be re-sliced at any time.
pub(super) fn instances<'nvml>(
    parent: &Device<'nvml>,
    use_gpm: bool,
    mut known: Vec<Instance<'nvml>>,
) -> Vec<Instance<'nvml>> {
    if !parent.mig_mode().is_ok_and(|mode| mode.current == 1) {
        return Vec::new();
    }
    let slots = 0..parent.mig_device_count().unwrap_or_default();
    let mut found: Vec<Instance<'nvml>> = Vec::new();
    for device in slots.filter_map(|slot| parent.mig_device_by_index(slot).ok()) {
        // Compute instances of one GPU instance share its memory and counters.
        let Some(id) = instance_id(&device).filter(|id| found.iter().all(|i| i.id != *id)) else {
            continue;
        };
        let running = known.iter_mut().find(|old| old.id == id).and_then(|old| old.gpm.take());
        let gpm = running.or_else(|| use_gpm.then(|| Gpm::new(Some(id))));
        found.push(Instance { id, device, gpm });
    }
    found
}

#[allow(unsafe_code, reason = "nvml-wrapper has no safe form of this call")]
fn instance_id(device: &Device<'_>) -> Option<u32> {
    let get = device.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref().ok()?;
    let mut id = 0;
    // SAFETY: the handle belongs to this library, which `device` keeps alive, and `id` is writable.
    let status = unsafe { get(device.handle(), &raw mut id) };
    (status == 0).then_some(id)
}
