//! Calls NVIDIA's cuBLAS.

use std::marker::PhantomData;
use std::path::Path;

use gpuwarden_remote_shim::wire::status::{BLAS, INVALID_HANDLE, INVALID_VALUE, NOT_SUPPORTED};
use gpuwarden_remote_shim::wire::{Call, Outcome, Reply};

use super::handles::{Handles, out};
use super::library::{Library, call};
use super::lt::{self, Operands};
use crate::worker::device::{Failure, words};

const HOST_POINTERS: i32 = 0;

/// A real handle, and what it was last told.
struct Handle {
    real: u64,
    stream: u64,
    pointer_mode: i32,
}

pub(super) struct Blas {
    library: Library,
    handles: Handles<Handle>,
}

impl Blas {
    pub(super) fn new(path: Option<&Path>) -> Self {
        let library = Library::new("cuBLAS", "libcublas.so.13", path.map(Into::into), BLAS);
        let library = library.after(path.and_then(Path::parent), &["libcublasLt.so.13"]);
        Self { library, handles: Handles::default() }
    }

    /// `stream` is the real one for a call that names one.
    pub(super) fn run(&mut self, call: Call, stream: u64) -> Result<Reply, Failure> {
        let library = self.library.load()?;
        Ok(match call {
            Call::CreateBlas { handle } => words([self.create(handle)?]),
            Call::DestroyBlas { handle } => {
                let Handle { real, .. } = self.handles.take(handle)?;
                // SAFETY: the handle is live, and has left the table.
                unsafe { call!(library, cublasDestroy_v2(real: u64)) }?;
                Reply::default()
            }
            Call::Blas { handle, pointer_mode, routine, words: mut arguments, .. } => {
                self.call(handle, stream, pointer_mode, &routine, &mut arguments)?;
                words(arguments)
            }
            Call::LtVersion {} => words([lt::version(library)?]),
            Call::MatmulHeuristic { handle, problem, preference, count } => {
                let real = self.handles.get(handle)?.real;
                words(lt::heuristic(library, real, &problem, &preference, count)?)
            }
            Call::Matmul {
                handle,
                problem,
                factors,
                addresses,
                workspace_bytes,
                algorithm,
                ..
            } => {
                let operands =
                    Operands { factors, addresses, workspace_bytes, algorithm: &algorithm };
                lt::matmul(library, [self.handles.get(handle)?.real, stream], &problem, operands)?;
                Reply::default()
            }
            _ => return Err(INVALID_VALUE.into()),
        })
    }

    /// Gives the library's version.
    fn create(&mut self, number: u64) -> Outcome<u64> {
        let library = &self.library;
        // SAFETY: these are the types in `cublas_api.h`, and the handle is the library's own.
        unsafe {
            let real = out(|new| call!(library, cublasCreate_v2(new: &mut u64)))?;
            self.handles.0.insert(number, Handle { real, stream: 0, pointer_mode: HOST_POINTERS });
            Ok(out(|version| call!(library, cublasGetVersion_v2(real: u64, version: &mut i32)))?
                as u64)
        }
    }

    fn call(
        &mut self,
        number: u64,
        stream: u64,
        mode: i32,
        routine: &[u8],
        words: &mut [u64],
    ) -> Outcome {
        let (library, handle) =
            (&self.library, self.handles.0.get_mut(&number).ok_or(INVALID_HANDLE)?);
        let (real, sets_stream) = (handle.real, routine == b"cublasSetStream_v2");
        // SAFETY: the handle and the stream are live.
        unsafe {
            if sets_stream || handle.stream != stream {
                call!(library, cublasSetStream_v2(real: u64, stream: u64))?;
                handle.stream = stream;
            }
            if handle.pointer_mode != mode {
                call!(library, cublasSetPointerMode_v2(real: u64, mode: i32))?;
                handle.pointer_mode = mode;
            }
        }
        if sets_stream { Ok(()) } else { dispatch(library, handle, routine, words) }
    }
}

/// An argument, made from its word.
trait Argument {
    fn from(word: &mut u64, on_host: bool) -> Self;
}

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        impl Argument for $kind {
            fn from(word: &mut u64, _: bool) -> Self {
                *word as Self
            }
        }
    )*};
}
numbers!(i32, i64, u64);

/// The address of a scalar: in the host's pointer mode, that of the word which holds it.
#[repr(transparent)]
struct Scalar<T>(u64, PhantomData<T>);

impl<T> Argument for Scalar<T> {
    fn from(word: &mut u64, on_host: bool) -> Self {
        Self(if on_host { std::ptr::from_mut(word) as u64 } else { *word }, PhantomData)
    }
}

type Answer<T> = Scalar<T>;
type DeviceAnswer = Scalar<u64>;
type Scale = Scalar<u64>;
type Device = u64;
type Data = i32;
type Compute = i32;

macro_rules! routines {
    ($([$real:ty] $name:ident($($argument:ident: $kind:ty),*))*) => {
        fn dispatch(library: &Library, handle: &Handle, routine: &[u8], words: &mut [u64]) -> Outcome {
            let (real, on_host) = (handle.real, handle.pointer_mode == HOST_POINTERS);
            $(if routine == stringify!($name).as_bytes() {
                #[allow(dead_code, reason = "not every routine has a scalar")]
                type T = $real;
                let [$($argument),*] = words else { return Err(INVALID_VALUE) };
                $(let $argument: $kind = Argument::from($argument, on_host);)*
                // SAFETY: these are the types in `cublas_api.h`, and a real scalar fits its word.
                // Device addresses are as sound as the client, which is trusted to run code there.
                return unsafe { call!(library, $name(real: u64, $($argument: $kind),*)) };
            })*
            Err(NOT_SUPPORTED)
        }
    };
}
gpuwarden_remote_shim::blas_routines!(routines);
