//! A burst in a few numbers, and which of them a disguise moved.

use std::collections::BTreeMap;

use gpuwarden_detect::Inspection;
use gpuwarden_learn::quantile;
use gpuwarden_trace::Signal::{self, *};
use serde::Serialize;

const MEANS: [Signal; 8] =
    [HwSmActive, HwTensor, HwDramRead, HwDramWrite, HwFma, HwFp64, HwXu, HwL2];
/// Added to both sides of a ratio, so that rounding near zero moves nothing.
const FLOOR: f64 = 1.0;
const MIN_FACTOR: f64 = 1.25;
const MAX_SHIFTS: usize = 3;
const BIN_SAMPLES: usize = 10;
const BUSY_ABOVE_PCT: f64 = 5.0;

pub(super) type Levels = BTreeMap<String, f64>;

/// A feature's median over a strategy's runs, beside that over their baselines.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Shift {
    /// Its name.
    pub feature: String,
    /// Without the disguise.
    pub baseline: f64,
    /// With it.
    pub disguised: f64,
}

pub(super) fn of(Inspection { samples, anatomy, .. }: &Inspection) -> Levels {
    let sum = |part: &[&gpuwarden_trace::Sample], signal| {
        part.iter().map(|sample| sample.get(signal)).sum::<Option<f64>>()
    };
    let all = Vec::from_iter(samples);
    let mut busy = all.clone();
    busy.retain(|sample| sample.get(HwSmActive) > Some(BUSY_ABOVE_PCT));
    let write_share = |bin: &[_]| {
        let (reads, writes) = (sum(bin, HwDramRead)?, sum(bin, HwDramWrite)?);
        Some(100.0 * writes / (reads + writes)).filter(|share| share.is_finite())
    };
    let shares = || busy.chunks_exact(BIN_SAMPLES).filter_map(write_share);
    let swing =
        quantile(shares(), 0.75).zip(quantile(shares(), 0.25)).map(|(high, low)| high - low);
    let each_second = |count: Option<f64>| Some(count? / anatomy.as_ref()?.seconds);
    let steps = anatomy.as_ref().map(|anatomy| anatomy.training_steps as f64);
    let derived = [
        ("write_share_iqr_pct", swing),
        ("launches_per_ms", each_second(sum(&all, HwLaunches)).map(|rate| rate / 1e3)),
        ("steps_found_per_s", each_second(steps)),
    ];
    let means = MEANS.map(|s| (s.name(), sum(&all, s).map(|total| total / all.len() as f64)));
    let rounded = |(name, value): (&str, Option<f64>)| {
        Some((name.to_owned(), (100.0 * value.filter(|v| v.is_finite())?).round() / 100.0))
    };
    means.into_iter().chain(derived).filter_map(rounded).collect()
}

/// The features that moved most, from pairs of a baseline and its disguise.
pub(super) fn shifts(pairs: &[[&Levels; 2]]) -> Vec<Shift> {
    let shift = |feature: &String| {
        let known = || pairs.iter().filter_map(|[a, b]| Some([a.get(feature)?, b.get(feature)?]));
        let median = |side: usize| quantile(known().map(|pair| *pair[side]), 0.5);
        Some(Shift { feature: feature.clone(), baseline: median(0)?, disguised: median(1)? })
    };
    let size = |shift: &Shift| ((shift.disguised + FLOOR) / (shift.baseline + FLOOR)).ln().abs();
    let features = pairs.iter().flat_map(|[_, disguised]| disguised.keys());
    let features = std::collections::BTreeSet::from_iter(features);
    let mut all = Vec::from_iter(features.into_iter().filter_map(shift));
    all.retain(|shift| size(shift) >= MIN_FACTOR.ln());
    all.sort_by(|a, b| size(b).total_cmp(&size(a)));
    all.truncate(MAX_SHIFTS);
    all
}
