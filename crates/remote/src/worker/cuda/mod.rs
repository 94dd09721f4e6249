//! Runs calls on a real GPU, in its primary context.

mod api;
mod blas;
mod dnn;
mod events;
mod handles;
mod launch;
mod library;
mod lt;
mod modules;

use std::ffi::CString;
use std::path::PathBuf;

use gpuwarden_remote_shim::wire::status::{INVALID_VALUE, NOT_FOUND};
use gpuwarden_remote_shim::wire::{Call, DEVICE_ATTRIBUTES, Outcome, PIECE, Reply, UNKNOWN};

pub use self::api::check_driver;
use self::api::{Config, Driver};
use self::blas::Blas;
use self::dnn::Dnn;
use self::events::Events;
use self::handles::{Function, Handles, out};
use super::device::{Device, Failure, words};
use super::images::ImageCache;
use crate::error::Error;

/// Which GPU to lend, and with what.
#[derive(Clone, Debug, Default)]
pub struct CudaOptions {
    /// Its number, as CUDA counts.
    pub gpu: u16,
    /// The library, if it is not where the loader looks.
    pub cublas: Option<PathBuf>,
    /// Likewise.
    pub cudnn: Option<PathBuf>,
    /// Without one, a client sends its kernels on every run.
    pub images: Option<ImageCache>,
}

pub(super) struct Cuda {
    driver: Driver,
    device: i32,
    /// Each with its image, which a driver that loads lazily may come back to.
    modules: Handles<(u64, Vec<u8>)>,
    functions: Handles<Function>,
    streams: Handles<u64>,
    events: Events,
    blas: Blas,
    dnn: Dnn,
    images: Option<ImageCache>,
}

fn attributes(count: usize, get: impl Fn(&mut i32, i32) -> Outcome) -> impl Iterator<Item = u64> {
    (0..count as i32)
        .map(move |index| out(|value| get(value, index)).map_or(UNKNOWN, |v| (v as u32).into()))
}

fn c_string(name: Vec<u8>) -> Outcome<CString> {
    CString::new(name).map_err(|_| INVALID_VALUE)
}

impl Cuda {
    /// The context is current on this thread alone.
    pub(super) fn open(
        CudaOptions { gpu, cublas, cudnn, images }: CudaOptions,
    ) -> Result<Self, Error> {
        let driver = Driver::load()?;
        // SAFETY: these take numbers, and handles that the driver has just given.
        let start = || unsafe {
            driver.cuInit(0)?;
            let device = out(|device| driver.cuDeviceGet(device, gpu.into()))?;
            driver.cuCtxSetCurrent(out(|context| {
                driver.cuDevicePrimaryCtxRetain(context, device)
            })?)?;
            Outcome::Ok(device)
        };
        let device = match start() {
            Ok(device) => device,
            Err(status) => {
                // Its threads may be running.
                std::mem::forget(driver);
                return Err(Error::Invalid(format!(
                    "opening GPU {gpu} failed with CUDA error {status}"
                )));
            }
        };
        let (modules, functions, streams, events) = Default::default();
        let (blas, dnn) = (Blas::new(cublas.as_deref()), Dnn::new(cudnn, cublas.as_deref()));
        Ok(Self { driver, device, modules, functions, streams, events, blas, dnn, images })
    }

    fn stream(&self, number: u64) -> Outcome<u64> {
        if number == 0 { Ok(0) } else { self.streams.get(number).copied() }
    }

    fn describe(&self) -> Outcome<Reply> {
        let (driver, device, mut name) = (&self.driver, self.device, [0; 256]);
        // SAFETY: the device is the driver's own, and the name has the room that is claimed.
        let facts = unsafe {
            driver.cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, device)?;
            let [low, high] = out(|uuid| driver.cuDeviceGetUuid_v2(uuid, device))?;
            let version = out(|version| driver.cuDriverGetVersion(version))?;
            let bytes = out(|bytes| driver.cuDeviceTotalMem_v2(bytes, device))?;
            let get = |value: &mut i32, index| driver.cuDeviceGetAttribute(value, index, device);
            Vec::from_iter(
                [version as u64, bytes, low, high]
                    .into_iter()
                    .chain(attributes(DEVICE_ATTRIBUTES, get)),
            )
        };
        Ok(Reply { text: name.into_iter().take_while(|byte| *byte != 0).collect(), ..words(facts) })
    }

    /// Calls that give results.
    fn answer(&mut self, call: Call, data: &mut Vec<u8>) -> Outcome<Reply> {
        let driver = &self.driver;
        // SAFETY: every handle comes from a table of live ones, and each name is a C string.
        unsafe {
            match call {
                Call::Describe {} => self.describe(),
                Call::MemoryInfo {} => {
                    out(|[free, total]: &mut [u64; 2]| driver.cuMemGetInfo_v2(free, total))
                        .map(words)
                }
                Call::Allocate { bytes } => Ok(words([out(|at| driver.cuMemAlloc_v2(at, bytes))?])),
                Call::FindFunction { module, function, name } => {
                    self.find_function(module, function, name)
                }
                Call::FindGlobal { module, name } => {
                    let (module, name) = (self.modules.get(module)?.0, c_string(name)?);
                    out(|[at, bytes]: &mut [u64; 2]| {
                        driver.cuModuleGetGlobal_v2(at, bytes, module, name.as_ptr())
                    })
                    .map(words)
                }
                Call::Occupancy { function, threads, shared_bytes } => {
                    let function = self.functions.get(function)?.handle;
                    let blocks = out(|blocks| {
                        driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                            blocks,
                            function,
                            threads,
                            shared_bytes,
                        )
                    })?;
                    Ok(words([blocks as u64]))
                }
                Call::StreamPriorities {} => {
                    let range = out(|[least, greatest]: &mut [i32; 2]| {
                        driver.cuCtxGetStreamPriorityRange(least, greatest)
                    })?;
                    Ok(words(range.map(|priority| priority as u64)))
                }
                Call::Elapsed { start, end } => {
                    let (start, end) = (self.events.get(start)?, self.events.get(end)?);
                    Ok(words([out(|ms| driver.cuEventElapsedTime(ms, start, end))?
                        .to_bits()
                        .into()]))
                }
                call => self.enqueue(call, data).map(|()| Reply::default()),
            }
        }
    }

    /// Calls that put work in a stream.
    fn enqueue(&mut self, call: Call, data: &mut Vec<u8>) -> Outcome {
        let driver = &self.driver;
        // SAFETY: every handle comes from a table of live ones. The driver checks device addresses.
        // Each host buffer has the length that is claimed, and outlasts its copy.
        unsafe {
            match call {
                Call::Upload { stream, address } => {
                    let stream = self.stream(stream)?;
                    driver.cuMemcpyHtoDAsync_v2(
                        address,
                        data.as_ptr(),
                        data.len() as u64,
                        stream,
                    )?;
                    driver.cuStreamSynchronize(stream)
                }
                Call::Download { stream, address, bytes } if bytes <= PIECE as u64 => {
                    let stream = self.stream(stream)?;
                    data.resize(bytes as usize, 0);
                    driver.cuMemcpyDtoHAsync_v2(data.as_mut_ptr(), address, bytes, stream)?;
                    driver.cuStreamSynchronize(stream)
                }
                Call::Copy { stream, to, from, bytes } => {
                    driver.cuMemcpyDtoDAsync_v2(to, from, bytes, self.stream(stream)?)
                }
                Call::Fill { stream, address, value, width, count } => {
                    match (width, self.stream(stream)?) {
                        (1, stream) => driver.cuMemsetD8Async(address, value as u8, count, stream),
                        (2, stream) => {
                            driver.cuMemsetD16Async(address, value as u16, count, stream)
                        }
                        (4, stream) => driver.cuMemsetD32Async(address, value, count, stream),
                        _ => Err(INVALID_VALUE),
                    }
                }
                Call::Launch {
                    stream,
                    function,
                    grid,
                    block,
                    shared_bytes,
                    parameters,
                    attributes,
                } => {
                    let config = Config::new(grid, block, shared_bytes, self.stream(stream)?);
                    config.launch(driver, self.functions.get(function)?, &parameters, &attributes)
                }
                Call::RecordEvent { stream, event } => {
                    driver.cuEventRecord(self.events.get(event)?, self.stream(stream)?)?;
                    self.events.note_recording(event, stream);
                    Ok(())
                }
                Call::WaitEvent { stream, event } => {
                    driver.cuStreamWaitEvent(self.stream(stream)?, self.events.get(event)?, 0)
                }
                call => self.manage(call, data),
            }
        }
    }

    /// Calls that make, end or wait for something.
    fn manage(&mut self, call: Call, data: &mut Vec<u8>) -> Outcome {
        let driver = &self.driver;
        // SAFETY: every handle comes from a table of live ones, and leaves it when it is destroyed.
        unsafe {
            match call {
                Call::Free { address } => return driver.cuMemFree_v2(address),
                Call::LoadModule { module } => {
                    self.keep_image(data);
                    self.load_module(module, std::mem::take(data))?;
                }
                Call::LoadCachedModule { module, digest } => {
                    let image = self.images.as_ref().and_then(|cache| cache.find(&digest));
                    self.load_module(module, image.ok_or(NOT_FOUND)?)?;
                }
                Call::UnloadModule { module } => {
                    self.functions.0.retain(|_, function| function.module != module);
                    driver.cuModuleUnload(self.modules.take(module)?.0)?;
                }
                Call::SetFunctionAttribute { function, attribute, value } => {
                    driver.cuFuncSetAttribute(
                        self.functions.get(function)?.handle,
                        attribute,
                        value,
                    )?;
                }
                Call::SetCacheConfig { function, config } => {
                    driver.cuFuncSetCacheConfig(self.functions.get(function)?.handle, config)?;
                }
                Call::CreateStream { stream, flags, priority } => {
                    let handle =
                        out(|new| driver.cuStreamCreateWithPriority(new, flags, priority))?;
                    self.streams.0.insert(stream, handle);
                }
                Call::CreateEvent { event, flags } => {
                    self.events.add(event, out(|new| driver.cuEventCreate(new, flags))?);
                }
                Call::DestroyStream { stream } => {
                    driver.cuStreamDestroy_v2(self.streams.take(stream)?)?
                }
                Call::DestroyEvent { event } => {
                    driver.cuEventDestroy_v2(self.events.take(event)?)?
                }
                Call::Synchronize {} => driver.cuCtxSynchronize()?,
                Call::SynchronizeStream { stream } => {
                    driver.cuStreamSynchronize(self.stream(stream)?)?
                }
                Call::SynchronizeEvent { event } => {
                    driver.cuEventSynchronize(self.events.get(event)?)?
                }
                Call::QueryStream { stream } => driver.cuStreamQuery(self.stream(stream)?)?,
                Call::QueryEvent { event } => driver.cuEventQuery(self.events.get(event)?)?,
                _ => return Err(INVALID_VALUE),
            }
        }
        Ok(())
    }
}

impl Device for Cuda {
    fn run(&mut self, call: Call, data: &mut Vec<u8>) -> Result<Reply, Failure> {
        let stream = self.stream(call.stream().unwrap_or(0));
        match call {
            Call::CreateBlas { .. }
            | Call::DestroyBlas { .. }
            | Call::Blas { .. }
            | Call::LtVersion {}
            | Call::MatmulHeuristic { .. }
            | Call::Matmul { .. } => self.blas.run(call, stream?),
            Call::DnnVersion {}
            | Call::CreateDnn { .. }
            | Call::DestroyDnn { .. }
            | Call::Dnn { .. }
            | Call::CreateDescriptor { .. }
            | Call::SetDescriptor { .. }
            | Call::FinalizeDescriptor { .. }
            | Call::GetDescriptor { .. }
            | Call::DestroyDescriptor { .. }
            | Call::Execute { .. } => self.dnn.run(call, stream?),
            call => Ok(self.answer(call, data)?),
        }
    }

    fn is_watching(&self) -> bool {
        self.events.is_watching()
    }

    fn finished_events(&mut self) -> Outcome<Vec<[u64; 2]>> {
        // SAFETY: the event comes from the table of live ones.
        self.events.finished(|event| unsafe { self.driver.cuEventQuery(event) })
    }
}
