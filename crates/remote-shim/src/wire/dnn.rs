//! What both ends know of cuDNN. The numbers are those of `cudnn_graph.h` in version 9.19.
//!
//! The backend API's descriptors live on the server, under the client's numbers. The exception is
//! a variant pack, which lists one execution's addresses and travels with it.

use alloc::vec::Vec;

use super::codec::{Field, record};

/// Of `cudnnStatus_t`.
#[allow(missing_docs, reason = "they are named as in the header")]
pub mod status {
    pub const NOT_INITIALIZED: i32 = 1001;
    pub const BAD_PARAM: i32 = 2000;
    pub const NOT_FINALIZED: i32 = 2004;
    pub const NOT_SUPPORTED: i32 = 3000;
    pub const EXECUTION_FAILED: i32 = 5000;
}

/// Of `cudnnBackendDescriptorType_t`.
#[allow(missing_docs, reason = "they are named as in the header")]
pub mod descriptor {
    pub const ENGINE: i32 = 2;
    pub const ENGINECFG: i32 = 3;
    pub const ENGINEHEUR: i32 = 4;
    pub const EXECUTION_PLAN: i32 = 5;
    pub const KNOB_CHOICE: i32 = 7;
    pub const VARIANT_PACK: i32 = 16;
    pub const TENSOR: i32 = 17;
    pub const KERNEL_CACHE: i32 = 34;
    pub const DEVICEPROP: i32 = 38;
}

/// Of `cudnnBackendAttributeType_t`.
#[allow(missing_docs, reason = "they are named as in the header")]
pub mod element {
    pub const HANDLE: i32 = 0;
    pub const BOOLEAN: i32 = 2;
    pub const INT64: i32 = 3;
    pub const DOUBLE: i32 = 5;
    pub const VOID_PTR: i32 = 6;
    pub const KNOB_TYPE: i32 = 9;
    pub const NUMERICAL_NOTE: i32 = 11;
    pub const BACKEND_DESCRIPTOR: i32 = 15;
    pub const BEHAVIOR_NOTE: i32 = 19;
    pub const CHAR: i32 = 24;
    pub const FRACTION: i32 = 26;
    pub const MOE_GROUPED_MATMUL_MODE: i32 = 30;
}

/// Of `cudnnBackendAttributeName_t`.
#[allow(missing_docs, reason = "they are named as in the header")]
pub mod attribute {
    pub const ENGINEHEUR_RESULTS: i32 = 202;
    pub const ENGINECFG_ENGINE: i32 = 300;
    pub const ENGINECFG_KNOB_CHOICES: i32 = 302;
    pub const EXECUTION_PLAN_WORKSPACE_SIZE: i32 = 402;
    pub const EXECUTION_PLAN_JSON_REPRESENTATION: i32 = 405;
    pub const KNOB_CHOICE_KNOB_TYPE: i32 = 600;
    pub const KNOB_CHOICE_KNOB_VALUE: i32 = 601;
    pub const TENSOR_DATA_TYPE: i32 = 901;
    pub const TENSOR_DIMENSIONS: i32 = 902;
    pub const TENSOR_UNIQUE_ID: i32 = 906;
    pub const TENSOR_IS_BY_VALUE: i32 = 908;
    pub const VARIANT_PACK_UNIQUE_IDS: i32 = 1000;
    pub const VARIANT_PACK_DATA_POINTERS: i32 = 1001;
    pub const VARIANT_PACK_WORKSPACE: i32 = 1003;
    pub const ENGINE_GLOBAL_INDEX: i32 = 1301;
    pub const ENGINE_NUMERICAL_NOTE: i32 = 1303;
    pub const ENGINE_BEHAVIOR_NOTE: i32 = 1305;
}

/// The most bytes in an attribute's array.
pub const MAX_ARRAY_BYTES: u64 = 32 << 10;
/// `CUDNN_DIM_MAX`.
pub const MAX_DIMENSIONS: usize = 8;

/// The size of an element of this type, unless the type is newer than this code.
pub fn element_bytes(kind: i32) -> Option<u64> {
    use element::*;
    match kind {
        BOOLEAN | CHAR => Some(1),
        HANDLE | INT64 | DOUBLE | VOID_PTR | BACKEND_DESCRIPTOR => Some(8),
        FRACTION => Some(16),
        _ => (0..=MOE_GROUPED_MATMUL_MODE).contains(&kind).then_some(4),
    }
}

/// Whether finalizing a descriptor of this kind waits for the result. Programs try these and go on
/// if they fail. A failure of any other kind is reported by the first of these that is built on it.
pub fn is_awaited(kind: i32) -> bool {
    use descriptor::*;
    matches!(kind, ENGINE | ENGINECFG | ENGINEHEUR | EXECUTION_PLAN | KERNEL_CACHE | DEVICEPROP)
}

record! {
    /// What `cudnnBackendGetAttribute` gave.
    #[derive(Default)]
    Reading {
        /// The attribute.
        name: i32,
        /// Its elements' type.
        kind: i32,
        /// How many there are.
        count: u64,
        /// Their bytes, if they were read and are not descriptors.
        values: Vec<u8>,
        /// If they are descriptors, what was read ahead from each.
        children: Vec<Vec<Reading>>,
    }
}

record! {
    /// The result of a call on a descriptor or a plan, which is the text of its reply.
    #[derive(Default)]
    Answer {
        /// A `cudnnStatus_t`.
        status: i32,
        /// After a failure, cuDNN's own words.
        message: Vec<u8>,
        /// What was asked for, or what was read ahead from a descriptor that was finalized.
        readings: Vec<Reading>,
        /// The id and size of each scalar that a plan takes from the host's memory.
        scalars: Vec<[u64; 2]>,
    }
}

record! {
    /// A variant pack.
    #[derive(Default)]
    Pack {
        /// Each tensor's id.
        ids: Vec<u64>,
        /// Each one's address on the GPU, or for a scalar from the host, its value.
        words: Vec<u64>,
        /// An address on the GPU.
        workspace: u64,
    }
}

record! {
    /// A `cudnnTensorDescriptor_t`.
    #[derive(Default)]
    Tensor {
        /// A `cudnnDataType_t`.
        data_type: i32,
        /// Each dimension's size and stride.
        dimensions: Vec<[i32; 2]>,
    }
}

/// Passes each routine of cuDNN's older API, without its leading handle, to the macro `$then`.
///
/// `Device` is an address on the GPU, `Factor` the address of a number on the host, `TensorHandle`
/// a descriptor or null, `NoActivation` a descriptor that must be null, and `Size` a result.
#[macro_export]
macro_rules! dnn_routines {
    ($then:ident) => {
        $then! {
            fn cudnnBatchNormalizationForwardInference(
                mode: i32, alpha: Factor, beta: Factor, x_desc: TensorHandle, x: Device,
                y_desc: TensorHandle, y: Device, scale_desc: TensorHandle, scale: Device,
                bias: Device, mean: Device, variance: Device, epsilon: f64
            );
            fn cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
                mode: i32, ops: i32, x_desc: TensorHandle, z_desc: TensorHandle,
                y_desc: TensorHandle, scale_desc: TensorHandle, activation: NoActivation,
                bytes: Size
            );
            fn cudnnGetBatchNormalizationBackwardExWorkspaceSize(
                mode: i32, ops: i32, x_desc: TensorHandle, y_desc: TensorHandle,
                dy_desc: TensorHandle, dz_desc: TensorHandle, dx_desc: TensorHandle,
                scale_desc: TensorHandle, activation: NoActivation, bytes: Size
            );
            fn cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
                mode: i32, ops: i32, activation: NoActivation, x_desc: TensorHandle, bytes: Size
            );
            fn cudnnBatchNormalizationForwardTrainingEx(
                mode: i32, ops: i32, alpha: Factor, beta: Factor, x_desc: TensorHandle, x: Device,
                z_desc: TensorHandle, z: Device, y_desc: TensorHandle, y: Device,
                scale_desc: TensorHandle, scale: Device, bias: Device, momentum: f64,
                running_mean: Device, running_variance: Device, epsilon: f64, mean: Device,
                inverse_variance: Device, activation: NoActivation, workspace: Device,
                workspace_bytes: u64, reserve: Device, reserve_bytes: u64
            );
            fn cudnnBatchNormalizationBackwardEx(
                mode: i32, ops: i32, data_alpha: Factor, data_beta: Factor, scale_alpha: Factor,
                scale_beta: Factor, x_desc: TensorHandle, x: Device, y_desc: TensorHandle,
                y: Device, dy_desc: TensorHandle, dy: Device, dz_desc: TensorHandle, dz: Device,
                dx_desc: TensorHandle, dx: Device, scale_desc: TensorHandle, scale: Device,
                bias: Device, d_scale: Device, d_bias: Device, epsilon: f64, mean: Device,
                inverse_variance: Device, activation: NoActivation, workspace: Device,
                workspace_bytes: u64, reserve: Device, reserve_bytes: u64
            );
        }
    };
}
