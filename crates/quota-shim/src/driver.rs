//! The real driver's functions, each found at its first use, so that an older driver may lack any.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};

use crate::dlsym::real_dlsym;
use crate::layout::Uuid;

pub(crate) type Status = c_int;
/// A context, stream, pool, graph or other pointer that only the driver looks into.
pub(crate) type Handle = usize;
pub(crate) type Device = c_int;

pub(crate) const SUCCESS: Status = 0;
pub(crate) const OUT_OF_MEMORY: Status = 2;
pub(crate) const NOT_FOUND: Status = 500;
const ONLY_IF_LOADED: c_int = 1 | 4;
const RELAXED_CAPTURE: c_int = 2;
/// Stands for a symbol that the loaded library lacks.
const ABSENT: *mut c_void = core::ptr::dangling_mut();

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    safe fn dlerror() -> *const c_char;
}

/// A function of CUDA's or NVML's library.
pub(crate) struct Symbol {
    /// Ends in a zero.
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.name.trim_end_matches('\0')
    }

    #[inline]
    pub(crate) fn address(&self) -> Option<*mut c_void> {
        let known = self.address.load(Ordering::Acquire);
        let address = if known.is_null() { self.find()? } else { known };
        (address != ABSENT).then_some(address)
    }

    /// Takes the resolver's address for a function that the library does not export.
    pub(crate) fn fall_back_on(&self, address: *mut c_void) {
        if self.address().is_none() {
            self.address.store(address, Ordering::Release);
        }
    }

    /// The library is found by its soname, wherever the program loaded it from. The handle is
    /// never closed, which keeps the address good.
    #[cold]
    fn find(&self) -> Option<*mut c_void> {
        let soname: &CStr =
            if self.name.starts_with("nvml") { c"libnvidia-ml.so.1" } else { c"libcuda.so.1" };
        // SAFETY: both names end in a zero, and `dlsym` gets only a live handle.
        let address = unsafe {
            let library = dlopen(soname.as_ptr(), ONLY_IF_LOADED);
            (!library.is_null()).then(|| real_dlsym()(library, self.name.as_ptr().cast()))
        };
        // A failure here is not for the program to find.
        dlerror();
        let address = address.map(|found| if found.is_null() { ABSENT } else { found })?;
        self.address.store(address, Ordering::Release);
        Some(address)
    }
}

/// Declares driver functions. Each is safe to call when its pointers are references.
macro_rules! imports {
    ($($visibility:vis fn $name:ident($($argument:ident: $kind:ty),*);)*) => {$(
        #[allow(non_snake_case, reason = "the driver's name")]
        $visibility fn $name($($argument: $kind),*) -> $crate::driver::Status {
            use $crate::driver::{NOT_FOUND, Status, Symbol};
            static SYMBOL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
            type Real = unsafe extern "C" fn($($kind),*) -> Status;
            let Some(address) = SYMBOL.address() else { return NOT_FOUND };
            // SAFETY: this is the signature in NVIDIA's header, and each handle is the driver's.
            unsafe { core::mem::transmute::<*mut core::ffi::c_void, Real>(address)($($argument),*) }
        }
    )*};
}
pub(crate) use imports;

imports! {
    pub(crate) fn cuCtxGetDevice(device: &mut Device);
    pub(crate) fn cuStreamSynchronize(stream: Handle);
    fn cuDeviceGetUuid_v2(uuid: &mut Uuid, device: Device);
    fn cuDeviceGetUuid(uuid: &mut Uuid, device: Device);
    fn cuStreamGetDevice(stream: Handle, device: &mut Device);
    fn cuStreamGetCtx(stream: Handle, context: &mut Handle);
    fn cuCtxPushCurrent_v2(context: Handle);
    fn cuCtxPopCurrent_v2(context: &mut Handle);
    fn cuStreamIsCapturing(stream: Handle, state: &mut c_int);
    fn cuThreadExchangeStreamCaptureMode(mode: &mut c_int);
}

/// What a driver function writes, if it succeeds.
pub(crate) fn ask<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Option<T> {
    let mut answer = T::default();
    (call(&mut answer) == SUCCESS).then_some(answer)
}

/// The key of a device in the ledger, since processes may number devices differently. A driver
/// that gives no UUID still has its allocations charged, by number.
pub(crate) fn uuid(device: Device) -> Uuid {
    ask(|uuid| cuDeviceGetUuid_v2(uuid, device))
        .or_else(|| ask(|uuid| cuDeviceGetUuid(uuid, device)))
        .unwrap_or((device as u128).to_be_bytes())
}

/// The device that a stream belongs to, which need not be the current one.
pub(crate) fn device_of(stream: Handle) -> Option<Device> {
    let by_context = || {
        let mut context = ask(|context| cuStreamGetCtx(stream, context))?;
        (cuCtxPushCurrent_v2(context) == SUCCESS).then_some(())?;
        let device = ask(cuCtxGetDevice);
        cuCtxPopCurrent_v2(&mut context);
        device
    };
    ask(|device| cuStreamGetDevice(stream, device))
        .or_else(by_context)
        .or_else(|| ask(cuCtxGetDevice))
}

pub(crate) fn is_capturing(stream: Handle) -> bool {
    ask(|state| cuStreamIsCapturing(stream, state)).is_some_and(|state| state != 0)
}

/// Runs calls of our own so that they cannot spoil a graph capture that is under way.
pub(crate) fn beside_capture<R>(work: impl FnOnce() -> R) -> R {
    let mut mode = RELAXED_CAPTURE;
    let exchanged = cuThreadExchangeStreamCaptureMode(&mut mode) == SUCCESS;
    let result = work();
    if exchanged {
        cuThreadExchangeStreamCaptureMode(&mut mode);
    }
    result
}

/// `CUmemLocation`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Location {
    kind: c_int,
    id: c_int,
}

impl Location {
    /// Nothing for the host's memory.
    pub(crate) fn device(self) -> Option<Device> {
        const DEVICE: c_int = 1;
        const PART_OF_DEVICE: c_int = 6;
        match self.kind {
            DEVICE => Some(self.id),
            PART_OF_DEVICE => Some(self.id & 0xff),
            _ => None,
        }
    }
}

/// How `CUmemAllocationProp` and `CUmemPoolProps` both begin.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Properties {
    pub(crate) kind: c_int,
    handle_kinds: c_int,
    pub(crate) location: Location,
}
