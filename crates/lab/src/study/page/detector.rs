//! The detector's own scores, and the published method's beside them.

use gpuwarden_report::plain;
use maud::{Markup, html};

use super::cells::{held_out, rate, table};
use crate::evaluate::Score;
use crate::study::{Headline, Study};

pub(super) fn section(study: &Study) -> Markup {
    let headline = |row: &Headline| {
        html! {
            td { (held_out(row.split)) } td { (row.method) } td { (row.signals) }
            (rate(row.training_recall)) (rate(row.false_accusations)) (rate(row.abstentions))
        }
    };
    let headings =
        ["Split", "Method", "Signals", "Training found", "False positives", "Cannot tell"];
    let groups = study.detector.scores.chunk_by(|a, b| (&a.set, a.split) == (&b.set, b.split));
    html! {
        @if study.headlines.is_empty() {
            p { "Too few runs have the published method's nine signals at 1 Hz to compare with it." }
        } @else {
            p {
                "Training against the rest, on the runs that both methods can read. The published "
                "method is that of Rahman and Tajdari (arXiv 2606.19262), rebuilt and fitted on "
                "these runs: boosted trees on 30 s of nine basic signals at 1 Hz. It never abstains."
            }
            (table("", headings, study.headlines.iter().map(headline)))
        }
        p.note {
            "The detector's forests and nets are refitted in each fold. The weights that join them are "
            "not: they were set on the open families of the project's own corpus, and flatter those."
        }
        @for scores in groups {
            details { summary { (plain(&scores[0].set)) ": " (held_out(scores[0].split.name()).to_lowercase()) } (views(scores)) }
        }
    }
}

fn views(scores: &[Score]) -> Markup {
    let headings = [
        "View",
        "Finer than busy",
        "True, of those",
        "Training found",
        "False positives",
        "Best guess right",
    ];
    let row = |score: &Score| {
        let rates = [
            score.decided,
            score.correct,
            score.training_recall,
            score.false_accusations,
            score.best_guess,
        ];
        html! { td { (score.view.name()) } @for each in rates { (rate(each)) } }
    };
    table("", headings, scores.iter().map(row))
}
