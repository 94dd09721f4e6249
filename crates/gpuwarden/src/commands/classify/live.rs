//! Watches this machine's GPUs, or a replay, for a while.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use gpuwarden_detect::{Grouper, Model};
use gpuwarden_monitor::{Flow, Monitor, Update, follow};
use gpuwarden_probe::Event;

use super::groups::{Observer, Rows};
use super::logs::Account;
use crate::flags::FeedFlags;
use crate::interrupt::Interrupt;
use crate::output::{self, span};
use crate::show;

/// One whole window.
const MAX_WATCH: Duration = Duration::from_secs(30);

pub(super) fn classify(
    model: &Model,
    flags: &FeedFlags,
    duration: Option<Duration>,
) -> anyhow::Result<(Vec<Rows>, Vec<Account>)> {
    let interrupt = Interrupt::watch()?;
    let mut feed = flags.open(None).map_err(|error| match flags.replay {
        None if std::io::stdin().is_terminal() => anyhow!("{error} To judge a log, name it."),
        None => anyhow!("{error} To judge a log, name it, or give - for stdin."),
        Some(_) => error,
    })?;
    let mut monitor = Monitor::new(model, feed.cards(), flags.gpu.burst_mode()).keeping_past();
    let (mut grouper, mut account) = (Grouper::default(), Account::default());
    // By GPU number, what went wrong.
    let mut faults = BTreeMap::new();
    let length =
        duration.map_or(String::new(), |time| format!(" for {}", span(time.as_secs_f64())));
    let progress = output::spinner(format!("Watching{length}. Ctrl-C gives the verdict so far."));
    let (end, mut first_ns) = (Instant::now() + duration.unwrap_or(MAX_WATCH), None);
    follow(&mut feed, |feed, mut event, now| {
        let mut is_done = interrupt.take().is_some();
        match &mut event {
            Some(Event::Warning(warning)) => account.warnings.push(warning.clone()),
            Some(Event::Samples { track, samples }) => {
                // A replay's time is its log's, however fast it plays.
                if let Some(limit) = duration.filter(|_| flags.replay.is_some()) {
                    let count = samples.len();
                    samples.retain(|sample| {
                        let first_ns = *first_ns.get_or_insert(sample.time_ns);
                        Duration::from_nanos(sample.time_ns.abs_diff(first_ns)) <= limit
                    });
                    is_done |= samples.len() < count;
                }
                samples.iter().for_each(|sample| grouper.push(track, sample));
            }
            _ => {}
        }
        monitor
            .step(feed, event, now)
            .into_iter()
            .for_each(|update| note_fault(update, &mut faults));
        is_done |=
            flags.replay.is_none() && (now >= end || duration.is_none() && monitor.is_settled());
        anyhow::Ok(Flow::stop_if(is_done))
    })?;
    drop(progress);
    account.source =
        flags.replay.as_ref().map_or("live".to_owned(), |path| path.display().to_string());
    let observer = Observer { classifier: monitor.into_classifier(), grouper };
    let rows = observer.rows(&account.source);
    if rows.gpus.is_empty() {
        bail!("no sample came in that time. Give a longer --duration.");
    }
    account.warnings.extend(faults.iter().map(|(gpu, fault)| format!("GPU {gpu}: {fault}")));
    Ok((vec![rows], vec![account]))
}

fn note_fault(Update { event, verdict, .. }: Update, faults: &mut BTreeMap<String, String>) {
    match event {
        Event::Gap { track, gap } => {
            let fault = format!("it could not be read: {}", gap.cause);
            faults.entry(show::number(&track.gpu)).or_insert(fault);
        }
        Event::Burst { track, .. } => {
            faults.extend(verdict.burst_failure.map(|fault| (show::number(&track.gpu), fault)));
        }
        _ => {}
    }
}
