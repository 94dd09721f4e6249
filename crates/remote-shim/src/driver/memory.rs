//! Allocations, copies and fills.

use crate::c::{Host, Out, export, status};
use crate::errors::unsupported;
use crate::gpu::Place::{self, Device};
use crate::gpu::{Gpu, gpu};
use crate::wire::Outcome;
use crate::wire::status::{INVALID_VALUE, NOT_FOUND};

/// Of `CUpointer_attribute`.
const DEVICE_POINTER: i32 = 3;

fn host(memory: Host) -> Place {
    Place::Host(memory.address())
}

fn copy(to: Place, from: Place, bytes: u64, stream: Option<u64>) -> Outcome {
    // SAFETY: every caller below passes on the length that the program gave with its pointers.
    gpu(|gpu| unsafe { gpu.copy(to, from, bytes, stream) })
}

fn copy_between(to: u64, from: u64, bytes: u64, stream: Option<u64>) -> Outcome {
    let (to, from) = gpu(|gpu| Ok((gpu.place(to)?, gpu.place(from)?)))?;
    copy(to, from, bytes, stream)
}

export! { status;
    fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) {
        let bytes = gpu(Gpu::memory_info)?;
        free.set_if_wanted(bytes[0]);
        total.set_if_wanted(bytes[1]);
        Ok(())
    }

    fn cuMemAlloc_v2(address: Out<u64>, bytes: u64) {
        address.make(|| gpu(|gpu| gpu.allocate(bytes)))
    }

    fn cuMemFree_v2(address: u64) {
        gpu(|gpu| gpu.free(address))
    }

    fn cuMemGetAddressRange_v2(start: Out<u64>, bytes: Out<u64>, address: u64) {
        let block = gpu(|gpu| gpu.block_around(address).ok_or(NOT_FOUND))?;
        start.set_if_wanted(block.start);
        bytes.set_if_wanted(block.end - block.start);
        Ok(())
    }

    fn cuPointerGetAttribute(value: Host, attribute: i32, address: u64) {
        if attribute != DEVICE_POINTER {
            return Err(unsupported(format_args!("cuPointerGetAttribute of {attribute}")));
        }
        gpu(|gpu| gpu.block_around(address).ok_or(INVALID_VALUE))?;
        // SAFETY: this attribute is an address, for which the program has room.
        unsafe { value.write(&address.to_ne_bytes()) }
    }

    fn cuMemAllocHost_v2(address: Out<u64>, bytes: u64) {
        address.make(|| gpu(|gpu| gpu.allocate_pinned(bytes, 0)))
    }

    fn cuMemHostAlloc(address: Out<u64>, bytes: u64, flags: u32) {
        address.make(|| gpu(|gpu| gpu.allocate_pinned(bytes, flags)))
    }

    fn cuMemFreeHost(address: u64) {
        gpu(|gpu| gpu.free_pinned(address))
    }

    fn cuMemcpy(to: u64, from: u64, bytes: u64) {
        copy_between(to, from, bytes, None)
    }

    fn cuMemcpyAsync(to: u64, from: u64, bytes: u64, stream: u64) {
        copy_between(to, from, bytes, Some(stream))
    }

    fn cuMemcpyHtoD_v2(to: u64, from: Host, bytes: u64) {
        copy(Device(to), host(from), bytes, None)
    }

    fn cuMemcpyHtoDAsync_v2(to: u64, from: Host, bytes: u64, stream: u64) {
        copy(Device(to), host(from), bytes, Some(stream))
    }

    fn cuMemcpyDtoH_v2(to: Host, from: u64, bytes: u64) {
        copy(host(to), Device(from), bytes, None)
    }

    fn cuMemcpyDtoHAsync_v2(to: Host, from: u64, bytes: u64, stream: u64) {
        copy(host(to), Device(from), bytes, Some(stream))
    }

    fn cuMemcpyDtoD_v2(to: u64, from: u64, bytes: u64) {
        copy(Device(to), Device(from), bytes, None)
    }

    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: u64, stream: u64) {
        copy(Device(to), Device(from), bytes, Some(stream))
    }

    fn cuMemsetD8_v2(address: u64, value: u8, count: u64) {
        gpu(|gpu| gpu.fill(address, value.into(), 1, count, 0))
    }

    fn cuMemsetD8Async(address: u64, value: u8, count: u64, stream: u64) {
        gpu(|gpu| gpu.fill(address, value.into(), 1, count, stream))
    }

    fn cuMemsetD16_v2(address: u64, value: u16, count: u64) {
        gpu(|gpu| gpu.fill(address, value.into(), 2, count, 0))
    }

    fn cuMemsetD16Async(address: u64, value: u16, count: u64, stream: u64) {
        gpu(|gpu| gpu.fill(address, value.into(), 2, count, stream))
    }

    fn cuMemsetD32_v2(address: u64, value: u32, count: u64) {
        gpu(|gpu| gpu.fill(address, value, 4, count, 0))
    }

    fn cuMemsetD32Async(address: u64, value: u32, count: u64, stream: u64) {
        gpu(|gpu| gpu.fill(address, value, 4, count, stream))
    }
}
