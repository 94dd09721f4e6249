//! Launches.

use alloc::vec::Vec;

use crate::c::{Host, In, bytes_at, export, status};
use crate::gpu::{Arguments, gpu, launch_attributes};
use crate::thread::Shape;
use crate::wire::status::INVALID_VALUE;
use crate::wire::{LaunchAttribute, Outcome};

/// The keys of `cuLaunchKernel`'s `extra`.
const END: u64 = 0;
const BUFFER: u64 = 1;
const BUFFER_SIZE: u64 = 2;

/// `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: u64,
    attributes: u64,
    count: u32,
}

/// # Safety
/// `extra` must be a list of keys and values that ends as `cuLaunchKernel` asks.
unsafe fn packed<'a>(extra: u64) -> Outcome<&'a [u8]> {
    let word = |address: u64| {
        // SAFETY: the caller's promise, and a size's value is the address of a `size_t`.
        let bytes = unsafe { bytes_at(address, 8) }?;
        bytes.try_into().map(u64::from_ne_bytes).map_err(|_| INVALID_VALUE)
    };
    let (mut buffer, mut bytes) = (0, 0);
    for key in (extra..).step_by(16) {
        match word(key)? {
            END => break,
            BUFFER => buffer = word(key + 8)?,
            BUFFER_SIZE => bytes = word(word(key + 8)?)?,
            _ => return Err(INVALID_VALUE),
        }
    }
    // SAFETY: the list vouches for its buffer.
    unsafe { bytes_at(buffer, bytes) }
}

fn launch(function: u64, shape: Shape, each: u64, extra: u64) -> Outcome {
    let arguments = match (each, extra) {
        (each, 0) => Arguments::Each(each),
        // SAFETY: the program passed this as `extra`.
        (0, extra) => Arguments::Packed(unsafe { packed(extra) }?),
        _ => return Err(INVALID_VALUE),
    };
    // SAFETY: the program passed these as the kernel's arguments.
    gpu(|gpu| unsafe { gpu.launch(function, shape, &arguments) })
}

export! { status;
    fn cuLaunchKernel(
        function: u64, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared_bytes: u32, stream: u64, each: Host, extra: Host
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let shape = Shape { grid, block, shared_bytes: shared_bytes.into(), stream, attributes: Vec::new() };
        launch(function, shape, each.address(), extra.address())
    }

    fn cuLaunchCooperativeKernel(
        function: u64, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared_bytes: u32, stream: u64, each: Host
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let attributes = [LaunchAttribute::COOPERATIVE].into();
        let shape = Shape { grid, block, shared_bytes: shared_bytes.into(), stream, attributes };
        launch(function, shape, each.address(), 0)
    }

    fn cuLaunchKernelEx(config: In<Config>, function: u64, each: Host, extra: Host) {
        let Config { grid, block, shared_bytes, stream, attributes, count } = config.get()?;
        // SAFETY: the program passed this many attributes.
        let attributes = unsafe { launch_attributes(attributes, count) }?;
        let shape = Shape { grid, block, shared_bytes: shared_bytes.into(), stream, attributes };
        launch(function, shape, each.address(), extra.address())
    }
}
