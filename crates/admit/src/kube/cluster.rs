//! Decides on pods, from the latest view of the cluster and the pods assumed since.
//!
//! A pod that exists is its own reservation, so a restart loses none. Until the API server lists
//! it, an assumed pod stands in for it, and expires if the pod never comes.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::time::{Duration, Instant};

use gpuwarden_trace::Signal;
use serde_json::Value;

use super::claim::{Claim, SharedNode};
use super::node::Node;
use super::pod::Pod;
use super::{AgentGpuStatus, GPU, RESERVATION, SLOWDOWN, edit};
use crate::history::{History, Look, Resident, Windows};
use crate::{Answer, Card, Decision, Demand, Evidence, Mode, Policy, Predictor};

/// An older view is no view.
const STALE: Duration = Duration::from_secs(30);
/// An agent gives one instant's readings, so this many answers are taken together.
const VIEWS: usize = 3;
const MAX_REASONS: usize = 4;

/// The cluster at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Every node.
    pub nodes: Vec<Value>,
    /// Every pod with the [decision label](super::DECISION).
    pub pods: Vec<Value>,
    /// What the agents said.
    pub gpus: Vec<AgentGpuStatus>,
}

/// A decision, and the cards that the pod may then be given.
struct Placement {
    decision: Decision,
    gpus: Vec<String>,
}

/// The webhook's whole state.
pub struct Cluster {
    policy: Policy,
    predictor: Predictor,
    image: String,
    assume_for: Duration,
    seen: Option<Instant>,
    nodes: Vec<Value>,
    /// The newest first.
    views: VecDeque<Vec<AgentGpuStatus>>,
    /// By reservation.
    claims: BTreeMap<String, Claim>,
    /// The oldest first.
    waiting: Vec<Value>,
    /// By [`version`], so that a listed pod's description is not parsed again at every look.
    demands: BTreeMap<String, Demand>,
    pins_cards: bool,
    history: History,
    windows: Windows,
    /// What the times in its history count from.
    first_seen: Option<Instant>,
}

impl Cluster {
    /// `image` holds `gpuwarden`, and `assume_for` is how long a pod has to appear.
    pub fn new(policy: Policy, predictor: Predictor, image: String, assume_for: Duration) -> Self {
        let (nodes, views, claims, waiting, demands) = Default::default();
        Self {
            policy,
            predictor,
            image,
            assume_for,
            seen: None,
            nodes,
            views,
            claims,
            waiting,
            demands,
            pins_cards: false,
            history: History::default(),
            windows: Windows::default(),
            first_seen: None,
        }
    }

    /// Has it choose each pod's card, through `NVIDIA_VISIBLE_DEVICES`. That works only with the
    /// device plugin's `envvar` strategy. Otherwise it chooses the node, and the plugin the card.
    pub fn pinning_cards(self, pins_cards: bool) -> Self {
        Self { pins_cards, ..self }
    }

    /// Takes in a newer view.
    pub fn observe(&mut self, Snapshot { nodes, mut pods, mut gpus }: Snapshot, now: Instant) {
        // An agent with two addresses answers twice.
        let mut listed = HashSet::new();
        gpus.retain(|own| listed.insert(own.gpu.clone()));
        (self.seen, self.nodes) = (Some(now), nodes);
        self.views.push_front(gpus);
        self.views.truncate(VIEWS);
        let (assumed, mut before): (BTreeMap<_, _>, BTreeMap<_, _>) =
            std::mem::take(&mut self.claims)
                .into_iter()
                .partition(|(_, claim)| claim.expires > Some(now));
        self.claims = assumed;
        pods.retain(|pod| {
            !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
                && Pod(pod).gpu_count() > 0
        });
        let known = |pod| Some((version(pod)?, self.described(pod)));
        self.demands = pods.iter().map(Pod).filter_map(known).collect();
        let (waiting, admitted): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| Pod(pod).is_gated());
        self.waiting = waiting;
        self.waiting.sort_by_key(|pod| pod["metadata"]["creationTimestamp"].to_string());
        let processes = self.views.front().into_iter().flatten().flat_map(|own| {
            own.processes.iter().filter_map(|process| {
                Some(([process.namespace.clone()?, process.pod.clone()?], own.gpu.uuid.clone()?))
            })
        });
        let mut seen_on = BTreeMap::from_iter(processes);
        for pod in admitted.iter().map(Pod) {
            let text = |value: &Value| value.as_str().map(str::to_owned);
            let names =
                ["namespace", "name"].map(|key| text(&pod.0["metadata"][key]).unwrap_or_default());
            let exclusive = pod.decision() != Some(&Answer::Share.to_string());
            self.claims.remove(pod.annotation(RESERVATION).unwrap_or_default());
            let (job, demand) = self.demand(pod);
            let gpus = pod.annotation(GPU).into_iter().flat_map(|all| all.split(','));
            // A pod keeps its card between processes, but its successor of the same name does not.
            let id =
                format!("{}/{}", names.join("/"), pod.annotation(RESERVATION).unwrap_or_default());
            let claim = Claim {
                job,
                demand: Demand { exclusive, ..demand },
                gpus: gpus.map(str::to_owned).collect(),
                is_pinned: pod.is_pinned(),
                seen_on: seen_on.remove(&names).or_else(|| before.remove(&id)?.seen_on),
                node: text(&pod.0["spec"]["nodeName"]),
                pod: Some(names),
                expires: None,
            };
            self.claims.insert(id, claim);
        }
        let (looks, age) = (self.looks(), now - *self.first_seen.get_or_insert(now));
        self.history.observe(&mut self.windows, looks, &self.policy, age);
    }

    /// Each card that can be read, and runs nothing but listed pods.
    fn looks(&self) -> Vec<Look> {
        let by_pod =
            BTreeMap::from_iter(self.claims.values().filter_map(|c| Some((c.pod.clone()?, c))));
        let modes = self.nodes.iter().map(Node).map(|node| (node.name(), node.strategy()));
        let modes = BTreeMap::from_iter(modes);
        let look = |own: &AgentGpuStatus| {
            let mode = modes.get(own.gpu.host.as_deref()?)?.unwrap_or_default();
            let processes = own.processes.iter().filter(|p| !mode.is_server(p.name.as_deref()));
            let pods = processes.map(|p| Some([p.namespace.clone()?, p.pod.clone()?]));
            let resident = |pod: &[String; 2]| {
                by_pod
                    .get(pod)
                    .map(|claim| Resident { job: claim.job.clone(), demand: claim.demand.clone() })
            };
            let pods = pods.collect::<Option<BTreeSet<_>>>().filter(|_| own.problem().is_none())?;
            let mut card = Card { gpu: own.gpu.clone(), mode, ..Card::default() };
            card.readings.add(&own.sample());
            Some(Look { card, residents: pods.iter().map(resident).collect::<Option<_>>()? })
        };
        self.views.front().into_iter().flatten().filter_map(look).collect()
    }

    /// How many cards pods could be placed on, or nothing without a fresh view.
    pub fn readable_gpus(&self, now: Instant) -> Option<usize> {
        self.seen.filter(|&seen| now.duration_since(seen) <= STALE)?;
        let is_node = |gpu: &&AgentGpuStatus| {
            self.nodes.iter().any(|node| gpu.gpu.host.as_deref() == Some(Node(node).name()))
        };
        Some(
            self.views
                .front()?
                .iter()
                .filter(is_node)
                .filter(|gpu| gpu.problem().is_none())
                .count(),
        )
    }

    /// A new pod as it should be stored, or nothing if it needs no GPU. `id` is the request's.
    pub fn admit(
        &mut self,
        pod: &Value,
        id: &str,
        is_dry_run: bool,
        now: Instant,
    ) -> Option<Value> {
        Pod(pod).wants_gpu().then_some(())?;
        let mut new = pod.clone();
        edit::clear(&mut new);
        edit::annotate(&mut new, RESERVATION, id);
        let cleared = new.clone();
        let pod = Pod(&cleared);
        let (job, demand) = self.demand(pod);
        let add_quota = |new: &mut Value, containers: &[usize]| {
            if let Some(mb) = demand.vram_mb.filter(|_| !containers.is_empty()) {
                edit::add_quota(new, containers, mb, &self.image);
            }
        };
        match self.place(pod, &job, &demand, now) {
            Ok((placement, container)) => {
                if self.pins_cards {
                    edit::pin(&mut new, container);
                }
                add_quota(&mut new, &[container]);
                self.apply(&mut new, job, &placement, now);
            }
            Err((reason, _)) if pod.gpu_count() == 0 => {
                let mut containers = pod.claimants();
                containers.retain(|&at| !pod.hides_preload(at));
                add_quota(&mut new, &containers);
                edit::label(&mut new, Answer::Exclusive, demand.class, reason);
            }
            Err((reason, nodes)) => {
                edit::label(&mut new, Answer::Exclusive, demand.class, reason);
                if nodes.is_empty() {
                    edit::avoid_sharers(&mut new);
                } else {
                    edit::require_node(&mut new, &Vec::from_iter(nodes.iter().map(String::as_str)));
                }
                let claim = Claim {
                    job,
                    demand,
                    gpus: Vec::new(),
                    is_pinned: false,
                    seen_on: None,
                    node: None,
                    pod: None,
                    expires: Some(now + self.assume_for),
                };
                self.claims.insert(id.to_owned(), claim);
            }
        }
        if is_dry_run {
            self.claims.remove(id);
        }
        Some(new)
    }

    /// The gated pods that now have a GPU, as they should be stored.
    pub fn lift(&mut self, now: Instant) -> Vec<Value> {
        let mut lifted = Vec::new();
        for mut pod in std::mem::take(&mut self.waiting) {
            // An earlier try at storing it may have failed.
            self.claims.remove(Pod(&pod).annotation(RESERVATION).unwrap_or_default());
            let Ok(request) = Pod(&pod).sole_request() else { continue };
            let (job, demand) = self.demand(Pod(&pod));
            let is_pinned = Pod(&pod).is_pinned();
            let placement = self.decide(Pod(&pod), request.resource, &job, &demand, is_pinned, now);
            if placement.decision.gpu.is_some() {
                edit::ungate(&mut pod);
                self.apply(&mut pod, job, &placement, now);
                lifted.push(pod);
            }
        }
        lifted
    }

    fn described(&self, pod: Pod) -> Demand {
        let known = version(pod).and_then(|version| self.demands.get(&version)).cloned();
        known.unwrap_or_else(|| {
            self.predictor.demand(&pod.job().unwrap_or_default(), &Evidence::default())
        })
    }

    /// The name that the pod recurs under, and its demand as described or as seen before.
    fn demand(&self, pod: Pod) -> (String, Demand) {
        let mut demand = self.described(pod);
        let job = pod.recurring_name(demand.name.as_deref());
        demand.name.get_or_insert_with(|| job.clone());
        self.history.revise(&job, &mut demand);
        (job, demand)
    }

    /// A decision and the container that it is for; or why the device plugin is left to choose, and
    /// the nodes to choose from, if not all.
    fn place(
        &self,
        pod: Pod,
        job: &str,
        demand: &Demand,
        now: Instant,
    ) -> Result<(Placement, usize), (&'static str, Vec<String>)> {
        let request = pod.sole_request().map_err(|reason| (reason, Vec::new()))?;
        let placement = self.decide(pod, request.resource, job, demand, self.pins_cards, now);
        if placement.decision.gpu.is_some() {
            return Ok((placement, request.at));
        }
        let whole = Vec::from_iter(
            self.nodes_for(pod, request.resource)
                .filter(|(node, mode)| mode.is_none() && !node.is_in_maintenance())
                .map(|(node, _)| node),
        );
        let is_there = |claim: &&Claim| {
            claim.gpus.is_empty()
                && claim
                    .node
                    .as_deref()
                    .is_none_or(|own| whole.iter().any(|node| node.name() == own))
        };
        let taken = self
            .live_claims(now)
            .map(|(_, claim)| claim)
            .filter(is_there)
            .map(|claim| u64::from(claim.demand.gpus.unwrap_or(1)));
        let is_one_free =
            whole.iter().map(|node| u64::from(node.offers(request.resource))).sum::<u64>()
                > taken.sum();
        match placement.decision.ever_fits {
            None => Err((
                "No shared GPU that it may run on can be read, so it is left to the device plugin.",
                Vec::new(),
            )),
            Some(false) => Err((
                "No shared GPU is large enough, so it is left to the device plugin.",
                Vec::new(),
            )),
            Some(true) if is_one_free => Err((
                "No shared GPU can take it now, but a whole one is free.",
                whole.iter().map(|node| node.name().to_owned()).collect(),
            )),
            Some(true) => Ok((placement, request.at)),
        }
    }

    fn apply(&mut self, pod: &mut Value, job: String, placement: &Placement, now: Instant) {
        let Placement { decision, gpus } = placement;
        let reviews = decision
            .gpus
            .iter()
            .filter(|review| decision.gpu.as_ref().is_none_or(|gpu| *gpu == review.gpu));
        let reviews = reviews.take(MAX_REASONS).map(|review| {
            format!(
                "{}, GPU {}: {}.",
                review.gpu.host.as_deref().unwrap_or_default(),
                review.gpu.index.unwrap_or(0),
                review.reason
            )
        });
        let reason = Vec::from_iter(decision.reasons.iter().cloned().chain(reviews)).join(" ");
        edit::label(pod, decision.decision, decision.job.class, &reason);
        let Some(gpu) = &decision.gpu else { return edit::gate(pod) };
        edit::annotate(pod, GPU, &gpus.join(","));
        decision
            .expected_slowdown_pct
            .into_iter()
            .for_each(|pct| edit::annotate(pod, SLOWDOWN, &pct.to_string()));
        edit::require_node(pod, &[gpu.host.as_deref().unwrap_or_default()]);
        let claim = Claim {
            job,
            demand: decision.reserved(),
            gpus: gpus.clone(),
            is_pinned: Pod(pod).is_pinned(),
            seen_on: None,
            node: gpu.host.clone(),
            pod: None,
            expires: Some(now + self.assume_for),
        };
        self.claims.insert(Pod(pod).annotation(RESERVATION).unwrap_or_default().to_owned(), claim);
    }

    fn live_claims(&self, now: Instant) -> impl Iterator<Item = (&String, &Claim)> {
        self.claims
            .iter()
            .filter(move |(_, claim)| claim.expires.is_none_or(|expires| expires > now))
    }

    fn gpus_of<'a>(&'a self, node: Node<'a>) -> impl Iterator<Item = &'a AgentGpuStatus> {
        self.views
            .front()
            .into_iter()
            .flatten()
            .filter(move |own| own.gpu.host.as_deref() == Some(node.name()))
    }

    fn nodes_for<'a>(
        &'a self,
        pod: Pod<'a>,
        resource: &'a str,
    ) -> impl Iterator<Item = (Node<'a>, Option<Mode>)> {
        let nodes = self
            .nodes
            .iter()
            .map(Node)
            .filter(move |node| node.offers(resource) > 0 && node.takes(pod));
        nodes.map(move |node| (node, node.mode(resource, self.gpus_of(node).count())))
    }

    /// Chooses among the shared cards that the pod may run on.
    fn decide(
        &self,
        pod: Pod,
        resource: &str,
        job: &str,
        demand: &Demand,
        is_pinned: bool,
        now: Instant,
    ) -> Placement {
        let (mut all, mut alternatives) = (Vec::new(), Vec::new());
        let is_fresh = self.readable_gpus(now).is_some();
        for (node, mode) in self.nodes_for(pod, resource).filter(|_| is_fresh) {
            let Some(mode) = mode else { continue };
            let (gpus, claims) = (self.gpus_of(node).collect(), self.live_claims(now));
            let node = SharedNode::new(node, mode, node.offers(resource), gpus, claims);
            let closed = node.closed(is_pinned);
            let mut cards =
                Vec::from_iter(node.gpus.iter().map(|own| self.card(&node, own, closed, job)));
            // Under MPS the plugin holds each pod to an equal part of the card's memory.
            let is_too_small = |card: &Card| {
                let share = node.gpus.len() as f64 / f64::from(node.replicas);
                let part_mb = card.readings.highest(Signal::MemTotal).map(|mb| (mb * share) as u64);
                part_mb.is_some() && part_mb < demand.vram_mb
            };
            if mode == Mode::Mps && cards.iter().any(is_too_small) {
                continue;
            }
            let next = if is_pinned { Vec::new() } else { node.next_cards() };
            self.leave_the_worst_open(&mut cards, &next, demand);
            let next = Vec::from_iter(next.iter().map(|&at| cards[at].key()));
            alternatives.extend(
                cards.iter().map(|card| if is_pinned { vec![card.key()] } else { next.clone() }),
            );
            all.extend(cards);
        }
        let decision = self.policy.decide(demand, &all);
        let gpus = decision.card.map(|at| alternatives.swap_remove(at)).unwrap_or_default();
        Placement { decision, gpus }
    }

    /// The plugin may hand out any of `next`, so a node is only as good as the worst of them.
    fn leave_the_worst_open(&self, cards: &mut [Card], next: &[usize], demand: &Demand) {
        let badness = |&at: &usize| {
            let review = self.policy.review(demand, &cards[at]);
            (!review.suits, review.slowdown_bound_pct.map(f64::to_bits), review.jobs)
        };
        let Some(worst) = next.iter().copied().rev().max_by_key(badness) else { return };
        let reason =
            format!("the device plugin may hand out GPU {}", cards[worst].gpu.index.unwrap_or(0));
        for (_, card) in cards.iter_mut().enumerate().filter(|(at, _)| *at != worst) {
            card.closed.get_or_insert_with(|| reason.clone());
        }
    }

    fn card(
        &self,
        node: &SharedNode,
        own: &AgentGpuStatus,
        closed: Option<&str>,
        job: &str,
    ) -> Card {
        let mut card = node.card(own);
        let views = self.views.iter().flatten().filter(|past| past.gpu == own.gpu);
        views.for_each(|past| card.readings.add(&past.sample()));
        let others = node.tenants(own).into_iter().map(|(_, claim)| claim.job.as_str());
        let repeat = self.history.objection(job, others);
        card.closed = closed.or(repeat).map(str::to_owned).or(card.closed);
        card
    }
}

/// Changes whenever a stored pod does.
fn version(pod: Pod) -> Option<String> {
    let [uid, version] = ["uid", "resourceVersion"].map(|key| pod.0["metadata"][key].as_str());
    Some(format!("{}/{}", uid?, version?))
}
