//! Which nodes a pod may run on, and how they share their cards.

use serde_json::Value;

use super::pod::Pod;
use super::{REQUIRED, count, items};
use crate::Mode;

/// Set by NVIDIA's feature discovery.
const STRATEGY: &str = "nvidia.com/gpu.sharing-strategy";
/// Set by the GPU Operator.
const UPGRADE: &str = "nvidia.com/gpu-driver-upgrade-state";
const PLUGIN: &str = "nvidia.com/gpu.deploy.device-plugin";
const MIG_CHANGE: &str = "nvidia.com/mig.config.state";

#[derive(Clone, Copy)]
pub(super) struct Node<'a>(pub(super) &'a Value);

impl<'a> Node<'a> {
    pub(super) fn name(self) -> &'a str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// How many of a resource the device plugin offers.
    pub(super) fn offers(self, resource: &str) -> u32 {
        count(&self.0["status"]["allocatable"][resource]).unwrap_or(0)
    }

    /// How its label says that it shares.
    pub(super) fn strategy(self) -> Option<Mode> {
        self.0["metadata"]["labels"][STRATEGY].as_str()?.parse().ok()
    }

    /// Nothing, where the plugin hands out whole cards. Without a label, its offering more GPUs
    /// than there are cards shows that it shares them.
    pub(super) fn mode(self, resource: &str, cards: usize) -> Option<Mode> {
        match self.0["metadata"]["labels"][STRATEGY].as_str() {
            Some(_) => self.strategy(),
            None => {
                (cards > 0 && self.offers(resource) as usize > cards).then_some(Mode::TimeSlicing)
            }
        }
    }

    /// Whether the GPU Operator is taking its cards away. They may be offered for a while yet. A node
    /// that only waits for its turn to be upgraded still works.
    pub(super) fn is_in_maintenance(self) -> bool {
        let label = |key: &str| self.0["metadata"]["labels"][key].as_str().unwrap_or_default();
        !matches!(label(UPGRADE), "" | "upgrade-required" | "upgrade-done")
            || label(PLUGIN).contains("paused-for-")
            || matches!(label(MIG_CHANGE), "pending" | "rebooting")
    }

    /// Whether the scheduler would put the pod here, going by readiness, selectors and taints.
    pub(super) fn takes(self, pod: Pod) -> bool {
        let (spec, labels) = (&pod.0["spec"], &self.0["metadata"]["labels"]);
        let is_ready = items(&self.0["status"]["conditions"])
            .iter()
            .any(|c| c["type"] == "Ready" && c["status"] == "True");
        let terms = items(&spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
        let is_borne = |taint: &Value| {
            taint["effect"] == "PreferNoSchedule"
                || items(&spec["tolerations"]).iter().any(|t| tolerates(t, taint))
        };
        is_ready
            && self.0["spec"]["unschedulable"] != true
            && spec["nodeSelector"]
                .as_object()
                .into_iter()
                .flatten()
                .all(|(key, value)| labels[key] == *value)
            && (terms.is_empty() || terms.iter().any(|term| self.matches(term)))
            && items(&self.0["spec"]["taints"]).iter().all(is_borne)
    }

    fn matches(self, term: &Value) -> bool {
        let (expressions, fields) = (items(&term["matchExpressions"]), items(&term["matchFields"]));
        let label = |rule: &Value| self.0["metadata"]["labels"][rule["key"].as_str()?].as_str();
        expressions.len() + fields.len() > 0
            && expressions.iter().all(|rule| holds(rule, label(rule)))
            && fields.iter().all(|rule| holds(rule, Some(self.name())))
    }
}

fn holds(rule: &Value, value: Option<&str>) -> bool {
    let is_listed =
        value.is_some_and(|value| items(&rule["values"]).iter().any(|own| own == value));
    let [own, limit] = [value, rule["values"][0].as_str()].map(|text| text?.parse::<i64>().ok());
    match rule["operator"].as_str() {
        Some("In") => is_listed,
        Some("NotIn") => !is_listed,
        Some("Exists") => value.is_some(),
        Some("DoesNotExist") => value.is_none(),
        Some("Gt") => limit.is_some() && own > limit,
        Some("Lt") => own.is_some() && own < limit,
        _ => false,
    }
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let pair = |key: &str| [toleration, taint].map(|side| side[key].as_str().unwrap_or_default());
    let covers = |key| matches!(pair(key), [own, theirs] if own.is_empty() || own == theirs);
    covers("key")
        && covers("effect")
        && (toleration["operator"] == "Exists" || pair("value")[0] == pair("value")[1])
}
