//! Verdicts on the readings that a Prometheus server has from exporters.

use anyhow::ensure;
use gpuwarden_agent::{Url, prometheus};
use gpuwarden_trace::now_ns;

use super::logs::{Account, Sink};
use crate::flags::{ServerFlags, moment};
use crate::output;

const HOUR_NS: i64 = 3_600_000_000_000;

/// What a sink made of each GPU, and how the reading went.
type Read<S> = (Vec<<S as Sink>::Gpu>, Vec<Account>);

#[derive(clap::Args)]
#[command(next_help_heading = "Prometheus")]
pub(super) struct PrometheusFlags {
    /// Read dcgm-exporter's or Jobstats' metrics from this server
    #[arg(long, value_name = "URL", conflicts_with_all = ["files", "replay", "duration", "gpus"])]
    prometheus: Option<Url>,
    #[command(flatten)]
    server: ServerFlags,
    /// Start here: 2026-03-14T09:00:00Z, or a time ago such as 7d [default: an hour before the end]
    #[arg(long, value_name = "WHEN", value_parser = moment, requires = "prometheus", conflicts_with = "files")]
    since: Option<i64>,
    /// End here [default: now]
    #[arg(long, value_name = "WHEN", value_parser = moment, requires = "prometheus", conflicts_with = "files")]
    until: Option<i64>,
}

impl PrometheusFlags {
    /// `None` if no server was named.
    pub(super) fn read<S: Sink>(&self, mut sink: S) -> anyhow::Result<Option<Read<S>>> {
        let Some(url) = &self.prometheus else { return Ok(None) };
        let until_ns = self.until.unwrap_or_else(now_ns);
        let since_ns = self.since.unwrap_or(until_ns - HOUR_NS);
        ensure!(since_ns < until_ns, "--since must be before --until and now.");
        let _progress = output::spinner(format!("Asking {url}"));
        let query = self.server.query(url, since_ns, until_ns)?;
        let found =
            prometheus::read_exporters(&query, &mut |track, sample| sink.push(track, sample))?;
        let mut account = Account::of(query.source(), Ok("prometheus"));
        account.warnings.extend(found.losses.iter().map(|loss| format!("{url}: {}", loss.message)));
        account.losses = found.losses;
        Ok(Some((sink.finish(&account.source, &found.metadata), vec![account])))
    }
}
