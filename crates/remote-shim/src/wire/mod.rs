//! What a program and the process that holds its GPU say to each other.
//!
//! There are two byte streams each way. The command lane holds frames of [`Request`] or [`Reply`].
//! The bulk lane holds, going up, a frame for each upload and module in the order of their requests,
//! and going down, the bare bytes of each successful download in the order of their replies.
//!
//! The program numbers its own streams, events, modules, functions and libraries' handles, so it
//! need not wait for them. Stream 0 is the default stream. Device addresses are the server's real ones.

pub mod blas;
mod codec;
pub mod dnn;
pub mod lt;

use alloc::vec::Vec;
use core::ffi::CStr;

pub use self::codec::Field;
use self::codec::{choice, record};

/// The variable that names the folder of the launcher's sockets.
pub const FOLDER: &CStr = c"GPUWARDEN_REMOTE_SOCKETS";
/// The sockets in it: the command lane's, the bulk lane's, and one on which the launcher answers
/// each frame with its SHA-256.
pub const SOCKETS: [&str; 3] = ["commands", "bulk", "digests"];
/// The variable that has the program name each call that waits for a reply.
pub const LOG_WAITS: &CStr = c"GPUWARDEN_REMOTE_LOG_WAITS";
/// The most bytes in a frame of the command lane.
pub const MAX_MESSAGE: usize = 128 << 10;
/// The most bytes in a module.
pub const MAX_IMAGE: usize = 256 << 20;
/// A smaller image is sent each time, which is quicker than asking whether the server has it.
pub const MIN_CACHED_IMAGE: usize = 64 << 10;
/// Copies are split into pieces of at most this many bytes.
pub const PIECE: usize = 1 << 20;
/// How many of `CUdevice_attribute` describe a device.
pub const DEVICE_ATTRIBUTES: usize = 148;
/// How many of `CUfunction_attribute` describe a function.
pub const FUNCTION_ATTRIBUTES: usize = 16;
/// An attribute that the driver would not give.
pub const UNKNOWN: u64 = u64::MAX;

/// A `CUresult`, a status of cuBLAS's plus [`status::BLAS`], or one of cuDNN's plus [`status::DNN`].
pub type Status = i32;
/// What a call gives.
pub type Outcome<T = ()> = Result<T, Status>;

/// The statuses that either end makes up itself.
#[allow(missing_docs, reason = "they are named as in cuda.h")]
pub mod status {
    pub const INVALID_VALUE: i32 = 1;
    pub const OUT_OF_MEMORY: i32 = 2;
    pub const NOT_INITIALIZED: i32 = 3;
    pub const DEVICE_UNAVAILABLE: i32 = 46;
    pub const NO_DEVICE: i32 = 100;
    pub const INVALID_DEVICE: i32 = 101;
    pub const INVALID_IMAGE: i32 = 200;
    pub const INVALID_CONTEXT: i32 = 201;
    pub const FILE_NOT_FOUND: i32 = 301;
    pub const INVALID_HANDLE: i32 = 400;
    pub const NOT_FOUND: i32 = 500;
    pub const NOT_READY: i32 = 600;
    pub const LAUNCH_FAILED: i32 = 719;
    pub const NOT_SUPPORTED: i32 = 801;
    /// Added to a `cublasStatus_t`.
    pub const BLAS: i32 = 10_000;
    /// Added to a `cudnnStatus_t`.
    pub const DNN: i32 = 20_000;
}

record! {
    /// A call on its way to the GPU.
    Request {
        /// What its reply will bear, or 0 for no reply. If a call without one fails, every later
        /// reply is that failure.
        ticket: u64,
        /// What to do.
        call: Call,
    }
}

record! {
    /// The end of a call.
    #[derive(Default)]
    Reply {
        /// The request's, or 0 for a notice that nothing asked for. A notice's words are pairs: an
        /// event, and how many of its recordings are over. One that is a failure is the last.
        ticket: u64,
        /// 0 for success.
        status: i32,
        /// The results.
        words: Vec<u64>,
        /// A name, or after a failure, what the user should be told.
        text: Vec<u8>,
    }
}

record! {
    /// A `CUlaunchAttribute` whose value is only numbers.
    LaunchAttribute {
        /// Its `CUlaunchAttributeID`.
        id: u32,
        /// Its numbers, and then zeros.
        value: [u32; 3],
    }
}

impl LaunchAttribute {
    /// `CU_LAUNCH_ATTRIBUTE_COOPERATIVE`, switched on.
    pub const COOPERATIVE: Self = Self { id: 2, value: [1, 0, 0] };

    /// How many numbers an attribute has, if it is passed on: a cluster's size, or else cooperation,
    /// the clusters' scheduling, overlap with the kernel before, priority, or the memory domain.
    pub fn length(id: u32) -> Option<usize> {
        match id {
            4 => Some(3),
            2 | 5 | 6 | 8 | 10 => Some(1),
            _ => None,
        }
    }
}

choice! {
    /// Something that a GPU can be asked to do.
    Call {
        /// Gives its name; the driver's version, its memory, two words of UUID and its attributes.
        1 Describe {},
        /// Gives its free and total memory.
        2 MemoryInfo {},
        /// Gives an address.
        3 Allocate { bytes: u64 },
        4 Free { address: u64 },
        /// Takes a frame of the bulk lane.
        5 Upload { stream: u64, address: u64 },
        6 Download { stream: u64, address: u64, bytes: u64 },
        7 Copy { stream: u64, to: u64, from: u64, bytes: u64 },
        /// Sets `count` values of `width` bytes.
        8 Fill { stream: u64, address: u64, value: u32, width: u8, count: u64 },
        /// Takes a frame of the bulk lane.
        9 LoadModule { module: u64 },
        10 UnloadModule { module: u64 },
        /// Gives its attributes, then each parameter's offset and size.
        11 FindFunction { module: u64, function: u64, name: Vec<u8> },
        /// Gives an address and a size.
        12 FindGlobal { module: u64, name: Vec<u8> },
        13 SetFunctionAttribute { function: u64, attribute: i32, value: i32 },
        /// Gives the blocks that a multiprocessor can hold.
        14 Occupancy { function: u64, threads: i32, shared_bytes: u64 },
        15 Launch {
            stream: u64, function: u64, grid: [u32; 3], block: [u32; 3], shared_bytes: u32,
            parameters: Vec<u8>, attributes: Vec<LaunchAttribute>
        },
        16 CreateStream { stream: u64, flags: u32, priority: i32 },
        17 DestroyStream { stream: u64 },
        18 SynchronizeStream { stream: u64 },
        19 QueryStream { stream: u64 },
        20 CreateEvent { event: u64, flags: u32 },
        21 DestroyEvent { event: u64 },
        22 RecordEvent { stream: u64, event: u64 },
        23 WaitEvent { stream: u64, event: u64 },
        24 SynchronizeEvent { event: u64 },
        25 QueryEvent { event: u64 },
        /// Gives the bits of an `f32`, in milliseconds.
        26 Elapsed { start: u64, end: u64 },
        27 Synchronize {},
        /// Gives cuBLAS's version.
        28 CreateBlas { handle: u64 },
        29 DestroyBlas { handle: u64 },
        /// Has a word for each argument after the handle, and gives them back as the routine left
        /// them. In the host's pointer mode, 0, a scalar's word is its value and not its address.
        30 Blas { stream: u64, handle: u64, pointer_mode: i32, routine: Vec<u8>, words: Vec<u64> },
        /// Fails with `NOT_FOUND` unless this client has sent the image with this SHA-256 before.
        31 LoadCachedModule { module: u64, digest: [u8; 32] },
        32 SetCacheConfig { function: u64, config: i32 },
        /// Gives the least and the greatest.
        33 StreamPriorities {},
        34 LtVersion {},
        /// Gives [`lt::RESULT_WORDS`] for each algorithm. The handle is one of cuBLAS's.
        35 MatmulHeuristic { handle: u64, problem: lt::Problem, preference: lt::Descriptor, count: u32 },
        /// A factor is its value if it is on the host, and else its address. The addresses are those
        /// of A, B, C, D and the workspace. There is one algorithm or none.
        36 Matmul {
            stream: u64, handle: u64, problem: lt::Problem, factors: [[u64; 2]; 2],
            addresses: [u64; 5], workspace_bytes: u64, algorithm: Vec<[u64; 8]>
        },
        /// Gives cuDNN's, and that of the runtime which it was built with.
        37 DnnVersion {},
        38 CreateDnn { handle: u64 },
        39 DestroyDnn { handle: u64 },
        /// Has a word for each argument after the handle, and gives them back as the routine left
        /// them. A factor's word is its value, and a tensor's is its place in the list, from 1.
        40 Dnn { stream: u64, handle: u64, routine: Vec<u8>, words: Vec<u64>, tensors: Vec<dnn::Tensor> },
        /// If cuDNN refuses this or the next, the descriptor keeps the failure until it is finalized.
        41 CreateDescriptor { descriptor: u64, kind: i32 },
        42 SetDescriptor { descriptor: u64, name: i32, kind: i32, values: Vec<u8> },
        /// Gives a [`dnn::Answer`].
        43 FinalizeDescriptor { descriptor: u64 },
        /// Gives a [`dnn::Answer`]. Elements that are descriptors are read into the targets.
        44 GetDescriptor { descriptor: u64, name: i32, kind: i32, room: u64, targets: Vec<u64> },
        45 DestroyDescriptor { descriptor: u64 },
        46 Execute { stream: u64, handle: u64, plan: u64, pack: dnn::Pack },
    }
}

impl Call {
    /// The stream that it works in, or is about.
    pub fn stream(&self) -> Option<u64> {
        match *self {
            Self::Upload { stream, .. }
            | Self::Download { stream, .. }
            | Self::Copy { stream, .. }
            | Self::Fill { stream, .. }
            | Self::Launch { stream, .. }
            | Self::CreateStream { stream, .. }
            | Self::DestroyStream { stream }
            | Self::SynchronizeStream { stream }
            | Self::QueryStream { stream }
            | Self::RecordEvent { stream, .. }
            | Self::WaitEvent { stream, .. }
            | Self::Blas { stream, .. }
            | Self::Matmul { stream, .. }
            | Self::Dnn { stream, .. }
            | Self::Execute { stream, .. } => Some(stream),
            _ => None,
        }
    }
}
