//! The window features of Rahman and Tajdari (arXiv 2606.19262), without those of a job's start.

use gpuwarden_trace::Signal::{self, *};

use super::moments::{autocorrelation, deviation, mean, moment, peak, percentile, standardised};
use super::{Feature, Origin, Window, features};

pub(crate) const PUBLISHED_SIGNALS: [Signal; 9] = [
    GpuUtilization,
    MemUtilization,
    MemUsed,
    PowerDraw,
    Temperature,
    SmClock,
    MemClock,
    PcieTx,
    PcieRx,
];
const LAGS: [(&str, usize); 5] =
    [("acf1", 1), ("acf2", 2), ("acf5", 5), ("acf10", 10), ("acf20", 20)];

type Named = Vec<(&'static str, f64)>;

/// Nothing, unless the window has all nine signals.
pub(crate) fn published(window: &Window) -> Option<Vec<Feature>> {
    let mut all = Vec::new();
    for signal in PUBLISHED_SIGNALS {
        let values = window.get(&signal)?;
        let mut named = distribution(values);
        if matches!(signal, GpuUtilization | PowerDraw | MemUsed) {
            named.extend(LAGS.map(|(name, lag)| (name, autocorrelation(values, lag))));
        }
        if !matches!(signal, Temperature | SmClock | MemClock) {
            let (period, share) = peak(values);
            named.extend([("period", period), ("peak_share", share)]);
        }
        named.extend(particular(signal, values, window)?);
        all.extend(features(Origin::Signal(signal), named));
    }
    Some(all)
}

fn distribution(values: &[f64]) -> Named {
    let [min, p25, p50, p75, p95, max] = [0, 25, 50, 75, 95, 100].map(|p| percentile(values, p));
    vec![
        ("mean", mean(values)),
        ("deviation", deviation(values)),
        ("min", min),
        ("p25", p25),
        ("p50", p50),
        ("p75", p75),
        ("p95", p95),
        ("max", max),
        ("iqr", p75 - p25),
        ("range", max - min),
        ("variation", deviation(values) / (mean(values) + 1e-9)),
        ("skew", moment(values, 3)),
        ("kurtosis", moment(values, 4)),
    ]
}

/// What is asked of one signal only.
fn particular(signal: Signal, values: &[f64], window: &Window) -> Option<Named> {
    let (level, count) = (mean(values), values.len() as f64);
    let per = |other: Signal| Some(level / (mean(window.get(&other)?) + 1.0));
    let share = |test: fn(f64) -> bool| values.iter().filter(|&&v| test(v)).count() as f64 / count;
    let crossings = values.array_windows().filter(|[a, b]| (*a >= 50.0) != (*b >= 50.0));
    let (early, late) = values.split_at(values.len() / 2);
    Some(match signal {
        GpuUtilization => vec![
            ("high_share", share(|pct| pct >= 80.0)),
            ("idle_share", share(|pct| pct < 10.0)),
            ("crossings", crossings.count() as f64 / count),
            ("burstiness", percentile(values, 100) / (level + 1e-9)),
            ("per_clock", per(SmClock)?),
        ],
        MemUtilization => vec![
            ("per_utilisation", per(GpuUtilization)?),
            ("less_utilisation", level - mean(window.get(&GpuUtilization)?)),
            ("spike", percentile(values, 95) - percentile(values, 50)),
        ],
        MemUsed => {
            vec![
                ("slope", slope(values)),
                ("early_slope", slope(early)),
                ("late_slope", slope(late)),
            ]
        }
        PowerDraw => {
            vec![("per_utilisation", per(GpuUtilization)?), ("per_bandwidth", per(MemUtilization)?)]
        }
        PcieRx => {
            vec![("both_ways", level + mean(window.get(&PcieTx)?)), ("in_use", share(|v| v > 1.0))]
        }
        _ => Vec::new(),
    })
}

fn slope(values: &[f64]) -> f64 {
    let times = Vec::from_iter((0..values.len()).map(|at| at as f64));
    let products = Vec::from_iter(standardised(&times).iter().zip(values).map(|(t, v)| t * v));
    mean(&products) / deviation(&times)
}
