//! cuDNN 9: its handles, versions and errors. The real library runs beside the GPU.

mod backend;
mod legacy;

use core::ffi::c_char;

use crate::c::{Host, Out, export, export_plain};
use crate::gpu::{Gpu, Object, context, gpu};
use crate::thread;
use crate::wire::dnn::status as own;
use crate::wire::status::{DNN, INVALID_HANDLE, INVALID_VALUE, NO_DEVICE, NOT_SUPPORTED};
use crate::wire::{Call, Outcome, Status};

/// Gives a `cudnnStatus_t`.
pub(crate) fn finish(outcome: Outcome) -> Status {
    match outcome {
        Ok(()) => 0,
        Err(status @ DNN..) => status - DNN,
        Err(NO_DEVICE) => own::NOT_INITIALIZED,
        Err(INVALID_VALUE | INVALID_HANDLE) => own::BAD_PARAM,
        Err(NOT_SUPPORTED) => own::NOT_SUPPORTED,
        Err(_) => own::EXECUTION_FAILED,
    }
}

/// The stream that a handle was last given.
fn stream_of(gpu: &mut Gpu, handle: u64) -> Outcome<&mut u64> {
    match gpu.object(handle)? {
        Object::Dnn { stream } => Ok(stream),
        _ => Err(INVALID_HANDLE),
    }
}

/// The number on the wire of the stream that a handle works in.
fn wire_stream(gpu: &mut Gpu, handle: u64) -> Outcome<u64> {
    let stream = *stream_of(gpu, handle)?;
    gpu.stream(stream)
}

/// The server's cuDNN's version, and that of the runtime which it was built with.
fn versions() -> Outcome<[u64; 2]> {
    gpu(|gpu| gpu.recall(Call::DnnVersion {})?.try_into().map_err(|_| gpu.link.lose()))
}

export! { finish;
    fn cudnnCreate(created: Out<u64>) {
        created.make(|| gpu(|gpu| {
            let handle = gpu.fresh();
            gpu.link.ask(Call::CreateDnn { handle })?;
            Ok(gpu.keep(handle, Object::Dnn { stream: 0 }, context()))
        }))
    }

    fn cudnnDestroy(handle: u64) {
        gpu(|gpu| gpu.destroy(handle, &Object::Dnn { stream: 0 }))
    }

    fn cudnnSetStream(handle: u64, stream: u64) {
        gpu(|gpu| {
            gpu.stream(stream)?;
            stream_of(gpu, handle).map(|own| *own = stream)
        })
    }

    fn cudnnGetStream(handle: u64, stream: Out<u64>) {
        stream.make(|| gpu(|gpu| stream_of(gpu, handle).copied()))
    }

    fn cudnnGetProperty(property: i32, value: Out<i32>) {
        let [version, _] = versions()?;
        let parts = [version / 10_000, version / 100 % 100, version % 100];
        value.set(*parts.get(property as usize).ok_or(INVALID_VALUE)? as i32)
    }
}

export_plain! {
    fn cudnnGetVersion() -> u64 {
        versions().unwrap_or_default()[0]
    }

    fn cudnnGetCudartVersion() -> u64 {
        versions().unwrap_or_default()[1]
    }

    /// Names the status's category, which is its thousands.
    fn cudnnGetErrorString(status: i32) -> *const c_char {
        let name = match status {
            0 => c"CUDNN_STATUS_SUCCESS",
            own::NOT_INITIALIZED => c"CUDNN_STATUS_NOT_INITIALIZED",
            1002 => c"CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
            1008 => c"CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED",
            2000..3000 => c"CUDNN_STATUS_BAD_PARAM",
            3000..4000 => c"CUDNN_STATUS_NOT_SUPPORTED",
            4000..5000 => c"CUDNN_STATUS_INTERNAL_ERROR",
            5000..6000 => c"CUDNN_STATUS_EXECUTION_FAILED",
            _ => c"unrecognized status",
        };
        name.as_ptr()
    }

    fn cudnnGetLastErrorString(message: Host, room: u64) {
        let text = thread::with(|thread| core::mem::take(&mut thread.dnn_error));
        // SAFETY: the program has this much room.
        let _ = unsafe { message.write_text(&text, room) };
    }
}
