//! What the handlers and the controller both use: the cluster, and the operator's log.

use std::sync::{Mutex, MutexGuard, PoisonError};

use gpuwarden_admit::kube::Cluster;
use serde_json::Value;

pub(crate) struct Shared {
    /// One lock makes each decision and its reservation a single step.
    pub(crate) cluster: Mutex<Cluster>,
    pub(crate) log: fn(&str),
}

impl Shared {
    pub(crate) fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn name_of(pod: &Value) -> String {
    let text = |key: &str| pod["metadata"][key].as_str();
    format!(
        "{}/{}",
        text("namespace").unwrap_or_default(),
        text("name").or(text("generateName")).unwrap_or_default()
    )
}
