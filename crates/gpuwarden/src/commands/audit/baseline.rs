//! `audit --save-baseline`: declares the work in some logs to be a site's usual work.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use gpuwarden_audit::{Baseline, KnownWork};
use gpuwarden_trace::{GpuStream, Metadata, Sample};

use super::files;
use crate::commands::classify::logs::{self, Sink};
use crate::flags::LogFlags;
use crate::output::{self, count};

impl Sink for KnownWork {
    type Gpu = Self;

    fn push(&mut self, track: &GpuStream, sample: &Sample) {
        KnownWork::push(self, track, sample);
    }

    fn finish(self, _: &str, _: &Metadata) -> Vec<Self> {
        vec![self]
    }
}

pub(super) fn save(
    paths: &[PathBuf],
    flags: &LogFlags,
    out: &Path,
    force: bool,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let (work, sources) = logs::read_all(paths, flags.options(), KnownWork::default);
    ensure!(!logs::complain(&sources), "no baseline was saved, since it would lack that work.");
    let (baseline, fit) = Baseline::fit(work).context(
        "the logs hold no whole window of work. A baseline needs over 30 s of it, with utilisation and one more signal.",
    )?;
    let text = baseline.to_json()?;
    files::write(out, |file| file.write_all(text.as_bytes()), &sources, force)?;
    if json {
        output::json(&fit)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut text = format!(
        "{} of work came to {}.\n",
        count(fit.windows, "window"),
        count(fit.patterns, "pattern")
    );
    text += &match fit.held_out_windows {
        0 => "That is too little to try it on.\n".to_owned(),
        tried => format!(
            "Fitted on the first half of each log, it flags {} of {} in the second.\n",
            fit.held_out_departures,
            count(tried, "window"),
        ),
    };
    output::print(&text)?;
    Ok(ExitCode::SUCCESS)
}
