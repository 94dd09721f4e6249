//! Launches, and what can be asked of a kernel.

use alloc::vec::Vec;

use super::finish;
use super::registry::kernel;
use crate::c::{Host, In, Out, export};
use crate::errors::unsupported;
use crate::gpu::{Arguments, gpu, launch_attributes};
use crate::thread::{self, Shape};
use crate::wire::status::INVALID_VALUE;
use crate::wire::{LaunchAttribute, Outcome};

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Dim3([u32; 3]);

/// `cudaLaunchConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RuntimeConfig {
    grid: Dim3,
    block: Dim3,
    shared_bytes: u64,
    stream: u64,
    attributes: u64,
    count: u32,
}

/// `cudaFuncAttributes`.
#[repr(C)]
pub(crate) struct Attributes {
    sizes: [u64; 3],
    numbers: [i32; 13],
    reserved: [i32; 16],
}

fn launch(stub: u64, shape: Shape, arguments: Host) -> Outcome {
    gpu(|gpu| {
        let function = kernel(gpu, stub)?;
        // SAFETY: the program passed these as the kernel's arguments.
        unsafe { gpu.launch(function, shape, &Arguments::Each(arguments.address())) }
    })
}

fn shape(grid: Dim3, block: Dim3, shared_bytes: u64, stream: u64) -> Shape {
    Shape { grid: grid.0, block: block.0, shared_bytes, stream, attributes: Vec::new() }
}

fn occupancy(stub: u64, threads: i32, shared_bytes: u64) -> Outcome<i32> {
    gpu(|gpu| kernel(gpu, stub).and_then(|function| gpu.occupancy(function, threads, shared_bytes)))
}

export! { finish;
    fn __cudaPushCallConfiguration(grid: Dim3, block: Dim3, shared_bytes: u64, stream: u64) {
        thread::with(|thread| thread.shapes.push(shape(grid, block, shared_bytes, stream)));
        Ok(())
    }

    fn __cudaPopCallConfiguration(
        grid: Out<Dim3>, block: Out<Dim3>, shared_bytes: Out<u64>, stream: Out<u64>
    ) {
        let shape = thread::with(|thread| thread.shapes.pop()).ok_or(INVALID_VALUE)?;
        grid.set(Dim3(shape.grid))?;
        block.set(Dim3(shape.block))?;
        shared_bytes.set(shape.shared_bytes)?;
        stream.set(shape.stream)
    }

    /// A kernel's handle is its stub's address, which outlasts a reset.
    fn __cudaGetKernel(handle: Out<u64>, stub: u64) {
        handle.set(stub)
    }

    fn __cudaLaunchKernel(
        stub: u64, grid: Dim3, block: Dim3, arguments: Host, shared_bytes: u64, stream: u64
    ) {
        launch(stub, shape(grid, block, shared_bytes, stream), arguments)
    }

    fn cudaLaunchKernel(
        stub: u64, grid: Dim3, block: Dim3, arguments: Host, shared_bytes: u64, stream: u64
    ) {
        launch(stub, shape(grid, block, shared_bytes, stream), arguments)
    }

    fn cudaLaunchCooperativeKernel(
        stub: u64, grid: Dim3, block: Dim3, arguments: Host, shared_bytes: u64, stream: u64
    ) {
        let attributes = [LaunchAttribute::COOPERATIVE].into();
        launch(stub, Shape { attributes, ..shape(grid, block, shared_bytes, stream) }, arguments)
    }

    fn cudaLaunchKernelExC(config: In<RuntimeConfig>, stub: u64, arguments: Host) {
        let RuntimeConfig { grid, block, shared_bytes, stream, attributes, count } = config.get()?;
        // SAFETY: the program passed this many attributes.
        let attributes = unsafe { launch_attributes(attributes, count) }?;
        launch(stub, Shape { attributes, ..shape(grid, block, shared_bytes, stream) }, arguments)
    }

    fn cudaFuncGetAttributes(attributes: Out<Attributes>, stub: u64) {
        attributes.make(|| gpu(|gpu| {
            let handle = kernel(gpu, stub)?;
            let function = gpu.function(handle)?;
            let value = |attribute| function.attribute(attribute).unwrap_or(0);
            Ok(Attributes {
                sizes: [1, 2, 3].map(|attribute| value(attribute) as u64),
                numbers: [0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14].map(value),
                reserved: [0; _],
            })
        }))
    }

    fn cudaFuncSetAttribute(stub: u64, attribute: i32, value: i32) {
        gpu(|gpu| {
            let function = kernel(gpu, stub)?;
            gpu.set_function_attribute(function, attribute, value)
        })
    }

    fn cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: Out<i32>, stub: u64, threads: i32, shared_bytes: u64
    ) {
        blocks.make(|| occupancy(stub, threads, shared_bytes))
    }

    fn cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: Out<i32>, stub: u64, threads: i32, shared_bytes: u64, flags: u32
    ) {
        if flags != 0 {
            return Err(unsupported("an occupancy query with flags"));
        }
        blocks.make(|| occupancy(stub, threads, shared_bytes))
    }
}
