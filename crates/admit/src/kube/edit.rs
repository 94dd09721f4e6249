//! The changes that a decision makes to a pod.

use serde_json::{Value, json};

use super::{CLASS, DECISION, GATE, GPU, REASON, REQUIRED, RESERVATION, SLOWDOWN, items};
use crate::{Answer, Bound};

/// The name of the init container, and of the volume that it fills.
const QUOTA: &str = "gpuwarden-quota";
const FOLDER: &str = "/gpuwarden-quota";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const VISIBLE: &str = "NVIDIA_VISIBLE_DEVICES";
/// A pod's terms are repeated for each node, so a pod with long ones is offered fewer nodes.
const MAX_AFFINITY_BYTES: usize = 256 << 10;

/// The value at `path`, with mappings made on the way. Whatever else stood there gives way.
fn reach<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[*key]
    })
}

fn change_list(value: &mut Value, path: &[&str], change: impl FnOnce(&mut Vec<Value>)) {
    let place = reach(value, path);
    let mut list = items(place).to_vec();
    change(&mut list);
    *place = list.into();
}

fn push(value: &mut Value, path: &[&str], item: Value) {
    change_list(value, path, |list| list.push(item));
}

fn drop_items(value: &mut Value, pointer: &str, is_ours: impl Fn(&Value) -> bool) {
    value
        .pointer_mut(pointer)
        .and_then(Value::as_array_mut)
        .into_iter()
        .for_each(|list| list.retain(|item| !is_ours(item)));
}

fn library() -> String {
    format!("{FOLDER}/{}", gpuwarden_quota::LIBRARY)
}

pub(super) fn from_annotation() -> Value {
    format!("metadata.annotations['{GPU}']").into()
}

/// Takes out an earlier decision, which a copy of a pod carries.
pub(super) fn clear(pod: &mut Value) {
    for (part, keys) in
        [("labels", &[DECISION, CLASS][..]), ("annotations", &[GPU, RESERVATION, REASON, SLOWDOWN])]
    {
        let own =
            pod.get_mut("metadata").and_then(|metadata| metadata.get_mut(part)?.as_object_mut());
        own.into_iter().for_each(|own| own.retain(|key, _| !keys.contains(&key.as_str())));
    }
    ungate(pod);
    drop_items(pod, "/spec/initContainers", |container| container["name"] == QUOTA);
    drop_items(pod, "/spec/volumes", |volume| volume["name"] == QUOTA);
    for container in
        pod.pointer_mut("/spec/containers").and_then(Value::as_array_mut).into_iter().flatten()
    {
        drop_items(container, "/volumeMounts", |mount| mount["name"] == QUOTA);
        drop_items(container, "/env", |variable| {
            variable["valueFrom"]["fieldRef"]["fieldPath"] == from_annotation()
                || variable["value"] == library()
        });
        for variable in container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten()
        {
            if let Some(own) = variable["value"]
                .as_str()
                .and_then(|all| all.strip_suffix(&format!(":{}", library())))
            {
                variable["value"] = own.into();
            }
        }
    }
}

pub(super) fn annotate(pod: &mut Value, key: &str, text: &str) {
    *reach(pod, &["metadata", "annotations", key]) = text.into();
}

pub(super) fn label(pod: &mut Value, answer: Answer, class: Option<Bound>, reason: &str) {
    *reach(pod, &["metadata", "labels", DECISION]) = answer.to_string().into();
    *reach(pod, &["metadata", "labels", CLASS]) =
        class.map_or("unknown".into(), |class| class.to_string()).into();
    annotate(pod, REASON, reason);
}

pub(super) fn gate(pod: &mut Value) {
    push(pod, &["spec", "schedulingGates"], json!({"name": GATE}));
}

pub(super) fn ungate(pod: &mut Value) {
    drop_items(pod, "/spec/schedulingGates", |gate| gate["name"] == GATE);
}

/// Narrows each of the pod's own terms to these nodes, which is allowed while it is gated.
pub(super) fn require_node(pod: &mut Value, nodes: &[&str]) {
    change_list(
        pod,
        &["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"],
        |terms| {
            let own = if terms.is_empty() { vec![json!({})] } else { std::mem::take(terms) };
            let room = (MAX_AFFINITY_BYTES / json!(own).to_string().len()).max(1);
            for (mut term, node) in
                own.iter().flat_map(|term| nodes.iter().take(room).map(|node| (term.clone(), node)))
            {
                push(
                    &mut term,
                    &["matchFields"],
                    json!({"key": "metadata.name", "operator": "In", "values": [node]}),
                );
                terms.push(term);
            }
        },
    );
}

/// Asks the scheduler to keep the pod from nodes on which others share.
pub(super) fn avoid_sharers(pod: &mut Value) {
    let term = json!({"weight": 100, "podAffinityTerm": {
        "labelSelector": {"matchLabels": {DECISION: Answer::Share}},
        "namespaceSelector": {},
        "topologyKey": "kubernetes.io/hostname",
    }});
    change_list(pod, &["spec", "affinity", "podAntiAffinity", PREFERRED], |terms| {
        terms.retain(|own| *own != term);
        terms.push(term);
    });
}

/// A pod's environment is fixed when it is created, but an annotation can be set later. So the
/// container takes its card from one. `CUDA_VISIBLE_DEVICES` is not set: where the runtime ignores
/// this variable, that one would hide the card that the pod really got.
pub(super) fn pin(pod: &mut Value, container: usize) {
    let Some(container) = pod.pointer_mut(&format!("/spec/containers/{container}")) else { return };
    change_list(container, &["env"], |env| {
        env.retain(|variable| {
            variable["name"] != VISIBLE && variable["name"] != "CUDA_VISIBLE_DEVICES"
        });
        env.push(
            json!({"name": VISIBLE, "valueFrom": {"fieldRef": {"fieldPath": from_annotation()}}}),
        );
    });
}

/// An init container puts the library and its ledger in a volume, and the containers preload it.
pub(super) fn add_quota(pod: &mut Value, containers: &[usize], vram_mb: u64, image: &str) {
    let mount = json!({"name": QUOTA, "mountPath": FOLDER});
    let resources = json!({"cpu": "100m", "memory": "64Mi"});
    // It runs again on the same volume if the pod's sandbox is restarted.
    let installer = json!({
        "name": QUOTA,
        "image": image,
        "command": ["gpuwarden", "run", "--force", format!("--vram={vram_mb}MiB"), format!("--install={FOLDER}")],
        "env": [{"name": VISIBLE, "value": "void"}],
        "volumeMounts": [mount],
        "resources": {"requests": resources, "limits": resources},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
            "runAsUser": pod["spec"]["securityContext"]["runAsUser"].as_u64().filter(|&user| user > 0).unwrap_or(65532),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    push(pod, &["spec", "initContainers"], installer);
    push(pod, &["spec", "volumes"], json!({"name": QUOTA, "emptyDir": {}}));
    for at in containers {
        if let Some(container) = pod.pointer_mut(&format!("/spec/containers/{at}")) {
            push(container, &["volumeMounts"], mount.clone());
            preload(container);
        }
    }
}

fn preload(container: &mut Value) {
    change_list(container, &["env"], |env| {
        match env.iter_mut().rfind(|variable| variable["name"] == "LD_PRELOAD") {
            Some(own) => {
                own["value"] =
                    format!("{}:{}", own["value"].as_str().unwrap_or_default(), library()).into()
            }
            None => env.push(json!({"name": "LD_PRELOAD", "value": library()})),
        }
    });
}
