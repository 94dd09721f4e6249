//! Policies on the command line: their file, their findings and their exit status.

use std::fmt::{self, Write};
use std::io;
use std::path::Path;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::{Context, ensure};
use gpuwarden_audit::{Judgement, Policy, Status};

use super::terminal::item;
use crate::disk;
use crate::output::DIM;

const LARGEST_POLICY_BYTES: u64 = 1 << 20;
const MOST_FINDINGS: usize = 12;
const BROKEN: u8 = 1;
const UNVERIFIED: u8 = 3;

pub(super) fn open(path: &Path) -> anyhow::Result<Policy> {
    let read = || -> anyhow::Result<Policy> {
        let bytes = disk::read_up_to(path, LARGEST_POLICY_BYTES + 1)?;
        ensure!(bytes.len() as u64 <= LARGEST_POLICY_BYTES, "a policy can be at most 1 MiB.");
        Ok(Policy::parse(&bytes)?)
    };
    read().with_context(|| path.display().to_string())
}

pub(crate) fn exit_code(judgement: Option<&Judgement>) -> ExitCode {
    match judgement.map(|judgement| judgement.status) {
        Some(Status::Broken) => ExitCode::from(BROKEN),
        Some(Status::Unverified) => ExitCode::from(UNVERIFIED),
        Some(Status::Kept) | None => ExitCode::SUCCESS,
    }
}

/// A reader such as `head` that stops early must not turn a broken policy into success.
pub(crate) fn despite_closed_pipe(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|e| if e.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(e) })
}

pub(crate) fn write(out: &mut String, judgement: &Judgement) -> fmt::Result {
    let colour = match judgement.status {
        Status::Broken => AnsiColor::Red,
        Status::Unverified => AnsiColor::Yellow,
        Status::Kept => AnsiColor::Green,
    };
    let style = colour.on_default().bold();
    writeln!(out, "{style}The policy is {}.{style:#}", judgement.status.name())?;
    for finding in judgement.findings.iter().take(MOST_FINDINGS) {
        let rule = finding.rule.as_deref().filter(|_| judgement.rules.len() > 1);
        let about = [Some(finding.status.name()), rule, finding.gpu.as_deref()];
        let about = Vec::from_iter(about.into_iter().flatten()).join(": ");
        item(out, &format!("{about}: {}", finding.message))?;
    }
    match judgement.findings.len().saturating_sub(MOST_FINDINGS) {
        0 => Ok(()),
        more => writeln!(out, "{DIM}And {more} more, which --json lists.{DIM:#}"),
    }
}
