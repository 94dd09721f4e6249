//! The audit by job, user, account and namespace. The fields are the JSON keys.
//!
//! `group` sorts every slice by a key of its owner, and adds each group up. `diagnosis` looks
//! through one job's slices for GPU time that could be saved.

mod diagnosis;
mod group;

use std::collections::{BTreeMap, BTreeSet};

use gpuwarden_trace::{Clock, format_time};
use serde::Serialize;

pub use self::diagnosis::{JobFinding, JobFindingKind};
use self::group::Group;
pub use self::group::{Activity, Usage};
use crate::fleet::Fleet;
use crate::owner::Tenant;
use crate::time::Interval;
use crate::totals::Prices;

/// What one job did, on all of its GPUs and hosts.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct JobAudit {
    /// The Slurm job's id, or the name of the pod or container. `None` stands for all of a user's
    /// other processes.
    pub job: Option<String>,
    /// Who ran it.
    pub user: Option<String>,
    /// Its Slurm account.
    pub account: Option<String>,
    /// Its Kubernetes namespace.
    pub namespace: Option<String>,
    /// The job in words, such as `job 81 (ada)`.
    pub label: String,
    /// The labels of its GPUs.
    pub gpus: Vec<String>,
    /// Its first reading, if the logs have dates.
    pub start: Option<String>,
    /// Its last reading.
    pub end: Option<String>,
    /// Its totals.
    #[serde(flatten)]
    pub usage: Usage,
    /// Those with the most at stake first.
    pub findings: Vec<JobFinding>,
}

/// What the jobs of one user, account or namespace did.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct GroupAudit {
    /// Whose jobs they are.
    #[serde(flatten)]
    pub key: GroupKey,
    /// How many there are.
    pub jobs: usize,
    /// Their totals.
    #[serde(flatten)]
    pub usage: Usage,
    /// The GPU hours of their findings.
    pub hours_at_stake: f64,
}

/// What some jobs have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupKey {
    /// A user.
    User(String),
    /// A Slurm account.
    Account(String),
    /// A Kubernetes namespace.
    Namespace(String),
}

impl GroupKey {
    /// The name of the user, account or namespace.
    pub fn name(&self) -> &str {
        let (Self::User(name) | Self::Account(name) | Self::Namespace(name)) = self;
        name
    }
}

/// Every job, user, account and namespace. In each list, those with the most hours come first.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Jobs {
    /// For each job.
    pub by_job: Vec<JobAudit>,
    /// For each user.
    pub by_user: Vec<GroupAudit>,
    /// For each Slurm account.
    pub by_account: Vec<GroupAudit>,
    /// For each Kubernetes namespace.
    pub by_namespace: Vec<GroupAudit>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum JobKey<'a> {
    /// Or whatever the label for jobs names.
    Slurm {
        namespace: Option<&'a str>,
        id: &'a str,
    },
    Pod {
        namespace: Option<&'a str>,
        name: &'a str,
    },
    Container(&'a str),
    User(&'a str),
}

impl<'a> JobKey<'a> {
    fn of(tenant: &'a Tenant) -> Option<Self> {
        let namespace = tenant.namespace.as_deref();
        (tenant.slurm_job.as_deref().map(|id| Self::Slurm { namespace, id }))
            .or(tenant.pod.as_deref().map(|name| Self::Pod { namespace, name }))
            .or(tenant.container.as_deref().map(Self::Container))
            .or(tenant.user.as_deref().map(Self::User))
    }

    /// With only the parts that name the job.
    fn tenant(&self) -> Tenant {
        let (mut own, owned) = (Tenant::default(), |text: &str| Some(text.to_owned()));
        match *self {
            Self::Slurm { namespace, id } => {
                (own.namespace, own.slurm_job) = (namespace.and_then(owned), owned(id))
            }
            Self::Pod { namespace, name } => {
                (own.namespace, own.pod) = (namespace.and_then(owned), owned(name))
            }
            Self::Container(id) => own.container = owned(id),
            Self::User(name) => own.user = owned(name),
        }
        own
    }
}

impl Jobs {
    /// Sorts a fleet's time by job, and diagnoses each.
    pub fn of(fleet: &Fleet, prices: Prices) -> Self {
        let jobs = group::by(fleet, JobKey::of).into_iter();
        let mut by_job =
            Vec::from_iter(jobs.map(|(key, own)| JobAudit::of(&key, &own, fleet, prices)));
        by_job.sort_by(|a, b| b.usage.totals.hours.total_cmp(&a.usage.totals.hours));
        let grouped = |key: fn(String) -> GroupKey,
                       of_tenant: &dyn Fn(&Tenant) -> Option<String>,
                       of_job: fn(&JobAudit) -> Option<&str>| {
            let mut jobs = BTreeMap::<_, Vec<_>>::new();
            by_job.iter().for_each(|job| jobs.entry(of_job(job)).or_default().push(job));
            let row = |(name, group): (String, Group)| {
                let own = jobs.get(&Some(name.as_str())).map_or(&[][..], Vec::as_slice);
                let hours_at_stake = own.iter().fold(0.0, |sum, job| sum + job.hours_at_stake());
                let (jobs, usage) = (own.len(), group.usage(prices));
                GroupAudit { key: key(name), jobs, usage, hours_at_stake }
            };
            let mut rows = Vec::from_iter(group::by(fleet, of_tenant).into_iter().map(row));
            rows.sort_by(|a, b| b.usage.totals.hours.total_cmp(&a.usage.totals.hours));
            rows
        };
        let account = |own: &Tenant| fleet.accounts.get(own.slurm_job.as_ref()?).cloned();
        Self {
            by_user: grouped(GroupKey::User, &|own| own.user.clone(), |job| job.user.as_deref()),
            by_account: grouped(GroupKey::Account, &account, |job| job.account.as_deref()),
            by_namespace: grouped(GroupKey::Namespace, &|own| own.namespace.clone(), |job| {
                job.namespace.as_deref()
            }),
            by_job,
        }
    }

    /// Every finding with its job, those with the most at stake first.
    pub fn findings(&self) -> Vec<(&JobAudit, &JobFinding)> {
        let all = self.by_job.iter().flat_map(|job| job.findings.iter().map(move |own| (job, own)));
        let mut all = Vec::from_iter(all);
        all.sort_by(|a, b| b.1.gpu_hours.total_cmp(&a.1.gpu_hours));
        all
    }
}

impl JobAudit {
    fn of(key: &JobKey, group: &Group, fleet: &Fleet, prices: Prices) -> Self {
        let all = || group.own.iter().chain(&group.shared);
        let tenants = all().flat_map(|held| &held.slice.owner.tenants);
        let own = tenants.filter(|tenant| JobKey::of(tenant).as_ref() == Some(key));
        // A job can also have a process of root's, such as a container's runtime.
        let user = own.filter_map(|own| own.user.as_ref()).min_by_key(|&user| user == "root");
        let tenant = Tenant { user: user.cloned(), ..key.tenant() };
        let dated = all().filter(|held| fleet.cards[held.card].clock == Clock::Utc);
        let time = dated.map(|held| held.slice.time()).reduce(Interval::hull);
        let (cards, usage) =
            (BTreeSet::from_iter(all().map(|held| held.card)), group.usage(prices));
        Self {
            label: tenant.to_string(),
            account: tenant.slurm_job.as_ref().and_then(|id| fleet.accounts.get(id)).cloned(),
            gpus: cards.into_iter().map(|card| fleet.cards[card].label.clone()).collect(),
            start: time.map(|time| format_time(time.start_ns)),
            end: time.map(|time| format_time(time.end_ns)),
            findings: diagnosis::of(group, tenant.names_job()),
            job: tenant.job().map(str::to_owned),
            user: tenant.user,
            namespace: tenant.namespace,
            usage,
        }
    }

    /// Whether this is its id, or its pod as `NAMESPACE/NAME`.
    pub fn is_called(&self, name: &str) -> bool {
        let (namespace, job) =
            name.split_once('/').map_or((None, name), |(own, job)| (Some(own), job));
        self.job.as_deref() == Some(job)
            && namespace.is_none_or(|own| self.namespace.as_deref() == Some(own))
    }

    /// The GPU hours of its findings, no two of which are about the same time.
    pub fn hours_at_stake(&self) -> f64 {
        self.findings.iter().fold(0.0, |sum, finding| sum + finding.gpu_hours)
    }
}
