//! Who had a process on a GPU, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gpuwarden_trace::ProcessSpan;

use crate::owner::{Owner, Tenant};
use crate::time::{Interval, SECOND_NS};

/// Processes are listed once a second, so one was there for a moment either side of its sightings.
const MARGIN_NS: i64 = 3 * SECOND_NS;

/// Each change of owner or job, in time order.
pub(super) struct Owners(Vec<Change>);

pub(super) struct Change {
    time_ns: i64,
    /// `None` is a time without a process.
    pub(super) owner: Option<Arc<Owner>>,
    /// Counts up each time that every process is new.
    pub(super) job: usize,
}

impl Owners {
    /// `pace_ns` is the usual time between the GPU's readings. `known` has one copy of each owner,
    /// which the source's GPUs share.
    pub(super) fn of<'a>(
        spans: impl Iterator<Item = &'a ProcessSpan>,
        pace_ns: i64,
        known: &mut BTreeSet<Arc<Owner>>,
    ) -> Self {
        let mut spans = Vec::from_iter(spans.filter(|span| span.start_ns <= span.end_ns));
        spans.sort_by_key(|span| span.start_ns);
        let mut events = Vec::new();
        for span in &spans {
            let end_ns = held_until_ns(span, &spans, pace_ns);
            let process = (span.process.pid, Tenant::of(&span.process));
            events.extend([(span.start_ns, 1, process.clone()), (end_ns, -1, process)]);
        }
        events.sort_by_key(|event| event.0);
        let (mut running, mut changes, mut job) = (BTreeMap::<_, i64>::new(), Vec::new(), 0);
        for together in events.chunk_by(|a, b| a.0 == b.0) {
            let before = running.clone();
            together.iter().for_each(|(_, by, process)| *running.entry(process).or_default() += by);
            running.retain(|_, count| *count > 0);
            let owner = || {
                let owner = Owner::from_iter(running.keys().map(|(_, tenant)| tenant.clone()));
                let shared = known.get(&owner).cloned().unwrap_or_else(|| Arc::new(owner));
                known.insert(Arc::clone(&shared));
                shared
            };
            let owner = (!running.is_empty()).then(owner);
            job += usize::from(!running.keys().any(|own| before.contains_key(own)));
            changes.push(Change { time_ns: together[0].0, owner, job });
        }
        changes.dedup_by(|next, last| next.owner == last.owner && next.job == last.job);
        Self(changes)
    }

    pub(super) fn edges(&self) -> impl Iterator<Item = i64> {
        self.0.iter().map(|change| change.time_ns)
    }

    fn latest(&self, time_ns: i64) -> Option<&Change> {
        self.0[..self.0.partition_point(|change| change.time_ns <= time_ns)].last()
    }

    /// Who had the GPU for a time with no edge inside it.
    pub(super) fn during(&self, time: Interval) -> Option<&Change> {
        let at = |time_ns: i64| self.latest(time_ns).filter(|change| change.owner.is_some());
        at(time.start_ns)
            .or_else(|| at(time.end_ns.saturating_sub(MARGIN_NS).min(time.start_ns)))
            .or_else(|| at(time.start_ns.saturating_add(MARGIN_NS).max(time.end_ns - 1)))
    }
}

/// An owner without a process id is a label on readings. Like them, it holds until the next reading.
fn held_until_ns(span: &ProcessSpan, all: &[&ProcessSpan], pace_ns: i64) -> i64 {
    if span.process.pid != 0 {
        return span.end_ns;
    }
    let due_ns = span.end_ns.saturating_add(pace_ns);
    let next = all.get(all.partition_point(|other| other.start_ns <= span.end_ns));
    let next_ns = next.map(|next| next.start_ns);
    next_ns.filter(|&ns| ns < due_ns.saturating_add(pace_ns / 2)).unwrap_or(due_ns)
}
