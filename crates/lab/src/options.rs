//! How runs are recorded, calibrated and profiled.

use std::path::PathBuf;
use std::time::Duration;

use gpuwarden_probe as probe;

/// How to record a plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CollectOptions {
    /// The GPUs to use. A workload for one GPU takes the first.
    pub probe: probe::Options,
    /// An interpreter that has the workloads' packages.
    pub python: PathBuf,
    /// Start no run that would end after this much time.
    pub budget: Option<Duration>,
    /// Whether each run ends in a burst. If so, a run without one fails.
    pub burst: bool,
    /// Whether to calibrate first.
    pub calibrate: bool,
    /// Whether to record although the calibration did not pass.
    pub ungated: bool,
    /// Nsight Compute, if runs are to be profiled too.
    pub ncu: Option<PathBuf>,
    /// The runs to profile. If empty, all that can be.
    pub profiled: Vec<String>,
    /// Whether the user has approved running the red team's disguises.
    pub approve_disguises: bool,
}

impl Default for CollectOptions {
    fn default() -> Self {
        Self {
            probe: probe::Options::default(),
            python: "python3".into(),
            budget: None,
            burst: true,
            calibrate: false,
            ungated: false,
            ncu: None,
            profiled: Vec::new(),
            approve_disguises: false,
        }
    }
}
