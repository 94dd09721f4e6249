//! Prometheus series, as dcgm-exporter serves them and as the query API returns them.

pub(super) mod api;
pub(super) mod text;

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
