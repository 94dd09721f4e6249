//! The names of errors, and calls that are not supported.

use core::ffi::{CStr, c_char};
use core::fmt::Display;

use crate::c::{Out, export, export_plain, status};
use crate::sys;
use crate::wire::Status;
use crate::wire::status::{INVALID_VALUE, NOT_SUPPORTED};

/// The driver and the runtime share their numbers: the status, each one's name, and its meaning.
#[rustfmt::skip]
const ERRORS: &[(Status, &CStr, &CStr, &CStr)] = &[
    (0, c"CUDA_SUCCESS", c"cudaSuccess", c"no error"),
    (1, c"CUDA_ERROR_INVALID_VALUE", c"cudaErrorInvalidValue", c"invalid argument"),
    (2, c"CUDA_ERROR_OUT_OF_MEMORY", c"cudaErrorMemoryAllocation", c"out of memory"),
    (3, c"CUDA_ERROR_NOT_INITIALIZED", c"cudaErrorInitializationError", c"initialization error"),
    (46, c"CUDA_ERROR_DEVICE_UNAVAILABLE", c"cudaErrorDevicesUnavailable", c"the remote GPU is unavailable"),
    (100, c"CUDA_ERROR_NO_DEVICE", c"cudaErrorNoDevice", c"no CUDA-capable device is detected"),
    (101, c"CUDA_ERROR_INVALID_DEVICE", c"cudaErrorInvalidDevice", c"invalid device ordinal"),
    (200, c"CUDA_ERROR_INVALID_IMAGE", c"cudaErrorInvalidKernelImage", c"device kernel image is invalid"),
    (201, c"CUDA_ERROR_INVALID_CONTEXT", c"cudaErrorDeviceUninitialized", c"invalid device context"),
    (209, c"CUDA_ERROR_NO_BINARY_FOR_GPU", c"cudaErrorNoKernelImageForDevice", c"no kernel image suits the device"),
    (218, c"CUDA_ERROR_INVALID_PTX", c"cudaErrorInvalidPtx", c"the PTX does not compile"),
    (222, c"CUDA_ERROR_UNSUPPORTED_PTX_VERSION", c"cudaErrorUnsupportedPtxVersion", c"the PTX is newer than the driver"),
    (301, c"CUDA_ERROR_FILE_NOT_FOUND", c"cudaErrorFileNotFound", c"file not found"),
    (400, c"CUDA_ERROR_INVALID_HANDLE", c"cudaErrorInvalidResourceHandle", c"invalid resource handle"),
    (500, c"CUDA_ERROR_NOT_FOUND", c"cudaErrorSymbolNotFound", c"named symbol not found"),
    (600, c"CUDA_ERROR_NOT_READY", c"cudaErrorNotReady", c"device not ready"),
    (700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"cudaErrorIllegalAddress", c"an illegal memory access was encountered"),
    (701, c"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", c"cudaErrorLaunchOutOfResources", c"too many resources requested for launch"),
    (710, c"CUDA_ERROR_ASSERT", c"cudaErrorAssert", c"device-side assert triggered"),
    (716, c"CUDA_ERROR_MISALIGNED_ADDRESS", c"cudaErrorMisalignedAddress", c"misaligned address"),
    (719, c"CUDA_ERROR_LAUNCH_FAILED", c"cudaErrorLaunchFailure", c"unspecified launch failure"),
    (801, c"CUDA_ERROR_NOT_SUPPORTED", c"cudaErrorNotSupported", c"operation not supported"),
    (999, c"CUDA_ERROR_UNKNOWN", c"cudaErrorUnknown", c"unknown error"),
];
const UNNAMED: &CStr = c"unrecognized error code";

/// An error's name in the driver, its name in the runtime, and its meaning.
fn words(status: Status) -> Option<[*const c_char; 3]> {
    let row = ERRORS.iter().find(|row| row.0 == status)?;
    Some([row.1, row.2, row.3].map(CStr::as_ptr))
}

/// Says what cannot be done, and gives the error for it.
pub(crate) fn unsupported(what: impl Display) -> Status {
    sys::warn(format_args!("{what} is not supported on a remote GPU"));
    NOT_SUPPORTED
}

export! { status;
    fn cuGetErrorName(error: i32, name: Out<*const c_char>) {
        name.set(words(error).map_or(UNNAMED.as_ptr(), |words| words[0]))?;
        words(error).map(drop).ok_or(INVALID_VALUE)
    }

    fn cuGetErrorString(error: i32, text: Out<*const c_char>) {
        text.set(cudaGetErrorString(error))?;
        words(error).map(drop).ok_or(INVALID_VALUE)
    }

    fn cuGetExportTable(_table: u64, _id: u64) {
        sys::warn(format_args!(
            "this program holds a copy of NVIDIA's runtime or of one of its libraries, which needs \
             the driver's private tables. Build your own code with `nvcc -cudart shared`. cuFFT, \
             cuSPARSE, cuSOLVER, cuRAND and NCCL cannot be used."
        ));
        Err(unsupported("cuGetExportTable"))
    }
}

export_plain! {
    fn cudaGetErrorName(error: i32) -> *const c_char {
        words(error).map_or(UNNAMED.as_ptr(), |words| words[1])
    }

    fn cudaGetErrorString(error: i32) -> *const c_char {
        words(error).map_or(UNNAMED.as_ptr(), |words| words[2])
    }
}
