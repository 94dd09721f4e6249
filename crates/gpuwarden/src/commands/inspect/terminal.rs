//! A burst's facts, and one step of it in block characters.

use std::fmt::{self, Write};
use std::ops::Range;

use anstyle::{AnsiColor, Style};
use gpuwarden_detect::{BurstSummary, PhaseKind, Step, StepKernel, coarse_part};
use gpuwarden_report::{KERNEL_COLUMNS, LANES, Zoom, facts, kernel_rows};
use gpuwarden_trace::Sample;

use crate::output::{BOLD, DIM};
use crate::show;

const HEADING: usize = 12;
/// Room for a lane's peak, such as ` 100%`.
const PEAK: usize = 5;
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const STEPS: f64 = 1.15;

pub(super) fn width() -> usize {
    show::screen_size().0.map_or(100, usize::from).clamp(50, 200)
}

pub(super) fn list_facts(title: &str, facts: Vec<(&str, String)>) -> Result<String, fmt::Error> {
    let mut text = format!("{BOLD}{title}{BOLD:#}\n");
    for (heading, fact) in facts {
        for (number, line) in textwrap::wrap(&fact, width() - HEADING).iter().enumerate() {
            writeln!(
                text,
                "{DIM}{:HEADING$}{DIM:#}{line}",
                if number == 0 { heading } else { "" }
            )?;
        }
    }
    Ok(text)
}

pub(crate) fn draw(
    title: &str,
    samples: &[Sample],
    anatomy: &BurstSummary,
) -> Result<String, fmt::Error> {
    let mut text = list_facts(title, facts(anatomy))?;
    if let Some(step) = &anatomy.step {
        return draw_step(&mut text, step).map(|()| text);
    }
    if coarse_part(samples).is_empty() {
        return Ok(text);
    }
    let (zoom, columns) = (Zoom::steps(samples, anatomy, STEPS), width() - HEADING - PEAK);
    let phases = zoom.phases(columns);
    name_phases(&mut text, &phases)?;
    for (signal, name) in LANES {
        let values = zoom.columns(signal, columns);
        let peak = values.iter().flatten().fold(1.0_f64, |peak, &value| peak.max(value));
        lane(&mut text, name, &values, &phases, peak)?;
    }
    time_axis(&mut text, zoom.time_s, columns)?;
    Ok(text)
}

/// How near the GEMMs come to their peak, and whether any kernel runs, over one iteration.
fn draw_step(text: &mut String, step: &Step) -> fmt::Result {
    let columns = width() - HEADING - PEAK;
    let column_us = 1e6 * step.seconds / columns as f64;
    let phase = |column: usize| {
        let begun = step
            .kernels
            .partition_point(|kernel| kernel.start_us <= (column as f64 + 0.5) * column_us);
        Some(step.kernels.get(begun.checked_sub(1)?)?.phase)
    };
    let phases = Vec::from_iter((0..columns).map(phase));
    let levels = |level: fn(&StepKernel) -> f64| {
        let mean_pct = |column: usize| {
            let (start_us, end_us) = (column as f64 * column_us, (column + 1) as f64 * column_us);
            let within_us = |k: &StepKernel| {
                ((k.start_us + k.duration_us).min(end_us) - k.start_us.max(start_us)).max(0.0)
            };
            Some(
                100.0 * step.kernels.iter().map(|k| level(k) * within_us(k)).sum::<f64>()
                    / column_us,
            )
        };
        Vec::from_iter((0..columns).map(mean_pct))
    };
    name_phases(text, &phases)?;
    lane(
        text,
        "GEMMs",
        &levels(|k| k.peak_share.unwrap_or(f64::from(k.gemm.is_some()))),
        &phases,
        100.0,
    )?;
    lane(text, "any kernel", &levels(|_| 1.0), &phases, 100.0)?;
    time_axis(text, 0.0..step.seconds, columns)
}

pub(super) fn list_kernels(
    title: &str,
    anatomy: &BurstSummary,
    step: &Step,
) -> Result<String, fmt::Error> {
    let line = |cells: [&str; KERNEL_COLUMNS.len()]| {
        String::from_iter(cells.map(|cell| format!("{cell:>13}")))
    };
    let mut text = list_facts(title, facts(anatomy))?;
    writeln!(text, "\n{DIM}{}{DIM:#}", &line(KERNEL_COLUMNS).to_uppercase()[7..])?;
    for row in kernel_rows(step) {
        writeln!(text, "{}", line(row.each_ref().map(String::as_str))[7..].trim_end())?;
    }
    Ok(text)
}

fn name_phases(text: &mut String, phases: &[Option<PhaseKind>]) -> fmt::Result {
    write!(text, "\n{:HEADING$}", "")?;
    for run in phases.chunk_by(|a, b| a == b) {
        let (name, fill) = run[0].map_or(("", ' '), |kind| (kind.name(), '─'));
        let label = String::from_iter(name.chars().chain(std::iter::repeat(fill)).take(run.len()));
        write!(text, "{0}{label}{0:#}", style(run[0]))?;
    }
    text.truncate(text.trim_end_matches(' ').len());
    Ok(())
}

fn lane(
    text: &mut String,
    name: &str,
    values: &[Option<f64>],
    phases: &[Option<PhaseKind>],
    peak: f64,
) -> fmt::Result {
    write!(text, "\n{DIM}{name:HEADING$}{DIM:#}")?;
    for (value, &phase) in values.iter().zip(phases) {
        let block =
            value.map_or('?', |value| BLOCKS[((8.0 * value / peak).round() as usize).min(8)]);
        write!(text, "{0}{block}{0:#}", style(phase))?;
    }
    write!(text, "{DIM}{peak:>4.0}%{DIM:#}")
}

fn time_axis(text: &mut String, time_s: Range<f64>, columns: usize) -> fmt::Result {
    let decimals = usize::from(time_s.end < 0.01);
    let [start, end] =
        [time_s.start, time_s.end].map(|time_s| format!("{:.decimals$} ms", 1e3 * time_s));
    writeln!(text, "\n{DIM}{:HEADING$}{start}{end:>1$}{DIM:#}", "", columns - start.len())
}

fn style(phase: Option<PhaseKind>) -> Style {
    match phase {
        Some(PhaseKind::Forward) => AnsiColor::Blue.on_default(),
        Some(PhaseKind::Backward) => AnsiColor::Red.on_default(),
        Some(PhaseKind::Optimizer) => AnsiColor::Green.on_default(),
        _ => Style::new(),
    }
}
