//! Results go to stdout; progress, warnings and errors go to stderr.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
pub(crate) use gpuwarden_report::plain;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use serde::Serialize;

use crate::caller;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
const SCHEMA: u32 = 1;
const REDRAW: Duration = Duration::from_millis(200);

/// Prints text, with its colours only where a terminal wants them.
pub(crate) fn print(text: &str) -> io::Result<()> {
    unless_closed(anstream::stdout().lock().write_all(text.as_bytes()))
}

/// A reader such as `head` that has seen enough is no failure, and must not change the exit status
/// that the result calls for.
fn unless_closed(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|e| if e.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(e) })
}

/// A report with the schema's version in front.
pub(crate) fn versioned(report: &impl Serialize) -> impl Serialize {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        schema: u32,
        #[serde(flatten)]
        report: &'a T,
    }
    Versioned { schema: SCHEMA, report }
}

/// Prints a report as JSON, with its version.
pub(crate) fn json(report: &impl Serialize) -> io::Result<()> {
    if caller::is_embedded() {
        let json = serde_json::to_string(&versioned(report))?;
        caller::capture(|own| own.json = Some(json));
        return Ok(());
    }
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written =
        serde_json::to_writer_pretty(&mut out, &versioned(report)).map_err(io::Error::from);
    unless_closed(written.and_then(|()| writeln!(out)).and_then(|()| out.flush()))
}

pub(crate) fn note(message: impl Display) {
    if !caller::is_embedded() {
        say(Style::new(), "", message);
    }
}

pub(crate) fn warning(message: impl Display) {
    if !caller::capture(|own| own.warnings.push(plain(&message.to_string()))) {
        say(AnsiColor::Yellow.on_default().bold(), "warning: ", message);
    }
}

pub(crate) fn error(message: impl Display) {
    if !caller::capture(|own| own.errors.push(plain(&message.to_string()))) {
        say(AnsiColor::Red.on_default().bold(), "error: ", message);
    }
}

fn say(style: Style, label: &str, message: impl Display) {
    // There is nowhere left to report a closed stderr.
    let _ = writeln!(anstream::stderr(), "{style}{label}{style:#}{}", plain(&message.to_string()));
}

/// A line of progress on a terminal's stderr, which clears itself when dropped.
pub(crate) fn spinner(message: impl Into<String>) -> ProgressBar {
    ticking("{spinner} {wide_msg} {elapsed}", |style| style).with_message(message.into())
}

/// Progress through files of `total` bytes, and the counter that their readers add to.
pub(crate) fn reading(total: Option<u64>) -> (ProgressBar, Arc<AtomicU64>) {
    let bytes = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&bytes);
    let amount = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
        let done = counter.load(Ordering::Relaxed);
        let _ = match total.filter(|&total| total > 0) {
            Some(total) => write!(
                out,
                "{}% of {}",
                100 * done.min(total) / total,
                indicatif::HumanBytes(total)
            ),
            None => write!(out, "{}", indicatif::HumanBytes(done)),
        };
    };
    (
        ticking("{spinner} Reading: {amount}, {elapsed}", |style| style.with_key("amount", amount)),
        bytes,
    )
}

fn ticking(template: &str, extend: impl FnOnce(ProgressStyle) -> ProgressStyle) -> ProgressBar {
    if caller::is_embedded() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(extend(style));
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAW);
    }
    bar
}

/// `1 GPU`, `2 GPUs`.
pub(crate) fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A length of time in its two largest units.
pub(crate) fn span(seconds: f64) -> String {
    match seconds.round() as u64 {
        s @ 0..120 => format!("{s}s"),
        s @ 120..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s @ 3600..172_800 => format!("{}h{:02}m", s / 3600, s / 60 % 60),
        s => format!("{}d{:02}h", s / 86_400, s / 3600 % 24),
    }
}
