//! Watches this machine's GPUs, or a replay, for a while.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::bail;
use gpuwarden_detect::{Classifier, Model};
use gpuwarden_probe::{Event, Next};
use gpuwarden_trace::{Sample, Track};

use super::Verdicts;
use super::logs::Account;
use crate::flags::FeedFlags;
use crate::interrupt::Interrupt;
use crate::output::{self, span};
use crate::show::{self, reports::Row};

const POLL: Duration = Duration::from_millis(100);
/// One whole window.
const DEFAULT_WATCH: Duration = Duration::from_secs(30);

pub(super) fn classify<'m>(
    model: &'m Model,
    flags: &FeedFlags,
    duration: Option<Duration>,
) -> anyhow::Result<Verdicts<'m>> {
    let interrupt = Interrupt::watch()?;
    let mut feed = flags.open(None).map_err(|error| match flags.replay {
        None if std::io::stdin().is_terminal() => {
            anyhow::anyhow!("{error} To judge a log, name it.")
        }
        None => anyhow::anyhow!("{error} To judge a log, name it, or give - for stdin."),
        Some(_) => error,
    })?;
    let source = flags.replay.as_ref().map_or("live".to_owned(), |path| path.display().to_string());
    // A replay's time is its log's, however fast it plays.
    let (wall, logged) = match flags.replay {
        None => (Some(duration.unwrap_or(DEFAULT_WATCH)), None),
        Some(_) => (None, duration),
    };
    let length =
        wall.or(logged).map_or(String::new(), |time| format!(" for {}", span(time.as_secs_f64())));
    let _progress = output::spinner(format!("Watching{length}. Ctrl-C gives the verdict so far."));
    let (started, mut first_ns) = (Instant::now(), None);
    let mut classifier = Classifier::new(model);
    let (mut account, mut gaps) = (Account::default(), BTreeMap::new());
    loop {
        if interrupt.take().is_some() || wall.is_some_and(|time| started.elapsed() >= time) {
            feed.stop();
        }
        match feed.next(POLL) {
            Next::End => break,
            Next::Quiet => {}
            Next::Event(Event::Failed(problem)) => return Err(problem.into()),
            Next::Event(Event::Warning(warning)) => account.warnings.push(warning),
            Next::Event(Event::Gap { track, gap }) => {
                mark_gap(&mut classifier, &track, gap.end_ns);
                gaps.entry(show::number(&track.gpu)).or_insert(gap.cause);
            }
            Next::Event(event) => {
                let Some((track, samples)) = event.samples() else { continue };
                for sample in samples {
                    let since_ns = sample.time_ns.abs_diff(*first_ns.get_or_insert(sample.time_ns));
                    match logged.is_some_and(|time| Duration::from_nanos(since_ns) > time) {
                        true => feed.stop(),
                        false => classifier.push(track, sample),
                    }
                }
            }
        }
    }
    let gpus = Row::all(&source, classifier);
    if gpus.is_empty() {
        bail!("no sample came in that time. Give a longer --duration.");
    }
    let lost = gaps.iter().map(|(gpu, cause)| format!("GPU {gpu} could not be read: {cause}"));
    account.warnings.extend(lost);
    account.source = source;
    Ok(Verdicts { model: model.id(), gpus, sources: vec![account] })
}

/// A card that never answers must still be listed, as `unknown`.
fn mark_gap(classifier: &mut Classifier, track: &Track, time_ns: i64) {
    classifier.push(track, &Sample::new(time_ns));
}
