//! Serves admission decisions to Kubernetes, and lifts the gates of waiting pods.
//!
//! The decisions are made by [`Cluster`], which does no I/O. This crate feeds it from two sides:
//! `review` answers the API server's calls about new pods, and `controller` brings it, on a thread
//! of its own, the GPUs that `agents` reads and the nodes and pods that `api` watches. [`start`]
//! sets both going.

#![forbid(unsafe_code)]

mod agents;
mod api;
mod controller;
mod review;

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use gpuwarden_admit::kube::Cluster;
use gpuwarden_http::Listener;
pub use gpuwarden_http::{TlsFiles, Token, Url};
use serde_json::Value;

use self::agents::Agents;
pub use self::api::ApiServer;
use self::api::Informer;
use self::controller::Controller;

/// What a webhook is to do.
pub struct Config {
    /// Where to listen.
    pub address: SocketAddr,
    /// Its certificate and key.
    pub tls: TlsFiles,
    /// What the API server must show, since a call reserves a card. Only a webhook that listens on
    /// loopback may do without.
    pub token: Option<Token>,
    /// Where nodes and pods are watched.
    pub api: ApiServer,
    /// Where the GPUs are read. Over `http`, every address of a name is asked.
    pub agents: Vec<Url>,
    /// How to reach the agents.
    pub agent_credentials: Credentials,
    /// The pause between looks at the agents and the cluster.
    pub refresh: Duration,
    /// Takes each line for the operator.
    pub log: fn(&str),
}

/// How to trust a server, and be trusted by it.
pub struct Credentials {
    /// The authority behind its certificate, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A bearer token. It is read for each request, since Kubernetes renews it.
    pub token_file: Option<PathBuf>,
}

/// A failure, with its cause in words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn about(what: impl Display, cause: impl Display) -> Self {
        Self(format!("{what}: {cause}"))
    }
}

impl From<gpuwarden_http::Error> for Error {
    fn from(error: gpuwarden_http::Error) -> Self {
        Self(error.to_string())
    }
}

struct Shared {
    /// One lock makes each decision and its reservation a single step.
    cluster: Mutex<Cluster>,
    log: fn(&str),
}

impl Shared {
    fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Serves until the process ends.
pub fn start(config: Config, cluster: Cluster) -> Result<Listener, Error> {
    let Config { address, tls, token, api, agents, agent_credentials, refresh, log } = config;
    if token.is_none() && !address.ip().is_loopback() {
        let cause = "anyone who can reach it could reserve every card. Give --token-file";
        return Err(Error::about(format!("cannot listen on {address}"), cause));
    }
    let shared = Arc::new(Shared { cluster: Mutex::new(cluster), log });
    let mut controller = Controller {
        shared: Arc::clone(&shared),
        agents: Agents::new(agents, agent_credentials)?,
        informer: Informer::start(&api)?,
        logged: Default::default(),
    };
    // A first look before the first answer, so that a restart sends no pod off alone.
    controller.reconcile();
    let listener =
        Listener::start(address, Some(tls), review::router(shared, token), review::MAX_BYTES)?;
    let work = move || {
        loop {
            thread::sleep(refresh);
            controller.reconcile();
        }
    };
    let started = thread::Builder::new().name("controller".to_owned()).spawn(work);
    started.map(|_| listener).map_err(|error| Error::about("cannot start a thread", error))
}

fn name_of(pod: &Value) -> String {
    let text = |key: &str| pod["metadata"][key].as_str();
    format!(
        "{}/{}",
        text("namespace").unwrap_or_default(),
        text("name").or(text("generateName")).unwrap_or_default()
    )
}
