//! The agent's HTTP API, which shows the last status that it was given.
//!
//! `api` routes and guards each request. `metrics` writes the page for Prometheus, and `job` the
//! account of one job.

mod api;
mod job;
pub(crate) mod metrics;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use gpuwarden_http::{Listener, TlsFiles, Token};

use self::api::Shared;
use crate::{Error, Status};

/// No path takes a body.
const MAX_BODY_BYTES: usize = 4096;

/// How to serve.
pub struct ServerConfig {
    /// Where to listen.
    pub address: SocketAddr,
    /// A certificate chain and its key, in PEM files, which are read anew for each connection.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// What every request but `/healthz` must carry.
    pub token: Option<Token>,
}

/// Serves until the process ends.
pub struct Server {
    shared: Arc<Shared>,
    listener: Listener,
}

impl Server {
    /// Starts to listen.
    pub fn start(config: ServerConfig, status: Status) -> Result<Self, Error> {
        let ServerConfig { address, tls, token } = config;
        let tls = tls.map(|(chain, key)| TlsFiles::open(&chain, &key)).transpose()?;
        let latest = Mutex::new((Instant::now(), Arc::new(status)));
        let is_loopback = address.ip().is_loopback() && tls.is_none();
        let shared = Arc::new(Shared { token, is_loopback, latest });
        let router = api::router(Arc::clone(&shared));
        Ok(Self { shared, listener: Listener::start(address, tls, router, MAX_BODY_BYTES)? })
    }

    /// Where it listens.
    pub fn url(&self) -> &str {
        self.listener.url()
    }

    /// Shows this from now on. Without a new one every few seconds, requests fail.
    pub fn publish(&self, status: Status) {
        let latest = (Instant::now(), Arc::new(status));
        *self.shared.latest.lock().unwrap_or_else(PoisonError::into_inner) = latest;
    }
}
