//! Gets bursts or kernels out of a file, or takes bursts now.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::bail;
use gpuwarden_detect::{Inspection, Inspector, Model};
use gpuwarden_monitor::wait_for;
use gpuwarden_probe::Event;
use gpuwarden_trace::Profile;
use gpuwarden_trace::read::Content;

use crate::flags::{self, FeedFlags};
use crate::{output, show};

const DEFAULT_LENGTH: Duration = Duration::from_secs(3);
/// How much longer than its own length a burst may take, with set-up and decoding.
const GRACE: Duration = Duration::from_secs(30);

pub(super) enum Capture {
    Bursts(Vec<Inspection>),
    Kernels(Vec<Profile>),
}

/// Returns the source's name too.
pub(super) fn from_log(
    path: &Path,
    flags: &FeedFlags,
    burst: Option<usize>,
    model: &Model,
) -> anyhow::Result<(String, Capture)> {
    let source = flags::one_source(path)?;
    let (progress, bytes) = output::reading(source.size_bytes());
    let (mut options, mut inspector) = (flags.log.options(), Inspector::new(burst));
    options.progress = Some(bytes);
    let content = source.read_any(&options, &mut |track, sample| {
        crate::caller::stop_if_cancelled();
        if flags.gpu.selects(&track.gpu) {
            inspector.push(track, sample);
        }
        ControlFlow::Continue(())
    })?;
    let (capture, warnings) = match content {
        Content::Samples(summary) => {
            (Capture::Bursts(inspector.finish(Some(model))), summary.warnings)
        }
        Content::Kernels(found) => (Capture::Kernels(found.profiles), found.warnings),
    };
    drop(progress);
    warnings.iter().for_each(output::warning);
    Ok((source.name().to_owned(), capture))
}

pub(super) fn from_cards(
    flags: &FeedFlags,
    length: Option<Duration>,
    model: &Model,
) -> anyhow::Result<Vec<Inspection>> {
    if flags.gpu.no_burst {
        bail!("there is nothing to inspect without a burst. Leave out --no-burst.");
    }
    let (mut feed, length) = (flags.open(None)?, length.unwrap_or(DEFAULT_LENGTH));
    let mut inspections = Vec::new();
    let mut failures = Vec::new();
    for card in feed.cards().to_vec() {
        let number = show::number(&card.gpu);
        let _progress = output::spinner(format!("Taking a burst of GPU {number}"));
        let mut inspector = Inspector::new(None);
        let take = |event: Event| {
            event.track().filter(|track| track.number == card.number)?;
            let samples = event.samples().into_iter().flat_map(|(_, samples)| samples);
            samples.for_each(|sample| inspector.push(&card, sample));
            let Event::Burst { samples, .. } = event else { return None };
            Some(samples.map(drop).map_err(|problem| problem.to_string()))
        };
        let outcome = match feed.request_burst(&card, length) {
            true => wait_for(&mut feed, 2 * length + GRACE, take)?,
            false => Some(Err("bursts have stopped.".to_owned())),
        };
        match outcome.unwrap_or(Err("it did not end.".to_owned())) {
            Ok(()) => inspections.extend(inspector.finish(Some(model))),
            Err(cause) => failures.push(format!("GPU {number}: no counter burst: {cause}")),
        }
    }
    if let Some(failure) = failures.first().filter(|_| inspections.is_empty()) {
        bail!("{failure}");
    }
    failures.iter().for_each(output::warning);
    Ok(inspections)
}
