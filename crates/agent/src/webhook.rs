//! Posts alerts from a thread of its own, in order, and tries again when the receiver fails.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::alert::Alert;
use crate::{Error, SCHEMA, Url};

const TIMEOUT: Duration = Duration::from_secs(10);
/// The wait before each try.
const WAITS_S: [u64; 5] = [0, 1, 4, 15, 60];
const MAX_QUEUED: usize = 256;
/// How long a stopping agent waits for what is still queued.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Webhook {
    queue: SyncSender<Vec<u8>>,
    failures: Receiver<String>,
}

#[derive(Serialize)]
struct Message<'a> {
    schema: u32,
    /// What chat services show.
    text: String,
    replay: bool,
    alert: &'a Alert,
}

impl Webhook {
    pub(crate) fn start(url: Url) -> Result<Self, Error> {
        let (queue, bodies) = mpsc::sync_channel::<Vec<u8>>(MAX_QUEUED);
        let (report, failures) = mpsc::channel();
        let work = move || {
            let client = url.client(TIMEOUT);
            for cause in bodies.iter().filter_map(|body| deliver(&client, &url, &body).err()) {
                // Nobody is listening once the agent has stopped.
                let _ =
                    report.send(format!("an alert did not reach the webhook at {url}: {cause}"));
            }
        };
        let started = thread::Builder::new().name("webhook".to_owned()).spawn(work);
        started.map_err(|error| Error::about("cannot start a thread", error))?;
        Ok(Self { queue, failures })
    }

    pub(crate) fn send(&self, alert: &Alert, replay: bool) -> Result<(), String> {
        // Chat services read `<` as the start of a link or a mention.
        let text =
            alert.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let text = if replay { format!("(replay) {text}") } else { text };
        let body = serde_json::to_vec(&Message { schema: SCHEMA, text, replay, alert });
        let queued = self.queue.try_send(body.map_err(|error| error.to_string())?);
        queued.map_err(|_| "an alert was dropped, since the webhook is too far behind".to_owned())
    }

    /// Why each alert that was given up since the last call did not arrive.
    pub(crate) fn failures(&self) -> Vec<String> {
        self.failures.try_iter().collect()
    }

    /// Waits a while for what is queued, and returns the failures.
    pub(crate) fn finish(self) -> Vec<String> {
        drop(self.queue);
        let mut failures = Vec::new();
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        loop {
            match self.failures.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(failure) => failures.push(failure),
                Err(mpsc::RecvTimeoutError::Disconnected) => return failures,
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    failures.push("alerts were still on their way to the webhook".to_owned());
                    return failures;
                }
            }
        }
    }
}

fn deliver(client: &ureq::Agent, url: &Url, body: &[u8]) -> Result<(), String> {
    let mut cause = String::new();
    for wait_s in WAITS_S {
        thread::sleep(Duration::from_secs(wait_s));
        match client.post(url.whole()).content_type("application/json").send(body) {
            Ok(answer) if answer.status().is_success() => return Ok(()),
            Ok(answer) => {
                cause = format!("it answered {}", answer.status());
                if !matches!(answer.status().as_u16(), 408 | 429 | 500..) {
                    break;
                }
            }
            Err(error) => cause = error.to_string(),
        }
    }
    Err(cause)
}
