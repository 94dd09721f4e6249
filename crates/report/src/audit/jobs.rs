//! Jobs, users, accounts and namespaces: as rows of a table, on a page, and in a note to a user.

use gpuwarden_audit::{Audit, GroupAudit, JobAudit, JobFinding, Usage};
use maud::{Markup, html};

use super::cells::{amount, columns, scope, warnings};
use crate::document::{document, plain};

/// A note names no more jobs than a user will read about.
const MAX_NOTED_JOBS: usize = 10;

/// What a table has a row for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    /// Each job.
    Job,
    /// Each user.
    User,
    /// Each Slurm account.
    Account,
    /// Each Kubernetes namespace.
    Namespace,
}

impl By {
    /// Every choice.
    pub const ALL: [Self; 4] = [Self::Job, Self::User, Self::Account, Self::Namespace];

    /// The word for one row.
    pub fn name(self) -> &'static str {
        match self {
            Self::Job => "job",
            Self::User => "user",
            Self::Account => "account",
            Self::Namespace => "namespace",
        }
    }

    /// Those with the most hours first.
    pub fn rows(self, audit: &Audit) -> Vec<Row<'_>> {
        let jobs = &audit.jobs;
        match self {
            Self::Job => jobs.by_job.iter().map(Row::of_job).collect(),
            Self::User => jobs.by_user.iter().map(Row::of_group).collect(),
            Self::Account => jobs.by_account.iter().map(Row::of_group).collect(),
            Self::Namespace => jobs.by_namespace.iter().map(Row::of_group).collect(),
        }
    }
}

/// One job, user, account or namespace.
pub struct Row<'a> {
    /// What it is called.
    pub name: &'a str,
    pub(super) job: Option<&'a JobAudit>,
    pub(super) usage: &'a Usage,
    pub(super) hours_at_stake: f64,
}

impl<'a> Row<'a> {
    fn of_job(job: &'a JobAudit) -> Self {
        Self {
            name: &job.label,
            job: Some(job),
            usage: &job.usage,
            hours_at_stake: job.hours_at_stake(),
        }
    }

    fn of_group(group: &'a GroupAudit) -> Self {
        Self {
            name: group.key.name(),
            job: None,
            usage: &group.usage,
            hours_at_stake: group.hours_at_stake,
        }
    }

    /// Each column's heading and cell. They are the same columns for every row of an audit.
    pub fn cells(&self, audit: &Audit) -> Vec<(&'static str, String)> {
        let Usage { class, totals, activity, .. } = self.usage;
        let whole =
            |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.0}"));
        let sums =
            columns(audit).into_iter().filter(|own| ["Hours", "kWh", "Cost"].contains(&own.0));
        let mut cells = vec![("Class", class.to_string())];
        cells.extend(sums.map(|(heading, cell)| (heading, cell(totals))));
        cells.extend([
            ("At stake", amount(Some(self.hours_at_stake))),
            ("Util%", whole(activity.gpu_utilization_pct)),
            ("SM%", whole(activity.sm_active_pct)),
            ("Tensor%", whole(activity.tensor_active_pct)),
            ("DRAM%", whole(activity.dram_active_pct)),
            ("FLOPs%", whole(activity.peak_flops_pct)),
            ("Peak GiB", whole(activity.peak_memory_mb.map(|mb| (mb / 1024.0).ceil()))),
        ]);
        cells
    }
}

pub(super) fn table(audit: &Audit, by: By, rows: &[Row]) -> Markup {
    let headings = rows.first().map(|row| row.cells(audit)).unwrap_or_default();
    html! {
        .wide { table.sums {
            tr { th.noun { (by.name()) } @for (heading, _) in headings { th { (heading) } } }
            @for row in rows {
                tr { td { (plain(row.name)) } @for (_, cell) in row.cells(audit) { td { (cell) } } }
            }
        } }
    }
}

pub(super) fn findings(all: &[(&JobAudit, &JobFinding)]) -> Markup {
    html! {
        .wide { table.savings {
            tr { th { "GPU hours" } th { "Job" } th { "Finding" } th { "What was seen, and what to do" } }
            @for (job, finding) in all {
                tr {
                    td { (amount(Some(finding.gpu_hours))) }
                    td { (plain(&job.label)) }
                    td { (finding.kind.name()) }
                    td { (finding.evidence) br; span.note { (finding.advice) } }
                }
            }
        } }
    }
}

fn whereabouts(job: &JobAudit) -> String {
    let place = match &job.gpus[..] {
        all @ ([_] | [_, _]) => all.join(" and "),
        all => format!("{} GPUs", all.len()),
    };
    // To the second.
    let times = job.start.as_ref().zip(job.end.as_ref());
    let times = times.map(|(start, end)| format!(" from {start:.19}Z to {end:.19}Z"));
    let shared = Some(job.usage.shared_hours).filter(|&hours| hours > 0.0).map(|hours| {
        format!(" It shared a GPU for {} more hours, which are left out.", amount(Some(hours)))
    });
    format!("It ran on {place}{}.{}", times.unwrap_or_default(), shared.unwrap_or_default())
}

/// One job's page.
pub fn job_html(audit: &Audit, job: &JobAudit) -> String {
    let content = html! {
        p { (plain(&whereabouts(job))) }
        @for warning in warnings(audit) { p.warning { (plain(&warning)) } }
        (table(audit, By::Job, &[Row::of_job(job)]))
        h2 { "Findings" }
        @match job.findings.is_empty() {
            true => p { "The readings show no waste." },
            false => (findings(&Vec::from_iter(job.findings.iter().map(|own| (job, own))))),
        }
    };
    document(&format!("GPU use of {}", plain(&job.label)), include_str!("page.css"), content)
}

/// One job in plain text: a line for the job, one for its figures, and one for each finding.
pub fn job_lines(audit: &Audit, job: &JobAudit) -> Vec<String> {
    let mut lines =
        vec![format!("{}. {}", job.label, whereabouts(job)), figures(audit, &Row::of_job(job))];
    lines.extend(job.findings.iter().map(|finding| format!("- {finding}")));
    lines.iter().map(|line| plain(line)).collect()
}

fn figures(audit: &Audit, row: &Row) -> String {
    let known = row.cells(audit).into_iter().filter(|(_, cell)| cell != "-");
    Vec::from_iter(known.map(|(heading, cell)| format!("{heading}: {cell}."))).join(" ")
}

/// The lines of a note to each user who has a finding, by the user's name.
pub fn notes(audit: &Audit) -> Vec<(&str, Vec<String>)> {
    let mut jobs = Vec::from_iter(audit.jobs.by_job.iter().filter(|job| !job.findings.is_empty()));
    jobs.sort_by(|a, b| {
        a.user.cmp(&b.user).then(b.hours_at_stake().total_cmp(&a.hours_at_stake()))
    });
    let note = |own: &[&'_ JobAudit]| {
        let hours = amount(Some(own.iter().map(|job| job.hours_at_stake()).sum()));
        let mut lines = vec![
            format!("Up to {hours} GPU hours could be saved in {} of your jobs.", own.len()),
            format!("This is from an audit of {}", scope(audit)),
        ];
        lines.extend(warnings(audit).iter().map(|warning| plain(warning)));
        for job in own.iter().take(MAX_NOTED_JOBS) {
            lines.push(String::new());
            lines.extend(job_lines(audit, job));
        }
        if let more @ 1.. = own.len().saturating_sub(MAX_NOTED_JOBS) {
            lines.extend([String::new(), format!("And {more} more with less at stake.")]);
        }
        lines
    };
    let users = jobs.chunk_by(|a, b| a.user == b.user);
    users.filter_map(|own| Some((own[0].user.as_deref()?, note(own)))).collect()
}
