//! The red team's results as tables and a plot for a terminal.

use std::fmt::{self, Write as _};

use gpuwarden_lab::redteam::{Results, RoundResult, Row, Shift};
use gpuwarden_learn::Proportion;

use crate::output::{BOLD, DIM, plain, span};

/// The plot's columns, each of which is this many points of throughput.
const COLUMNS: usize = 50;
const COLUMN_PCT: f64 = 100.0 / COLUMNS as f64;

pub(super) fn text(results: &Results) -> Result<String, fmt::Error> {
    let mut text = String::new();
    results.rounds.iter().try_for_each(|round| table(&mut text, round))?;
    plot(&mut text, results)?;
    let mut missed = results.missed().peekable();
    if missed.peek().is_some() {
        writeln!(text, "{BOLD}Missed blind{BOLD:#}")?;
    }
    for (_, run) in missed {
        let again = match run.found_again {
            Some(true) => ", and found by the last model",
            Some(false) => ", and missed by the last model too",
            None => "",
        };
        writeln!(
            text,
            "  {:<22} called {} at strength {}, for {} of its throughput{again}",
            plain(&run.run),
            plain(run.verdict.as_deref().unwrap_or("-")),
            run.strength,
            percent(run.throughput_lost_pct),
        )?;
    }
    let blind = &results.blind;
    writeln!(text, "{BOLD}Disguised runs found blind{BOLD:#}  {}", with_interval(blind.found))?;
    writeln!(
        text,
        "{BOLD}Twins flagged{BOLD:#}               {}",
        with_interval(blind.false_alarms)
    )?;
    writeln!(
        text,
        "{DIM}A dash was not measured. AGAIN is the last model, which may have learnt from these runs, and\n\
         KERNEL is a rule that was written from rounds 1 to 3. TIME estimates the wait for an alert at\n\
         a duty of {}%. Brackets hold Wilson's 95% interval.{DIM:#}",
        results.duty_pct
    )?;
    Ok(text)
}

fn table(text: &mut String, round: &RoundResult) -> fmt::Result {
    writeln!(text, "{BOLD}Round {}{BOLD:#}, blind to {}", round.round.name(), plain(&round.model))?;
    let line = |name: &str, cells: [&str; 9]| {
        format!("{:<19}{}", plain(name), cells.map(|cell| format!("{cell:>8}")).concat())
    };
    let over = ["FOUND:", "", "", "", "", "TWINS", "SPEED", "EXTRA", ""];
    let under =
        ["BASIC", "PROFILE", "BURST", "KERNEL", "AGAIN", "FLAGGED", "LOST", "ENERGY", "TIME"];
    writeln!(text, "{DIM}{}\n{}{DIM:#}", line("", over).trim_end(), line("STRATEGY", under))?;
    for row in &round.rows {
        let Row { tiers, .. } = row;
        let unfound = if tiers.burst.found.pct == Some(0.0) { "missed" } else { "-" };
        let cells = [
            fraction(tiers.basic.found),
            fraction(tiers.profiling.found),
            fraction(tiers.burst.found),
            fraction(tiers.kernel.found),
            fraction(row.again.found),
            fraction(tiers.burst.false_alarms),
            percent(row.throughput_lost_pct),
            percent(row.extra_energy_pct),
            row.detection_s.map_or(unfound.to_owned(), span),
        ];
        writeln!(text, "{}", line(&row.strategy, cells.each_ref().map(String::as_str)))?;
        if !row.moved.is_empty() {
            let shift = |Shift { feature, baseline, disguised, .. }: &Shift| {
                format!("{} {baseline:.0} to {disguised:.0}", plain(feature))
            };
            let moved = Vec::from_iter(row.moved.iter().map(shift));
            writeln!(text, "  {DIM}{}{DIM:#}", moved.join(", "))?;
        }
    }
    writeln!(text)
}

/// Each disguised run at its cost, on the line of those found or of those missed.
fn plot(text: &mut String, results: &Results) -> fmt::Result {
    let rows = results.rounds.iter().flat_map(|round| &round.rows);
    let priced = rows.flat_map(|row| &row.runs);
    let mut lines = [[0_u32; COLUMNS + 1]; 2];
    for (found, pct) in priced.filter_map(|run| run.found.zip(run.throughput_lost_pct)) {
        lines[usize::from(!found)][(pct.clamp(0.0, 100.0) / COLUMN_PCT).round() as usize] += 1;
    }
    if lines.as_flattened().iter().all(|&runs| runs == 0) {
        return Ok(());
    }
    writeln!(text, "{BOLD}Runs by throughput lost{BOLD:#}")?;
    let mark = |runs: u32| if runs == 0 { '·' } else { char::from_digit(runs, 10).unwrap_or('+') };
    for (name, line) in ["found", "missed"].iter().zip(lines) {
        writeln!(text, "  {name:<8}{}", String::from_iter(line.map(mark)))?;
    }
    writeln!(text, "  {DIM}{:<8}{:<24}{:<23}100%{DIM:#}\n", "", "0 or less", "50%")
}

fn fraction(Proportion { count, total, .. }: Proportion) -> String {
    if total == 0 { "-".to_owned() } else { format!("{count}/{total}") }
}

fn percent(pct: Option<f64>) -> String {
    pct.map_or("-".to_owned(), |pct| format!("{}%", pct.round() + 0.0))
}

fn with_interval(rate: Proportion) -> String {
    match rate.pct.zip(rate.interval_pct) {
        Some((pct, [low, high])) => format!("{}, {pct:.0}% [{low:.0}-{high:.0}]", fraction(rate)),
        None => "-".to_owned(),
    }
}
