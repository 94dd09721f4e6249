//! `admit`: whether a job may share a GPU, and which.

pub(super) mod flags;
pub(super) mod machine;
pub(super) mod view;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use gpuwarden_admit::{Answer, Decision, Grant, ReservationLifetime};
use gpuwarden_quota::Size;
use gpuwarden_trace::format_time;
use serde::Serialize;

use self::flags::{EvidenceFlags, PolicyFlags, hold};
use self::machine::MachineFlags;
use crate::flags::FeedFlags;
use crate::output;

pub(super) const REFUSED: u8 = 1;
pub(super) const UNDECIDED: u8 = 3;

#[derive(clap::Args)]
#[command(mut_arg("launch_log", |log| log.visible_alias("log")))]
pub(crate) struct Args {
    /// A job description or a Pod, in YAML or JSON; - for stdin
    job: PathBuf,
    /// The most memory that the job may hold, in place of its description's
    #[arg(long, value_name = "SIZE")]
    vram: Option<Size>,
    /// How long to keep the job's place for it, up to 1h
    #[arg(long, value_name = "TIME", value_parser = hold, default_value = "1m")]
    hold: Duration,
    /// Decide, but reserve nothing
    #[arg(long, conflicts_with = "hold")]
    dry_run: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    evidence: EvidenceFlags,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    feed: FeedFlags,
}

#[derive(Serialize)]
struct AdmitReport<'a> {
    #[serde(flatten)]
    decision: &'a Decision,
    reservation: Option<Kept>,
}

#[derive(Serialize)]
struct Kept {
    id: String,
    expires: String,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (_, demand) = args.evidence.predict(&args.job, args.vram, &args.feed.log.options())?;
    let policy = args.policy.open(Some(args.machine.sharing))?;
    let lifetime = if args.dry_run {
        ReservationLifetime::Unreserved
    } else {
        ReservationLifetime::For(args.hold)
    };
    let (decision, grant) = args.machine.place(&args.feed, &policy, &demand, None, lifetime)?;
    let kept = grant.map(|Grant { reservation, hold, .. }| {
        let id = hold.id();
        hold.leave();
        Kept { id, expires: format_time(reservation.expires_ns) }
    });
    if args.json {
        output::json(&AdmitReport { decision: &decision, reservation: kept })?;
    } else {
        let mut text = String::new();
        view::describe(&mut text, &decision)?;
        text.extend(kept.map(|Kept { id, .. }| {
            let time = output::span(args.hold.as_secs_f64());
            format!("\nIts place is kept for {time}. `gpuwarden run --admit JOB --reservation {id}` takes it.\n")
        }));
        output::print(&text)?;
    }
    Ok(match (decision.decision, decision.ever_fits) {
        (Answer::Wait, _) => REFUSED.into(),
        (_, None) => UNDECIDED.into(),
        _ => ExitCode::SUCCESS,
    })
}
