//! Finds the moments at which the work on a GPU changes hands or changes kind.
//!
//! A *job* is the work of one set of owners. It is told by the processes on the card, or where none
//! are known, by memory that is given back and taken again (`tenancy`). A *phase* is a part of a
//! job: a new one starts when the job reloads its memory, or when its levels move (`changepoint`).
//!
//! [`Jobs`] collects these [`Boundaries`]. No window and no burst's reach crosses one, and only
//! bursts of one job confirm each other.

mod changepoint;
mod tenancy;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};

use gpuwarden_trace::{Process, ProcessSpan, Sample};

pub(crate) use self::changepoint::ChangePoints;
pub use self::tenancy::Tenancy;
use crate::time::{SECOND_NS, Span};

/// Processes are listed once a second.
const LISTING_NS: i64 = SECOND_NS;
/// A job's work can show in the readings for this long before it is first listed, and after it is
/// last listed: the lists come late, and utilisation is a moving average.
const MARGIN_NS: i64 = 3 * SECOND_NS;
/// Graphics processes with this share of the listed memory are part of the work. A desktop beside
/// a compute job has less.
const GRAPHICS_MIN_SHARE: f64 = 0.2;

/// When each job and each phase began. A reading at such a moment belongs to the new one.
#[derive(Default)]
pub(crate) struct Boundaries {
    jobs: BTreeSet<i64>,
    /// Includes the jobs, since each starts a phase.
    phases: BTreeSet<i64>,
}

impl Boundaries {
    /// When the job at this time began, which identifies it. The first job has no known start.
    pub(crate) fn job_at(&self, time_ns: i64) -> Option<i64> {
        self.jobs.range(..=time_ns).next_back().copied()
    }

    pub(crate) fn phase_at(&self, time_ns: i64) -> Span {
        let before = self.phases.range(..=time_ns).next_back();
        let after = self.phases.range((Excluded(time_ns), Unbounded)).next();
        Span { start_ns: *before.unwrap_or(&i64::MIN), end_ns: *after.unwrap_or(&i64::MAX) }
    }

    /// Whether the two ends of a span lie in different phases.
    #[inline]
    pub(crate) fn divide(&self, span: Span) -> bool {
        self.phases.last().is_some_and(|&last_ns| last_ns > span.start_ns)
            && self.phases.range((Excluded(span.start_ns), Included(span.end_ns))).next().is_some()
    }

    pub(crate) fn start_phase(&mut self, time_ns: i64) {
        self.phases.insert(time_ns);
    }

    fn start_job(&mut self, time_ns: i64) {
        self.jobs.insert(time_ns);
        self.phases.insert(time_ns);
    }

    /// Those well after `now_ns` go too, since a clock can be set back.
    pub(crate) fn keep_latest(&mut self, count: usize, now_ns: i64) {
        for times in [&mut self.jobs, &mut self.phases] {
            times.retain(|&time_ns| time_ns <= now_ns.saturating_add(MARGIN_NS));
            while times.len() > count {
                times.pop_first();
            }
        }
    }
}

/// Follows who is on one GPU or MIG instance.
#[derive(Default)]
pub(crate) struct Jobs {
    pub(crate) boundaries: Boundaries,
    mig_instance: Option<u32>,
    tenancy: Tenancy,
    /// The present job's processes, as they were last listed.
    processes: Vec<Process>,
    graphics: Option<bool>,
    /// When they were first missed, until it is sure that their work is over.
    left_ns: Option<i64>,
    /// A recording's processes that have yet to start, the earliest last, and those that have.
    upcoming: Vec<ProcessSpan>,
    running: Vec<ProcessSpan>,
}

impl Jobs {
    pub(crate) fn new(mig_instance: Option<u32>) -> Self {
        Self { mig_instance, ..Self::default() }
    }

    /// What is on the GPU now.
    pub(crate) fn processes(&self) -> &[Process] {
        if self.left_ns.is_some() { &[] } else { &self.processes }
    }

    /// Whether graphics processes are part of the present job. `None` if the processes do not tell.
    pub(crate) fn graphics(&self) -> Option<bool> {
        self.graphics
    }

    /// Takes a recording's processes, and lists them as its readings reach them.
    pub(crate) fn expect(&mut self, spans: &[ProcessSpan]) {
        self.upcoming = spans.to_vec();
        self.upcoming.sort_by_key(|span| Reverse(span.start_ns));
    }

    /// Takes in a reading of the slower tiers. Processes are not listed while those are paused for
    /// a burst, so a burst's own rows must not move time on.
    #[inline]
    pub(crate) fn push(&mut self, sample: &Sample) {
        if !self.upcoming.is_empty() || !self.running.is_empty() || self.left_ns.is_some() {
            self.advance(sample.time_ns);
        }
        if self.tenancy.changes_at(sample) {
            match self.processes().is_empty() {
                true => self.end_job(sample.time_ns),
                false => self.boundaries.start_phase(sample.time_ns),
            }
        }
    }

    pub(crate) fn advance(&mut self, now_ns: i64) {
        while let Some(time_ns) = self.next_listing_ns().filter(|&time_ns| time_ns <= now_ns) {
            self.end_vacated_job(time_ns);
            self.running.retain(|span| span.end_ns > time_ns);
            while let Some(span) = self.upcoming.pop_if(|span| span.start_ns <= time_ns) {
                self.running.push(span);
            }
            self.list(time_ns, &Vec::from_iter(self.running.iter().map(|s| s.process.clone())));
        }
        self.end_vacated_job(now_ns);
    }

    fn next_listing_ns(&self) -> Option<i64> {
        let missed = self.running.iter().map(|span| span.end_ns.saturating_add(LISTING_NS));
        missed.chain(self.upcoming.last().map(|span| span.start_ns)).min()
    }

    fn end_vacated_job(&mut self, now_ns: i64) {
        let over_ns = self.left_ns.map(|left_ns| left_ns.saturating_add(MARGIN_NS - LISTING_NS));
        if let Some(over_ns) = over_ns.filter(|&over_ns| over_ns <= now_ns) {
            self.end_job(over_ns);
        }
    }

    fn end_job(&mut self, time_ns: i64) {
        self.boundaries.start_job(time_ns);
        (self.processes, self.graphics, self.left_ns) = (Vec::new(), None, None);
    }

    /// Takes in all that runs on the card at this time.
    pub(crate) fn list(&mut self, time_ns: i64, on_card: &[Process]) {
        let is_here = |process: &&Process| {
            process.mig_instance.zip(self.mig_instance).is_none_or(|(its, own)| its == own)
        };
        let processes = Vec::from_iter(on_card.iter().filter(is_here).cloned());
        if processes.is_empty() {
            self.left_ns = self.left_ns.or((!self.processes.is_empty()).then_some(time_ns));
            return;
        }
        // The new job may have shown in the readings already, by taking memory.
        let earliest_ns = time_ns.saturating_sub(MARGIN_NS);
        let Boundaries { jobs, phases } = &self.boundaries;
        let shown_ns = phases.range(earliest_ns..=time_ns).next_back().copied();
        if self.processes.is_empty() {
            self.boundaries.start_job(shown_ns.unwrap_or(earliest_ns));
        } else if !is_same_job(&self.processes, &processes) {
            let shown_ns = shown_ns.filter(|shown_ns| !jobs.contains(shown_ns));
            self.boundaries.start_job(shown_ns.or(self.left_ns).unwrap_or(time_ns));
        }
        self.graphics = has_graphics(&processes);
        (self.processes, self.left_ns) = (processes, None);
    }
}

fn has_graphics(processes: &[Process]) -> Option<bool> {
    let kinds: Vec<bool> =
        processes.iter().map(|process| process.graphics).collect::<Option<_>>()?;
    if kinds.iter().all(|&kind| kind == kinds[0]) {
        return kinds.first().copied();
    }
    let held_mb = |graphics| -> Option<f64> {
        let own = processes.iter().filter(|process| process.graphics == Some(graphics));
        own.map(|process| process.mem_used_mb.map(|mb| mb as f64)).sum()
    };
    let (graphics_mb, compute_mb) = (held_mb(true)?, held_mb(false)?);
    Some(graphics_mb >= GRAPHICS_MIN_SHARE * (graphics_mb + compute_mb))
}

/// A job's workers may come and go, as long as one process stays and no other owner joins.
fn is_same_job(before: &[Process], after: &[Process]) -> bool {
    fn owners(processes: &[Process]) -> BTreeSet<[&Option<String>; 5]> {
        processes
            .iter()
            .map(|p| [&p.user, &p.namespace, &p.pod, &p.container, &p.slurm_job])
            .collect()
    }
    after.iter().any(|new| before.iter().any(|old| old.pid == new.pid))
        && owners(before) == owners(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which jobs start, given each process's PID, user, and first and last second.
    fn starts_s(processes: &[(u32, &str, i64, i64)]) -> Vec<i64> {
        let span = |&(pid, user, start_s, end_s): &(u32, &str, i64, i64)| ProcessSpan {
            gpu_uuid: None,
            start_ns: start_s * SECOND_NS,
            end_ns: end_s * SECOND_NS,
            process: Process { pid, user: Some(user.to_owned()), ..Process::default() },
        };
        let spans = Vec::from_iter(processes.iter().map(span));
        let (mut recorded, mut live) = (Jobs::default(), Jobs::default());
        recorded.expect(&spans);
        recorded.advance(100 * SECOND_NS);
        for time_ns in (0..=100).map(|second| second * SECOND_NS) {
            let running = spans.iter().filter(|s| (s.start_ns..=s.end_ns).contains(&time_ns));
            live.advance(time_ns);
            live.list(time_ns, &Vec::from_iter(running.map(|span| span.process.clone())));
        }
        assert_eq!(recorded.boundaries.jobs, live.boundaries.jobs);
        live.boundaries.jobs.iter().map(|time_ns| time_ns / SECOND_NS).collect()
    }

    #[test]
    fn a_job_has_a_margin_except_towards_another() {
        assert_eq!(starts_s(&[(1, "ada", 10, 30), (2, "bo", 50, 100)]), [7, 33, 47]);
        assert_eq!(starts_s(&[(1, "ada", 10, 30), (2, "bo", 31, 100)]), [7, 31]);
        assert_eq!(starts_s(&[(1, "ada", 10, 30), (2, "ada", 32, 100)]), [7, 31]);
    }

    #[test]
    fn a_worker_starts_no_job_and_another_owner_does() {
        assert_eq!(starts_s(&[(1, "ada", 10, 100), (2, "ada", 40, 60)]), [7]);
        assert_eq!(starts_s(&[(1, "ada", 10, 100), (2, "bo", 40, 60)]), [7, 40, 61]);
    }
}
