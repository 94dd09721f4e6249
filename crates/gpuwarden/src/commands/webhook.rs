//! `webhook`: admission for Kubernetes.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use gpuwarden_admit::Predictor;
use gpuwarden_admit::kube::Cluster;
use gpuwarden_webhook::{ApiServer, Config, Credentials, TlsFiles, Token, Url};

use super::admit::flags::{PolicyFlags, hold};
use crate::flags::duration;
use crate::interrupt::Interrupt;
use crate::output;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
    /// The certificate chain, in PEM. A renewed one is taken up
    #[arg(long, value_name = "FILE")]
    tls_cert: PathBuf,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: PathBuf,
    /// Answer only at /mutate/TOKEN and /validate/TOKEN. Needed unless it listens on loopback
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// An image with gpuwarden on its PATH, which installs each pod's quota
    #[arg(long, value_name = "IMAGE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: String,
    /// The agents. Over http, every address of a name is asked
    #[arg(long = "agent", value_name = "URL,...", value_delimiter = ',', value_parser = url)]
    agents: Vec<Url>,
    /// The token that the agents demand
    #[arg(long, value_name = "FILE")]
    agent_token_file: Option<PathBuf>,
    /// The authority behind the agents' certificates
    #[arg(long, value_name = "FILE")]
    agent_ca_file: Option<PathBuf>,
    /// The API server [default: that of the cluster which this runs in]
    #[arg(long, value_name = "URL", value_parser = url)]
    kube_api: Option<Url>,
    /// The token for the API server [default: the service account's, without --kube-api]
    #[arg(long, value_name = "FILE")]
    kube_token_file: Option<PathBuf>,
    /// The authority behind the API server's certificate [default: likewise]
    #[arg(long, value_name = "FILE")]
    kube_ca_file: Option<PathBuf>,
    /// The pause between looks at the agents and the cluster
    #[arg(long, value_name = "TIME", value_parser = refresh, default_value = "2s")]
    refresh: Duration,
    /// How long to keep a place for a pod that the API server does not yet list
    #[arg(long, value_name = "TIME", value_parser = hold, default_value = "1m")]
    hold: Duration,
    #[command(flatten)]
    policy: PolicyFlags,
}

fn refresh(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|&time| time <= Duration::from_secs(15))
        .ok_or_else(|| "the limit is 15s".into())
}

fn url(text: &str) -> Result<Url, &'static str> {
    let url = text.parse().ok().filter(|url: &Url| !url.has_path() && !text.contains('?'));
    url.ok_or("give http:// or https://, a host and a port, with no path")
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let tls = TlsFiles::open(&args.tls_cert, &args.tls_key)?;
    let credentials = Credentials {
        ca_file: args.kube_ca_file.clone(),
        token_file: args.kube_token_file.clone(),
    };
    let api = match args.kube_api.clone() {
        Some(url) => ApiServer { url, credentials },
        None => {
            ApiServer::in_cluster(credentials).context("this is not a pod, so give --kube-api")?
        }
    };
    let config = Config {
        address: args.listen,
        tls,
        token: args.token_file.as_deref().map(Token::open).transpose()?,
        api,
        agents: args.agents.clone(),
        agent_credentials: Credentials {
            ca_file: args.agent_ca_file.clone(),
            token_file: args.agent_token_file.clone(),
        },
        refresh: args.refresh,
        log: |line| output::note(line),
    };
    let cluster =
        Cluster::new(args.policy.open(None)?, Predictor::shipped()?, args.image.clone(), args.hold);
    let interrupt = Interrupt::watch()?;
    let listener = gpuwarden_webhook::start(config, cluster)?;
    output::note(format_args!("Listening on {}", listener.url()));
    while interrupt.take().is_none() {
        thread::sleep(POLL);
    }
    listener.drain(DRAIN_TIMEOUT);
    Ok(ExitCode::SUCCESS)
}
