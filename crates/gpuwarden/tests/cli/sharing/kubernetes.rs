//! `webhook`, called by a real API server through the shipped manifests. `.ci/sharing` runs it.

use std::path::Path;
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::control_plane::{ControlPlane, free_port, serve_as_agent};
use crate::support::{Machine, Running, assert_contains, wait_until};

const AGENT: &str = include_str!("../../../../admit/tests/fixtures/agent-v1.json");

struct Cluster {
    plane: ControlPlane,
    flags: String,
}

impl Cluster {
    /// Two nodes that share by time slicing. Only `node1` has an agent.
    fn start() -> Self {
        let (plane, port) = (ControlPlane::start(), free_port());
        let machine = &plane.machine;
        let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/webhook");
        for name in ["certificate", "images", "kustomization", "registration", "server"] {
            let name = format!("{name}.yaml");
            machine.write(&format!("deploy/{name}"), std::fs::read(shipped.join(&name)).unwrap());
        }
        assert_contains(&plane.kubectl("kustomize deploy").exited(1).stderr, "token.env");
        machine.write("deploy/token.env", "token=0a1b\n");
        let whole = plane.kubectl("kustomize deploy").succeeded().stdout;
        assert_eq!(whole.matches("image: gpuwarden:0.1.0").count(), 2, "{whole}");
        let parts =
            whole.split("---\n").filter(|part| !part.starts_with("apiVersion: cert-manager"));
        machine.write("all.yaml", Vec::from_iter(parts).join("---\n"));
        plane.kubectl("apply -f all.yaml").succeeded();
        let secret = &plane.object("-n gpuwarden get secrets")["items"][0];
        let token = BASE64_STANDARD.decode(secret["data"]["token"].as_str().unwrap());
        machine.write("caller-token", token.unwrap());
        for kind in ["mutating", "validating"] {
            let registered = plane.object(&format!("get {kind}webhookconfiguration gpuwarden"));
            let path =
                registered["webhooks"][0]["clientConfig"]["service"]["path"].as_str().unwrap();
            let client = json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": BASE64_STANDARD.encode(machine.read("tls.crt"))});
            let patch =
                json!([{"op": "replace", "path": "/webhooks/0/clientConfig", "value": client}]);
            plane
                .kubectl(&format!(
                    "patch {kind}webhookconfiguration gpuwarden --type=json -p {patch}"
                ))
                .succeeded();
        }
        plane.kubectl("create namespace ml").succeeded();
        plane
            .kubectl("label namespace ml pod-security.kubernetes.io/enforce=restricted")
            .succeeded();
        for name in ["node0", "node1"] {
            let room = json!({"nvidia.com/gpu": "8", "cpu": "16", "memory": "64Gi", "pods": "50"});
            let node = json!({
                "apiVersion": "v1", "kind": "Node",
                "metadata": {"name": name, "labels": {"nvidia.com/gpu.sharing-strategy": "time-slicing"}},
                "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
            });
            machine.write("node.json", node.to_string());
            plane.kubectl("create -f node.json").succeeded();
        }
        machine.write(
            "account-token",
            plane.kubectl("-n gpuwarden create token gpuwarden-webhook").succeeded().stdout + "\n",
        );
        machine.write("agent-token", "secret\n");
        machine.write("agent.json", AGENT);
        let flags = format!(
            "webhook --listen 127.0.0.1:{port} --tls-cert tls.crt --tls-key tls.key --token-file caller-token --image gpuwarden:test --refresh 200ms \
             --agent {} --agent-token-file agent-token --kube-api {} --kube-token-file account-token --kube-ca-file tls.crt",
            serve_as_agent(machine.path("agent.json")),
            plane.url
        );
        Self { plane, flags }
    }

    fn webhook(&self) -> Running {
        let mut webhook = self.plane.machine.start(&self.flags);
        webhook.wait_for_message("Listening");
        webhook.wait_for_message("Reading 1 GPU");
        webhook
    }

    /// Writes a pod, and gives the arguments that create it.
    fn creation(&self, name: &str, vram: &str, gpus: u32) -> String {
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "annotations": {"gpuwarden/vram": vram, "gpuwarden/job": "{class: memory, busy_pct: 10}"}},
            "spec": {"containers": [{
                "name": "main", "image": "job", "resources": {"limits": {"nvidia.com/gpu": gpus}},
                "securityContext": {
                    "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
                    "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
                },
            }]},
        });
        self.plane.machine.write(&format!("{name}.json"), pod.to_string());
        format!("-n ml create -f {name}.json")
    }

    fn create(&self, name: &str, vram: &str) -> Value {
        self.plane.object(&self.creation(name, vram, 1))
    }

    fn when_scheduled(&self, name: &str) -> Value {
        let get = || self.plane.object(&format!("-n ml get pod {name}"));
        wait_until("the scheduler", || get()["spec"]["nodeName"].is_string());
        get()
    }
}

fn decision(pod: &Value) -> &str {
    pod["metadata"]["labels"]["gpuwarden/decision"].as_str().unwrap_or("none")
}

/// Does what the kubelet would: runs the init container's command, and a job with the pod's preload.
fn quota_in(pod: &Value) -> String {
    let machine = super::fake_driver::machine();
    let local = |text: &Value| {
        text.as_str().unwrap().replace("/gpuwarden-quota", machine.path("volume").to_str().unwrap())
    };
    let command = pod["spec"]["initContainers"][0]["command"].as_array().unwrap();
    machine.run(&Vec::from_iter(command[1..].iter().map(local)).join(" ")).succeeded();
    let env = pod["spec"]["containers"][0]["env"].as_array().unwrap();
    let preload = env.iter().find(|variable| variable["name"] == "LD_PRELOAD").unwrap();
    let mut job = std::process::Command::new(machine.path("job"));
    job.args(["bound", "gpu=0", "free?"]).env("LD_PRELOAD", local(&preload["value"]));
    Running::start(&mut job).finish().succeeded().stdout.trim().to_owned()
}

#[test]
#[ignore = "needs Kubernetes' servers: run .ci/sharing"]
fn a_real_api_server_admits_gates_and_lifts_pods() {
    let cluster = Cluster::start();
    let (plane, webhook) = (&cluster.plane, cluster.webhook());
    let dry_run = format!("{} --dry-run=server", cluster.creation("trial", "50Gi", 1));
    wait_until("the registration", || decision(&plane.object(&dry_run)) == "share");

    // Of three that arrive at once, one fits. The dry runs reserved nothing.
    let mut pods = thread::scope(|scope| {
        let cluster = &cluster;
        ["a", "b", "c"]
            .map(|name| scope.spawn(move || cluster.create(name, "50Gi")))
            .map(|one| one.join().unwrap())
    });
    pods.sort_by_key(|pod| decision(pod).to_owned());
    assert_eq!(pods.each_ref().map(decision), ["share", "wait", "wait"]);
    let [first, second, third] =
        pods.each_ref().map(|pod| pod["metadata"]["name"].as_str().unwrap());
    assert_eq!(cluster.when_scheduled(first)["spec"]["nodeName"], "node1");
    assert_eq!(pods[0]["metadata"]["labels"]["gpuwarden/class"], "memory");
    assert_eq!(pods[1]["spec"]["schedulingGates"], json!([{"name": "gpuwarden/wait"}]));
    assert_eq!(quota_in(&pods[0]), "51200");

    let plain = plane.object(&cluster.creation("plain", "lots", 0));
    assert_eq!((decision(&plain), &plain["spec"]["initContainers"]), ("none", &Value::Null));
    // A described pod with a resource claim is sent to the webhook too, and gets only its quota.
    let creation = format!("{} --dry-run=server", cluster.creation("claimant", "8Gi", 0));
    let mut claimant: Value = serde_json::from_str(&plane.machine.read("claimant.json")).unwrap();
    claimant["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": "one"}]);
    claimant["spec"]["containers"][0]["resources"] = json!({"claims": [{"name": "gpu"}]});
    plane.machine.write("claimant.json", claimant.to_string());
    let claimant = plane.object(&creation);
    assert_eq!((decision(&claimant), &claimant["spec"]["affinity"]), ("exclusive", &Value::Null));
    assert_eq!(quota_in(&claimant), "8192");
    for (change, fault) in [
        (cluster.creation("bad", "lots", 1), "annotation gpuwarden/vram: \"lots\" is not a size"),
        (format!("-n ml annotate --overwrite pod {first} gpuwarden/vram=1Gi"), "cannot change"),
        (
            format!(
                r#"-n ml patch pod {second} --type=merge -p {{"spec":{{"schedulingGates":[]}}}}"#
            ),
            "no GPU",
        ),
    ] {
        assert_contains(&plane.kubectl(&change).exited(1).stderr, fault);
    }
    plane.kubectl(&format!("-n ml label pod {first} team=vision")).succeeded();

    // With the webhook gone, nothing is blocked. A new one knows what the last had promised.
    webhook.end_with(Signal::TERM).succeeded();
    assert_eq!(decision(&plane.object(&dry_run)), "none");
    let mut webhook = cluster.webhook();
    wait_until("the new webhook", || decision(&plane.object(&dry_run)) != "none");
    assert_eq!(decision(&plane.object(&dry_run)), "wait");
    assert_eq!(decision(&cluster.create("small", "8Gi")), "share");

    plane.kubectl(&format!("-n ml delete pod {third} {first} --force")).succeeded();
    let lifted = cluster.when_scheduled(second);
    assert_eq!((decision(&lifted), &lifted["spec"]["nodeName"]), ("share", &json!("node1")));
    assert_eq!(lifted["metadata"]["annotations"]["gpuwarden/gpu"], "GPU-1");

    // A change to a node arrives by the watch.
    let small = format!("{} --dry-run=server", cluster.creation("trial", "1Gi", 1));
    for (verb, expected) in [("cordon", "exclusive"), ("uncordon", "share")] {
        plane.kubectl(&format!("{verb} node1")).succeeded();
        wait_until("the watch", || decision(&plane.object(&small)) == expected);
    }
    assert!(!webhook.said().contains("cannot read the cluster"), "{}", webhook.said());

    // A watch that cannot be resumed is reported, and recovers by itself.
    plane.kubectl("delete clusterrolebinding gpuwarden-webhook").succeeded();
    webhook.wait_for_message("cannot read the cluster: 403");
    let role = "--clusterrole=gpuwarden-webhook --serviceaccount=gpuwarden:gpuwarden-webhook";
    plane.kubectl(&format!("create clusterrolebinding gpuwarden-webhook {role}")).succeeded();

    std::fs::remove_file(plane.machine.path("agent.json")).unwrap();
    webhook.wait_for_message("No GPU on any node can be read");
    assert_eq!(decision(&cluster.create("blind", "1Gi")), "exclusive");
    cluster.when_scheduled("blind");
}

#[test]
fn a_webhook_that_cannot_start_says_why() {
    let machine = Machine::new();
    machine.write("junk", "junk");
    let run = |flags| machine.run(&format!("webhook --image x --tls-key junk {flags}"));
    run("--tls-cert absent").failed_with("absent: No such file");
    run("--tls-cert junk").failed_with("junk: not a certificate in PEM");
    run("--tls-cert junk --agent 127.0.0.1:9").failed_with("give http:// or https://");
}
