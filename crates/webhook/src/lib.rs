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
mod credentials;
mod error;
mod review;
mod shared;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use gpuwarden_admit::kube::Cluster;
use gpuwarden_http::Listener;
pub use gpuwarden_http::{TlsFiles, Token, Url};

use self::agents::Agents;
pub use self::api::ApiServer;
use self::api::Informer;
use self::controller::Controller;
pub use self::credentials::Credentials;
pub use self::error::Error;
use self::shared::Shared;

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
