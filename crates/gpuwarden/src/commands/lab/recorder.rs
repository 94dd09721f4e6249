//! What the commands that run workloads share.

use std::path::PathBuf;

use gpuwarden_lab::CollectOptions;

use crate::flags::GpuFlags;

/// What a calibration and the collection that it gates must agree on.
#[derive(clap::Args)]
pub(super) struct RecorderArgs {
    /// The corpus folder that holds plan.json
    pub(super) corpus: PathBuf,
    /// A Python that has PyTorch, torchvision, transformers, JAX, Optax and CuPy
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
    /// Report as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    gpu: GpuFlags,
}

impl RecorderArgs {
    pub(super) fn options(&self) -> CollectOptions {
        let mut options = CollectOptions::default();
        options.probe = self.gpu.options();
        options.python.clone_from(&self.python);
        options.burst = !self.gpu.no_burst;
        options
    }
}

/// Below a traceback's title and indented frames is its cause. The ledger has it all.
pub(super) fn cause(reason: &str) -> &str {
    let is_cause = |line: &&str| !line.starts_with(' ') && !line.starts_with("Traceback");
    reason.lines().find(is_cause).unwrap_or(reason)
}
