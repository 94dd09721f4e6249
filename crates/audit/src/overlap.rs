//! Counts each moment of a card once, however many logs and MIG instances speak of it.

use std::sync::Arc;

use gpuwarden_detect::{Class, Verdict};

use crate::series::Measured;
use crate::slice::Slice;
use crate::span::true_of_all;
use crate::time::Interval;

/// For slices in the order of their starts, unless none overlap: the same time cut at every edge.
/// Only the slices of different MIG instances then still overlap.
pub(crate) fn resolve(all: &[Slice]) -> Option<Vec<Slice>> {
    if all.windows(2).all(|pair| pair[0].end_ns <= pair[1].start_ns) {
        return None;
    }
    let mut edges = Vec::from_iter(all.iter().flat_map(|slice| [slice.start_ns, slice.end_ns]));
    edges.sort_unstable();
    edges.dedup();
    let (mut waiting, mut open, mut resolved) = (all.iter().peekable(), Vec::new(), Vec::new());
    for (&start_ns, &end_ns) in edges.iter().zip(&edges[1..]) {
        open.retain(|slice: &&Slice| slice.end_ns > start_ns);
        open.extend(std::iter::from_fn(|| waiting.next_if(|slice| slice.start_ns <= start_ns)));
        open.sort_by_key(|slice| slice.mig_instance);
        let instances = open.chunk_by(|a, b| a.mig_instance == b.mig_instance);
        let agreed = instances.filter_map(|own| {
            own.iter().map(|slice| slice.part(Interval { start_ns, end_ns })).reduce(reconciled)
        });
        resolved.extend(divided(agreed.collect()));
    }
    Some(resolved)
}

/// Two accounts of the same time: the finer verdict, or where they disagree, one true of both.
fn reconciled(one: Slice, other: Slice) -> Slice {
    let (a, b) = (one.verdict, other.verdict);
    let breadth = |verdict: Verdict| Class::ALL.iter().filter(|&&c| verdict.admits(c)).count();
    let verdict = match a.contradicts(b) {
        true => true_of_all(&[a, b]),
        false if breadth(b) < breadth(a) => b,
        false => a,
    };
    Slice {
        verdict,
        owner: Arc::clone(if one.owner.tenants.is_empty() { &other.owner } else { &one.owner }),
        starts_job: one.starts_job || other.starts_job,
        is_observed: one.is_observed || other.is_observed,
        is_held: one.is_held.max(other.is_held),
        is_seen_to_train: (one.is_seen_to_train || other.is_seen_to_train) && !a.contradicts(b),
        is_unordered: one.is_unordered || other.is_unordered,
        is_stalled: one.is_stalled || other.is_stalled,
        is_blind: one.is_blind || other.is_blind,
        departs: one.departs.into_iter().chain(other.departs).min(),
        readings: match other.energy_j.seconds > one.energy_j.seconds + 1e-6 {
            true => other.readings,
            false => one.readings,
        },
        energy_j: fuller(one.energy_j, other.energy_j),
        tensor_cycles: fuller(one.tensor_cycles, other.tensor_cycles),
        peak: one.peak.or(other.peak),
        ..one
    }
}

fn fuller(one: Measured, other: Measured) -> Measured {
    if other.seconds > one.seconds + 1e-6 { other } else { one }
}

/// Every instance reports the whole card's power, so they share out one reading of it. Where no
/// instance has a verdict, the card speaks for them.
fn divided(mut parts: Vec<Slice>) -> Vec<Slice> {
    let energy_j = parts.iter().map(|part| part.energy_j).fold(Measured::default(), fuller);
    match parts.iter().any(|part| part.mig_instance.is_some() && part.verdict != Verdict::Unknown) {
        true => parts.retain(|part| part.mig_instance.is_some()),
        false => parts.truncate(1),
    }
    let share = 1.0 / parts.len() as f64;
    for part in &mut parts {
        (part.share, part.energy_j) = (share, energy_j.scaled(share));
    }
    parts
}
