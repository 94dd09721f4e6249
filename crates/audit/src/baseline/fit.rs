//! Boils a site's logs down to patterns, and tries them on the part that they were not taken from.

use std::collections::BTreeMap;

use gpuwarden_trace::{GpuStream, Sample};
use serde::Serialize;

use super::{Baseline, Levels, MIN_SIGNALS, Window, Windows, card_model, is_near};

const TOLERANCE: f32 = 0.2;
/// Windows this close are one pattern.
const SAME: f32 = TOLERANCE / 4.0;

/// Gathers the windows of one source.
#[derive(Default)]
pub struct KnownWork(BTreeMap<usize, Known>);

struct Known {
    card: String,
    cutter: Windows,
    windows: Vec<Window>,
}

/// How a baseline came out. The fields are the JSON keys.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Fit {
    /// The windows of work that it was fitted on.
    pub windows: usize,
    /// The patterns that they came to.
    pub patterns: usize,
    /// The windows in the later half of each GPU's log.
    pub held_out_windows: usize,
    /// Those of them that depart from a baseline of the earlier halves alone.
    pub held_out_departures: usize,
}

impl KnownWork {
    /// Takes in a sample.
    pub fn push(&mut self, track: &GpuStream, sample: &Sample) {
        let known = self.0.entry(track.number).or_insert_with(|| Known {
            card: card_model(&track.gpu),
            cutter: Windows::default(),
            windows: Vec::new(),
        });
        known.windows.extend(known.cutter.push(sample).filter(is_work));
    }
}

fn is_work(window: &Window) -> bool {
    window.levels.is_some_and(|levels| levels.iter().flatten().count() >= MIN_SIGNALS)
}

impl Baseline {
    /// The baseline of all this work, unless it holds no whole window of work.
    pub fn fit(sources: Vec<KnownWork>) -> Option<(Self, Fit)> {
        let gpus = Vec::from_iter(sources.into_iter().flat_map(|source| source.0.into_values()));
        let half = |later: bool| {
            gpus.iter().flat_map(move |gpu| {
                let (first, second) = gpu.windows.split_at(gpu.windows.len().div_ceil(2));
                if later { second } else { first }.iter().map(|window| (&gpu.card, window))
            })
        };
        let mut baseline = Self { tolerance: TOLERANCE, cards: BTreeMap::new() };
        half(false).for_each(|(card, window)| baseline.learn(card, window));
        let departs =
            |(card, window): &(&String, &Window)| baseline.departs(card, window) == Some(true);
        let held_out_departures = half(true).filter(departs).count();
        half(true).for_each(|(card, window)| baseline.learn(card, window));
        let fit = Fit {
            windows: gpus.iter().map(|gpu| gpu.windows.len()).sum(),
            patterns: baseline.cards.values().map(Vec::len).sum(),
            held_out_windows: half(true).count(),
            held_out_departures,
        };
        (fit.windows > 0).then_some((baseline, fit))
    }

    fn learn(&mut self, card: &str, window: &Window) {
        let Some(levels) = window.levels else { return };
        let levels = levels.map(|level| level.map(|level| (level * 10.0).round() / 10.0));
        let signals = |levels: &Levels| levels.map(|level| level.is_some());
        let is_same = |known| signals(known) == signals(&levels) && is_near(known, &levels, SAME);
        let patterns = self.cards.entry(card.to_owned()).or_default();
        if !patterns.iter().rev().any(is_same) {
            patterns.push(levels);
        }
    }
}
