//! Prometheus series, as dcgm-exporter serves them and as the query API returns them.

pub(super) mod api;
pub(super) mod text;

use super::cell::exact_label;
use super::columns::{Column, Dialect};
use super::tracks::Identity;

/// The GPU that a series' labels name. The pod that happens to use it is no part of that.
fn identify<'a>(labels: impl Iterator<Item = (&'a str, &'a [u8])>) -> Identity {
    let mut known: Vec<_> = labels
        .filter(|(name, _)| *name != "__name__")
        .map(|(name, value)| (Column::parse(name, Dialect::Plain), value))
        .filter(|(column, _)| Identity::takes(column.role))
        .collect();
    known.sort_by_key(|(column, _)| column.rank);
    let mut identity = Identity::default();
    known.iter().for_each(|(column, value)| identity.offer(column.role, value));
    identity
}

/// The metric, host and GPU index in `NAME{gpu="0",...}`, as Grafana heads an exported column.
pub(super) fn split_selector(name: &str) -> Option<(String, Option<String>, u32)> {
    let (metric, labels) = name.strip_suffix('}')?.split_once('{')?;
    let labels = || pairs(labels.as_bytes()).filter(|(name, _)| !name.contains('{'));
    let inner = labels().find(|(name, _)| *name == "__name__").map(|(_, name)| name);
    let metric = exact_label(inner.unwrap_or(metric.as_bytes()))?;
    let gpu = identify(labels()).gpu;
    Some((metric, gpu.host, gpu.index?))
}

/// The pairs in `name="value",...`.
fn pairs(mut labels: &[u8]) -> impl Iterator<Item = (&str, &[u8])> {
    std::iter::from_fn(move || {
        let open = memchr::memchr(b'"', labels)?;
        let name = str::from_utf8(&labels[..open]).ok()?.trim_matches([',', ' ', '=']);
        let rest = &labels[open + 1..];
        let mut escaped = false;
        let close = rest.iter().position(|&byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        })?;
        labels = &rest[close + 1..];
        Some((name, &rest[..close]))
    })
}
