//! Reads a fleet's history from a Prometheus server: agents' metrics, or a dcgm-exporter's.
//!
//! A `server` answers one query, and `pages` cuts a [`Query`]'s time into as many as it needs. The
//! agents' running totals go to `ledger`, which turns them back into spans. The exporters' readings
//! go to `dcgm`, which judges the GPUs that have no agent.

mod dcgm;
mod ledger;
mod pages;
mod query;
mod server;

use std::collections::{BTreeSet, HashSet};

use gpuwarden_audit::{Log, Loss, Meter};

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

/// Asks the server. GPUs without an agent's metrics are judged by `meter`, on dcgm-exporter's.
pub fn read(query: &Query, meter: Meter) -> Result<History, Error> {
    let source = format!("Prometheus at {}", query.url);
    let failed = |cause| Error::about(&source, cause);
    let (mut server, mut ledgers) = (Server::new(query), Ledgers::new(query.since_ns));
    let own = pages::for_each(&mut server, &ledger::names(), |_, series| {
        ledgers.take_in(series);
        Ok(())
    });
    let own_ns = own.map_err(failed)?;
    let sightless = ledgers.sightless();
    let (mut logs, models) = ledgers.finish(&source);
    let live = logs.iter().filter(|log| !log.is_replay);
    let watched = HashSet::from_iter(live.filter_map(|log| log.gpu.uuid.clone()));
    let mut exporters = Exporters::new(&source, meter, watched);
    let stock = pages::for_each(&mut server, &dcgm::names(), |page, _| exporters.take_in(page));
    let last_scrape_ns = own_ns.max(stock.map_err(failed)?);
    let (judged, losses) = exporters.finish();
    let used_meter = !judged.is_empty();
    logs.extend(judged);
    match last_scrape_ns.filter(|_| !logs.is_empty()) {
        Some(last_scrape_ns) => {
            Ok(History { logs, models, sightless, losses, used_meter, last_scrape_ns })
        }
        None => Err(failed(
            "it has no gpuwarden_ or DCGM_FI_ readings of that time. Check --since and --label."
                .to_owned(),
        )),
    }
}
