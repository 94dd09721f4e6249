//! What a caller can choose about live GPUs.

use std::path::PathBuf;
use std::time::Duration;

/// How to reach this machine's GPUs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The time between samples of the basic and profiling tiers.
    pub interval: Duration,
    /// Indices or UUIDs to read; all of them if empty.
    pub gpus: Vec<String>,
    /// Whether to read the profiling tier.
    pub gpm: bool,
    /// The NVML library, in place of the driver's.
    pub nvml: Option<PathBuf>,
    /// The CUPTI library or its folder, in place of a search.
    pub cupti: Option<PathBuf>,
    /// The DCGM host engine whose profiling is paused during each burst.
    pub pause_dcgm: Option<String>,
    /// Where `proc` and `etc` lie.
    pub root: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            interval: Duration::from_millis(100),
            gpus: Vec::new(),
            gpm: true,
            nvml: None,
            cupti: None,
            pause_dcgm: None,
            root: "/".into(),
        }
    }
}
