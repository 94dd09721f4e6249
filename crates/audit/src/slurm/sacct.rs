//! Reads the jobs that `sacct` prints, as JSON or as a table with `|` between its fields.

use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use gpuwarden_trace::read::TimeZone;
use serde::Deserialize;

use super::hostlist;
use crate::owner::{Owner, Tenant};
use crate::time::{Interval, SECOND_NS};

const COMMAND: &str = "sacct --allusers --allocations --parsable2 \
    --format JobID,JobIDRaw,User,Account,Start,End,NodeList,AllocTRES";

/// A job's processes and labels can outlast it by this much.
const MAX_OVERRUN_NS: i64 = 600 * SECOND_NS;

/// One run of one job.
#[derive(Debug)]
pub(super) struct Record {
    /// The id that the job's processes and labels carry.
    pub(super) id: String,
    /// Such as `80_1` for a task of an array.
    alias: Option<String>,
    user: Option<String>,
    pub(super) account: Option<String>,
    pub(super) time: Interval,
    /// Short names.
    pub(super) nodes: Vec<String>,
    /// On all of its nodes together.
    pub(super) gpus: usize,
    /// An owner takes about 2 KB, so all of a job's GPUs share one.
    owner: OnceLock<Arc<Owner>>,
}

impl Record {
    pub(super) fn ids(&self) -> impl Iterator<Item = &str> {
        [&self.id].into_iter().chain(&self.alias).map(String::as_str)
    }

    /// Whether a time lies within the job's, give or take its prolog and epilog.
    pub(super) fn holds(&self, time: Interval) -> bool {
        self.time.start_ns.saturating_sub(MAX_OVERRUN_NS) <= time.start_ns
            && time.end_ns <= self.time.end_ns.saturating_add(MAX_OVERRUN_NS)
    }

    pub(super) fn owner(&self) -> Arc<Owner> {
        Arc::clone(self.owner.get_or_init(|| Arc::new(Owner::from_iter([self.tenant()]))))
    }

    pub(super) fn tenant(&self) -> Tenant {
        Tenant { user: self.user.clone(), slurm_job: Some(self.id.clone()), ..Tenant::default() }
    }
}

/// Jobs that have not started are left out, and so are jobs' steps.
pub(super) fn records(text: &str, timezone: Option<TimeZone>) -> Result<Vec<Record>, String> {
    match text.trim_start().starts_with('{') {
        true => from_json(text),
        false => from_table(text, timezone),
    }
}

fn nodes(list: &str) -> Result<Vec<String>, String> {
    let names =
        hostlist::expand(list).ok_or_else(|| format!("`{list:.60}` is not a list of nodes."))?;
    Ok(names.iter().map(|name| hostlist::short_name(name)).collect())
}

/// Slurm lists GPUs as `gpu`, by type as `gpu:a100`, or both.
fn gpu_count<'a>(resources: impl Iterator<Item = (&'a str, usize)>) -> usize {
    let (mut untyped, mut typed) = (None, 0_usize);
    for (name, count) in resources {
        match name.strip_prefix("gpu") {
            Some("") => untyped = Some(count),
            Some(kind) if kind.starts_with(':') => typed = typed.saturating_add(count),
            _ => {}
        }
    }
    untyped.unwrap_or(typed)
}

fn from_table(text: &str, timezone: Option<TimeZone>) -> Result<Vec<Record>, String> {
    let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let header = Vec::from_iter(lines.next().map_or("", |line| line.0).split('|').map(str::trim));
    let column = |name: &str| header.iter().position(|own| own.eq_ignore_ascii_case(name));
    let needed = |name: &str| {
        column(name).ok_or_else(|| {
            format!("its first line has no field {name}. Save the output of: {COMMAND}")
        })
    };
    let id = column("JobIDRaw").map_or_else(|| needed("JobID"), Ok)?;
    let (start, end) = (needed("Start")?, needed("End")?);
    let (node_list, resources) = (needed("NodeList")?, needed("AllocTRES")?);
    let (alias, user, account) = (column("JobID"), column("User"), column("Account"));
    let record = |line: &str| {
        let cells = Vec::from_iter(line.split('|').map(str::trim));
        if cells.len() != header.len() {
            let (found, wanted) = (cells.len(), header.len());
            Err(format!(
                "{found} fields, where the first line has {wanted}. Save the output of: {COMMAND}"
            ))?;
        }
        let text = |at: Option<usize>| Some(cells[at?].to_owned()).filter(|cell| !cell.is_empty());
        if cells[id].contains('.') || cells == header || cells.iter().all(|own| own.is_empty()) {
            return Ok(None);
        }
        if !cells[id].starts_with(|c: char| c.is_ascii_digit()) {
            Err(format!("`{:.40}` is not a job's id.", cells[id]))?;
        }
        let Some(start_ns) = time_ns(cells[start], timezone)? else { return Ok(None) };
        let resources = cells[resources].split(',').filter_map(|resource| {
            let (name, count) = resource.strip_prefix("gres/")?.split_once('=')?;
            Some((name, count.parse().ok()?))
        });
        Ok(Some(Record {
            id: cells[id].to_owned(),
            alias: text(alias).filter(|alias| alias != cells[id]),
            user: text(user),
            account: text(account),
            time: Interval { start_ns, end_ns: time_ns(cells[end], timezone)?.unwrap_or(i64::MAX) },
            nodes: nodes(cells[node_list])?,
            gpus: gpu_count(resources),
            owner: OnceLock::new(),
        }))
    };
    let located = |(line, number): (&str, u64)| {
        record(line).map_err(|cause: String| format!("line {number}: {cause}")).transpose()
    };
    lines.filter_map(located).collect()
}

/// Local time as `sacct` prints it by default, or Unix time as under `SLURM_TIME_FORMAT=%s`.
fn time_ns(cell: &str, timezone: Option<TimeZone>) -> Result<Option<i64>, String> {
    if matches!(cell, "Unknown" | "None") {
        return Ok(None);
    }
    let local = || {
        let time = humantime::parse_rfc3339_weak(cell).ok()?.duration_since(UNIX_EPOCH).ok()?;
        let local_ns = i64::try_from(time.as_nanos()).ok()?;
        timezone.map_or(Some(local_ns), |zone| zone.utc_ns(local_ns))
    };
    let unix = cell.parse::<u32>().ok().map(|seconds| i64::from(seconds) * SECOND_NS);
    let cure = "Run sacct with SLURM_TIME_FORMAT=%s.";
    unix.or_else(local)
        .map(Some)
        .ok_or_else(|| format!("`{cell:.40}` is not one clear time. {cure}"))
}

#[derive(Deserialize)]
struct Document {
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    job_id: u64,
    sluid: Option<String>,
    user: Option<String>,
    account: Option<String>,
    nodes: Option<String>,
    time: Times,
    tres: Resources,
}

/// Zero stands for a time that has not come.
#[derive(Deserialize)]
struct Times {
    start: u32,
    end: u32,
}

#[derive(Deserialize)]
struct Resources {
    allocated: Option<Vec<Resource>>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    count: Option<i64>,
}

fn from_json(text: &str) -> Result<Vec<Record>, String> {
    let foreign = |error| {
        format!(
            "not the whole output of `sacct --json`: {error}. If sacct printed an error, save the output of: {COMMAND}"
        )
    };
    let Document { jobs } = serde_json::from_str(text).map_err(foreign)?;
    let record = |job: Job| {
        let generic = job.tres.allocated.iter().flatten().filter(|own| own.kind == "gres");
        let counts =
            generic.filter_map(|own| Some((own.name.as_deref()?, own.count?.try_into().ok()?)));
        let [start_ns, end_ns] = [job.time.start, job.time.end].map(|s| i64::from(s) * SECOND_NS);
        Ok(Record {
            id: job.job_id.to_string(),
            gpus: gpu_count(counts),
            owner: OnceLock::new(),
            alias: job.sluid,
            user: job.user.filter(|user| !user.is_empty()),
            account: job.account.filter(|account| !account.is_empty()),
            time: Interval { start_ns, end_ns: if end_ns == 0 { i64::MAX } else { end_ns } },
            nodes: nodes(job.nodes.as_deref().unwrap_or_default())?,
        })
    };
    jobs.into_iter().filter(|job| job.time.start > 0).map(record).collect()
}
