//! The table of verdicts that `classify` and `demo` print, and the reasons under it.

use std::fmt::{self, Write};

use anstyle::Style;
use gpuwarden_detect::{Classifier, Report, Segment, Verdict};
use gpuwarden_trace::Gpu;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{card, colour, fit, fit_ends, number, percent, places, strip};
use crate::output::{BOLD, DIM, span};

/// The verdict, its confidence, the time, and the spaces between all columns.
const FIXED_COLUMNS: usize = 9 + 4 + 6 + 6 * 2;
const MIN_TIMELINE_COLUMNS: usize = 14;
const MAX_SEGMENTS: usize = 12;

/// A report, and the log that it is about.
#[derive(Serialize)]
pub(crate) struct Row {
    pub(crate) source: String,
    #[serde(flatten)]
    pub(crate) report: Report,
}

impl Row {
    fn places(rows: &[Self]) -> Vec<places::Place<'_>> {
        let all = rows.iter();
        all.map(|row| places::Place { source: &row.source, host: row.report.host.as_deref() })
            .collect()
    }

    /// A row for each GPU that the classifier has seen, in the order of their numbers.
    pub(crate) fn all(source: &str, classifier: Classifier) -> Vec<Self> {
        let mut reports = classifier.finish();
        reports
            .sort_by_cached_key(|report| (report.host.clone(), report.index, report.mig_instance));
        reports.into_iter().map(|report| Self { source: source.to_owned(), report }).collect()
    }

    fn gpu(&self) -> Gpu {
        let Report { index, ref name, mig_instance, .. } = self.report;
        Gpu { index, name: name.clone(), mig_instance, ..Gpu::default() }
    }
}

fn style(verdict: Verdict) -> Style {
    Style::new().fg_color(colour(verdict).map(Into::into))
}

fn width() -> usize {
    super::screen_size().0.map_or(100, usize::from).clamp(60, 160)
}

pub(crate) fn table(text: &mut String, rows: &[Row]) -> fmt::Result {
    let widest = |cell: &dyn Fn(&Row) -> String, title: &str| {
        rows.iter().map(|row| cell(row).width()).fold(title.len(), usize::max)
    };
    let gpus = widest(&|row| number(&row.gpu()), "GPU");
    let free = width().saturating_sub(FIXED_COLUMNS + gpus);
    let cards = widest(&|row| card(&row.gpu()), "CARD").min(free / 4);
    let room = (free - cards).saturating_sub(MIN_TIMELINE_COLUMNS.max(free / 3));
    let places = places::short(&Row::places(rows), room);
    let sources = places.iter().map(|p| p.width()).fold("SOURCE".len(), usize::max).min(room);
    let timeline = free - cards - sources;
    let (source, gpu, name) = (fit("SOURCE", sources), fit("GPU", gpus), fit("CARD", cards));
    writeln!(text, "{BOLD}{source}  {gpu}  {name}  VERDICT    SURE    TIME  TIMELINE{BOLD:#}")?;
    for (row, place) in rows.iter().zip(&places) {
        let (report, bold) = (&row.report, style(row.report.class).bold());
        write!(
            text,
            "{}  {}  {}  {bold}{:<9}{bold:#}  {:>4}  {:>6}  ",
            fit_ends(place, sources),
            fit(&number(&row.gpu()), gpus),
            fit(&card(&row.gpu()), cards),
            report.class,
            percent(report.confidence),
            span(report.seconds),
        )?;
        for (verdict, run) in strip::draw(&strip::cells(&report.segments, timeline)) {
            write!(text, "{0}{run}{0:#}", style(verdict))?;
        }
        writeln!(text)?;
    }
    Ok(())
}

pub(crate) fn reasons(text: &mut String, rows: &[Row]) -> fmt::Result {
    for (row, place) in rows.iter().zip(places::full(&Row::places(rows))) {
        let (report, bold) = (&row.report, style(row.report.class).bold());
        let gpu = report.index.map_or(String::new(), |_| format!(", GPU {}", number(&row.gpu())));
        write!(text, "\n{BOLD}{place}{gpu}:{BOLD:#} {bold}{}{bold:#}", report.class)?;
        match report.best_guess.filter(|&guess| Verdict::Is(guess) != report.class) {
            Some(guess) => {
                let odds = percent(report.probabilities.map(|all| all.of(Verdict::Is(guess))));
                writeln!(text, " {DIM}(best guess: {}, {odds}){DIM:#}", guess.name())?;
            }
            None => writeln!(text)?,
        }
        paragraph(text, &report.reasons.join(" "), Style::new())?;
        if report.tested_card == Some(false)
            && report.class.is_decided()
            && report.confidence != Some(1.0)
        {
            paragraph(
                text,
                "The model was not tested on this card, so trust it less.",
                Style::new(),
            )?;
        }
        if report.segments.len() > 1 {
            segments(text, &report.segments)?;
        }
        report.advice.iter().try_for_each(|advice| paragraph(text, advice, DIM))?;
    }
    Ok(())
}

pub(crate) fn paragraph(text: &mut String, words: &str, style: Style) -> fmt::Result {
    let lines = textwrap::wrap(words, width().min(100) - 2);
    lines.iter().try_for_each(|line| writeln!(text, "  {style}{line}{style:#}"))
}

fn segments(text: &mut String, segments: &[Segment]) -> fmt::Result {
    for segment in segments.iter().take(MAX_SEGMENTS) {
        let start = match segment.start.as_deref().and_then(|start| start.get(..19)) {
            Some(time) => time.replace('T', " "),
            None => format!("{:>7}", format!("+{}", span(segment.start_s))),
        };
        let (length, style) = (span(segment.end_s - segment.start_s), style(segment.class));
        writeln!(text, "    {start}  {length:>6}  {style}{}{style:#}", segment.class)?;
    }
    match segments.len().saturating_sub(MAX_SEGMENTS) {
        0 => Ok(()),
        more => writeln!(text, "    {DIM}and {more} more, which --json lists{DIM:#}"),
    }
}
