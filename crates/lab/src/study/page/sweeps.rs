//! One learner, with the window, the rate or the signals varied.

use gpuwarden_report::chart::{Axis, Chart, Series};
use maud::{Markup, html};

use super::cells::{list, number, rate, table};
use super::scores::{by_setup, mark, summary};
use crate::overhead::Slowdown;
use crate::study::Study;
use crate::study::design::{LOGS, LONG_LOGS, MAIN, METERED, REFERENCE, WINDOWS_S};
use crate::study::task::Task;
use crate::study::tiers::TierRow;
use crate::study::trial::{Question, Trial};

pub(super) fn windows(study: &Study) -> Markup {
    let label = |trial: &Trial| format!("{} s", trial.window_s.unwrap_or_default());
    let [all, long] = [LOGS, LONG_LOGS].map(|cohort| study.asked(Question::Windows, cohort));
    let lacking = WINDOWS_S.iter().find(|&&s| all.iter().all(|trial| trial.window_s != Some(s)));
    html! {
        p {
            "The " (REFERENCE.name()) " on ordinary logs at 1 Hz, with families held out. Each run is "
            "judged by one window from its middle. A run that is too short is still fitted on, whole."
            @if let Some(seconds) = lacking { " No run is long enough for " (seconds) " s." }
        }
        @if !all.is_empty() { h3 { "Every run that is long enough" } (summary("Window", &all, label)) }
        @if !long.is_empty() { h3 { "The same runs throughout" } (summary("Window", &long, label)) }
        (curve("Window", if long.is_empty() { &all } else { &long }, label))
    }
}

pub(super) fn rates(study: &Study) -> Markup {
    let label = |trial: &Trial| format!("{} Hz", trial.rate_hz.unwrap_or_default());
    let trials = study.asked(Question::Rates, MAIN);
    html! {
        @if trials.is_empty() {
            p { "The runs hold only bursts." }
        } @else {
            p { "The " (REFERENCE.name()) " without the burst, polled more and more slowly, with families held out." }
            (summary("Rate", &trials, label))
            (curve("Sampling rate", &trials, label))
        }
    }
}

pub(super) fn tiers(study: &Study) -> Markup {
    let headings =
        ["Tier", "Slowdown", "Training found", "False positives", "AUC", "Binary", "All classes"];
    let slowdown = |Slowdown { pct, interval_pct, .. }: Slowdown| {
        let places = if pct < 10.0 { 2 } else { 0 };
        let interval =
            interval_pct.map(|[low, high]| format!("({low:.places$} to {high:.places$})"));
        html! { td { (format!("{pct:.places$}% ")) small { (interval.unwrap_or_default()) } } }
    };
    let row = |row: &TierRow| {
        html! {
            td { (row.tier) } (row.slowdown.map_or_else(|| number(None), slowdown))
            (rate(row.training_recall)) (rate(row.false_accusations)) (number(row.auc))
            (rate(row.binary)) (row.all_classes.map_or_else(|| number(None), rate))
        }
    };
    html! {
        @if study.tiers.is_empty() {
            p.note { "Too few runs have a per-kernel profile. Take them with lab run --nsight." }
        } @else {
            p {
                "The " (REFERENCE.name()) " on each tier alone, on the runs with a per-kernel profile, "
                "with families held out. A slowdown holds while the tier is read."
            }
            (table("", headings, study.tiers.iter().map(row)))
            p.note {
                "The kernel tier's slowdown is the median run's, with the least and the most. "
                @if study.overheads.is_empty() {
                    "The others are not measured. Take them with lab overhead."
                } @else {
                    "The others are means with 95% intervals, on "
                    (list(study.overheads.iter().map(|own| &own.run))) "."
                }
            }
        }
    }
}

pub(super) fn ablations(study: &Study) -> Markup {
    let label = |trial: &Trial| trial.setup.signals.name().to_owned();
    let metered = study.asked(Question::Ablations, METERED);
    html! {
        p {
            "The " (REFERENCE.name()) " on the runs with the most signals, with families held out. "
            "A tier's name means that tier alone. The memory held is free to fake."
        }
        (summary("Signals", &study.asked(Question::Ablations, MAIN), label))
        @if metered.is_empty() {
            p.note { "Too few runs have wall power to score it. Join a meter's log with --meter." }
        } @else {
            h3 { "The runs with wall power" }
            (summary("Signals", &metered, label))
        }
    }
}

fn curve(title: &str, trials: &[&Trial], label: impl Fn(&Trial) -> String) -> Markup {
    let series = |task: Task| {
        let own = trials.iter().filter(|trial| trial.setup.task == task).zip(0..);
        let marks = own.filter_map(|(trial, at)| mark(f64::from(at), trial.score.accuracy));
        Series { name: task.name().to_owned(), marks: marks.collect() }
    };
    let names = by_setup(trials).map(|tasks| label(tasks[0]));
    let axes = [Axis::named(title, names), Axis::spanning("Accuracy, %", [100.0])];
    let chart =
        Chart { axes, series: Task::ALL.map(series).into(), is_joined: true, has_diagonal: false };
    html! { @if !trials.is_empty() { (chart.svg()) } }
}
