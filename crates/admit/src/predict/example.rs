//! What the predictor is fitted on.

use crate::Kernel;

/// A kernel, and what a profiler found.
#[derive(Clone, Debug)]
pub struct Example {
    /// Kernels of one program are kept together.
    pub program: String,
    /// What the predictor may see.
    pub kernel: Kernel,
    /// Whether it lies on the compute side of the roofline.
    pub is_compute: Option<bool>,
    /// Its arithmetic intensity over the roofline's ridge, where that was measured.
    pub pressure: Option<f64>,
    /// Whether it stays far from both peaks.
    pub is_latency: Option<bool>,
}
