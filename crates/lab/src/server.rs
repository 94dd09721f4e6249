//! The Python process that runs workloads. It imports PyTorch once and forks for each run;
//! `workloads/README.md` has the protocol.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use gpuwarden_trace::{Phase, Truth};
use serde::Deserialize;
use serde_json::json;

use crate::catalogue::{Package, Workload};
use crate::error::{Error, at};
use crate::plan::Run;

const IMPORT_TIMEOUT: Duration = Duration::from_secs(300);
const WARM_UP_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Reply {
    Ready { versions: BTreeMap<String, Option<String>> },
    Prepared,
    Steady(Begun),
    Done(Ended),
    Failed { error: String, name: Option<String> },
    Finished,
}

/// Which run a pool has put on the GPU, and for how long it is worth sampling.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Begun {
    pub(crate) name: String,
    pub(crate) seconds: f64,
}

/// What a workload knows of its run. The steps and phases are those since the mark.
#[derive(Deserialize)]
pub(crate) struct Ended {
    pub(crate) truth: Truth,
    pub(crate) phases: Vec<Phase>,
    #[serde(default)]
    pub(crate) step_ends_ns: Vec<i64>,
}

/// A workload's answer, or why it failed. The server outlives either.
pub(crate) type Answer<T> = Result<T, String>;

pub(crate) struct Server {
    pub(crate) versions: BTreeMap<String, String>,
    child: Child,
    replies: Receiver<String>,
    _package: Package,
}

impl Server {
    /// `mode` is `serve` or `pool`.
    pub(crate) fn start(python: &Path, mode: &str, gpu_uuid: Option<&str>) -> Result<Self, Error> {
        let package = Package::unpack()?;
        let mut child = package
            .command(python, gpu_uuid)?
            .args(["-m", "gpuwarden_workloads", mode])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| at(python)(format!("{error}. Name the interpreter with --python.")))?;
        let (sender, replies) = mpsc::channel();
        if let Some(stdout) = child.stdout.take() {
            let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
            thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        }
        let mut server = Self { versions: BTreeMap::new(), child, replies, _package: package };
        let Some(Reply::Ready { versions }) = server.reply(IMPORT_TIMEOUT)? else {
            return Err(Error::Invalid("the workload server did not start".into()));
        };
        server.versions = versions.into_iter().filter_map(|(k, v)| Some((k, v?))).collect();
        Ok(server)
    }

    /// Has workloads warm up side by side, and waits until all are parked or have failed.
    pub(crate) fn prepare(&mut self, runs: &[&Run]) -> Result<(), Error> {
        self.send(&json!({"command": "prepare", "runs": runs}))?;
        match self.reply(WARM_UP_TIMEOUT)? {
            Some(Reply::Prepared) => Ok(()),
            _ => Err(Error::Invalid("the workload server did not prepare a group".into())),
        }
    }

    /// Starts a workload, and waits for its steady state.
    pub(crate) fn begin(&mut self, workload: &Workload, seed: u32) -> Result<Answer<()>, Error> {
        self.send(&json!({"command": "start", "workload": workload, "seed": seed}))?;
        Ok(match self.reply(WARM_UP_TIMEOUT)? {
            Some(Reply::Steady(_)) => Ok(()),
            Some(Reply::Failed { error, .. }) => Err(error),
            _ => {
                let _ = self.end()?;
                Err(format!("no steady state within {} s", WARM_UP_TIMEOUT.as_secs()))
            }
        })
    }

    /// Hands a pool its runs.
    pub(crate) fn fill(&mut self, runs: &[&Run], workers: usize, gib: f64) -> Result<(), Error> {
        self.send(&json!({"runs": runs, "workers": workers, "memory_gib": gib}))
    }

    /// Has a pool put another run on the GPU. That can fail, and at the end there is none.
    pub(crate) fn next(&mut self) -> Result<Option<(Begun, Answer<()>)>, Error> {
        self.send(&json!({"command": "next"}))?;
        match self.reply(IMPORT_TIMEOUT)? {
            Some(Reply::Steady(begun)) => Ok(Some((begun, Ok(())))),
            Some(Reply::Failed { error, name: Some(name) }) => {
                Ok(Some((Begun { name, seconds: 0.0 }, Err(error))))
            }
            Some(Reply::Finished) => Ok(None),
            _ => Err(Error::Invalid("the pool of workloads did not answer".into())),
        }
    }

    /// Has the workload log its phases from now on.
    pub(crate) fn mark(&mut self) -> Result<(), Error> {
        self.send(&json!({"command": "mark"}))
    }

    /// Stops the workload, and waits until it has left the GPU.
    pub(crate) fn end(&mut self) -> Result<Answer<Ended>, Error> {
        self.stop()?;
        self.ended()
    }

    /// Tells the workload to stop, without waiting.
    pub(crate) fn stop(&mut self) -> Result<(), Error> {
        self.send(&json!({"command": "stop"}))
    }

    /// Waits for a workload that was told to stop.
    pub(crate) fn ended(&mut self) -> Result<Answer<Ended>, Error> {
        match self.reply(STOP_TIMEOUT)? {
            Some(Reply::Done(ended)) => Ok(Ok(ended)),
            Some(Reply::Failed { error, .. }) => Ok(Err(error)),
            _ => Err(Error::Invalid("a workload would not stop".into())),
        }
    }

    fn send(&mut self, command: &serde_json::Value) -> Result<(), Error> {
        let sent = self.child.stdin.as_mut().map(|stdin| writeln!(stdin, "{command}"));
        sent.and_then(Result::ok).ok_or_else(gone)
    }

    fn reply(&self, limit: Duration) -> Result<Option<Reply>, Error> {
        match self.replies.recv_timeout(limit) {
            Ok(line) => serde_json::from_str(&line).map_err(|error| {
                Error::Invalid(format!("the workload server said {line:?}: {error}"))
            }),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(gone()),
        }
    }
}

fn gone() -> Error {
    Error::Invalid("the workload server ended. Its own message is above.".into())
}

impl Drop for Server {
    fn drop(&mut self) {
        // The end of its input makes it kill any workload and leave.
        self.child.stdin = None;
        if self.replies.recv_timeout(Duration::from_secs(3)) != Err(RecvTimeoutError::Disconnected)
        {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}
