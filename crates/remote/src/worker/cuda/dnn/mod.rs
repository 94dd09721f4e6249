//! Calls NVIDIA's cuDNN.

mod backend;
mod legacy;
mod readings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gpuwarden_remote_shim::wire::dnn::Answer;
use gpuwarden_remote_shim::wire::status::{DNN, INVALID_HANDLE, INVALID_VALUE};
use gpuwarden_remote_shim::wire::{Call, Field, Outcome, Reply};

use super::handles::{Handles, out};
use super::library::{Library, Temporary, call};
use crate::worker::device::{Failure, words};

/// What says whether a tensor is passed by value, and how large it is.
#[derive(Default)]
struct TensorFacts {
    id: u64,
    data_type: u64,
    is_scalar: bool,
    is_by_value: bool,
}

struct Descriptor {
    kind: i32,
    real: Option<Temporary>,
    /// A failure that the program has yet to hear of.
    failure: Option<Answer>,
    tensor: TensorFacts,
    /// The size of each tensor beneath it that is passed by value, by id.
    scalars: BTreeMap<u64, u64>,
}

/// A real handle, and the real stream that it was last given.
struct Handle {
    real: u64,
    stream: u64,
}

pub(super) struct Dnn {
    library: Library,
    handles: Handles<Handle>,
    descriptors: Handles<Descriptor>,
}

impl Dnn {
    /// cuDNN uses cuBLASLt, and compiles attention with NVRTC. Both lie beside cuBLAS.
    pub(super) fn new(path: Option<PathBuf>, cublas: Option<&Path>) -> Self {
        let library = Library::new("cuDNN", "libcudnn.so.9", path, DNN);
        let companions = ["libcublasLt.so.13", "libnvrtc.so.13", "libnvrtc-builtins.so.13"];
        let library = library.after(cublas.and_then(Path::parent), &companions);
        Self { library, handles: Handles::default(), descriptors: Handles::default() }
    }

    /// The real handle, set to this real stream.
    fn handle_in(&mut self, number: u64, stream: u64) -> Outcome<u64> {
        let handle = self.handles.0.get_mut(&number).ok_or(INVALID_HANDLE)?;
        let real = handle.real;
        if handle.stream != stream {
            // SAFETY: this is the type in `cudnn_graph.h`, and the handle and the stream are live.
            unsafe { call!(self.library, cudnnSetStream(real: u64, stream: u64)) }?;
            handle.stream = stream;
        }
        Ok(real)
    }

    /// `stream` is the real one for a call that names one.
    pub(super) fn run(&mut self, call: Call, stream: u64) -> Result<Reply, Failure> {
        let library = self.library.load()?;
        let answer = |answer| {
            let mut reply = Reply::default();
            Field::put(&answer, &mut reply.text);
            Ok(reply)
        };
        match call {
            Call::DnnVersion {} => {
                // SAFETY: these are the types in `cudnn_graph.h`.
                let versions = unsafe {
                    [
                        call!(library, cudnnGetVersion() -> u64)?,
                        call!(library, cudnnGetCudartVersion() -> u64)?,
                    ]
                };
                return Ok(words(versions));
            }
            Call::CreateDnn { handle } => {
                // SAFETY: as above.
                let real = out(|new| unsafe { call!(library, cudnnCreate(new: &mut u64)) })?;
                self.handles.0.insert(handle, Handle { real, stream: 0 });
            }
            Call::DestroyDnn { handle } => {
                let Handle { real, .. } = self.handles.take(handle)?;
                // SAFETY: as above. The handle is live, and has left the table.
                unsafe { call!(library, cudnnDestroy(real: u64)) }?;
            }
            Call::Dnn { handle, routine, words: mut arguments, tensors, .. } => {
                let real = self.handle_in(handle, stream)?;
                legacy::run(&self.library, real, &routine, &mut arguments, &tensors)?;
                return Ok(words(arguments));
            }
            Call::CreateDescriptor { descriptor, kind } => self.create(descriptor, kind),
            Call::SetDescriptor { descriptor, name, kind, values } => {
                self.set(descriptor, name, kind, &values)?;
            }
            Call::FinalizeDescriptor { descriptor } => return answer(self.finalize(descriptor)?),
            Call::GetDescriptor { descriptor, name, kind, room, targets } => {
                return answer(self.get(descriptor, [name, kind], room, &targets)?);
            }
            Call::DestroyDescriptor { descriptor } => drop(self.descriptors.take(descriptor)?),
            Call::Execute { handle, plan, pack, .. } => {
                let real = self.handle_in(handle, stream)?;
                self.execute(real, plan, pack)?;
            }
            _ => return Err(INVALID_VALUE.into()),
        }
        Ok(Reply::default())
    }
}
