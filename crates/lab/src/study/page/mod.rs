//! A study as one page, with no script.
//!
//! `detector`, `learners`, `sweeps`, `measurements` and `ledger` write its sections, with the tables
//! of `scores` and the `cells` that they share.

mod cells;
mod detector;
mod learners;
mod ledger;
mod measurements;
mod scores;
mod sweeps;

use gpuwarden_report::{document, plain};
use maud::html;

use super::Study;
use super::trial::{Question, Trial};

impl Study {
    /// The study as one page, which loads nothing.
    pub fn html(&self) -> String {
        let sections = [
            ("Detector", detector::section(self)),
            ("Learners", learners::section(self)),
            ("Tiers", sweeps::tiers(self)),
            ("Windows", sweeps::windows(self)),
            ("Rates", sweeps::rates(self)),
            ("Ablations", sweeps::ablations(self)),
            ("Importance", learners::importance(self)),
            ("Confusions", learners::confusions(self)),
            ("Bottlenecks", measurements::bottlenecks(self)),
            ("Map", measurements::map(self)),
            ("Workloads", measurements::workloads(self)),
            ("Checks", ledger::checks(self)),
            ("Runs", ledger::runs(self)),
        ];
        let stand_ins = self.runs.iter().filter(|run| run.stand_in && run.source.is_some());
        let content = html! {
            p {
                "There is one verdict a run, from a model that was not fitted on it. Small print gives "
                "the count and Wilson's 95% interval, which takes runs to be independent. "
                @if stand_ins.count() > 0 {
                    "A run marked * is a stand-in for a real program, and a class marked * holds some."
                }
            }
            nav { @for (title, _) in &sections { a href=(format!("#{title}")) { (title) } } }
            @for (title, section) in &sections { h2 id=(title) { (title) } (section) }
            p.note { "gpuwarden " (env!("CARGO_PKG_VERSION")) ", seed " (self.seed) ", model " (self.detector.model) }
        };
        document("Evaluation", include_str!("page.css"), content)
    }

    fn asked(&self, question: Question, cohort: &str) -> Vec<&Trial> {
        self.trials.iter().filter(|t| t.setup.question == question && t.cohort == cohort).collect()
    }

    /// A run's name, with a star if it is a stand-in.
    fn run_label(&self, name: &str) -> String {
        let is_marked = self.runs.iter().any(|run| run.stand_in && run.run == name);
        plain(name) + if is_marked { "*" } else { "" }
    }

    /// A class's name, with a star if it holds a stand-in.
    fn class_label(&self, name: &str) -> String {
        let mut recorded = self.runs.iter().filter(|run| run.source.is_some());
        let is_marked = recorded.any(|run| run.stand_in && run.class == name);
        plain(name) + if is_marked { "*" } else { "" }
    }
}
