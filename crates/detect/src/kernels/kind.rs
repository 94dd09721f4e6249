//! What kind of kernel a launch is, by its name and its counts.

use gpuwarden_trace::Kernel;
use gpuwarden_trace::Metric::TensorOps;

/// Parts of the names that cuBLAS, CUTLASS, cuDNN and Triton give to GEMMs.
const GEMM_WORDS: [&str; 6] = ["gemm", "gemv", "nvjet", "xmma", "matmul", "triton_mm"];
const ATTENTION_WORDS: [&str; 5] = ["fmha", "flash", "attention", "attn", "sdpa"];

pub(super) fn identity(kernel: &Kernel) -> (&str, &str) {
    (&kernel.name, &kernel.launch)
}

pub(super) fn is_attention(kernel: &Kernel) -> bool {
    is_called(kernel, &ATTENTION_WORDS)
}

/// A GEMM other than fused attention.
pub(super) fn is_gemm(kernel: &Kernel) -> bool {
    let uses_tensor_cores = kernel.get(TensorOps).is_some_and(|ops| ops > 0.0);
    (uses_tensor_cores || is_called(kernel, &GEMM_WORDS)) && !is_attention(kernel)
}

/// An elementwise kernel's template arguments can name anything.
fn is_called(kernel: &Kernel, words: &[&str]) -> bool {
    let name = kernel.name.to_ascii_lowercase();
    !name.contains("elementwise") && words.iter().any(|word| name.contains(word))
}
