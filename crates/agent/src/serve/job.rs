//! What one job has done on this node's GPUs, and what it could do better.

use std::collections::BTreeSet;

use gpuwarden_audit::{
    Activity, Fleet, JobAudit, JobFinding, Jobs, Prices, Span, Spans, Tenant, length, percent,
};
use gpuwarden_detect::{Class, Verdict};
use gpuwarden_trace::Gpu;
use serde::Serialize;

use crate::status::GpuStatus;
use crate::tally::{ByClass, IDLE_LAG_S, Tally};
use crate::{SECOND_NS, Status, seconds};

const TEXT_WIDTH: usize = 100;

/// What a scheduler knows of a job that is running or has just ended. The agent sees only its processes.
#[derive(Clone, Copy, Default)]
pub(super) struct Allocation {
    /// How many of this node's GPUs it has.
    gpus: Option<usize>,
    /// When it began, in Unix seconds.
    start: Option<u32>,
}

/// The fields are the JSON keys.
#[derive(Serialize)]
pub(super) struct Job {
    id: String,
    gpus: usize,
    /// The time in which it had a GPU to itself.
    total: Tally,
    by_class: ByClass,
    /// The time in which it had not, which is in no other sum.
    shared_s: f64,
    #[serde(flatten)]
    activity: Activity,
    findings: Vec<JobFinding>,
}

/// The findings of the jobs that are on the node's GPUs now.
pub(super) fn running(status: &Status) -> Vec<JobAudit> {
    let present = status.gpus.iter().flat_map(|gpu| &gpu.owner.tenants);
    let names = BTreeSet::from_iter(present.filter_map(Tenant::job));
    let is_present = |tenant: &Tenant| tenant.job().is_some_and(|name| names.contains(name));
    let mut jobs = audit(history(status, &is_present));
    jobs.retain(|job| job.job.as_deref().is_some_and(|name| names.contains(name)));
    jobs
}

/// A sliced card's time is counted on its instances.
fn counted(status: &Status) -> impl Iterator<Item = &GpuStatus> {
    let is_sliced = |card: &Gpu| {
        status.gpus.iter().any(|own| own.gpu.uuid == card.uuid && own.gpu.mig_instance.is_some())
    };
    status.gpus.iter().filter(move |own| own.gpu.mig_instance.is_some() || !is_sliced(&own.gpu))
}

fn history<'a>(status: &'a Status, is_own: &dyn Fn(&Tenant) -> bool) -> Vec<(&'a Gpu, Span)> {
    let mut all = Vec::new();
    for own in counted(status) {
        let owners = own.accounts.by_owner.iter();
        let owners = owners.filter(|(owner, _)| owner.tenants.iter().any(is_own));
        let spans = owners.flat_map(|(_, totals)| totals.history.iter());
        all.extend(spans.map(|span| (&own.gpu, span.clone())));
    }
    all
}

/// The same diagnosis as `audit` would make.
fn audit(mut history: Vec<(&Gpu, Span)>) -> Vec<JobAudit> {
    let mut spans = Spans::default();
    history.sort_by_key(|(_, span)| span.start_ns);
    history.iter().for_each(|(gpu, span)| spans.push(gpu, span));
    Jobs::of(&Fleet::joined(spans.finish("")), Prices::default()).by_job
}

impl Allocation {
    /// From a query such as `gpus=2&start=1780012800`. A key without a value is left out.
    pub(super) fn parse(query: &str) -> Option<Self> {
        let mut own = Self::default();
        for pair in query.split('&').filter_map(|pair| pair.split_once('=')) {
            match pair {
                ("gpus", count) if !count.is_empty() => own.gpus = Some(count.parse().ok()?),
                ("start", time) if !time.is_empty() => own.start = Some(time.parse().ok()?),
                _ => {}
            }
        }
        Some(own)
    }

    /// The time in which a job had a GPU with no process on it: after its last one, or throughout.
    /// Which GPUs it never opened is not known, and any that nobody has used since it began will do.
    fn unopened<'a>(
        self,
        status: &'a Status,
        id: &str,
        seen: &[(&Gpu, Span)],
    ) -> Vec<(&'a Gpu, Span)> {
        let Some(allocated) = self.gpus else { return Vec::new() };
        let start_ns = self.start.map(|seconds| i64::from(seconds) * SECOND_NS);
        let start_ns = start_ns.or(seen.iter().map(|(_, span)| span.start_ns).min());
        let (mut left, mut unused, mut opened) = (Vec::new(), Vec::new(), 0);
        for own in counted(status) {
            let last_ns =
                seen.iter().filter(|(gpu, _)| **gpu == own.gpu).map(|own| own.1.end_ns).max();
            opened += usize::from(last_ns.is_some());
            let Some(((from_ns, free_ns), (_, now_ns))) =
                last_ns.or(start_ns).zip(own.accounts.free_since_ns).zip(own.accounts.period_ns)
            else {
                continue;
            };
            if seconds(from_ns, free_ns) <= IDLE_LAG_S && from_ns.max(free_ns) < now_ns {
                let mut span = Span::new(from_ns.max(free_ns), now_ns, Verdict::Is(Class::Idle));
                let mut tenant = Tenant::default();
                tenant.slurm_job = Some(id.to_owned());
                (span.tenants, span.allocated) = ([tenant].into(), Some(true));
                if last_ns.is_some() { &mut left } else { &mut unused }.push((&own.gpu, span));
            }
        }
        unused.truncate(allocated.saturating_sub(opened));
        // It may have worked unseen if too few were free, or if some work had no job, as without cgroups.
        let is_sure = counted(status).all(|own| own.accounts.unattributed_ns <= start_ns);
        left.extend(
            Some(unused)
                .filter(|own| is_sure && opened + own.len() >= allocated)
                .unwrap_or_default(),
        );
        left
    }
}

impl Job {
    pub(super) fn of(status: &Status, id: &str, allocation: Allocation) -> Option<Self> {
        let (mut by_class, mut shared_s) = (ByClass::default(), 0.0);
        let is_own = |tenant: &Tenant| tenant.job() == Some(id);
        for (owner, totals) in counted(status).flat_map(|own| &own.accounts.by_owner) {
            match owner.tenants.iter().filter(|tenant| is_own(tenant)).count() {
                0 => {}
                own if own < owner.tenants.len() => shared_s += totals.whole.total().seconds,
                _ => totals.whole.0.iter().for_each(|(class, tally)| by_class.add(*class, tally)),
            }
        }
        let mut spans = history(status, &is_own);
        let unopened = allocation.unopened(status, id, &spans);
        unopened.iter().for_each(|(_, span)| by_class.add(span.class, &Tally::of(span)));
        spans.extend(unopened);
        let gpus =
            counted(status).filter(|own| spans.iter().any(|(gpu, _)| **gpu == own.gpu)).count();
        let job = audit(spans).into_iter().find(|job| job.is_called(id))?;
        Some(Self {
            id: id.to_owned(),
            gpus,
            total: by_class.total(),
            by_class,
            shared_s,
            activity: job.usage.activity,
            findings: job.findings,
        })
    }

    pub(super) fn in_words(&self, host: &str) -> String {
        let Tally { seconds, allocated_idle_s, energy_j, tensor_flops, .. } = self.total;
        let noun = if self.gpus == 1 { "GPU" } else { "GPUs" };
        let mut lines = vec![format!("gpuwarden: job {} on {host}, {} {noun}", self.id, self.gpus)];
        let mut line = |name: &str, value: String| lines.push(format!("  {name:<20}{value}"));
        for (class, tally) in &self.by_class.0 {
            line(
                class.name(),
                format!("{} ({})", length(tally.seconds), percent(tally.seconds / seconds)),
            );
        }
        let (activity, pct) = (&self.activity, |pct: f64| format!("{pct:.0}%"));
        let rest = [
            ("allocated but idle", allocated_idle_s.map(length)),
            ("utilisation", activity.gpu_utilization_pct.map(pct)),
            ("SM activity", activity.sm_active_pct.map(pct)),
            ("tensor activity", activity.tensor_active_pct.map(pct)),
            ("DRAM activity", activity.dram_active_pct.map(pct)),
            ("peak memory", activity.peak_memory_mb.map(|mb| format!("{:.1} GiB", mb / 1024.0))),
            ("energy", energy_j.map(|joules| format!("{:.3} kWh", joules / 3.6e6))),
            (
                "tensor FLOPs",
                tensor_flops
                    .filter(|flops| flops.high > 0.0)
                    .map(|flops| format!("{:.1e} to {:.1e}", flops.low, flops.high)),
            ),
            ("shared, not split", (self.shared_s > 0.0).then(|| length(self.shared_s))),
        ];
        rest.into_iter()
            .for_each(|(name, value)| value.into_iter().for_each(|value| line(name, value)));
        let item = textwrap::Options::new(TEXT_WIDTH)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .initial_indent("  - ")
            .subsequent_indent("    ");
        lines.extend(self.findings.iter().map(|own| textwrap::fill(&own.to_string(), &item)));
        lines.join("\n") + "\n"
    }
}
