//! What a job will ask of a GPU.

use serde::{Deserialize, Serialize};

use crate::Bound;

/// Reserved beside each quota, for the contexts and modules that a quota cannot refuse.
const CONTEXT_MB: u64 = 1024;

/// What a job will ask of a GPU. Whatever is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Demand {
    /// The job's name.
    pub name: Option<String>,
    /// Its quota.
    pub vram_mb: Option<u64>,
    /// How many GPUs, if it said.
    pub gpus: Option<u32>,
    /// Whether it asked for a GPU of its own.
    pub exclusive: bool,
    /// What bounds it.
    pub class: Option<Bound>,
    /// The share of time in which it has a kernel running, when alone.
    pub busy_pct: Option<f64>,
    /// Floating-point operations for each byte, as stated or as read from PTX.
    pub arithmetic_intensity: Option<f64>,
    /// Whether it uses tensor cores, likewise.
    pub tensor_ops: Option<bool>,
    /// Where all this comes from, in sentences.
    #[serde(skip)]
    pub reasons: Vec<String>,
    /// Whether its busy share is that of a recording.
    #[serde(skip)]
    pub(crate) is_recorded: bool,
}

impl Demand {
    /// A job that does not say is taken to be busy all the time.
    pub(crate) fn busy(&self) -> f64 {
        self.busy_pct.map_or(1.0, |pct| (pct / 100.0).clamp(0.0, 1.0))
    }

    pub(crate) fn reserved_mb(&self) -> Option<u64> {
        self.vram_mb.map(|mb| mb.saturating_add(CONTEXT_MB))
    }

    /// Why it may share with nothing.
    pub(crate) fn exclusive_reason(&self) -> Option<&'static str> {
        match self {
            Self { exclusive: true, .. } => Some("It asks for a GPU of its own."),
            Self { gpus: Some(2..), .. } => Some("A job on several GPUs shares none of them."),
            Self { vram_mb: None, .. } => {
                Some("Its memory is unknown, so it cannot share. Give `vram`.")
            }
            _ => None,
        }
    }
}
