//! Tables, and the figures in them.

use std::fmt::Display;

use gpuwarden_learn::Proportion;
use gpuwarden_report::plain;
use maud::{Markup, html};

/// `kind` is a class of the style sheet.
pub(super) fn table(
    kind: &str,
    headings: impl IntoIterator<Item = impl Display>,
    rows: impl IntoIterator<Item = Markup>,
) -> Markup {
    html! {
        .wide { table class=(kind) {
            tr { @for heading in headings { th { (heading.to_string()) } } }
            @for row in rows { tr { (row) } }
        } }
    }
}

pub(super) fn rate(rate: Proportion) -> Markup {
    match rate.pct.zip(rate.interval_pct) {
        Some((pct, [low, high])) => html! {
            td { (format!("{pct:.0}% ")) small { (rate.count) "/" (rate.total) (format!(" ({low:.0}–{high:.0})")) } }
        },
        None => number(None),
    }
}

pub(super) fn number(value: Option<f64>) -> Markup {
    html! { td { (value.map_or("–".to_owned(), |value| format!("{value:.2}"))) } }
}

pub(super) fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(names.into_iter().map(|name| plain(name.as_ref()))).join(", ")
}

pub(super) fn held_out(split: &str) -> &'static str {
    match split {
        "family" => "Families held out",
        "run" => "Runs held out",
        "run-validation" => "70/15/15 by run: validation",
        "run-test" => "70/15/15 by run: test",
        "source" => "Sources held out",
        "gpu-model" => "GPU models held out",
        "sealed" => "Sealed families",
        _ => "Never fitted on",
    }
}
