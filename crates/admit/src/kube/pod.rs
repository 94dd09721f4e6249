//! What a pod asks for, and what it was given.

use serde_json::{Value, json};

use super::{DECISION, GATE, GPU, JOB, REQUIRED, RESERVATION, VRAM, count, edit, items};
use crate::{Error, Job, document};

const WHOLE: &str = "nvidia.com/gpu";
/// The same, where the device plugin renames what it shares.
const SHARED: &str = "nvidia.com/gpu.shared";
const MIG: &str = "nvidia.com/mig-";
/// Each is put to the predictor at every look at the cluster.
const MAX_KERNELS: usize = 1000;

#[derive(Clone, Copy)]
pub(super) struct Pod<'a>(pub(super) &'a Value);

/// One container's request for GPUs.
pub(super) struct Request<'a> {
    pub(super) list: &'static str,
    pub(super) at: usize,
    pub(super) resource: &'a str,
    pub(super) count: u32,
}

impl<'a> Pod<'a> {
    pub(super) fn annotation(self, key: &str) -> Option<&'a str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    pub(super) fn decision(self) -> Option<&'a str> {
        self.0["metadata"]["labels"][DECISION].as_str()
    }

    pub(super) fn is_gated(self) -> bool {
        items(&self.0["spec"]["schedulingGates"]).iter().any(|gate| gate["name"] == GATE)
    }

    /// Whether it takes its card from the annotation that the webhook writes.
    pub(super) fn is_pinned(self) -> bool {
        let mut env = items(&self.0["spec"]["containers"]).iter().flat_map(|c| items(&c["env"]));
        env.any(|variable| {
            variable["valueFrom"]["fieldRef"]["fieldPath"] == edit::from_annotation()
        })
    }

    /// What the pods of a recurring job have in common: the namespace, and the description's name or
    /// else the pod's without what its controller added. A CronJob and an indexed Job add numbers.
    pub(super) fn recurring_name(self, described: Option<&str>) -> String {
        let text = |key: &str| self.0["metadata"][key].as_str();
        let stem = text("generateName").map(|prefix| {
            let mut parts = Vec::from_iter(prefix.split('-'));
            while parts.len() > 1
                && parts.pop_if(|part| part.bytes().all(|b| b.is_ascii_digit())).is_some()
            {
            }
            parts.join("-")
        });
        let name = described.or(stem.as_deref()).or(text("name"));
        format!("{}/{}", text("namespace").unwrap_or_default(), name.unwrap_or_default())
    }

    /// The containers that get a device through Dynamic Resource Allocation, in a pod that is
    /// described to gpuwarden. A claim does not say what it is for, so nothing else shows a GPU.
    pub(super) fn claimants(self) -> Vec<usize> {
        let is_described =
            [VRAM, JOB].iter().any(|key| !self.0["metadata"]["annotations"][key].is_null());
        let all = items(&self.0["spec"]["containers"]);
        (0..all.len())
            .filter(|&at| is_described && !items(&all[at]["resources"]["claims"]).is_empty())
            .collect()
    }

    /// Whether a container's `LD_PRELOAD` is out of sight, so that nothing can be added to it.
    pub(super) fn hides_preload(self, container: usize) -> bool {
        let mut env = items(&self.0["spec"]["containers"][container]["env"]).iter();
        env.any(|variable| variable["name"] == "LD_PRELOAD" && variable.get("valueFrom").is_some())
    }

    pub(super) fn wants_gpu(self) -> bool {
        self.gpu_count() > 0 || !self.claimants().is_empty()
    }

    pub(super) fn requests(self) -> Vec<Request<'a>> {
        let mut all = Vec::new();
        for list in ["containers", "initContainers"] {
            for (at, container) in items(&self.0["spec"][list]).iter().enumerate() {
                let limits = container["resources"]["limits"].as_object().into_iter().flatten();
                for (resource, quantity) in limits {
                    let is_gpu =
                        [WHOLE, SHARED].contains(&resource.as_str()) || resource.starts_with(MIG);
                    let count = count(quantity).unwrap_or(1);
                    all.extend((is_gpu && count > 0).then_some(Request {
                        list,
                        at,
                        resource,
                        count,
                    }));
                }
            }
        }
        all
    }

    pub(super) fn gpu_count(self) -> u32 {
        self.requests().iter().map(|request| request.count).fold(0, u32::saturating_add)
    }

    /// Its one request, or why the choice of a card is left to Kubernetes.
    pub(super) fn sole_request(self) -> Result<Request<'a>, &'static str> {
        let spec = &self.0["spec"];
        if !items(&spec["resourceClaims"]).is_empty() {
            return Err(
                "Its resource claims decide where it runs, which only the scheduler can weigh.",
            );
        }
        let request = match <[Request; 1]>::try_from(self.requests()) {
            Ok([request]) if request.resource.starts_with(MIG) => {
                return Err("A MIG instance is the pod's own.");
            }
            Ok([request]) if request.count == 1 && request.list == "containers" => request,
            _ => return Err("Only a pod in which one container asks for one GPU can share."),
        };
        let has_rule = |kind: &str| !items(&spec["affinity"][kind][REQUIRED]).is_empty();
        let is_spread = items(&spec["topologySpreadConstraints"])
            .iter()
            .any(|c| c["whenUnsatisfiable"] == "DoNotSchedule");
        if spec["nodeName"].as_str().is_some_and(|name| !name.is_empty()) {
            Err("It names its node, so it bypasses scheduling.")
        } else if has_rule("podAffinity") || has_rule("podAntiAffinity") || is_spread {
            Err("Its node depends on where other pods are, which only the scheduler can weigh.")
        } else if self.hides_preload(request.at) {
            Err("Its LD_PRELOAD comes from elsewhere, so the quota cannot be added.")
        } else {
            Ok(request)
        }
    }

    pub(super) fn job(self) -> Result<Job, Error> {
        let about = |key: &'static str| {
            move |error: Error| Error::new(format!("annotation {key}: {error}"))
        };
        let [description, vram] = [JOB, VRAM].map(|key| &self.0["metadata"]["annotations"][key]);
        let description = match description {
            Value::Null => json!({}),
            Value::String(text) => document::mapping(text).map_err(about(JOB))?,
            _ => return Err(about(JOB)(Error::new("it must be text: put | after the colon"))),
        };
        let mut job = Job::from_value(description).map_err(about(JOB))?;
        if job.kernels.len() > MAX_KERNELS {
            return Err(about(JOB)(Error::new(format!("give at most {MAX_KERNELS} kernels"))));
        }
        if !vram.is_null() {
            job.vram = Some(
                serde_json::from_value(vram.clone()).map_err(Error::new).map_err(about(VRAM))?,
            );
        }
        job.gpus = Some(self.gpu_count()).filter(|&count| count > 0);
        Ok(job)
    }
}

/// Reads an object from the API server, unless it is too large to work on.
pub fn parse_pod(json: &str) -> Result<Value, Error> {
    let about = |error| Error::new(format!("gpuwarden cannot read this pod: {error}"));
    document::json(json).map_err(about)?.ok_or_else(|| about(Error::new("it is not JSON")))
}

impl Job {
    /// Reads a description, a Pod or an object with a Pod template, in YAML or JSON.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let value = document::mapping(&document::text(bytes))?;
        if value.get("kind").is_some() { job_in(&value) } else { Self::from_value(value) }
    }
}

/// The job of a Pod, or of the template in a Job, Deployment, CronJob or the like.
fn job_in(object: &Value) -> Result<Job, Error> {
    let places = ["", "/spec/template", "/spec/jobTemplate/spec/template"];
    let pod = places
        .iter()
        .filter_map(|place| object.pointer(place))
        .find(|pod| pod["spec"]["containers"].is_array());
    match pod.map(Pod) {
        None => Err(Error::new(format!("this {} holds no pod", object["kind"]))),
        Some(pod) if !pod.wants_gpu() => Err(Error::new(format!(
            "this pod asks for no GPU: no container has a limit of {WHOLE}"
        ))),
        Some(pod) => pod.job(),
    }
}

/// Refuses a description that cannot be read, and a change to what a pod was admitted with.
/// `old` is null for a new pod.
pub fn validate(old: &Value, new: &Value) -> Result<(), Error> {
    let (old, new) = (Pod(old), Pod(new));
    if old.0.is_null() {
        return if new.wants_gpu() { new.job().map(drop) } else { Ok(()) };
    }
    if old.decision().is_none() || !old.wants_gpu() {
        return Ok(());
    }
    let is_lifted = old.is_gated() && !new.is_gated();
    if is_lifted && new.annotation(GPU).is_none() {
        return Err(Error::new(format!(
            "no GPU has room for this pod yet. The webhook lifts {GATE} when one does"
        )));
    }
    let is_changed =
        |key: &&str| old.annotation(key) != new.annotation(key) && !(is_lifted && *key == GPU);
    let relabelled = (old.decision() != new.decision() && !is_lifted).then_some(DECISION);
    match [VRAM, JOB, GPU, RESERVATION].into_iter().find(is_changed).or(relabelled) {
        Some(key) => Err(Error::new(format!(
            "{key} is part of this pod's reservation, and cannot change. Create the pod anew"
        ))),
        None => Ok(()),
    }
}
