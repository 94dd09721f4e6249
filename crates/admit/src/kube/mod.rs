//! Admission for Kubernetes pods, with no I/O: objects go in as JSON, and come out changed.
//!
//! Only the fields that matter are read, and by their keys. A typed pod would drop the fields of a
//! newer Kubernetes from a patch, and would refuse a manifest for a fault in a field that is not ours.
//! [`Cluster`] holds the state and decides. `pod`, `node` and `agent` read its three kinds of
//! input, and `edit` writes a decision into a pod. `claim` works out which card each pod has or may
//! get.

mod agent;
mod claim;
mod cluster;
mod edit;
mod node;
mod pod;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::agent::AgentGpuStatus;
pub use self::cluster::{Cluster, Snapshot};
pub use self::pod::{parse_pod, validate};

/// The label on every pod that was decided on.
pub const DECISION: &str = "gpuwarden/decision";
const CLASS: &str = "gpuwarden/class";
/// The annotations that a pod's author writes.
const VRAM: &str = "gpuwarden/vram";
const JOB: &str = "gpuwarden/job";
/// The annotations that the webhook writes.
const GPU: &str = "gpuwarden/gpu";
const RESERVATION: &str = "gpuwarden/reservation";
const REASON: &str = "gpuwarden/reason";
const SLOWDOWN: &str = "gpuwarden/expected-slowdown-pct";
const GATE: &str = "gpuwarden/wait";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// A list that is absent is empty.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A quantity that counts devices.
fn count(quantity: &Value) -> Option<u32> {
    quantity.as_u64().map_or_else(|| quantity.as_str()?.parse().ok(), |n| n.try_into().ok())
}
