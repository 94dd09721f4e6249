//! The runtime API, as `cuda_runtime_api.h` declares it, and the calls that nvcc writes.

mod launch;
mod memory;
mod properties;
mod registry;

use core::mem;

pub(crate) use self::memory::copy;
use self::properties::Properties;
use crate::c::{Host, Out, export, export_plain, status};
use crate::gpu::{PRIMARY, VERSION, device, gpu, synchronize};
use crate::thread;
use crate::wire::status::NOT_READY;
use crate::wire::{Outcome, Status};

/// Of `CUdevice_attribute`: the PCI domain, bus and device.
const PCI_PLACE: [i32; 3] = [50, 33, 34];

/// Keeps a failure for `cudaGetLastError`. Like NVIDIA's runtime, it gives a thread that has no
/// context the primary one.
pub(crate) fn finish(outcome: Outcome) -> Status {
    let status = status(outcome);
    thread::with(|thread| match status {
        0 if thread.contexts.is_empty() => thread.contexts.push(PRIMARY),
        0 | NOT_READY => {}
        _ => thread.error = status,
    });
    status
}

export_plain! {
    fn cudaGetLastError() -> Status {
        thread::with(|thread| mem::take(&mut thread.error))
    }

    fn cudaPeekAtLastError() -> Status {
        thread::with(|thread| thread.error)
    }
}

export! { finish;
    fn cudaRuntimeGetVersion(version: Out<i32>) {
        version.set(VERSION)
    }

    fn cudaDriverGetVersion(version: Out<i32>) {
        version.make(|| gpu(|gpu| Ok(gpu.driver_version)))
    }

    fn cudaGetDeviceCount(count: Out<i32>) {
        let found = gpu(|_| Ok(()));
        count.set(found.is_ok().into()).and(found)
    }

    fn cudaGetDevice(number: Out<i32>) {
        number.make(|| gpu(|_| Ok(0)))
    }

    fn cudaSetDevice(number: i32) {
        device(number, |_| Ok(()))?;
        thread::with(|thread| {
            thread.contexts.pop();
            thread.contexts.push(PRIMARY);
        });
        Ok(())
    }

    fn cudaDeviceGetAttribute(value: Out<i32>, attribute: i32, number: i32) {
        value.make(|| device(number, |gpu| gpu.attribute(attribute)))
    }

    fn cudaGetDeviceProperties(properties: Out<Properties>, number: i32) {
        properties.make(|| device(number, |gpu| Ok(Properties::of(gpu))))
    }

    fn cudaDeviceGetPCIBusId(id: Host, room: i32, number: i32) {
        let [domain, bus, slot] = device(number, |gpu| Ok(PCI_PLACE.map(|part| gpu.attribute(part))))?;
        let text = alloc::format!("{:04X}:{:02X}:{:02X}.0", domain?, bus?, slot?);
        // SAFETY: the caller has room for `room` bytes.
        unsafe { id.write_text(text.as_bytes(), room.max(0) as u64) }
    }

    fn cudaDeviceSynchronize() {
        synchronize()
    }

    fn cudaDeviceReset() {
        gpu(|gpu| gpu.reset(PRIMARY))
    }
}
