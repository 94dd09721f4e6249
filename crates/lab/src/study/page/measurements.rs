//! The runs as they were measured: bottlenecks, a map, levels and series.

use gpuwarden_detect::{Bottleneck, Class};
use gpuwarden_report::chart::{Axis, Chart, Mark, Series, heat, sparkline};
use gpuwarden_trace::Signal;
use maud::{Markup, html};

use super::cells::{list, rate, table};
use crate::study::Study;
use crate::study::workloads::{Expectation, METRICS, PLOTTED, Point, WorkloadSummary};

fn word(bottleneck: &Bottleneck) -> String {
    format!("{bottleneck:?}").to_lowercase()
}

pub(super) fn bottlenecks(study: &Study) -> Markup {
    let row = |Expectation { work, expected, agreement, measured }: &Expectation| {
        let others = measured.iter().filter(|(_, found)| !expected.contains(found));
        let mut others =
            Vec::from_iter(others.map(|(run, found)| (word(found), study.run_label(run))));
        others.sort();
        html! {
            td { (study.class_label(work)) }
            td { (Vec::from_iter(expected.iter().map(word)).join(" or ")) }
            (rate(*agreement))
            td {
                @if measured.is_empty() { "No run of this kind has a burst." }
                @for runs in others.chunk_by(|a, b| a.0 == b.0) {
                    div { b { (runs[0].0) } ": " (list(runs.iter().map(|run| &run.1))) }
                }
            }
        }
    };
    html! {
        p {
            "The resource that is nearest to its peak in each run's burst, beside the one that such "
            "work is said to be held back by. Launch means that the card waits for its host."
        }
        (table("words", ["Work", "Expected", "Agree", "Measured otherwise"], study.bottlenecks.iter().map(row)))
    }
}

pub(super) fn map(study: &Study) -> Markup {
    let Some(map) = &study.map else { return html! { p { "The runs do not differ." } } };
    let mark = |p: &Point| Mark {
        at: [p.x, p.y].map(f64::from),
        interval: None,
        note: study.run_label(&p.run),
    };
    let series = |class: &Class| Series {
        name: study.class_label(class.name()),
        marks: map.points.iter().filter(|point| point.class == *class).map(mark).collect(),
    };
    let axes = [0, 1].map(|at| {
        let title = format!("Component {}: {:.0}% of the variance", at + 1, map.variance_pct[at]);
        Axis::spanning(title, map.points.iter().map(|point| mark(point).at[at]))
    });
    let series = Class::ALL.iter().map(series).collect();
    html! {
        p { "The runs with the most signals, on their features' principal components. Point at one for its name." }
        .large { (Chart { axes, series, is_joined: false, has_diagonal: false }.svg()) }
    }
}

pub(super) fn workloads(study: &Study) -> Markup {
    html! {
        p { "Each signal's mean over a run's steady stretch, shaded by its share of the highest. A dash was not measured." }
        (heatmap(study))
        h3 { "Time series" }
        p.note { "Percentages span 0 to 100, and the rest 0 to the run's own peak, which is printed." }
        @for runs in study.workloads.chunk_by(|a, b| a.class == b.class) {
            details {
                summary { (study.class_label(runs[0].class.name())) " (" (runs.len()) ")" }
                (series(study, runs))
            }
        }
    }
}

fn heatmap(study: &Study) -> Markup {
    let top = |signal: Signal| {
        let means = study.workloads.iter().filter_map(|run| run.means.get(signal.name()));
        Some((signal.name(), means.copied().reduce(f64::max)?))
    };
    let columns = Vec::from_iter(METRICS.into_iter().filter_map(top));
    let row = |run: &WorkloadSummary| {
        html! {
            td { (study.run_label(&run.run)) " " small { (run.class.name()) } }
            @for (name, top) in &columns {
                @match run.means.get(name) {
                    Some(mean) => td style=(heat(mean / top.max(1e-9))) { (format!("{mean:.0}")) },
                    None => td { "–" },
                }
            }
        }
    };
    let headings = columns.iter().map(|(name, _)| name.replace("_pct", " %").replace('_', " "));
    table(
        "dense",
        std::iter::once("Run".to_owned()).chain(headings),
        study.workloads.iter().map(row),
    )
}

fn series(study: &Study, runs: &[WorkloadSummary]) -> Markup {
    let row = |run: &WorkloadSummary| {
        html! {
            td { (study.run_label(&run.run)) br; small { (format!("{:.0} s", run.seconds)) } }
            @for name in PLOTTED.map(Signal::name) {
                td {
                    @match run.series.get(name) {
                        Some(values) if name.ends_with("_pct") => (sparkline(values, 100.0)),
                        Some(values) => {
                            @let peak = values.iter().flatten().copied().fold(0.0, f64::max);
                            small { (format!("{peak:.0} ")) } (sparkline(values, peak))
                        },
                        None => "–",
                    }
                }
            }
        }
    };
    table("dense", std::iter::once("Run").chain(PLOTTED.map(Signal::name)), runs.iter().map(row))
}
