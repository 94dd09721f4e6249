//! An audit as CSV: a row for each GPU, class and owner, or for each job, user, account or namespace.

use gpuwarden_audit::{Audit, GpuAudit, Line};

use super::jobs::{By, Row};
use crate::document::plain;

const HEADER: [&str; 23] = [
    "gpu",
    "host",
    "index",
    "uuid",
    "name",
    "status",
    "class",
    "owner",
    "shared",
    "hours",
    "energy_kwh",
    "energy_hours",
    "cost",
    "waste_hours",
    "waste_cost",
    "tensor_flops_low",
    "tensor_flops_high",
    "tensor_hours",
    "user",
    "namespace",
    "pod",
    "container",
    "slurm_job",
];

/// The columns that every table by job, user, account or namespace ends with.
const FIGURES: &str = "class,hours,shared_hours,energy_kwh,cost,waste_hours,hours_at_stake,\
    gpu_utilization_pct,sm_active_pct,tensor_active_pct,dram_active_pct,peak_flops_pct,peak_memory_mb";

/// The first line of the table by GPU.
pub fn csv_header() -> String {
    HEADER.join(",")
}

/// Whether a file that starts with these bytes is one of an audit's tables, and not a log.
pub fn is_audit_csv(start: &[u8]) -> bool {
    let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii_end();
    line == csv_header().as_bytes() || line.ends_with(FIGURES.as_bytes())
}

/// The table. What was not measured is an empty cell.
pub fn csv(audit: &Audit) -> String {
    let mut rows = vec![csv_header()];
    for gpu in &audit.gpus {
        let gap =
            || vec!["gap".to_owned(), String::new(), String::new(), number(Some(gpu.gap_hours))];
        for cells in gpu.lines.iter().map(line).chain((gpu.gap_hours > 0.0).then(gap)) {
            let mut cells = [identity(gpu), cells].concat();
            cells.resize(HEADER.len(), String::new());
            rows.push(cells.join(","));
        }
    }
    rows.join("\n") + "\n"
}

/// The table by job, user, account or namespace.
pub fn csv_by(audit: &Audit, by: By) -> String {
    let names = if by == By::Job { "job,user,account,namespace,findings" } else { by.name() };
    let line = |Row { name, job, usage, hours_at_stake }| {
        let names = job.map_or(vec![text(name)], |job| {
            let kinds = Vec::from_iter(job.findings.iter().map(|finding| finding.kind.name()));
            let parts = [&job.job, &job.user, &job.account, &job.namespace, &Some(kinds.join(" "))];
            parts.map(|part| part.as_deref().map(text).unwrap_or_default()).into()
        });
        let (sums, activity) = (&usage.totals, &usage.activity);
        let figures = [
            Some(sums.hours),
            Some(usage.shared_hours),
            sums.energy_kwh,
            sums.cost,
            sums.waste_hours,
            Some(hours_at_stake),
            activity.gpu_utilization_pct,
            activity.sm_active_pct,
            activity.tensor_active_pct,
            activity.dram_active_pct,
            activity.peak_flops_pct,
            activity.peak_memory_mb,
        ];
        format!("{},{},{}\n", names.join(","), usage.class, figures.map(number).join(","))
    };
    format!("{names},{FIGURES}\n{}", String::from_iter(by.rows(audit).into_iter().map(line)))
}

fn identity(gpu: &GpuAudit) -> Vec<String> {
    let card = &gpu.card;
    let index = card.index.map(|index| index.to_string());
    let status = gpu.status.map(|status| status.name().to_owned());
    let cells = [&Some(card.label.clone()), &card.host, &index, &card.uuid, &card.name, &status];
    cells.iter().map(|cell| cell.as_deref().map(text).unwrap_or_default()).collect()
}

fn line(line: &Line) -> Vec<String> {
    let (owner, sums) = (&line.owned.owner, &line.owned.totals);
    let users = if owner.tenants.is_empty() { String::new() } else { text(&owner.to_string()) };
    let numbers = [
        Some(sums.hours),
        sums.energy_kwh,
        Some(sums.energy_hours),
        sums.cost,
        sums.waste_hours,
        sums.waste_cost,
        sums.tensor_flops.map(|flops| flops.low),
        sums.tensor_flops.map(|flops| flops.high),
        Some(sums.tensor_hours),
    ];
    let words = [line.class.to_string(), users, owner.shared.to_string()];
    let sole = owner.tenants.first().filter(|_| !owner.shared);
    let parts =
        sole.into_iter().flat_map(|t| [&t.user, &t.namespace, &t.pod, &t.container, &t.slurm_job]);
    let parts = parts.map(|part| part.as_deref().map(text).unwrap_or_default());
    words.into_iter().chain(numbers.map(number)).chain(parts).collect()
}

fn number(value: Option<f64>) -> String {
    match value {
        None => String::new(),
        Some(value @ 1e9..) => format!("{value:.4e}"),
        Some(value) => ((value * 1e9).round() / 1e9).to_string(),
    }
}

/// A spreadsheet runs a cell that starts as a formula does, unless an apostrophe comes first. Some
/// split at semicolons too, so what follows one is treated as the start of a cell.
fn text(name: &str) -> String {
    let defused = |part: &str| match part.trim_start_matches([' ', '"']).chars().next() {
        Some('=' | '+' | '-' | '@') => format!("'{part}"),
        _ => part.to_owned(),
    };
    let cell = Vec::from_iter(plain(name).split(';').map(defused)).join(";");
    if cell.contains([',', '"', ';']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
}
