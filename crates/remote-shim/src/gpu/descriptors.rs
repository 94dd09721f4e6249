//! What is kept of kernels, and of cuBLASLt's and cuDNN's descriptors.

use alloc::vec::Vec;

use crate::wire::FUNCTION_ATTRIBUTES;
use crate::wire::dnn::Reading;

pub(crate) struct Function {
    pub(crate) module: u64,
    pub(crate) name: Vec<u8>,
    pub(crate) attributes: [u64; FUNCTION_ATTRIBUTES],
    pub(crate) cache_config: i32,
    /// Each parameter's offset and size.
    pub(crate) layout: Vec<[u64; 2]>,
}

/// The sorts of descriptor that cuBLASLt has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Operation,
    Layout,
    Preference,
}

/// What is known here of a descriptor on the server.
#[derive(Default)]
pub(crate) struct Descriptor {
    pub(crate) kind: i32,
    pub(crate) readings: Vec<Reading>,
    /// Once it is finalized, the id and size of each scalar that it takes from the host.
    pub(crate) scalars: Option<Vec<[u64; 2]>>,
    pub(crate) has_run: bool,
}
