//! Allocations, copies and fills.

use super::finish;
use super::registry::variable;
use crate::c::{Out, export};
use crate::gpu::Place::{Device, Host};
use crate::gpu::{Gpu, gpu};
use crate::sys;
use crate::wire::Outcome;
use crate::wire::status::INVALID_VALUE;

/// `cudaPointerAttributes`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Pointer {
    kind: i32,
    device: i32,
    on_device: u64,
    on_host: u64,
    reserved: [u64; 8],
}

/// Copies as a `cudaMemcpyKind` says.
pub(crate) fn copy(to: u64, from: u64, bytes: u64, kind: i32, stream: Option<u64>) -> Outcome {
    gpu(|gpu| {
        let (to, from) = match kind {
            0 => (Host(to), Host(from)),
            1 => (Device(to), Host(from)),
            2 => (Host(to), Device(from)),
            3 => (Device(to), Device(from)),
            4 => (gpu.place(to)?, gpu.place(from)?),
            _ => return Err(INVALID_VALUE),
        };
        // SAFETY: every caller passes on the length that the program gave with its pointers.
        unsafe { gpu.copy(to, from, bytes, stream) }
    })
}

/// The address of `bytes` at an offset in a variable.
fn within(shadow: u64, offset: u64, bytes: u64) -> Outcome<u64> {
    let [address, size] = gpu(|gpu| variable(gpu, shadow))?;
    if offset.saturating_add(bytes) <= size { Ok(address + offset) } else { Err(INVALID_VALUE) }
}

export! { finish;
    fn cudaMemGetInfo(free: Out<u64>, total: Out<u64>) {
        let [free_bytes, total_bytes] = gpu(Gpu::memory_info)?;
        free.set_if_wanted(free_bytes);
        total.set_if_wanted(total_bytes);
        Ok(())
    }

    fn cudaMalloc(address: Out<u64>, bytes: u64) {
        address.make(|| gpu(|gpu| if bytes == 0 { Ok(0) } else { gpu.allocate(bytes) }))
    }

    fn cudaFree(address: u64) {
        gpu(|gpu| gpu.free(address))
    }

    fn cudaMallocHost(address: Out<u64>, bytes: u64) {
        address.make(|| gpu(|gpu| gpu.allocate_pinned(bytes, 0)))
    }

    fn cudaHostAlloc(address: Out<u64>, bytes: u64, flags: u32) {
        address.make(|| gpu(|gpu| gpu.allocate_pinned(bytes, flags)))
    }

    fn cudaFreeHost(address: u64) {
        gpu(|gpu| gpu.free_pinned(address))
    }

    /// An address that is in use on both sides counts as the host's, since frameworks ask this to
    /// learn whether memory is pinned.
    fn cudaPointerGetAttributes(pointer: Out<Pointer>, address: u64) {
        pointer.make(|| gpu(|gpu| Ok(if gpu.is_pinned(address) {
            Pointer { kind: 1, on_host: address, ..Pointer::default() }
        } else if gpu.block_around(address).is_some() && !sys::is_mapped(address) {
            Pointer { kind: 2, on_device: address, ..Pointer::default() }
        } else {
            Pointer { device: -2, on_host: address, ..Pointer::default() }
        })))
    }

    fn cudaMemcpy(to: u64, from: u64, bytes: u64, kind: i32) {
        copy(to, from, bytes, kind, None)
    }

    fn cudaMemcpyAsync(to: u64, from: u64, bytes: u64, kind: i32, stream: u64) {
        copy(to, from, bytes, kind, Some(stream))
    }

    fn cudaMemset(address: u64, value: i32, bytes: u64) {
        gpu(|gpu| gpu.fill(address, value as u32, 1, bytes, 0))
    }

    fn cudaMemsetAsync(address: u64, value: i32, bytes: u64, stream: u64) {
        gpu(|gpu| gpu.fill(address, value as u32, 1, bytes, stream))
    }

    fn cudaGetSymbolAddress(address: Out<u64>, shadow: u64) {
        address.make(|| within(shadow, 0, 0))
    }

    fn cudaGetSymbolSize(bytes: Out<u64>, shadow: u64) {
        bytes.make(|| gpu(|gpu| variable(gpu, shadow)).map(|[_, size]| size))
    }

    fn cudaMemcpyToSymbol(shadow: u64, from: u64, bytes: u64, offset: u64, kind: i32) {
        copy(within(shadow, offset, bytes)?, from, bytes, kind, None)
    }

    fn cudaMemcpyToSymbolAsync(
        shadow: u64, from: u64, bytes: u64, offset: u64, kind: i32, stream: u64
    ) {
        copy(within(shadow, offset, bytes)?, from, bytes, kind, Some(stream))
    }

    fn cudaMemcpyFromSymbol(to: u64, shadow: u64, bytes: u64, offset: u64, kind: i32) {
        copy(to, within(shadow, offset, bytes)?, bytes, kind, None)
    }

    fn cudaMemcpyFromSymbolAsync(
        to: u64, shadow: u64, bytes: u64, offset: u64, kind: i32, stream: u64
    ) {
        copy(to, within(shadow, offset, bytes)?, bytes, kind, Some(stream))
    }
}
