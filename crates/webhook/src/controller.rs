//! Keeps the view of the cluster fresh, and lifts the gates of pods that now fit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use gpuwarden_admit::kube::Snapshot;

use crate::Error;
use crate::agents::Agents;
use crate::api::Informer;
use crate::shared::{Shared, name_of};

pub(crate) struct Controller {
    pub(crate) shared: Arc<Shared>,
    pub(crate) agents: Agents,
    pub(crate) informer: Informer,
    /// What the last round logged, so that a lasting state is reported once.
    pub(crate) logged: BTreeSet<String>,
}

impl Controller {
    pub(crate) fn reconcile(&mut self) {
        let mut messages = BTreeSet::new();
        let mut warn = |error: Error| _ = messages.insert(format!("warning: {error}"));
        if let Err(error) = self.observe_and_lift(&mut warn) {
            warn(Error::about("cannot read the cluster", error));
        }
        messages.insert(match self.shared.cluster().readable_gpus(Instant::now()) {
            None | Some(0) => "No GPU on any node can be read, so nothing is shared. Each agent's --host must be its node's name.".into(),
            Some(1) => "Reading 1 GPU.".into(),
            Some(gpus) => format!("Reading {gpus} GPUs."),
        });
        messages.difference(&self.logged).for_each(|message| (self.shared.log)(message));
        self.logged = messages;
    }

    fn observe_and_lift(&mut self, warn: &mut dyn FnMut(Error)) -> Result<(), Error> {
        let gpus = self.agents.gpus(warn);
        let (nodes, pods) = (self.informer.nodes()?, self.informer.pods()?);
        self.shared.cluster().observe(Snapshot { nodes, gpus, pods: pods.clone() }, Instant::now());
        let lifted = self.shared.cluster().lift(Instant::now());
        for pod in &lifted {
            let name = name_of(pod);
            match self.informer.patch(&pods, pod) {
                Ok(()) => (self.shared.log)(&format!("{name}: gate lifted")),
                Err(error) => warn(Error::about(format!("cannot lift the gate of {name}"), error)),
            }
        }
        Ok(())
    }
}
