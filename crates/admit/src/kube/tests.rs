use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{AgentGpuStatus, Cluster, DECISION, GPU, REQUIRED, Snapshot, validate};
use crate::{Policy, Predictor};

const PROMISE: Duration = Duration::from_secs(10);

fn node(name: &str, strategy: &str, offers: u32) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"nvidia.com/gpu.sharing-strategy": strategy, "rack": "7"}},
        "spec": {},
        "status": {"allocatable": {"nvidia.com/gpu": offers.to_string()}, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn pod(vram: &str) -> Value {
    json!({
        "metadata": {"namespace": "ml", "name": vram, "annotations": {"gpuwarden/vram": vram, "gpuwarden/job": "{class: latency, busy_pct: 10}"}},
        "spec": {"containers": [{"name": "sidecar"}, {"name": "main", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]},
    })
}

/// A cluster that has just been looked at.
struct Fixture {
    cluster: Cluster,
    now: Instant,
    agent: Value,
    nodes: Vec<Value>,
    requests: u32,
}

impl Fixture {
    fn new() -> Self {
        let cluster =
            Cluster::new(Policy::default(), Predictor::shipped().unwrap(), "image".into(), PROMISE);
        let agent =
            serde_json::from_str(include_str!("../../tests/fixtures/agent-v1.json")).unwrap();
        let mut fixture = Self {
            cluster,
            now: Instant::now(),
            agent,
            nodes: vec![node("node1", "time-slicing", 4)],
            requests: 0,
        };
        fixture.list(&[]);
        fixture
    }

    fn list(&mut self, pods: &[&Value]) {
        let (nodes, gpus) = (self.nodes.clone(), AgentGpuStatus::all_in(&self.agent).unwrap());
        self.cluster.observe(
            Snapshot { nodes, gpus, pods: pods.iter().copied().cloned().collect() },
            self.now,
        );
    }

    fn admit(&mut self, pod: &Value) -> Value {
        self.requests += 1;
        self.cluster.admit(pod, &self.requests.to_string(), false, self.now).unwrap()
    }

    /// What a pod would be told, and on which card, with nothing reserved.
    fn ask(&mut self, pod: &Value) -> String {
        let metadata = &self.cluster.admit(pod, "dry", true, self.now).unwrap()["metadata"];
        let words = [&metadata["labels"][DECISION], &metadata["annotations"][GPU]];
        Vec::from_iter(words.into_iter().filter_map(Value::as_str)).join(" ")
    }
}

#[test]
fn a_promise_expires_unless_its_pod_appears() {
    let mut fixture = Fixture::new();
    fixture.admit(&pod("50G"));
    fixture.list(&[]);
    assert_eq!(fixture.ask(&pod("40G")), "wait");
    fixture.now += PROMISE;
    let mut stored = fixture.admit(&pod("50G"));
    fixture.list(&[&stored]);
    assert_eq!(fixture.ask(&pod("20G")), "share GPU-1", "the pod and its promise are one");
    fixture.now += PROMISE;
    assert_eq!(fixture.ask(&pod("40G")), "wait");
    stored["status"]["phase"] = "Succeeded".into();
    fixture.list(&[&stored]);
    assert_eq!(fixture.ask(&pod("40G")), "share GPU-1");
}

#[test]
fn gates_are_lifted_for_the_oldest_pods_that_fit() {
    let mut fixture = Fixture::new();
    let [first, mut late, mut early] = ["70G", "50G", "51G"].map(|vram| fixture.admit(&pod(vram)));
    late["metadata"]["creationTimestamp"] = "2026-01-02T00:00:00Z".into();
    early["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
    fixture.list(&[&first, &late, &early]);
    assert!(fixture.cluster.lift(fixture.now).is_empty());
    // Twice, as when the first try at storing the change fails.
    for _ in 0..2 {
        fixture.list(&[&late, &early]);
        let [lifted] = <[Value; 1]>::try_from(fixture.cluster.lift(fixture.now)).unwrap();
        assert_eq!(
            (&lifted["metadata"]["name"], &lifted["spec"]["schedulingGates"]),
            (&json!("51G"), &json!([]))
        );
        validate(&early, &lifted).unwrap();
    }
}

#[test]
fn without_good_state_nothing_is_shared() {
    for (key, value) in [("up", json!(false)), ("sample_age_s", json!(60)), ("uuid", Value::Null)] {
        let mut fixture = Fixture::new();
        fixture.agent["gpus"][0][key] = value;
        fixture.list(&[]);
        assert_eq!(fixture.ask(&pod("8G")), "exclusive", "{key}");
    }
    let mut fixture = Fixture::new();
    fixture.now += Duration::from_secs(31);
    assert_eq!(fixture.ask(&pod("8G")), "exclusive");
}

#[test]
fn a_pod_is_placed_only_where_the_scheduler_would_put_it() {
    let mut fixture = Fixture::new();
    let term = |operator, value| json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": operator, "values": [value]}]}]}}});
    for (key, value, expected) in [
        ("nodeSelector", json!({"rack": "7"}), "share GPU-1"),
        ("nodeSelector", json!({"rack": "8"}), "exclusive"),
        ("affinity", term("Gt", "6"), "share GPU-1"),
        ("affinity", term("NotIn", "7"), "exclusive"),
        ("affinity", json!({"podAntiAffinity": {REQUIRED: [{}]}}), "exclusive"),
        ("nodeName", json!("node1"), "exclusive"),
    ] {
        let mut choosy = pod("8G");
        choosy["spec"][key] = value;
        assert_eq!(fixture.ask(&choosy), expected, "{}", choosy["spec"]);
    }
    fixture.nodes[0]["spec"]["taints"] = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
    fixture.list(&[]);
    let mut tolerant = pod("8G");
    assert_eq!(fixture.ask(&tolerant), "exclusive");
    tolerant["spec"]["tolerations"] = json!([{"key": "nvidia.com/gpu", "operator": "Exists"}]);
    assert_eq!(fixture.ask(&tolerant), "share GPU-1");
}

#[test]
fn the_device_plugins_mode_is_respected() {
    let ask = |nodes: &[Value], earlier: &[&str], vram| {
        let mut fixture = Fixture::new();
        fixture.nodes = nodes.to_vec();
        fixture.list(&[]);
        earlier.iter().for_each(|vram| _ = fixture.admit(&pod(vram)));
        fixture.ask(&pod(vram))
    };
    assert_eq!(ask(&[node("node1", "none", 1)], &[], "8G"), "exclusive");
    assert_eq!(ask(&[node("node1", "mps", 4)], &[], "19G"), "share GPU-1");
    assert_eq!(ask(&[node("node1", "mps", 4)], &[], "20G"), "exclusive");
    assert_eq!(ask(&[node("node1", "time-slicing", 2)], &["1G", "2G"], "3G"), "wait");
    let mixed = [node("node1", "time-slicing", 4), node("node2", "none", 1)];
    assert_eq!(ask(&mixed, &["70G"], "50G"), "exclusive");
    assert_eq!(ask(&mixed, &["70G", "50G"], "50G"), "wait");
}

#[test]
fn nothing_joins_a_pod_that_the_plugin_placed() {
    let mut fixture = Fixture::new();
    let mut named = pod("8G");
    named["spec"]["nodeName"] = "node1".into();
    let named = fixture.admit(&named);
    fixture.list(&[&named]);
    assert_eq!(fixture.ask(&pod("1G")), "wait");
    fixture.agent["gpus"][0]["processes"] =
        json!([{"pid": 1, "namespace": "ml", "pod": "unlabelled"}]);
    fixture.list(&[]);
    assert_eq!(fixture.ask(&pod("1G")), "wait");
}

#[test]
fn a_copy_of_a_pod_is_decided_afresh_and_keeps_its_own_preload() {
    let mut fixture = Fixture::new();
    let mut own = pod("50G");
    own["spec"]["containers"][1]["env"] = json!([{"name": "LD_PRELOAD", "value": "own.so"}]);
    let first = fixture.admit(&own);
    let copy = fixture.admit(&first);
    assert_eq!(
        (&copy["metadata"]["labels"][DECISION], &copy["metadata"]["annotations"][GPU]),
        (&json!("wait"), &Value::Null)
    );
    for part in ["containers", "initContainers", "volumes"] {
        assert_eq!(copy["spec"][part], first["spec"][part]);
    }
    assert_eq!(copy["spec"]["containers"][0], json!({"name": "sidecar"}));
    assert_eq!(
        copy["spec"]["containers"][1]["env"][0]["value"],
        "own.so:/gpuwarden-quota/libgpuwarden-quota.so"
    );
}

impl Fixture {
    fn with_cards(count: usize) -> Self {
        let mut fixture = Self::new();
        let mut cards = vec![fixture.agent["gpus"][0].clone(); count];
        for (at, card) in cards.iter_mut().enumerate() {
            (card["index"], card["uuid"]) = (at.into(), format!("GPU-{}", at + 1).into());
        }
        (fixture.agent["gpus"], fixture.nodes) =
            (cards.into(), vec![node("node1", "time-slicing", 8)]);
        fixture.list(&[]);
        fixture
    }

    /// Has the agent show these pods' processes on a card, and how busy they keep it.
    fn show(&mut self, card: usize, pods: &[&Value], busy_pct: f64) {
        let process = |pod: &&Value| json!({"namespace": "ml", "pod": pod["metadata"]["name"]});
        self.agent["gpus"][card]["processes"] = pods.iter().map(process).collect();
        self.agent["gpus"][card]["gpu_utilization_pct"] = busy_pct.into();
    }

    /// Runs these pods on the first card, and then ends them.
    fn run(&mut self, pods: &[&Value], busy_pct: f64, minutes: u32) {
        self.show(0, pods, busy_pct);
        for _ in 0..=6 * minutes {
            self.now += Duration::from_secs(10);
            self.list(pods);
        }
        self.show(0, &[], 0.0);
        (0..3).for_each(|_| self.list(&[]));
    }

    /// A run of a CronJob that says it is 10% busy.
    fn start(&mut self, job: &str) -> Value {
        let mut own = pod("8G");
        own["metadata"]["generateName"] = format!("{job}-2881{}-", self.requests).into();
        own["metadata"]["name"] = format!("{job}-2881{}-x7k2p", self.requests).into();
        self.admit(&own)
    }
}

fn decision(pod: &Value) -> &str {
    pod["metadata"]["labels"][DECISION].as_str().unwrap()
}

fn variables(pod: &Value) -> Vec<&str> {
    let env = pod["spec"]["containers"][1]["env"].as_array().unwrap();
    env.iter().map(|variable| variable["name"].as_str().unwrap()).collect()
}

#[test]
fn a_pod_sees_whichever_card_the_plugin_gives_it_and_each_must_suit() {
    let mut fixture = Fixture::with_cards(2);
    let [first, second] = ["50G", "8G"].map(|vram| fixture.admit(&pod(vram)));
    assert_eq!(variables(&first), ["LD_PRELOAD"]);
    assert_eq!(second["metadata"]["annotations"][GPU], "GPU-1,GPU-2");
    assert_eq!(fixture.ask(&pod("1G")), "wait", "neither has shown its card");
    fixture.show(1, &[&first], 10.0);
    fixture.show(0, &[&second], 10.0);
    fixture.list(&[&first, &second]);
    assert_eq!(fixture.ask(&pod("20G")), "share GPU-1,GPU-2");
    assert_eq!(fixture.ask(&pod("40G")), "wait", "it could be given the fuller card");
    fixture.show(0, &[], 0.0);
    fixture.show(1, &[], 0.0);
    fixture.list(&[&first]);
    assert_eq!(fixture.ask(&pod("70G")), "share GPU-1", "a pod keeps its card between processes");
}

#[test]
fn a_pinned_pod_gets_one_card_and_is_counted_where_it_really_runs() {
    let mut fixture = Fixture::with_cards(2);
    fixture.cluster = fixture.cluster.pinning_cards(true);
    let first = fixture.admit(&pod("50G"));
    assert_eq!(variables(&first), ["NVIDIA_VISIBLE_DEVICES", "LD_PRELOAD"]);
    assert_eq!(
        [fixture.ask(&pod("20G")), fixture.ask(&pod("40G"))],
        ["share GPU-1", "share GPU-2"]
    );
    fixture.show(1, &[&first], 10.0);
    fixture.list(&[&first]);
    assert_eq!(fixture.ask(&pod("40G")), "share GPU-1");
}

#[test]
fn the_mps_server_is_no_job() {
    for (strategy, name, expected) in [
        ("mps", "nvidia-cuda-mps", "share GPU-1"),
        ("mps", "/usr/bin/nvidia-cuda-mps-server", "share GPU-1"),
        ("mps", "python", "wait"),
        ("time-slicing", "nvidia-cuda-mps", "wait"),
    ] {
        let mut fixture = Fixture::new();
        fixture.nodes = vec![node("node1", strategy, 4)];
        fixture.agent["gpus"][0]["processes"] =
            json!([{"name": name, "namespace": "gpu-operator", "pod": "mps-control-daemon-x"}]);
        fixture.list(&[]);
        assert_eq!(fixture.ask(&pod("8G")), expected, "{name} under {strategy}");
    }
}

#[test]
fn a_pod_waits_while_the_operator_takes_the_cards_away() {
    for (key, value, expected) in [
        ("nvidia.com/gpu-driver-upgrade-state", "pod-deletion-required", "wait"),
        ("nvidia.com/gpu-driver-upgrade-state", "upgrade-done", "share GPU-1"),
        ("nvidia.com/gpu.deploy.device-plugin", "paused-for-driver-upgrade", "wait"),
        ("nvidia.com/mig.config.state", "pending", "wait"),
        ("nvidia.com/mig.config.state", "success", "share GPU-1"),
    ] {
        let mut fixture = Fixture::new();
        fixture.nodes[0]["metadata"]["labels"][key] = value.into();
        fixture.list(&[]);
        assert_eq!(fixture.ask(&pod("8G")), expected, "{key}={value}");
    }
}

#[test]
fn a_pod_with_a_resource_claim_gets_its_quota_and_no_node() {
    let (mut fixture, mut own) = (Fixture::new(), pod("8G"));
    own["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": "one"}]);
    assert_eq!(fixture.ask(&own), "exclusive");
    own["spec"]["containers"][1]["resources"] = json!({"claims": [{"name": "gpu"}]});
    let stored = fixture.admit(&own);
    assert_eq!((decision(&stored), variables(&stored)), ("exclusive", vec!["LD_PRELOAD"]));
    assert_eq!(stored["spec"]["affinity"], Value::Null);
    own["metadata"]["annotations"] = json!({});
    assert_eq!(fixture.cluster.admit(&own, "undescribed", false, fixture.now), None);
}

#[test]
fn what_an_agent_saw_of_a_job_replaces_what_it_says() {
    for (seen_pct, expected) in [(90.0, "wait"), (12.0, "share"), (0.0, "share")] {
        let mut fixture = Fixture::new();
        let first = fixture.start("train");
        fixture.run(&[&first], seen_pct, 1);
        let again = fixture.start("train");
        let reason = again["metadata"]["annotations"]["gpuwarden/reason"].as_str().unwrap();
        assert_eq!(reason.contains("as it was seen alone before"), seen_pct > 0.0, "{reason}");
        let mut other = pod("1G");
        other["metadata"]["annotations"]["gpuwarden/job"] = "{busy_pct: 15}".into();
        assert_eq!(decision(&fixture.admit(&other)), expected, "{seen_pct}");
    }
}

#[test]
fn a_pair_that_broke_its_budget_is_not_repeated() {
    // Each is 20% busy alone, so 30% together means that they run a third slower.
    for (together_pct, minutes, expected) in
        [(30.0, 3, "wait"), (30.0, 2, "share"), (39.0, 3, "share")]
    {
        let mut fixture = Fixture::new();
        for job in ["train", "serve"] {
            let alone = fixture.start(job);
            fixture.run(&[&alone], 20.0, 1);
        }
        let [a, b] = ["train", "serve"].map(|job| fixture.start(job));
        fixture.run(&[&a, &b], together_pct, minutes);
        fixture.start("serve");
        assert_eq!(fixture.ask(&pod("1G")), "share GPU-1", "any other job may join");
        assert_eq!(
            decision(&fixture.start("train")),
            expected,
            "{together_pct}% for {minutes} min"
        );
    }
}

#[test]
fn a_pair_that_was_never_seen_alone_is_judged_by_how_busy_it_keeps_the_card() {
    for (together_pct, expected) in [(100.0, "wait"), (25.0, "share")] {
        let mut fixture = Fixture::new();
        let [a, b] = ["train", "serve"].map(|job| fixture.start(job));
        fixture.run(&[&a, &b], together_pct, 3);
        fixture.start("serve");
        assert_eq!(decision(&fixture.start("train")), expected, "{together_pct}");
    }
}
