//! A window as statistics, or as a series.

use gpuwarden_trace::Signal::{self, *};

use super::moments::{autocorrelation, deviation, mean, moment, peak, percentile};
use super::{Feature, Origin, Window, features};

/// Temperature is left out, because it remembers the job before.
const SIGNALS: [Signal; 18] = [
    GpuUtilization,
    MemUtilization,
    MemUsed,
    PowerDraw,
    PowerInstant,
    SmClock,
    MemClock,
    PcieTx,
    PcieRx,
    SmActive,
    SmOccupancy,
    TensorActive,
    DramActive,
    Fp64Active,
    Fp32Active,
    Fp16Active,
    IntActive,
    WallPower,
];
/// A longer series is averaged down to this.
const MAX_STEPS: usize = 64;

/// The studied signals, with those that span orders of magnitude as logarithms.
fn channels(window: &Window) -> impl Iterator<Item = (Signal, Vec<f64>)> {
    window.iter().filter(|(signal, _)| SIGNALS.contains(signal)).map(|(&signal, values)| {
        let is_wide = matches!(signal, MemUsed | PcieTx | PcieRx);
        (signal, values.iter().map(|&v| if is_wide { v.ln_1p() } else { v }).collect())
    })
}

pub(crate) fn statistics(window: &Window) -> Vec<Feature> {
    let describe = |(signal, values): (Signal, Vec<f64>)| {
        let all = [
            ("mean", mean(&values)),
            ("deviation", deviation(&values)),
            ("p5", percentile(&values, 5)),
            ("p50", percentile(&values, 50)),
            ("p95", percentile(&values, 95)),
            ("skew", moment(&values, 3)),
            ("persistence", autocorrelation(&values, 1)),
            ("peak_share", peak(&values).1),
        ];
        features(Origin::Signal(signal), all)
    };
    channels(window).flat_map(describe).collect()
}

/// The signals that `is_kept`, step by step, and how many they are.
pub(crate) fn series(window: &Window, is_kept: impl Fn(Origin) -> bool) -> (Vec<f32>, usize) {
    let kept = channels(window).filter(|(signal, _)| is_kept(Origin::Signal(*signal)));
    let steps = |(_, values): (_, Vec<f64>)| {
        Vec::from_iter(values.chunks(values.len().div_ceil(MAX_STEPS)).map(mean))
    };
    let channels = Vec::from_iter(kept.map(steps));
    let steps = 0..channels.first().map_or(0, Vec::len);
    (
        steps.flat_map(|step| channels.iter().map(move |channel| channel[step] as f32)).collect(),
        channels.len(),
    )
}
