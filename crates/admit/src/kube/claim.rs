//! A pod's hold on a card, and the cards of one node as admission sees them.
//!
//! The device plugin chooses a pod's card, unless the pod is *pinned* through its environment. It
//! takes one of the cards with the fewest pods. So a pod may go to a node only if each of those
//! cards suits it, and its card is not known until an agent sees its process.

use std::time::Instant;

use super::agent::{AgentGpuStatus, Process};
use super::node::Node;
use crate::{Card, Demand, Mode, Occupant, Tenant};

/// A pod that has been let in, or is about to be.
pub(super) struct Claim {
    /// What its runs have in common.
    pub(super) job: String,
    pub(super) demand: Demand,
    /// The cards that it may be given. None, if it was left to the device plugin.
    pub(super) gpus: Vec<String>,
    pub(super) is_pinned: bool,
    /// The card on which an agent has seen it.
    pub(super) seen_on: Option<String>,
    pub(super) node: Option<String>,
    /// Its namespace and name.
    pub(super) pod: Option<[String; 2]>,
    /// For an assumed pod.
    pub(super) expires: Option<Instant>,
}

impl Claim {
    pub(super) fn owns(&self, process: &Process) -> bool {
        self.pod.as_ref().is_some_and(|[namespace, pod]| {
            process.namespace.as_ref() == Some(namespace) && process.pod.as_ref() == Some(pod)
        })
    }
}

/// A node that shares its cards.
pub(super) struct SharedNode<'a> {
    node: Node<'a>,
    mode: Mode,
    /// How many pods the device plugin takes.
    pub(super) replicas: u32,
    pub(super) gpus: Vec<&'a AgentGpuStatus>,
    /// By reservation.
    claims: Vec<(&'a String, &'a Claim)>,
}

impl<'a> SharedNode<'a> {
    pub(super) fn new(
        node: Node<'a>,
        mode: Mode,
        replicas: u32,
        gpus: Vec<&'a AgentGpuStatus>,
        claims: impl Iterator<Item = (&'a String, &'a Claim)>,
    ) -> Self {
        let is_here = |claim: &Claim| {
            claim.node.as_deref() == Some(node.name())
                || gpus
                    .iter()
                    .filter_map(|own| own.gpu.uuid.as_ref())
                    .any(|id| claim.gpus.contains(id))
        };
        let claims = claims.filter(|(_, claim)| is_here(claim)).collect();
        Self { node, mode, replicas, gpus, claims }
    }

    /// What an agent has seen outranks what was decided.
    fn card_of(&self, claim: &'a Claim) -> Option<&'a String> {
        let decided = claim.gpus.first()?;
        let is_sure = claim.is_pinned || self.gpus.len() == 1;
        claim.seen_on.as_ref().or(is_sure.then_some(decided))
    }

    /// The admitted pods that are known to be on a card.
    pub(super) fn tenants(&self, own: &AgentGpuStatus) -> Vec<(&'a String, &'a Claim)> {
        let is_on = |claim| self.card_of(claim).is_some_and(|id| own.gpu.uuid.as_ref() == Some(id));
        self.claims.iter().copied().filter(|(_, claim)| is_on(claim)).collect()
    }

    /// The places of the cards that the device plugin may hand to the next pod.
    pub(super) fn next_cards(&self) -> Vec<usize> {
        let pods = |own: &&AgentGpuStatus| {
            let is_left_here = |(_, claim): &&(_, &Claim)| {
                claim.gpus.is_empty() && own.processes.iter().any(|process| claim.owns(process))
            };
            self.tenants(own).len() + self.claims.iter().filter(is_left_here).count()
        };
        let counts = Vec::from_iter(self.gpus.iter().map(pods));
        (0..counts.len()).filter(|&at| Some(&counts[at]) == counts.iter().min()).collect()
    }

    /// Why none of its cards takes a pod now.
    pub(super) fn closed(&self, is_pinned: bool) -> Option<&'static str> {
        let claims = || self.claims.iter().map(|(_, claim)| *claim);
        let cards_used = |claim: &Claim| {
            self.gpus.iter().filter(|own| own.processes.iter().any(|p| claim.owns(p))).count()
        };
        let is_unseen = |claim: &Claim| {
            claim.gpus.is_empty() && cards_used(claim) < claim.demand.gpus.unwrap_or(1) as usize
        };
        let unlocated = claims()
            .filter(|claim| !claim.gpus.is_empty() && self.card_of(claim).is_none())
            .count();
        // While fewer are unlocated than there are cards to choose from, the plugin gives the next
        // pod a card that has none of them.
        let may_collide = unlocated >= if is_pinned { 1 } else { self.next_cards().len().max(1) };
        let reasons = [
            (
                self.node.is_in_maintenance(),
                "the GPU Operator is upgrading its driver or changing MIG",
            ),
            (
                self.claims.len() >= self.replicas as usize,
                "the device plugin has no share of this node left",
            ),
            (
                claims().any(is_unseen),
                "a pod has a card of this node to itself, and has not shown which",
            ),
            (may_collide, "pods on this node have not yet shown which cards they were given"),
        ];
        reasons.into_iter().find_map(|(is_so, reason)| is_so.then_some(reason))
    }

    /// The card with its tenants and occupants, but no readings.
    pub(super) fn card(&self, own: &AgentGpuStatus) -> Card {
        let tenants = self.tenants(own);
        let tenant = |(id, claim): &(&String, &Claim)| Tenant {
            id: (*id).clone(),
            demand: claim.demand.clone(),
        };
        let mut card = Card {
            gpu: own.gpu.clone(),
            problem: own.problem(),
            mode: self.mode,
            tenants: tenants.iter().map(tenant).collect(),
            ..Card::default()
        };
        for process in own.processes.iter().filter(|p| !self.mode.is_server(p.name.as_deref())) {
            let tenant =
                tenants.iter().find(|(_, claim)| claim.owns(process)).map(|(id, _)| (*id).clone());
            if tenant.is_none() && process.pod.is_some() {
                card.closed = Some("a pod that does not share is on it".into());
            }
            card.occupants.push(Occupant { used_mb: process.mem_used_mb, tenant });
        }
        card
    }
}
