//! The checks that the study passed, and what became of every run.

use gpuwarden_report::plain;
use maud::{Markup, html};

use super::cells::{list, table};
use super::scores::summary;
use crate::calibration::Support;
use crate::study::Study;
use crate::study::accounts::RunStatus;
use crate::study::design::MAIN;
use crate::study::run_data::Role;
use crate::study::trial::Question;

pub(super) fn checks(study: &Study) -> Markup {
    let lone = study.runs.iter().filter(|run| run.has_twin == Some(false));
    let lone = list(lone.map(|run| study.run_label(&run.run)));
    let scored = study.runs.iter().filter(|run| run.role == Some(Role::Sealed)).count();
    let used = Vec::from_iter(study.runs.iter().filter(|run| run.excluded.is_none()));
    let ungated = used.iter().filter(|run| run.calibration.is_none()).count();
    html! {
        ul {
            li { (ungated) " of the " (used.len()) " runs in the trials are ungated: no calibration vouches for their counters." }
            li { "No fold is scored on a family, run, source or GPU model that its split holds out and it was fitted on." }
            li { "No run shares a passage of readings with another that is fitted on." }
            li { "Planned twins share their family." @if !lone.is_empty() { " These training runs have no twin: " (lone) "." } }
            @if study.sealed_runs > 0 { li { (study.sealed_runs) " planned runs are sealed, and are in no figure here." } }
            @if scored > 0 { li { (scored) " sealed runs were scored. Whatever is changed after this has seen them." } }
        }
        p { "With the labels dealt out at random, only a leak could beat chance, which is an AUC of 0.5. This pools " (crate::study::trial::DEALS) " deals." }
        (summary("Control", &study.asked(Question::ShuffledLabels, MAIN), |_| "shuffled labels".to_owned()))
    }
}

pub(super) fn runs(study: &Study) -> Markup {
    let (excluded, included): (Vec<_>, Vec<_>) =
        study.runs.iter().partition(|run| run.excluded.is_some());
    let row = |run: &&RunStatus| {
        let role = match run.role {
            Some(Role::Fitted) => "Fitted on and scored",
            Some(Role::ScoredOnly) => "Only scored, for its licence",
            Some(Role::Sealed) => "Sealed, and only scored",
            _ => "Only scored",
        };
        html! {
            td { (study.run_label(&run.run)) } td { (plain(&run.family)) } td { (plain(&run.class)) }
            td { @if run.source.is_some() { (run.calibration.map_or("ungated", Support::name)) } }
            td { @match &run.excluded { Some(reason) => (plain(reason)), None => { (role) ": " (list(&run.cohorts)) } } }
        }
    };
    html! {
        @for (title, last, runs) in [("Left out of the trials", "Why", excluded), ("In the trials", "Use and cohorts", included)] {
            details {
                summary { (title) " (" (runs.len()) ")" }
                (table("words", ["Run", "Family", "Class", "Calibration", last], runs.iter().map(row)))
            }
        }
    }
}
