//! Finds the GPUs of a host that work on one job, by whether their readings change together.

mod series;
mod synchrony;

use std::collections::BTreeMap;

use gpuwarden_trace::{Clock, GpuStream, Sample, format_time};
use serde::Serialize;

use self::series::{CHANNELS, Channel, SecondMeans};
use self::synchrony::{Agreement, period_s};
use crate::class::rounded;

/// Every pair is compared, so a log of a fleet without host names is passed over.
const MAX_GPUS: usize = 72;

/// Follows the GPUs of one source. It holds the first minutes of each one's work.
#[derive(Default)]
pub struct Grouper {
    gpus: Vec<Option<(GpuStream, SecondMeans)>>,
}

/// GPUs that work in step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// Their machine's name.
    pub host: Option<String>,
    /// Their indices.
    pub gpus: Vec<Option<u32>>,
    /// Their UUIDs, in the same order.
    pub uuids: Vec<Option<String>>,
    /// When the stretch that was compared began, if the recording has dates.
    pub start: Option<String>,
    /// From that stretch's first reading to its last.
    pub seconds: f64,
    /// For each of `power`, `nvlink` and `pcie` that varies: how the GPUs share it.
    pub signals: BTreeMap<&'static str, Shared>,
}

/// One signal across a group.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Shared {
    /// The median rank correlation between two GPUs' changes.
    pub synchrony: f64,
    /// The median of the GPUs' means, in watts or MiB/s.
    pub mean: f64,
    /// Its rhythm, if most of the GPUs have one that is slower than 2 s.
    pub period_s: Option<f64>,
}

impl Grouper {
    /// Takes in a sample.
    #[inline]
    pub fn push(&mut self, track: &GpuStream, sample: &Sample) {
        if !matches!(self.gpus.get(track.number), Some(Some((_, series))) if series.is_full()) {
            self.add(track, sample);
        }
    }

    fn add(&mut self, track: &GpuStream, sample: &Sample) {
        // Slices share their card's power and links, and rows without times cannot be aligned.
        if track.gpu.mig_instance.is_some() || track.clock == Clock::Assumed {
            return;
        }
        if self.gpus.len() <= track.number {
            self.gpus.resize_with(track.number + 1, || None);
        }
        let gpu =
            self.gpus[track.number].get_or_insert_with(|| (track.clone(), SecondMeans::default()));
        gpu.1.push(sample);
    }

    /// The groups of two GPUs or more. A GPU that is in none may still be part of a larger job.
    pub fn finish(self) -> Vec<Group> {
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        for (track, series) in self.gpus.into_iter().flatten() {
            hosts.entry(track.gpu.host.clone()).or_default().push((track, series.closed()));
        }
        hosts.values_mut().for_each(|gpus| gpus.sort_by_key(|(track, _)| track.gpu.index));
        hosts.values().filter(|gpus| gpus.len() <= MAX_GPUS).flat_map(|gpus| groups(gpus)).collect()
    }
}

fn groups(gpus: &[(GpuStream, SecondMeans)]) -> Vec<Group> {
    let mut leaders = Vec::from_iter(0..gpus.len());
    for (a, b) in pairs(gpus.len()) {
        let (kept, joined) = (leaders[a].min(leaders[b]), leaders[a].max(leaders[b]));
        let links =
            |channel| Agreement::of(&gpus[a].1, &gpus[b].1, channel).is_some_and(|a| a.is_link());
        if kept != joined && CHANNELS.into_iter().any(links) {
            leaders
                .iter_mut()
                .filter(|leader| **leader == joined)
                .for_each(|leader| *leader = kept);
        }
    }
    let members = |leader| {
        Vec::from_iter(gpus.iter().zip(&leaders).filter(|(_, own)| **own == leader).map(|m| m.0))
    };
    (0..gpus.len())
        .map(members)
        .filter(|all| all.len() > 1)
        .filter_map(|all| describe(&all))
        .collect()
}

fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(|b| (0..b).map(move |a| (a, b)))
}

fn describe(members: &[&(GpuStream, SecondMeans)]) -> Option<Group> {
    let median = |values: Vec<f64>| gpuwarden_learn::quantile(values, 0.5).map(rounded);
    let shared = |channel: Channel| {
        let agreements = pairs(members.len())
            .filter_map(|(a, b)| Agreement::of(&members[a].1, &members[b].1, channel));
        let periods = Vec::from_iter(members.iter().filter_map(|gpu| period_s(&gpu.1, channel)));
        let shared = Shared {
            synchrony: median(agreements.map(|agreement| agreement.correlation).collect())?,
            mean: median(members.iter().filter_map(|gpu| gpu.1.mean(channel)).collect())?,
            period_s: (2 * periods.len() > members.len()).then(|| median(periods)).flatten(),
        };
        Some((channel.name(), shared))
    };
    let spans = || members.iter().filter_map(|gpu| gpu.1.span_s());
    let (start_s, end_s) = (spans().map(|span| span.0).min()?, spans().map(|span| span.1).max()?);
    let first = &members[0].0;
    Some(Group {
        host: first.gpu.host.clone(),
        gpus: members.iter().map(|gpu| gpu.0.gpu.index).collect(),
        uuids: members.iter().map(|gpu| gpu.0.gpu.uuid.clone()).collect(),
        start: (first.clock == Clock::Utc)
            .then(|| format_time(start_s.saturating_mul(1_000_000_000))),
        seconds: end_s.abs_diff(start_s) as f64,
        signals: CHANNELS.into_iter().filter_map(shared).collect(),
    })
}
