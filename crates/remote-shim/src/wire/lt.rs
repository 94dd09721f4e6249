//! cuBLASLt's descriptors. They live on the client, and travel whole with each call that uses them.

use alloc::vec::Vec;

use super::codec::{Field, record};

/// The words in a `cublasLtMatmulHeuristicResult_t`.
pub const RESULT_WORDS: usize = 12;
/// The most algorithms that one call of the heuristic gives.
pub const MAX_RESULTS: u32 = 256;
/// The most bytes in an attribute's value.
pub const MAX_VALUE_BYTES: usize = 8;
/// The last attribute of a multiplication that is passed on. The next holds an address on the host.
pub const LAST_ATTRIBUTE: i32 = 37;
/// Of `cublasLtMatmulDescAttributes_t`.
const POINTER_MODE: i32 = 2;

record! {
    /// One call of a `SetAttribute`.
    Attribute {
        /// Its number.
        name: i32,
        /// Its bytes.
        value: Vec<u8>,
    }
}

record! {
    /// A multiplication, a matrix's layout or a preference.
    #[derive(Default)]
    Descriptor {
        /// The arguments of its `Create`, and then zeros.
        arguments: [u64; 4],
        /// What has been set since.
        attributes: Vec<Attribute>,
    }
}

record! {
    /// What is to be multiplied.
    Problem {
        /// The `cublasLtMatmulDesc_t`.
        operation: Descriptor,
        /// Of A, B, C and D.
        layouts: [Descriptor; 4],
    }
}

impl Descriptor {
    /// The last value that a 32-bit attribute was given.
    pub fn number(&self, name: i32) -> Option<i32> {
        i32::decode(&self.attributes.iter().rfind(|attribute| attribute.name == name)?.value)
    }
}

impl Problem {
    /// Whether alpha and beta lie on the host, under its `cublasLtPointerMode_t`.
    pub fn factors_on_host(&self) -> [bool; 2] {
        let mode = self.operation.number(POINTER_MODE).unwrap_or(0);
        [!matches!(mode, 1..=4), !matches!(mode, 1..=3)]
    }
}
