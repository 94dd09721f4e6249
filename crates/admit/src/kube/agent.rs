//! What an agent publishes at `/v1/gpus`.

use std::collections::BTreeMap;

use gpuwarden_trace::{Gpu, Sample, Signal};
use serde::Deserialize;
use serde_json::Value;

use crate::Error;

const SCHEMA: u32 = 1;
const OLDEST_SAMPLE_S: f64 = 15.0;

/// One GPU, as its agent last saw it.
#[derive(Clone, Debug, Deserialize)]
pub struct AgentGpuStatus {
    #[serde(flatten)]
    pub(super) gpu: Gpu,
    up: bool,
    problem: Option<String>,
    sample_age_s: Option<f64>,
    #[serde(default)]
    pub(super) processes: Vec<Process>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Process {
    pub(super) name: Option<String>,
    pub(super) mem_used_mb: Option<u64>,
    pub(super) namespace: Option<String>,
    pub(super) pod: Option<String>,
}

impl AgentGpuStatus {
    /// The whole cards in an agent's answer, each with the agent's name as its host.
    pub fn all_in(answer: &Value) -> Result<Vec<Self>, Error> {
        if answer["schema"] != SCHEMA {
            return Err(Error::new(format!(
                "its answer has schema {}, and only {SCHEMA} is known",
                answer["schema"]
            )));
        }
        let mut all = Vec::<Self>::deserialize(&answer["gpus"]).map_err(Error::new)?;
        all.retain(|own| own.gpu.mig_instance.is_none());
        all.iter_mut().for_each(|own| own.gpu.host = answer["host"].as_str().map(str::to_owned));
        Ok(all)
    }

    pub(super) fn problem(&self) -> Option<String> {
        if !self.up {
            return Some(self.problem.clone().unwrap_or_else(|| "it cannot be read".into()));
        }
        let is_fresh = self.sample_age_s.is_some_and(|age_s| age_s <= OLDEST_SAMPLE_S);
        let faults =
            [(!is_fresh, "its readings are stale"), (self.gpu.uuid.is_none(), "it has no UUID")];
        faults.iter().find(|(is_so, _)| *is_so).map(|(_, fault)| (*fault).to_owned())
    }

    pub(super) fn sample(&self) -> Sample {
        let mut sample = Sample::new(0);
        let known = self
            .rest
            .iter()
            .filter_map(|(name, value)| Signal::from_name(name).zip(value.as_f64()));
        known.for_each(|(signal, value)| _ = sample.set(signal, value));
        sample
    }
}
