//! Reads a fleet's history from a Prometheus server: agents' metrics, or a stock exporter's.
//!
//! A `server` answers one query, and `pages` cuts a [`Query`]'s time into as many as it needs. The
//! agents' running totals go to `ledger`, which turns them back into spans. The exporters' readings
//! go to `dcgm`, which passes them on to be judged.

mod dcgm;
mod ledger;
mod pages;
mod query;
mod server;

use std::collections::{BTreeSet, HashSet};

use gpuwarden_audit::{Log, Loss, Meter};
use gpuwarden_trace::read::Options;
use gpuwarden_trace::{GpuStream, Sample};

pub use self::dcgm::Exported;
use self::dcgm::Exporters;
use self::ledger::Ledgers;
pub use self::query::{Label, Query};
use self::server::Server;
use crate::Error;

/// What a server knows.
#[non_exhaustive]
pub struct History {
    /// One for each GPU and MIG instance.
    pub logs: Vec<Log>,
    /// The models behind agents' verdicts.
    pub models: BTreeSet<String>,
    /// The hosts whose agents ran and saw no GPU.
    pub sightless: Vec<String>,
    /// The readings that could not be used.
    pub losses: Vec<Loss>,
    /// Whether the meter judged some GPU, for want of an agent.
    pub used_meter: bool,
    /// When the last scrape was.
    pub last_scrape_ns: i64,
}

/// Asks the server. GPUs without an agent's metrics are judged by `meter`, on an exporter's.
pub fn read(query: &Query, options: &Options, mut meter: Meter) -> Result<History, Error> {
    let source = query.source();
    let failed = |cause| Error::about(&source, cause);
    let (mut server, mut ledgers) = (Server::new(query), Ledgers::new(query.since_ns));
    let own = pages::for_each(&mut server, &ledger::names(), |_, series| {
        ledgers.take_in(series);
        Ok(())
    });
    let mut last_scrape_ns = own.map_err(failed)?;
    let sightless = ledgers.sightless();
    let (mut logs, models) = ledgers.finish(&source);
    let live = logs.iter().filter(|log| !log.is_replay);
    let watched = HashSet::from_iter(live.filter_map(|log| log.gpu.uuid.clone()));
    let stock =
        exported(&mut server, options, &mut |track, sample| meter.push(track, sample), watched)?;
    let (used_meter, mut losses) = (stock.is_some(), Vec::new());
    if let Some(stock) = stock {
        logs.extend(meter.finish(&source, &stock.metadata));
        losses.extend(stock.losses.iter().map(|loss| Loss::new(&source, &loss.message)));
        last_scrape_ns = last_scrape_ns.max(Some(stock.last_scrape_ns));
    }
    match last_scrape_ns.filter(|_| !logs.is_empty()) {
        Some(last_scrape_ns) => {
            Ok(History { logs, models, sightless, losses, used_meter, last_scrape_ns })
        }
        None => Err(failed(
            "it has no gpuwarden_, DCGM_FI_ or nvidia_gpu_ readings of that time. Check --since and --label."
                .to_owned(),
        )),
    }
}

/// Hands `sink` every reading that the server has from dcgm-exporter or Jobstats' exporter.
pub fn read_exporters(
    query: &Query,
    sink: &mut dyn FnMut(&GpuStream, &Sample),
) -> Result<Exported, Error> {
    let cause = "it has no DCGM_FI_ or nvidia_gpu_ readings of that time. Check --since and --label. \
        For agents' verdicts, use `gpuwarden audit --prometheus`.";
    exported(&mut Server::new(query), &Options::default(), sink, HashSet::new())?
        .ok_or_else(|| Error::about(query.source(), cause))
}

fn exported(
    server: &mut Server,
    options: &Options,
    sink: &mut dyn FnMut(&GpuStream, &Sample),
    watched: HashSet<String>,
) -> Result<Option<Exported>, Error> {
    let source = server.query.source();
    let mut exporters = Exporters::new(&source, options, sink, watched);
    let last_ns = pages::for_each(server, &dcgm::names(), |page, _| exporters.take_in(page));
    let last_ns = last_ns.map_err(|cause| Error::about(&source, cause))?;
    Ok(last_ns.and_then(|last_ns| exporters.finish(last_ns)))
}
