//! The runs as they were measured. No score depends on any of this.

use std::collections::BTreeMap;

use gpuwarden_detect::{Bottleneck, Class};
use gpuwarden_learn::{Projection, Proportion};
use gpuwarden_trace::Signal::{self, *};
use serde::Serialize;

use super::cohort::{Cohort, Member};
use super::inputs::Signals;
use super::run_data::{Role, RunData};

pub(super) const METRICS: [Signal; 14] = [
    GpuUtilization,
    MemUtilization,
    MemUsed,
    PowerDraw,
    SmClock,
    PcieTx,
    PcieRx,
    SmActive,
    SmOccupancy,
    TensorActive,
    DramActive,
    Fp64Active,
    Fp32Active,
    IntActive,
];
pub(super) const PLOTTED: [Signal; 5] =
    [GpuUtilization, MemUtilization, PowerDraw, PcieRx, TensorActive];
const MAX_POINTS: usize = 120;
const MIN_STEADY_S: f64 = 3.0;

/// A run's steady stretch.
#[derive(Debug, Serialize)]
pub(super) struct WorkloadSummary {
    pub(super) run: String,
    pub(super) class: Class,
    pub(super) seconds: f64,
    pub(super) means: BTreeMap<&'static str, f64>,
    /// Means over equal parts of the stretch.
    pub(super) series: BTreeMap<&'static str, Vec<Option<f64>>>,
}

/// The main cohort on its first two principal components.
#[derive(Debug, Serialize)]
pub(super) struct Map {
    pub(super) variance_pct: [f32; 2],
    pub(super) points: Vec<Point>,
}

#[derive(Debug, Serialize)]
pub(super) struct Point {
    pub(super) run: String,
    pub(super) class: Class,
    pub(super) x: f32,
    pub(super) y: f32,
}

/// Whether one kind of work is held back by what it is said to be.
#[derive(Debug, Serialize)]
pub(super) struct Expectation {
    pub(super) work: &'static str,
    pub(super) expected: &'static [Bottleneck],
    pub(super) agreement: Proportion,
    /// Each run's bottleneck, from its burst.
    pub(super) measured: BTreeMap<String, Bottleneck>,
}

fn shown(runs: &[RunData]) -> impl Iterator<Item = &RunData> {
    runs.iter().filter(|run| run.role != Role::Test)
}

pub(super) fn summaries(runs: &[RunData]) -> Vec<WorkloadSummary> {
    let summary = |RunData { name, class, channels, .. }: &RunData| {
        let seconds = channels.steady_seconds();
        let mean = |signal: Signal| Some((signal.name(), tenths(channels.means(signal, 1)[0]?)));
        let series = |signal: Signal| {
            let fits = |&points: &usize| channels.reaches(signal, 1.3 * points as f64 / seconds);
            let points = (0..5).map(|halvings| MAX_POINTS >> halvings).find(fits)?;
            Some((
                signal.name(),
                channels.means(signal, points).iter().map(|v| v.map(tenths)).collect(),
            ))
        };
        let means: BTreeMap<_, _> = METRICS.into_iter().filter_map(mean).collect();
        (seconds >= MIN_STEADY_S && !means.is_empty()).then(|| WorkloadSummary {
            run: name.clone(),
            class: *class,
            seconds: tenths(seconds),
            means,
            series: PLOTTED.into_iter().filter_map(series).collect(),
        })
    };
    let mut all = Vec::from_iter(shown(runs).filter_map(summary));
    all.sort_by_key(|summary| summary.class);
    all
}

fn tenths(value: f64) -> f64 {
    (10.0 * value).round() / 10.0
}

pub(super) fn map(cohort: &Cohort) -> Option<Map> {
    let members = Vec::from_iter(cohort.members.iter().filter(|m| m.run.role != Role::Test));
    let middle = |member: &&Member| {
        let row = member.rows[member.rows.len() / 2].iter();
        Vec::from_iter(row.filter(|f| Signals::All.keeps(f.origin)).map(|feature| feature.value))
    };
    let rows = Vec::from_iter(members.iter().map(middle));
    let plane = Projection::of(&Vec::from_iter(rows.iter().map(Vec::as_slice)))?;
    let point = |(member, [x, y]): (&&Member, [f32; 2])| Point {
        run: member.run.name.clone(),
        class: member.run.class,
        x,
        y,
    };
    Some(Map {
        variance_pct: plane.variance_shares.map(|share| 100.0 * share),
        points: members.iter().zip(plane.points).map(point).collect(),
    })
}

/// Decoding and FFTs are no classes, so they go by the words of a run's name and family.
fn kind_of_work(run: &RunData) -> &'static str {
    let text = format!("{} {}", run.stem(), run.family).to_lowercase();
    let says =
        |words: &[&str]| text.split(|c: char| !c.is_alphanumeric()).any(|w| words.contains(&w));
    match run.class {
        Class::Inference if says(&["decode", "decoding", "serving", "transcribe"]) => "decoding",
        Class::Hpc if says(&["fft"]) => "fft",
        class => class.name(),
    }
}

pub(super) fn expectations(runs: &[RunData]) -> Vec<Expectation> {
    use Bottleneck::{Cache, Compute, Memory};
    let all: [(_, &[_]); 4] = [
        ("training", &[Compute]),
        ("rendering", &[Compute]),
        ("decoding", &[Memory]),
        ("fft", &[Cache, Memory]),
    ];
    let expectation = |(work, expected): (&'static str, &'static [Bottleneck])| {
        let runs = shown(runs).filter(|run| kind_of_work(run) == work);
        let measured =
            runs.filter_map(|run| Some((run.name.clone(), run.burst.as_ref()?.bottleneck?)));
        let measured: BTreeMap<_, _> = measured.collect();
        let agreement = measured.values().map(|found| expected.contains(found)).collect();
        Expectation { work, expected, agreement, measured }
    };
    all.map(expectation).into()
}
