//! Every learner under every split, and what the reference learner leans on.

use gpuwarden_report::chart::bar;
use maud::{Markup, html};

use super::cells::{held_out, list, table};
use super::scores::{by_setup, calibration, in_full, summary};
use crate::split::Split;
use crate::study::design::{BURSTS, LOGS, MAIN, REFERENCE};
use crate::study::explain::{ConfusedPair, Reliance};
use crate::study::task::Task;
use crate::study::trial::{Question, Trial};
use crate::study::{CohortSummary, Study};

const MAX_BARS: usize = 12;

pub(super) fn section(study: &Study) -> Markup {
    html! {
        p {
            "Binary is training against the rest, and three-way sets inference apart too. Those "
            "columns give accuracy. The nets read a series, and the others read its statistics. "
            "Holding out runs leaves their families known, which can flatter a learner, or mislead "
            "it where the known run is a twin of the other class."
        }
        @for roster in &study.cohorts { (cohort(study, roster).unwrap_or_default()) }
    }
}

fn cohort(study: &Study, roster: &CohortSummary) -> Option<Markup> {
    let trials = study.asked(Question::Learners, roster.name);
    let first = trials.first()?;
    let (title, remark) = match roster.name {
        MAIN if first.window_s.is_none() => ("Bursts alone", ""),
        MAIN => ("The runs with the most signals", "The nets are not shown the burst."),
        BURSTS => ("Bursts alone", "The nets read 128 ms of busy time at once."),
        LOGS => ("Ordinary logs", "A source is a folder. All are read at the slowest log's rate."),
        name => (name, ""),
    };
    Some(html! {
        h3 { (title) }
        p.note {
            (roster.runs) " runs of " (roster.families) " families"
            @if let Some((window_s, rate_hz)) = first.window_s.zip(first.rate_hz) {
                ", in windows of " (window_s) " s at " (rate_hz) " Hz"
            }
            ". " (remark) " Signals: " (list(&roster.signals)) "."
        }
        @for trials in trials.chunk_by(|a, b| a.setup.split == b.setup.split) { (split(study, trials)) }
        @if let Some(choice) = choice(&trials) { p.note { (choice) } }
    })
}

fn split(study: &Study, trials: &[&Trial]) -> Markup {
    let split = trials[0].setup.split;
    html! {
        details open[!matches!(split, Split::RunValidation | Split::RunTest)] {
            summary { (held_out(split.name())) @if trials[0].folds > 1 { ", in " (trials[0].folds) " folds" } }
            (summary("Learner", trials, |trial| trial.setup.learner.name().to_owned()))
            details {
                summary { "Calibration" }
                .beside { @for task in Task::ALL { (calibration(task, trials)) } }
            }
            details {
                summary { "Precision, recall, F1 and confusion matrices" }
                @for tasks in by_setup(trials) {
                    h3 { (tasks[0].setup.learner.name()) }
                    @for trial in tasks { (in_full(study, trial)) }
                }
            }
        }
    }
}

/// The learner that validation picks, with its test score. A tie falls to the simpler.
fn choice(trials: &[&Trial]) -> Option<String> {
    let under = |split| {
        trials.iter().filter(move |t| (t.setup.split, t.setup.task) == (split, Task::Binary))
    };
    let best =
        under(Split::RunValidation).rev().max_by_key(|t| t.score.accuracy.count)?.setup.learner;
    let tested = under(Split::RunTest).find(|trial| trial.setup.learner == best)?.score.accuracy;
    Some(format!(
        "For the binary task the validation runs pick {}, which gets {} of the {} test runs right.",
        best.name(),
        tested.count,
        tested.total
    ))
}

pub(super) fn importance(study: &Study) -> Markup {
    let bars = |heading: String, all: &[Reliance]| {
        let top = all.first().map_or(0.0, |first| first.brier_increase).max(1e-9);
        let row = |Reliance { name, brier_increase }: &Reliance| {
            html! { td { (name) } td { (format!("{brier_increase:.4}")) } td { (bar(brier_increase / top)) } }
        };
        table("dense", [&*heading, "Rise", ""], all.iter().take(MAX_BARS).map(row))
    };
    html! {
        p {
            "How far the " (REFERENCE.name()) "'s Brier score on held-out families rises when values "
            "are swapped for another run's. Features that repeat each other each seem to matter little."
        }
        @for each in &study.importance {
            .beside {
                (bars(format!("Signal, {}", each.task.name()), &each.signals))
                (bars(format!("Feature, {}", each.task.name()), &each.features))
            }
        }
    }
}

pub(super) fn confusions(study: &Study) -> Markup {
    let row = |pair: &ConfusedPair| {
        html! {
            td { (pair.classes.map(|class| study.class_label(class)).join(" and ")) }
            td { (pair.runs.len()) }
            td { (list(pair.runs.iter().map(|run| study.run_label(run)))) }
        }
    };
    html! {
        p { "The classes that the " (REFERENCE.name()) " takes for each other, with all signals and families held out." }
        (table("words", ["Classes", "Mistakes", "Runs"], study.confused_pairs.iter().map(row)))
    }
}
