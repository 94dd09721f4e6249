//! Trials as rows of a table, and one trial in full.

use gpuwarden_learn::Proportion;
use gpuwarden_report::chart::{Axis, Chart, Mark, Series, heat};
use maud::{Markup, html};

use super::cells::{list, number, rate, table};
use crate::study::Study;
use crate::study::score::{Bin, ClassScore};
use crate::study::task::Task;
use crate::study::trial::Trial;

/// Trials that differ only in their task, which lie together.
pub(super) fn by_setup<'a, 'b>(trials: &'a [&'b Trial]) -> impl Iterator<Item = &'a [&'b Trial]> {
    trials.chunk_by(|_, next| next.setup.task != Task::Binary)
}

/// A row for each setup, with all three tasks.
pub(super) fn summary(
    heading: &str,
    trials: &[&Trial],
    label: impl Fn(&Trial) -> String,
) -> Markup {
    let headings =
        [heading, "Training found", "False positives", "AUC", "Binary", "Three-way", "All classes"];
    let row = |tasks: &[&Trial]| {
        let binary = &tasks[0].score;
        html! {
            td { (label(tasks[0])) }
            (rate(binary.training_recall)) (rate(binary.false_accusations)) (number(binary.auc))
            @for trial in tasks { (rate(trial.score.accuracy)) }
        }
    };
    table("", headings, by_setup(trials).map(row))
}

/// Each class's scores, beside its row of the confusion matrix.
pub(super) fn in_full(study: &Study, trial: &Trial) -> Markup {
    let score = &trial.score;
    let called = score.classes.iter().map(|of| format!("Called {}", of.class));
    let headings =
        ["Truth", "Precision", "Recall", "F1"].map(str::to_owned).into_iter().chain(called);
    let row = |truth: &ClassScore| {
        html! {
            td { (study.class_label(truth.class)) } (rate(truth.precision)) (rate(truth.recall)) (number(truth.f1))
            @for guess in &score.classes {
                @let runs = truth.called.get(guess.class).copied().unwrap_or(0);
                td style=(heat(runs as f64 / truth.recall.total.max(1) as f64)) { (runs) }
            }
        }
    };
    html! {
        (table("dense", headings, score.classes.iter().map(row)))
        p.note {
            (format!("Mean F1 {:.2}", score.macro_f1))
            @if let Some([low, high]) = score.macro_f1_interval { (format!(" ({low:.2}–{high:.2} over resampled families)")) }
            (format!(", Brier score {:.2}.", score.brier))
            @if trial.setup.task == Task::Binary {
                @let flagged = score.mistakes.iter().filter(|m| m.guess == "training");
                @let flagged = list(flagged.map(|mistake| study.run_label(&mistake.run)));
                @if !flagged.is_empty() { " False positives: " (flagged) "." }
            }
        }
    }
}

pub(super) fn mark(x: f64, rate: Proportion) -> Option<Mark> {
    let note = format!("{} of {} runs", rate.count, rate.total);
    Some(Mark { at: [x, rate.pct?], interval: rate.interval_pct, note })
}

/// How often each learner is right, against how sure it was.
pub(super) fn calibration(task: Task, trials: &[&Trial]) -> Markup {
    let point =
        |bin: &Bin| Some(Mark { interval: None, ..mark(bin.confidence_pct, bin.accuracy)? });
    let series = |trial: &&Trial| Series {
        name: trial.setup.learner.name().to_owned(),
        marks: trial.score.calibration.iter().filter_map(point).collect(),
    };
    let across = format!("Probability of the guess, % ({})", task.name());
    let axes = [Axis::spanning(across, [100.0]), Axis::spanning("Guesses right, %", [100.0])];
    let series = trials.iter().filter(|trial| trial.setup.task == task).map(series).collect();
    Chart { axes, series, is_joined: true, has_diagonal: true }.svg()
}
