//! cuBLAS. The real library runs beside the GPU, and only a result for the host is waited for.

use alloc::vec::Vec;
use core::ffi::c_char;
use core::marker::PhantomData;

use crate::c::{Out, export, export_plain};
use crate::errors::unsupported;
use crate::gpu::{Blas, Gpu, Object, context, gpu};
use crate::runtime::copy;
use crate::wire::status::{
    BLAS, DNN, INVALID_HANDLE, INVALID_VALUE, NO_DEVICE, NOT_SUPPORTED, OUT_OF_MEMORY,
};
use crate::wire::{Call, Outcome, Status};

const HOST_POINTERS: i32 = 0;
/// Of `cudaMemcpyKind`.
const TO_DEVICE: i32 = 1;
const TO_HOST: i32 = 2;

/// Gives a `cublasStatus_t`.
pub(crate) fn finish(outcome: Outcome) -> Status {
    match outcome {
        Ok(()) => 0,
        Err(own @ BLAS..DNN) => own - BLAS,
        Err(NO_DEVICE | INVALID_HANDLE) => 1,
        Err(OUT_OF_MEMORY) => 3,
        Err(INVALID_VALUE) => 7,
        Err(NOT_SUPPORTED) => 15,
        Err(_) => 13,
    }
}

pub(crate) fn state(gpu: &mut Gpu, handle: u64) -> Outcome<&mut Blas> {
    match gpu.object(handle)? {
        Object::Blas(state) => Ok(state),
        _ => Err(INVALID_HANDLE),
    }
}

/// An argument, by what has to be done with it.
#[derive(Clone, Copy)]
enum Argument {
    Word(u64),
    /// The address of a factor, and its size unless the compute type sets that.
    Factor(u64, Option<u64>),
    /// The address and size of a result.
    Result(u64, usize),
    /// The address of a result that has to be on the GPU.
    DeviceResult(u64),
    DataType(i32),
    ComputeType(i32),
}

type Device = u64;
#[repr(transparent)]
pub(crate) struct Scalar<T>(u64, PhantomData<T>);
#[repr(transparent)]
pub(crate) struct Answer<T>(u64, PhantomData<T>);
#[repr(transparent)]
pub(crate) struct DeviceAnswer(u64);
#[repr(transparent)]
pub(crate) struct Scale(u64);
#[repr(transparent)]
pub(crate) struct Data(i32);
#[repr(transparent)]
pub(crate) struct Compute(i32);

/// Says how each type becomes the calling module's `Argument`.
macro_rules! arguments {
    ($([$($generic:ident)?] $value:ident: $kind:ty => $argument:expr;)*) => {$(
        impl<$($generic)?> From<$kind> for Argument {
            fn from($value: $kind) -> Self {
                $argument
            }
        }
    )*};
}
pub(crate) use arguments;

arguments! {
    [] number: i32 => Self::Word(number as u64);
    [] number: i64 => Self::Word(number as u64);
    [] number: u64 => Self::Word(number);
    [T] scalar: Scalar<T> => Self::Factor(scalar.0, Some(size_of::<T>() as u64));
    [T] answer: Answer<T> => Self::Result(answer.0, size_of::<T>());
    [] answer: DeviceAnswer => Self::DeviceResult(answer.0);
    [] scale: Scale => Self::Factor(scale.0, None);
    [] data: Data => Self::DataType(data.0);
    [] compute: Compute => Self::ComputeType(compute.0);
}

/// The size of the factors under a `cublasComputeType_t`, or the `cudaDataType` of older callers.
fn scale_bytes(arguments: &[Argument]) -> Option<u64> {
    arguments.iter().find_map(|argument| match argument {
        Argument::ComputeType(2 | 64 | 65) => Some(2),
        Argument::ComputeType(0 | 10 | 68 | 69 | 72..=75 | 77 | 78) => Some(4),
        Argument::ComputeType(1 | 70 | 71) => Some(8),
        _ => None,
    })
}

fn run(routine: &str, handle: u64, arguments: &[Argument]) -> Outcome {
    gpu(|gpu| {
        let Blas { stream, pointer_mode, .. } = *state(gpu, handle)?;
        let on_host = pointer_mode == HOST_POINTERS;
        let refuse = || unsupported(format_args!("{routine} on these types"));
        let word = |argument: &Argument| match *argument {
            Argument::Factor(address, bytes) if on_host => {
                let bytes = bytes.or_else(|| scale_bytes(arguments)).ok_or_else(refuse)?;
                // SAFETY: the program passed this as a factor of this size.
                unsafe { gpu.read_scalar(address, bytes) }.map(|value| value as u64)
            }
            Argument::Result(0, _) => Err(INVALID_VALUE),
            Argument::Result(..) if on_host => Ok(0),
            Argument::DeviceResult(_) if on_host => {
                Err(unsupported(format_args!("{routine} with a result on the host")))
            }
            Argument::Word(word)
            | Argument::Factor(word, _)
            | Argument::Result(word, _)
            | Argument::DeviceResult(word) => Ok(word),
            // The real types: f32, f64, f16, i8, i32 and bf16.
            Argument::DataType(kind @ (0..=3 | 10 | 14)) | Argument::ComputeType(kind) => {
                Ok(kind as u64)
            }
            Argument::DataType(_) => Err(refuse()),
        };
        let words = arguments.iter().map(word).collect::<Outcome<Vec<u64>>>()?;
        let stream = gpu.stream(stream)?;
        let call = Call::Blas { stream, handle, pointer_mode, routine: routine.into(), words };
        match arguments.last() {
            Some(&Argument::Result(address, bytes)) if on_host => {
                let value = gpu.link.ask(call)?.words.pop().ok_or_else(|| gpu.link.lose())?;
                let value = value.to_le_bytes();
                // SAFETY: the program passed this as room for a result, of at most 8 bytes.
                unsafe { value.as_ptr().copy_to(address as *mut u8, bytes) };
            }
            Some(&Argument::Word(mode)) if routine == "cublasSetMathMode" => {
                gpu.link.post(call)?;
                state(gpu, handle)?.math_mode = mode as i32;
            }
            _ => gpu.link.post(call)?,
        }
        Ok(())
    })
}

macro_rules! routines {
    ($([$real:ty] $name:ident($($argument:ident: $kind:ty),*))*) => {$(
        const _: () = {
            #[allow(dead_code, reason = "not every routine has a scalar")]
            type T = $real;
            export! { finish;
                fn $name(handle: u64, $($argument: $kind),*) {
                    run(stringify!($name), handle, &[$($argument.into()),*])
                }
            }
        };
    )*};
}
crate::blas_routines!(routines);

/// Copies `runs` of `length` items each, which start `strides` items apart at each end.
fn copy_runs(
    ends: [u64; 2],
    strides: [i32; 2],
    runs: i32,
    length: i32,
    size: i32,
    kind: i32,
) -> Outcome {
    if runs < 0 || length < 0 || size < 1 || strides.iter().any(|stride| *stride < length.max(1)) {
        return Err(INVALID_VALUE);
    }
    let (runs, bytes) = (runs as u64, length as u64 * size as u64);
    if strides == [length; 2] {
        return copy(ends[0], ends[1], runs.saturating_mul(bytes), kind, None);
    }
    (0..runs).try_for_each(|run| {
        let start = |end: usize| {
            ends[end].wrapping_add((run * strides[end] as u64).wrapping_mul(size as u64))
        };
        copy(start(0), start(1), bytes, kind, None)
    })
}

export! { finish;
    fn cublasCreate_v2(created: Out<u64>) {
        created.make(|| gpu(|gpu| {
            let handle = gpu.fresh();
            let [version] = gpu.link.ask_for(Call::CreateBlas { handle })?;
            let state = Blas { version: version as i32, ..Blas::default() };
            Ok(gpu.keep(handle, Object::Blas(state), context()))
        }))
    }

    fn cublasDestroy_v2(handle: u64) {
        gpu(|gpu| gpu.destroy(handle, &Object::Blas(Blas::default())))
    }

    fn cublasGetVersion_v2(handle: u64, version: Out<i32>) {
        version.make(|| gpu(|gpu| Ok(state(gpu, handle)?.version)))
    }

    fn cublasSetStream_v2(handle: u64, stream: u64) {
        gpu(|gpu| {
            gpu.stream(stream)?;
            state(gpu, handle).map(|state| state.stream = stream)
        })?;
        // Passed on though each call names its stream, since it also resets the workspace.
        run("cublasSetStream_v2", handle, &[])
    }

    fn cublasGetStream_v2(handle: u64, stream: Out<u64>) {
        stream.make(|| gpu(|gpu| Ok(state(gpu, handle)?.stream)))
    }

    fn cublasSetPointerMode_v2(handle: u64, mode: i32) {
        if !matches!(mode, 0 | 1) {
            return Err(INVALID_VALUE);
        }
        gpu(|gpu| state(gpu, handle).map(|state| state.pointer_mode = mode))
    }

    fn cublasGetPointerMode_v2(handle: u64, mode: Out<i32>) {
        mode.make(|| gpu(|gpu| Ok(state(gpu, handle)?.pointer_mode)))
    }

    fn cublasGetMathMode(handle: u64, mode: Out<i32>) {
        mode.make(|| gpu(|gpu| Ok(state(gpu, handle)?.math_mode)))
    }

    fn cublasSetVector(n: i32, size: i32, from: u64, incx: i32, to: u64, incy: i32) {
        copy_runs([to, from], [incy, incx], n, 1, size, TO_DEVICE)
    }

    fn cublasGetVector(n: i32, size: i32, from: u64, incx: i32, to: u64, incy: i32) {
        copy_runs([to, from], [incy, incx], n, 1, size, TO_HOST)
    }

    fn cublasSetMatrix(rows: i32, columns: i32, size: i32, from: u64, lda: i32, to: u64, ldb: i32) {
        copy_runs([to, from], [ldb, lda], columns, rows, size, TO_DEVICE)
    }

    fn cublasGetMatrix(rows: i32, columns: i32, size: i32, from: u64, lda: i32, to: u64, ldb: i32) {
        copy_runs([to, from], [ldb, lda], columns, rows, size, TO_HOST)
    }
}

export_plain! {
    fn cublasGetStatusName(status: i32) -> *const c_char {
        let name = match status {
            0 => c"CUBLAS_STATUS_SUCCESS",
            1 => c"CUBLAS_STATUS_NOT_INITIALIZED",
            3 => c"CUBLAS_STATUS_ALLOC_FAILED",
            7 => c"CUBLAS_STATUS_INVALID_VALUE",
            8 => c"CUBLAS_STATUS_ARCH_MISMATCH",
            11 => c"CUBLAS_STATUS_MAPPING_ERROR",
            13 => c"CUBLAS_STATUS_EXECUTION_FAILED",
            14 => c"CUBLAS_STATUS_INTERNAL_ERROR",
            15 => c"CUBLAS_STATUS_NOT_SUPPORTED",
            _ => c"unrecognized status",
        };
        name.as_ptr()
    }

    fn cublasGetStatusString(status: i32) -> *const c_char {
        cublasGetStatusName(status)
    }
}
