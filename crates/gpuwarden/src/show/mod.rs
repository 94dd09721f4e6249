//! How verdicts look in a terminal.

mod places;
pub(crate) mod reports;
pub(crate) mod strip;

use std::io::IsTerminal;

use anstyle::AnsiColor;
use gpuwarden_detect::{Class, Verdict};
use gpuwarden_trace::Gpu;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::output::{count, plain};

/// Colour only repeats what the text says, so nothing is lost without it.
pub(crate) fn colour(verdict: Verdict) -> Option<AnsiColor> {
    match verdict {
        Verdict::Is(Class::Training) => Some(AnsiColor::Red),
        Verdict::Is(Class::Inference) => Some(AnsiColor::Green),
        Verdict::Is(Class::Mining) => Some(AnsiColor::Yellow),
        Verdict::Is(Class::Idle) | Verdict::Unknown => Some(AnsiColor::BrightBlack),
        Verdict::Ml => Some(AnsiColor::Magenta),
        Verdict::Is(_) => Some(AnsiColor::Blue),
        Verdict::Other => Some(AnsiColor::Cyan),
        _ => None,
    }
}

/// The terminal's columns and lines, or without one, `COLUMNS` and `LINES`.
pub(crate) fn screen_size() -> (Option<u16>, Option<u16>) {
    let variable = |name| std::env::var(name).ok()?.parse().ok().filter(|&size| size > 0);
    // Asking with no terminal at hand would start `tput`, twice.
    match std::io::stdout().is_terminal().then(ratatui::crossterm::terminal::size) {
        Some(Ok((columns @ 1.., lines))) => (Some(columns), Some(lines)),
        _ => (variable("COLUMNS"), variable("LINES")),
    }
}

/// `3`, or `3/1` for a MIG instance.
pub(crate) fn number(gpu: &Gpu) -> String {
    let index = gpu.index.map_or("-".to_owned(), |index| index.to_string());
    gpu.mig_instance.map_or(index.clone(), |instance| format!("{index}/{instance}"))
}

/// A card's name without the words that every card has.
pub(crate) fn card(gpu: &Gpu) -> String {
    let words = gpu.name.as_deref().unwrap_or_default().split_whitespace();
    plain(&Vec::from_iter(words.filter(|word| !["NVIDIA", "GeForce"].contains(word))).join(" "))
}

/// `3 GPUs: 2 idle, 1 ml`.
pub(crate) fn tally(verdicts: impl Iterator<Item = Verdict>) -> String {
    let mut verdicts = Vec::from_iter(verdicts);
    verdicts.sort();
    let each = verdicts.chunk_by(|a, b| a == b).map(|same| format!("{} {}", same.len(), same[0]));
    format!("{}: {}", count(verdicts.len(), "GPU"), Vec::from_iter(each).join(", "))
}

/// Rounded down, so that only certainty reads as 100%.
pub(crate) fn percent(probability: Option<f64>) -> String {
    probability.map_or("-".to_owned(), |p| format!("{}%", (100.0 * p + 1e-6).floor()))
}

/// Exactly `width` columns: padded, or cut at the end.
pub(crate) fn fit(text: &str, width: usize) -> String {
    let cut = match text.width() > width {
        true => take(text.chars(), width.saturating_sub(1)).chain(['…']).take(width).collect(),
        false => text.to_owned(),
    };
    format!("{cut}{}", " ".repeat(width.saturating_sub(cut.width())))
}

/// Like [`fit`], but cut in the middle, since logs' names differ at either end.
pub(crate) fn fit_ends(text: &str, width: usize) -> String {
    if text.width() <= width {
        return fit(text, width);
    }
    let head: String = take(text.chars(), width / 2).collect();
    let tail = Vec::from_iter(take(text.chars().rev(), width.saturating_sub(head.width() + 1)));
    fit(&format!("{head}…{}", String::from_iter(tail.into_iter().rev())), width)
}

fn take(text: impl Iterator<Item = char>, mut columns: usize) -> impl Iterator<Item = char> {
    text.take_while(move |c| {
        columns.checked_sub(c.width().unwrap_or(0)).map(|left| columns = left).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_letters_keep_the_columns_straight() {
        assert_eq!(fit("日本語のログ", 6), "日本… ");
        assert_eq!(fit_ends("日本語のログ.csv", 11), "日本…グ.csv");
        assert_eq!(fit("gpu", 5), "gpu  ");
    }
}
