//! The calls of NVIDIA's driver that a worker makes. Handles and device addresses are `u64`.

use std::ffi::c_char;

use gpuwarden_remote_shim::wire::{Outcome, Status};
use libloading::Library;

use crate::error::Error;

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
pub(super) struct Attribute {
    pub(super) id: u32,
    pub(super) padding: u32,
    pub(super) value: [u32; 3],
    pub(super) rest: [u32; 13],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct Config {
    pub(super) grid: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) shared_bytes: u32,
    pub(super) stream: u64,
    pub(super) attributes: *const Attribute,
    pub(super) count: u32,
}

macro_rules! driver {
    ($(fn $name:ident($($argument:ident: $kind:ty),*);)*) => {
        #[allow(non_snake_case, reason = "CUDA chose these")]
        pub(super) struct Driver {
            $($name: unsafe extern "C" fn($($kind),*) -> Status,)*
            _library: Library,
        }

        #[allow(non_snake_case, clippy::too_many_arguments, reason = "CUDA chose these")]
        impl Driver {
            fn bind(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the types in `cuda.h`, and the library outlives the pointers.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* _library: library }) }
            }

            $(pub(super) unsafe fn $name(&self, $($argument: $kind),*) -> Outcome {
                // SAFETY: the caller keeps to the call's reference.
                match unsafe { (self.$name)($($argument),*) } {
                    0 => Ok(()),
                    status => Err(status),
                }
            })*
        }
    };
}

driver! {
    fn cuInit(flags: u32);
    fn cuDriverGetVersion(version: &mut i32);
    fn cuDeviceGet(device: &mut i32, number: i32);
    fn cuDeviceGetName(name: *mut u8, room: i32, device: i32);
    fn cuDeviceGetUuid_v2(uuid: &mut [u64; 2], device: i32);
    fn cuDeviceTotalMem_v2(bytes: &mut u64, device: i32);
    fn cuDeviceGetAttribute(value: &mut i32, attribute: i32, device: i32);
    fn cuDevicePrimaryCtxRetain(context: &mut u64, device: i32);
    fn cuCtxSetCurrent(context: u64);
    fn cuCtxSynchronize();
    fn cuMemGetInfo_v2(free: &mut u64, total: &mut u64);
    fn cuMemAlloc_v2(address: &mut u64, bytes: u64);
    fn cuMemFree_v2(address: u64);
    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: u64, stream: u64);
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: u64, stream: u64);
    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: u64, stream: u64);
    fn cuMemsetD8Async(address: u64, value: u8, count: u64, stream: u64);
    fn cuMemsetD16Async(address: u64, value: u16, count: u64, stream: u64);
    fn cuMemsetD32Async(address: u64, value: u32, count: u64, stream: u64);
    fn cuModuleLoadData(module: &mut u64, image: *const u8);
    fn cuModuleUnload(module: u64);
    fn cuModuleGetFunction(function: &mut u64, module: u64, name: *const c_char);
    fn cuModuleGetGlobal_v2(address: &mut u64, bytes: &mut u64, module: u64, name: *const c_char);
    fn cuFuncGetAttribute(value: &mut i32, attribute: i32, function: u64);
    fn cuFuncSetAttribute(function: u64, attribute: i32, value: i32);
    fn cuFuncSetCacheConfig(function: u64, config: i32);
    fn cuFuncGetParamInfo(function: u64, index: u64, offset: &mut u64, size: &mut u64);
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: &mut i32, function: u64, threads: i32, shared_bytes: u64
    );
    fn cuLaunchKernel(
        function: u64, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared_bytes: u32, stream: u64, each: *const *const u8, extra: u64
    );
    fn cuLaunchKernelEx(config: &Config, function: u64, each: *const *const u8, extra: u64);
    fn cuCtxGetStreamPriorityRange(least: &mut i32, greatest: &mut i32);
    fn cuStreamCreateWithPriority(stream: &mut u64, flags: u32, priority: i32);
    fn cuStreamDestroy_v2(stream: u64);
    fn cuStreamSynchronize(stream: u64);
    fn cuStreamQuery(stream: u64);
    fn cuStreamWaitEvent(stream: u64, event: u64, flags: u32);
    fn cuEventCreate(event: &mut u64, flags: u32);
    fn cuEventDestroy_v2(event: u64);
    fn cuEventRecord(event: u64, stream: u64);
    fn cuEventSynchronize(event: u64);
    fn cuEventQuery(event: u64);
    fn cuEventElapsedTime(ms: &mut f32, start: u64, end: u64);
}

impl Driver {
    pub(super) fn load() -> Result<Self, Error> {
        // SAFETY: loading the driver runs only its own initialisers.
        let library = unsafe { Library::new("libcuda.so.1") };
        let library = library.map_err(|why| Error::Invalid(format!("no NVIDIA driver: {why}")))?;
        let too_old = |why| format!("remoting needs a driver for CUDA 12.4 or later: {why}");
        Self::bind(library).map_err(|why| Error::Invalid(too_old(why)))
    }
}

/// Says whether this machine has a driver that a worker could use. It makes no CUDA call.
pub fn check_driver() -> Result<(), Error> {
    // Unloading is not something that the driver promises to survive.
    Driver::load().map(std::mem::forget)
}
