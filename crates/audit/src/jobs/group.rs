//! The slices of one job, user, account or namespace, and their sums.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpuwarden_detect::{Class, Verdict};
use gpuwarden_trace::Signal;
use serde::Serialize;

use crate::fleet::Fleet;
use crate::levels::BurstCounts;
use crate::owner::Tenant;
use crate::series::{Measured, Series};
use crate::slice::Slice;
use crate::time::Interval;
use crate::totals::{Prices, Totals};

/// A slice, and its card's place in the fleet.
#[derive(Clone, Copy)]
pub(super) struct Held<'a> {
    pub(super) card: usize,
    pub(super) slice: &'a Slice,
}

/// Each list is card by card, in time order.
#[derive(Default)]
pub(super) struct Group<'a> {
    pub(super) own: Vec<Held<'a>>,
    /// The slices in which someone else was on the GPU too.
    pub(super) shared: Vec<Held<'a>>,
}

/// The sums of a job, or of some jobs. The fields are the JSON keys.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The verdict of most of its work. It is `idle` only if there was none.
    pub class: Verdict,
    /// Over the time in which nobody else was on its GPUs.
    #[serde(flatten)]
    pub totals: Totals,
    /// The rest of its time. Counters cannot split that, so it is in no other figure.
    pub shared_hours: f64,
    /// Over the same time as the totals.
    #[serde(flatten)]
    pub activity: Activity,
}

/// How hard GPUs worked, on average. What was not measured is `None`. The fields are the JSON keys.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Activity {
    /// The share of time in which any kernel ran.
    pub gpu_utilization_pct: Option<f64>,
    /// The share of time in which an SM had work.
    pub sm_active_pct: Option<f64>,
    /// The share of the tensor cores' peak at the clock that they ran at.
    pub tensor_active_pct: Option<f64>,
    /// The share of the peak memory bandwidth.
    pub dram_active_pct: Option<f64>,
    /// Tensor work, as a share of what the cards' published peaks allow at the same precision.
    pub peak_flops_pct: Option<f64>,
    /// The most memory in use on any one GPU.
    pub peak_memory_mb: Option<f64>,
}

pub(super) fn by<'a, K: Ord>(
    fleet: &'a Fleet,
    key: impl Fn(&'a Tenant) -> Option<K>,
) -> BTreeMap<K, Group<'a>> {
    let mut groups = BTreeMap::<K, Group>::new();
    for (card, slices) in fleet.cards.iter().map(|card| &card.slices).enumerate() {
        for slice in slices {
            let mut keys = Vec::from_iter(slice.owner.tenants.iter().map(&key));
            keys.sort();
            keys.dedup();
            let is_shared = keys.len() > 1;
            for key in keys.into_iter().flatten() {
                let Group { own, shared } = groups.entry(key).or_default();
                if is_shared { shared } else { own }.push(Held { card, slice });
            }
        }
    }
    groups
}

impl Group<'_> {
    pub(super) fn usage(&self, prices: Prices) -> Usage {
        let mut seconds = BTreeMap::new();
        for Held { slice, .. } in &self.own {
            *seconds.entry(slice.verdict).or_insert(0.0) += slice.card_seconds();
        }
        let rank =
            |&(verdict, seconds): &(Verdict, f64)| (!verdict.admits(Class::Idle), seconds as u64);
        Usage {
            class: seconds.into_iter().max_by_key(rank).map_or(Verdict::Unknown, |own| own.0),
            totals: Totals::of(self.own.iter().map(|held| held.slice), prices),
            shared_hours: hours(&self.shared),
            activity: Activity {
                gpu_utilization_pct: mean(&self.own, Signal::GpuUtilization),
                sm_active_pct: mean(&self.own, Signal::SmActive),
                tensor_active_pct: mean(&self.own, Signal::TensorActive),
                dram_active_pct: mean(&self.own, Signal::DramActive),
                peak_flops_pct: peak_flops_pct(&self.own),
                peak_memory_mb: peak(&self.own, Signal::MemUsed),
            },
        }
    }
}

/// `None` unless cycles were counted for most of the time.
fn peak_flops_pct(all: &[Held]) -> Option<f64> {
    let (mut done, mut possible, mut counted_s) = (0.0, 0.0, 0.0);
    for (cycles, peak) in
        all.iter().filter_map(|held| Some((held.slice.tensor_cycles, held.slice.peak?)))
    {
        done += cycles.amount * peak.flops_per_cycle;
        possible += cycles.seconds * peak.tflops * 1e12;
        counted_s += cycles.seconds;
    }
    (counted_s > seconds(all) / 2.0).then(|| 100.0 * done / possible)
}

pub(super) fn seconds(all: &[Held]) -> f64 {
    all.iter().map(|held| held.slice.seconds()).sum()
}

pub(super) fn bursts(all: &[Held]) -> BurstCounts {
    let mut counts = BurstCounts::default();
    let each =
        all.iter().filter_map(|held| Some(held.slice.readings.as_ref()?.bursts(held.slice.time())));
    each.flatten().for_each(|more| counts.add(more));
    counts
}

pub(super) fn hours(all: &[Held]) -> f64 {
    all.iter().fold(0.0, |sum, held| sum + held.slice.card_seconds()) / 3600.0
}

/// Each unbroken time among some slices, with the series of one signal there.
pub(super) fn stretches<'a>(
    all: &'a [Held],
    signal: Signal,
) -> impl Iterator<Item = (&'a Series, Interval)> {
    let goes_on = |a: &Held, b: &Held| {
        let [own, next] = [a, b].map(|held| held.slice.readings.as_ref().map(Arc::as_ptr));
        own == next && a.slice.end_ns == b.slice.start_ns
    };
    all.chunk_by(goes_on).filter_map(move |run| {
        let (first, last) = (run.first()?.slice, run.last()?.slice);
        Some((first.readings.as_ref()?.level(signal)?, first.time().hull(last.time())))
    })
}

/// `None` unless the signal was read for most of the time.
pub(super) fn mean(all: &[Held], signal: Signal) -> Option<f64> {
    let each = stretches(all, signal).map(|(series, time)| series.integral(time));
    let sum = each.fold(Measured::default(), Measured::plus);
    (sum.seconds > seconds(all) / 2.0).then(|| sum.amount / sum.seconds)
}

pub(super) fn peak(all: &[Held], signal: Signal) -> Option<f64> {
    stretches(all, signal).filter_map(|(series, time)| series.peak(time)).reduce(f64::max)
}
