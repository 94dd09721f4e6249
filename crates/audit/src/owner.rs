//! Whose work is on a GPU.

use std::collections::BTreeSet;
use std::fmt;

use gpuwarden_trace::Process;
use serde::{Deserialize, Serialize};

/// Who runs a process. Where nothing is known of it, every part is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tenant {
    /// The user's name or number.
    pub user: Option<String>,
    /// The Kubernetes namespace.
    pub namespace: Option<String>,
    /// The Kubernetes pod.
    pub pod: Option<String>,
    /// The container, unless it is one of a pod's.
    pub container: Option<String>,
    /// The Slurm job.
    pub slurm_job: Option<String>,
}

impl Tenant {
    /// The tenant behind a process.
    pub fn of(process: &Process) -> Self {
        Self {
            user: process.user.clone(),
            namespace: process.namespace.clone(),
            pod: process.pod.clone(),
            container: process.container.clone().filter(|_| process.pod.is_none()),
            slurm_job: process.slurm_job.clone(),
        }
    }

    /// Its Slurm job, or else its pod or container.
    pub fn job(&self) -> Option<&str> {
        self.slurm_job.as_deref().or(self.pod.as_deref()).or(self.container.as_deref())
    }

    /// Whether it is one job by a scheduler's or runtime's word, and not just a user.
    pub(crate) fn names_job(&self) -> bool {
        self.job().is_some()
    }

    pub(crate) fn is_known(&self) -> bool {
        *self != Self::default()
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pod = self.pod.as_ref().map(|pod| match &self.namespace {
            Some(namespace) => format!("pod {namespace}/{pod}"),
            None => format!("pod {pod}"),
        });
        let job = || {
            self.slurm_job.as_ref().map(|job| match &self.namespace {
                Some(namespace) => format!("job {namespace}/{job}"),
                None => format!("job {job}"),
            })
        };
        let container = || self.container.as_ref().map(|id| format!("container {id}"));
        match (pod.or_else(job).or_else(container), &self.user) {
            (Some(place), Some(user)) => write!(f, "{place} ({user})"),
            (Some(place), None) => f.write_str(&place),
            (None, user) => f.write_str(user.as_deref().unwrap_or("an unknown user")),
        }
    }
}

/// The tenants with a process on a GPU at one time.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Owner {
    /// Their users.
    pub users: BTreeSet<String>,
    /// Empty where no process was recorded, or nothing is known of any.
    pub tenants: BTreeSet<Tenant>,
    /// Whether there were several. Counters cover the whole GPU, so such time cannot be split.
    pub shared: bool,
}

impl Owner {
    pub(crate) fn names_jobs(&self) -> bool {
        self.tenants.iter().any(Tenant::names_job)
    }
}

impl FromIterator<Tenant> for Owner {
    fn from_iter<I: IntoIterator<Item = Tenant>>(tenants: I) -> Self {
        let tenants = BTreeSet::from_iter(tenants);
        if !tenants.iter().any(Tenant::is_known) {
            return Self::default();
        }
        let users = tenants.iter().filter_map(|tenant| tenant.user.clone()).collect();
        Self { users, shared: tenants.len() > 1, tenants }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = self.tenants.iter().filter(|tenant| tenant.is_known());
        let names = Vec::from_iter(known.map(Tenant::to_string)).join(", ");
        match self.tenants.first() {
            None => f.write_str("(none recorded)"),
            Some(first) if !first.is_known() => write!(f, "(shared: {names} and {first})"),
            Some(_) if self.shared => write!(f, "(shared: {names})"),
            Some(_) => f.write_str(&names),
        }
    }
}
