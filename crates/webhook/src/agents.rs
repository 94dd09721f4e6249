//! Asks every agent for the state of its GPUs.

use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use gpuwarden_admit::kube::AgentGpuStatus;
use gpuwarden_http::{Token, Url, body, direct_client};
use serde_json::Value;

use crate::{Credentials, Error};

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_MIB: u64 = 2;
const AGENTS_AT_ONCE: usize = 64;

pub(crate) struct Agents {
    urls: Vec<Url>,
    client: ureq::Agent,
    token_file: Option<PathBuf>,
}

impl Agents {
    pub(crate) fn new(urls: Vec<Url>, credentials: Credentials) -> Result<Self, Error> {
        let Credentials { ca_file, token_file } = credentials;
        token_file.as_deref().map(Token::open).transpose()?;
        Ok(Self { urls, client: direct_client(TIMEOUT, ca_file.as_deref())?, token_file })
    }

    /// The GPUs of every agent that answers.
    pub(crate) fn gpus(&self, warn: &mut dyn FnMut(Error)) -> Vec<AgentGpuStatus> {
        let urls = self.urls.iter();
        let urls = Vec::from_iter(
            urls.flat_map(|url| every_address(url).map_err(&mut *warn).unwrap_or_default()),
        );
        let ask = |url: &Url| self.ask(url).map_err(|cause| Error::about(url, cause));
        let mut all = Vec::new();
        for batch in urls.chunks(AGENTS_AT_ONCE) {
            thread::scope(|scope| {
                let asking = Vec::from_iter(batch.iter().map(|url| scope.spawn(|| ask(url))));
                for answer in asking.into_iter().flat_map(|thread| thread.join()) {
                    match answer {
                        Ok(gpus) => all.extend(gpus),
                        Err(error) => warn(Error::about("cannot read an agent", error)),
                    }
                }
            });
        }
        all
    }

    fn ask(&self, url: &Url) -> Result<Vec<AgentGpuStatus>, Box<dyn std::error::Error>> {
        let mut request = self.client.get(format!("{}v1/gpus", url.whole()));
        if let Some(path) = &self.token_file {
            request = request.header("Authorization", Token::open(path)?.header());
        }
        let mut answer = request.call()?;
        let bytes = body(&mut answer, MAX_ANSWER_MIB << 20)?;
        let bytes = bytes.ok_or_else(|| format!("its answer is over {MAX_ANSWER_MIB} MiB"))?;
        let value = serde_json::from_slice::<Value>(&bytes);
        if !answer.status().is_success() {
            let said = value.unwrap_or_default();
            let said = said["error"].as_str().unwrap_or_default();
            return Err(format!("{} {said}", answer.status()).into());
        }
        Ok(AgentGpuStatus::all_in(&value.map_err(|_| "its answer is not JSON")?)?)
    }
}

/// A plain address for each one that the name has, since a headless Service has one for each agent.
/// With TLS the name must stay, for the certificate's sake.
fn every_address(url: &Url) -> Result<Vec<Url>, Error> {
    if url.is_tls() {
        return Ok(vec![url.clone()]);
    }
    let found = (url.host(), url.port()).to_socket_addrs();
    let found =
        found.map_err(|error| Error::about(format!("cannot find {}", url.host()), error))?;
    Ok(found.flat_map(|address| format!("http://{address}").parse()).collect())
}
