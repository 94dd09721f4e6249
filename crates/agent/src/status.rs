//! What an agent knows at one moment. The fields are the API's JSON keys.

use std::collections::BTreeMap;

use gpuwarden_audit::{Owner, Status as PolicyStatus};
use gpuwarden_detect::LiveVerdict;
use gpuwarden_evidence::PublicKey;
use gpuwarden_evidence::chain::Head;
use gpuwarden_trace::Gpu;
use serde::Serialize;

use crate::alert::Alert;
use crate::tally::Accounts;

/// Everything that a [`Server`](crate::Server) shows.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    pub(crate) host: String,
    pub(crate) model: String,
    /// The present; in a replay, the time of the latest reading.
    pub(crate) time: Option<String>,
    pub(crate) replay: bool,
    /// Why the driver cannot be opened.
    pub(crate) driver_problem: Option<String>,
    #[serde(skip)]
    pub(crate) gpus: Vec<GpuStatus>,
    #[serde(skip)]
    pub(crate) log: Option<LogStatus>,
    /// Whether the last scrape worked, if there is an exporter.
    #[serde(skip)]
    pub(crate) is_exporter_up: Option<bool>,
    /// Alerts that were given up, if there is a webhook.
    #[serde(skip)]
    pub(crate) webhook_failures: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct GpuStatus {
    #[serde(flatten)]
    pub(crate) gpu: Gpu,
    pub(crate) up: bool,
    pub(crate) problem: Option<String>,
    pub(crate) sample_age_s: Option<f64>,
    /// By the names of a recording's columns.
    #[serde(flatten)]
    pub(crate) readings: BTreeMap<&'static str, Option<f64>>,
    /// `ok` or `errors`, on a card that counts them.
    pub(crate) ecc: Option<&'static str>,
    #[serde(flatten)]
    pub(crate) verdict: LiveVerdict,
    pub(crate) owner: Owner,
    /// Unknown until a burst has been tried.
    pub(crate) counters_available: Option<bool>,
    pub(crate) counters_problem: Option<String>,
    pub(crate) policy: Option<PolicyStatus>,
    #[serde(skip)]
    pub(crate) alerts: Vec<Alert>,
    #[serde(skip)]
    pub(crate) accounts: Accounts,
    #[serde(skip)]
    pub(crate) burst_s: f64,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct LogStatus {
    pub(crate) key: PublicKey,
    pub(crate) head: Option<Head>,
    /// Why the last write failed.
    pub(crate) storage_problem: Option<String>,
    /// Each new hash is a new series, so the metrics renew theirs less often.
    #[serde(skip)]
    pub(crate) exported_head: Option<Head>,
}
