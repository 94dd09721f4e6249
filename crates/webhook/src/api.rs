//! The API server: watches on nodes and pods, and the patch that lifts a gate.
//!
//! Each kind is listed once, and a watch then keeps a copy of it current on a thread of its own.
//! After any error that copy is withheld until the kind has been listed again.

use std::collections::HashMap;
use std::fmt::Debug;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use axum::http::{HeaderValue, Request, header};
use futures_util::StreamExt;
use gpuwarden_admit::kube::DECISION;
use gpuwarden_http::{Token, Url};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{Patch, PatchParams};
use kube::client::{Body, ClientBuilder};
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::{self, Handle};
use tokio::sync::watch;
use tokio::time::timeout;
use tower::util::MapRequestLayer;

use crate::{Credentials, Error};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// The server ends each watch after this long, and it is resumed. So a longer silence is a fault.
const WATCH_TIMEOUT_S: u32 = 10;
const TIMEOUT: Duration = Duration::from_secs(12);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// A Kubernetes API server.
pub struct ApiServer {
    /// Its address.
    pub url: Url,
    /// How to reach it.
    pub credentials: Credentials,
}

impl ApiServer {
    /// The server of the cluster that this pod runs in. What is not `given` is the service
    /// account's, whose token thus goes only to the server that Kubernetes itself names.
    pub fn in_cluster(given: Credentials) -> Option<Self> {
        let [host, port] =
            ["HOST", "PORT"].map(|part| env::var(format!("KUBERNETES_SERVICE_{part}")).ok());
        let host = host.map(|host| if host.contains(':') { format!("[{host}]") } else { host });
        let own = |name| Some(Path::new(SERVICE_ACCOUNT).join(name));
        Some(Self {
            url: format!("https://{}:{}", host?, port?).parse().ok()?,
            credentials: Credentials {
                ca_file: given.ca_file.or(own("ca.crt")),
                token_file: given.token_file.or(own("token")),
            },
        })
    }

    fn client(&self) -> Result<Client, Box<dyn std::error::Error>> {
        let Credentials { ca_file, token_file } = &self.credentials;
        let mut config = kube::Config::new(self.url.whole().parse()?);
        (config.connect_timeout, config.read_timeout) = (Some(TIMEOUT), Some(TIMEOUT));
        config.default_retry = false;
        // Without a list, kube loads the system's authorities, and fails where there are none.
        config.root_cert = (ca_file.is_some() || !self.url.is_tls()).then(Vec::new);
        config.root_cert_file = ca_file.clone();
        // kube's own reader of token files would send a final newline as part of the token.
        let token_file = token_file.clone();
        token_file.as_deref().map(Token::open).transpose()?;
        let authorise = MapRequestLayer::new(move |mut request: Request<Body>| {
            let token = token_file.as_deref().and_then(|path| Token::open(path).ok());
            let value = token.and_then(|token| HeaderValue::try_from(token.header()).ok());
            request.headers_mut().extend(value.map(|value| (header::AUTHORIZATION, value)));
            request
        });
        Ok(ClientBuilder::try_from(config)?.with_layer(&authorise).build())
    }
}

/// The current copy of one kind, or why there is none. It is nothing until the first list ends.
type Cache<K> = watch::Receiver<Option<Result<Store<K>, String>>>;

/// The nodes, and the pods that were decided on.
pub(crate) struct Informer {
    runtime: Handle,
    client: Client,
    nodes: Cache<Node>,
    pods: Cache<Pod>,
    /// Each pod that was patched, by the [`version`] that it replaces until the watch catches up.
    patched: HashMap<String, Value>,
}

impl Informer {
    /// Starts the watches, and waits for the first answers.
    pub(crate) fn start(server: &ApiServer) -> Result<Self, Error> {
        let no_thread = |error| Error::about("cannot start a thread", error);
        let owner =
            runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
        let runtime = owner.handle().clone();
        let work = move || owner.block_on(std::future::pending::<()>());
        thread::Builder::new().name("watches".to_owned()).spawn(work).map_err(no_thread)?;
        runtime.clone().block_on(async {
            let client = server.client().map_err(|error| Error::about(&server.url, error))?;
            let config = watcher::Config::default().timeout(WATCH_TIMEOUT_S);
            let mut nodes = cache(Api::all(client.clone()), config.clone());
            let mut pods = cache(Api::all(client.clone()), config.labels(DECISION));
            let _ = timeout(TIMEOUT, nodes.wait_for(Option::is_some)).await;
            let _ = timeout(TIMEOUT, pods.wait_for(Option::is_some)).await;
            Ok(Self { runtime, client, nodes, pods, patched: HashMap::new() })
        })
    }

    pub(crate) fn nodes(&self) -> Result<Vec<Value>, Error> {
        objects(&self.nodes)
    }

    pub(crate) fn pods(&mut self) -> Result<Vec<Value>, Error> {
        let mut pods = objects(&self.pods)?;
        let mut patched = std::mem::take(&mut self.patched);
        for pod in &mut pods {
            if let Some((replaced, newer)) = patched.remove_entry(&version(pod)) {
                pod.clone_from(&newer);
                self.patched.insert(replaced, newer);
            }
        }
        Ok(pods)
    }

    /// Changes the one of `pods` that `new` was made from, unless it has changed since. A patch
    /// leaves alone the fields of a newer Kubernetes, which [`Pod`] does not hold.
    pub(crate) fn patch(&mut self, pods: &[Value], new: &Value) -> Result<(), Error> {
        let metadata = |key: &str| new["metadata"][key].as_str().unwrap_or_default();
        let old = pods.iter().find(|pod| pod["metadata"]["uid"] == metadata("uid"));
        let mut old = old.unwrap_or(new).clone();
        // The patch then sets the version that was read, which the server takes as a condition.
        old["metadata"]["resourceVersion"] = Value::Null;
        let patch = Patch::<()>::Json(json_patch::diff(&old, new));
        let api = Api::<Pod>::namespaced(self.client.clone(), metadata("namespace"));
        let stored =
            self.runtime.block_on(api.patch(metadata("name"), &PatchParams::default(), &patch));
        self.patched.insert(version(new), json!(stored.map_err(|error| Error(cause(&error)))?));
        Ok(())
    }
}

fn version(pod: &Value) -> String {
    format!("{}/{}", pod["metadata"]["uid"], pod["metadata"]["resourceVersion"])
}

fn cache<K>(api: Api<K>, config: watcher::Config) -> Cache<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (sender, receiver) = watch::channel(None);
    tokio::spawn(async move {
        loop {
            let (store, mut writer) = reflector::store();
            let mut events = pin!(watcher(api.clone(), config.clone()));
            while let Some(event) = events.next().await {
                let event = match event {
                    Ok(event) => event.modify(|object| object.managed_fields_mut().clear()),
                    Err(error) => {
                        sender.send_replace(Some(Err(cause(&error))));
                        break;
                    }
                };
                writer.apply_watcher_event(&event);
                if matches!(event, watcher::Event::InitDone) {
                    sender.send_replace(Some(Ok(store.clone())));
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    });
    receiver
}

/// In the order of their names, so that the same cluster gives the same decisions.
fn objects<K>(cache: &Cache<K>) -> Result<Vec<Value>, Error>
where
    K: Resource<DynamicType = ()> + Clone + serde::Serialize,
{
    let store = cache.borrow().clone().unwrap_or_else(|| Err("it has not answered yet".into()));
    let mut all: Vec<Arc<K>> = store.map_err(Error)?.state();
    all.sort_by_cached_key(|object| (object.namespace(), object.name_any()));
    Ok(all.iter().map(|object| json!(**object)).collect())
}

/// The API server's own words, or else the deepest cause.
fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    match (error.downcast_ref(), error.source()) {
        (Some(kube::Error::Api(status)), _) => format!("{} {}", status.code, status.message),
        (_, Some(source)) => cause(source),
        (_, None) => error.to_string(),
    }
}
