//! Cuts one GPU's verdicts into slices, and measures each.

use std::collections::BTreeSet;
use std::sync::Arc;

use gpuwarden_detect::{Class, Report, Verdict};
use gpuwarden_trace::{Clock, Metadata, Signal};

use super::gpu::{Departure, GpuMeters, HELD_MB};
use super::owners::Owners;
use super::stall::MIN_STALL_S;
use crate::levels::BurstCounts;
use crate::log::Log;
use crate::owner::Owner;
use crate::pace::MIN_GAP_NS;
use crate::readings::Readings;
use crate::slice::Slice;
use crate::time::{Interval, IntervalSet};

/// All that can change within one of the classifier's segments.
struct Changes {
    owners: Owners,
    /// Whether the owners are surely on this instance, and not on another of its card.
    owners_hold_it: bool,
    /// The time with readings of memory, and the part of it in which a job held some.
    memory_read: IntervalSet,
    held: IntervalSet,
    stalled: IntervalSet,
    observed: IntervalSet,
    /// The time whose rows say nothing of what ran.
    blank: IntervalSet,
    departures: Vec<Departure>,
}

pub(super) fn log(
    mut meters: GpuMeters,
    source: &str,
    report: &Report,
    metadata: &Metadata,
    owners: &mut BTreeSet<Arc<Owner>>,
) -> Log {
    meters.flush();
    meters.departures.sort_by_key(|run| run.time);
    let mut log = Log::starting(meters.first_ns, source, report);
    let whole = Interval::between(log.start_ns, log.end_ns);

    let gaps = Vec::from_iter(metadata.gaps.iter().filter(|gap| gap.gpu_uuid == report.uuid));
    log.gap_causes.extend(gaps.iter().map(|gap| gap.cause.clone()));
    let gaps = gaps.iter().map(|gap| Interval { start_ns: gap.start_ns, end_ns: gap.end_ns });
    let (gaps, read) = (IntervalSet::from_iter(gaps), IntervalSet::from_iter(meters.read));

    let on_card = Vec::from_iter(metadata.processes.iter().filter(|p| p.gpu_uuid == report.uuid));
    let knows_instances = on_card.iter().any(|span| span.process.mig_instance.is_some());
    let instance = report.mig_instance.filter(|_| knows_instances);
    let own =
        on_card.into_iter().filter(|p| instance.is_none() || p.process.mig_instance == instance);
    let levels = meters.levels.into_iter().map(|(signal, series)| (signal, series.finish()));
    let mut readings = Readings {
        counter_w: Some(meters.counter_w.finish()),
        power_w: vec![meters.mean_w.finish(), meters.instant_w.finish()],
        tensor_hz: meters.tensor_hz.finish(),
        levels: levels.collect(),
        bursts: report
            .diagnoses
            .iter()
            .map(|own| (own.time_ns, BurstCounts::one(own.fault)))
            .collect(),
    };
    let memory = readings.level(Signal::MemUsed);
    let described = IntervalSet::from_iter(meters.described);
    let stalls = meters.stalled.finish().above(0.0);
    let changes = Changes {
        owners: Owners::of(own, meters.row_pace.usual_ns(), owners),
        owners_hold_it: report.mig_instance == instance,
        held: memory.map(|series| series.above(HELD_MB)).unwrap_or_default(),
        stalled: stalls.within(whole).filter(|time| time.seconds() >= MIN_STALL_S).collect(),
        memory_read: memory.map(|series| series.covered.clone()).unwrap_or_default(),
        observed: meters.observed.into_iter().collect(),
        blank: described.holes(whole).filter(|hole| hole.ns() > MIN_GAP_NS).collect(),
        departures: meters.departures,
    };

    let has_times = report.clock != Clock::Assumed;
    log.false_counter_ratio = readings.drop_false_counter().filter(|_| has_times);
    let readings = has_times.then(|| Arc::new(readings));

    let (edges, mut last_job) = (changes.edges(), None);
    for segment in std::mem::take(&mut log.slices) {
        for time in read.within(segment.time()).flat_map(|time| gaps.holes(time)) {
            for time in changes.cut(time, segment.verdict, &edges) {
                let mut slice = changes.describe(Slice { peak: meters.peak, ..segment.part(time) });
                if let Some(change) = changes.owners.during(time) {
                    slice.owner = change.owner.clone().unwrap_or_default();
                    slice.is_held = if changes.owners_hold_it { Some(true) } else { slice.is_held };
                    slice.starts_job =
                        last_job.replace(change.job).is_some_and(|j| j != change.job);
                }
                log.slices.push(match &readings {
                    Some(readings) => slice.measured_by(readings),
                    None => slice,
                });
            }
        }
    }
    log.pace_s = log.slices.iter().map(Slice::seconds).sum::<f64>() / report.samples as f64;
    (log.carries_over, log.is_replay) = (true, metadata.replay);
    log
}

impl Changes {
    /// In time order.
    fn edges(&self) -> Vec<i64> {
        let departures =
            self.departures.iter().flat_map(|run| [run.time.start_ns, run.time.end_ns]);
        let sets = self.observed.edges().chain(self.blank.edges()).chain(self.stalled.edges());
        let mut edges = Vec::from_iter(self.owners.edges().chain(departures).chain(sets));
        edges.sort_unstable();
        edges
    }

    /// The parts of a time with one verdict in which nothing changes.
    fn cut(&self, time: Interval, verdict: Verdict, edges: &[i64]) -> Vec<Interval> {
        let later = &edges[edges.partition_point(|&edge| edge <= time.start_ns)..];
        let mut cuts = vec![time.start_ns, time.end_ns];
        cuts.extend(later.iter().take_while(|&&edge| edge < time.end_ns));
        if verdict == Verdict::Is(Class::Idle) {
            let parts = self.held.within(time).chain(self.memory_read.within(time));
            cuts.extend(parts.flat_map(|part| [part.start_ns, part.end_ns]));
        }
        cuts.sort_unstable();
        cuts.dedup();
        cuts.windows(2).map(|pair| Interval::between(pair[0], pair[1])).collect()
    }

    fn describe(&self, mut slice: Slice) -> Slice {
        let start_ns = slice.start_ns;
        slice.is_held = self.memory_read.contains(start_ns).then(|| self.held.contains(start_ns));
        slice.is_stalled = self.stalled.contains(start_ns) && !slice.verdict.admits(Class::Idle);
        match self.blank.contains(start_ns) {
            true => (slice.verdict, slice.is_seen_to_train) = (Verdict::Unknown, false),
            false => slice.is_observed = self.observed.contains(start_ns),
        }
        let begun = self.departures.partition_point(|run| run.time.start_ns <= start_ns);
        let run = self.departures[..begun].last().filter(|run| start_ns < run.time.end_ns);
        slice.departs = run.and_then(|run| run.departs);
        slice
    }
}
