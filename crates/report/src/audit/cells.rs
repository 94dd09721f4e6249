//! Totals in words, the same on a page and in a terminal.

use std::collections::BTreeSet;

pub(super) use gpuwarden_audit::amount;
use gpuwarden_audit::{Audit, Totals, percent};
use gpuwarden_trace::Clock;

const NEARLY_ALL: f64 = 0.95;

/// A heading, and how to fill the cells under it.
pub type Column = (&'static str, fn(&Totals) -> String);

/// The columns of a table of totals. Costs are there only if a price was given.
pub fn columns(audit: &Audit) -> Vec<Column> {
    let is_priced = audit.prices.per_hour.or(audit.prices.per_kwh).is_some();
    let all: [(bool, Column); 6] = [
        (true, ("Hours", |sums| amount(Some(sums.hours)))),
        (true, ("kWh", |sums| marked(amount(sums.energy_kwh), sums.energy_hours, sums))),
        (is_priced, ("Cost", |sums| amount(sums.cost))),
        (true, ("Waste hours", |sums| amount(sums.waste_hours))),
        (is_priced, ("Waste cost", |sums| amount(sums.waste_cost))),
        (true, ("Tensor FLOPs", |sums| marked(flops(sums), sums.tensor_hours, sums))),
    ];
    all.into_iter().filter_map(|(is_shown, column)| is_shown.then_some(column)).collect()
}

/// How many GPUs, over what time, and how much of it has readings.
pub fn scope(audit: &Audit) -> String {
    let count = audit.gpus.len();
    let period = period(audit).map(|(start, end)| format!(" from {start} to {end}"));
    format!(
        "{count} GPU{}{}. Readings cover {} of the time.",
        if count == 1 { "" } else { "s" },
        period.unwrap_or_default(),
        audit.coverage.map_or("none".to_owned(), percent)
    )
}

/// What a reader must know before any total: that data is lost, or that a record is a replay.
pub fn warnings(audit: &Audit) -> Vec<String> {
    let damaged = BTreeSet::from_iter(audit.losses.iter().map(|loss| &loss.source)).len();
    let lost = (damaged > 0).then(|| {
        let noun = if damaged == 1 { "source" } else { "sources" };
        format!("Data is lost from {damaged} {noun}, and is in no total.")
    });
    let replayed = audit.replays.first().map(|first| {
        let more =
            (audit.replays.len() > 1).then(|| format!(" and {} more", audit.replays.len() - 1));
        format!(
            "A replay of a file, and no record of a live GPU: {first}{}.",
            more.unwrap_or_default()
        )
    });
    replayed.into_iter().chain(lost).collect()
}

fn period(audit: &Audit) -> Option<(String, String)> {
    let card = &audit.gpus.iter().find(|gpu| gpu.card.clock == Clock::Utc)?.card;
    Some((gpuwarden_audit::moment(card.start_ns), gpuwarden_audit::moment(card.end_ns)))
}

/// A sum over only part of the time ends in a plus, since the whole is more.
fn marked(cell: String, measured_hours: f64, sums: &Totals) -> String {
    let is_partial = measured_hours > 0.0 && measured_hours < NEARLY_ALL * sums.hours;
    if is_partial { cell + "+" } else { cell }
}

fn flops(sums: &Totals) -> String {
    match sums.tensor_flops {
        Some(flops) if flops.high > 0.0 => format!("{:.1e} to {:.1e}", flops.low, flops.high),
        none => amount(none.map(|flops| flops.high)),
    }
}
