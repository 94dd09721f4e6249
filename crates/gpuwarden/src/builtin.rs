//! Recordings from the corpus that are built into the binary.
//! `recordings/` holds links to them, which `cargo package` replaces by their files.

macro_rules! recordings {
    ($($name:literal),*) => {
        &[$((concat!($name, ".parquet"), include_bytes!(concat!("../recordings/", $name, ".parquet")))),*]
    };
}

/// Each with its file name. `demo` takes the first apart.
pub(crate) const RECORDINGS: &[(&str, &[u8])] = recordings!(
    "vit_large_train",
    "whisper_transcribe",
    "t5_base_forward",
    "nbody_fp64",
    "sha256d",
    "gemm_burn_bf16",
    "idle_empty"
);
