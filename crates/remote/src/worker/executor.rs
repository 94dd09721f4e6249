//! Runs a client's calls in turn, and answers them.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use gpuwarden_remote_shim::wire::status::{BLAS, DNN, LAUNCH_FAILED};
use gpuwarden_remote_shim::wire::{Call, Field, Reply, Request, Status};

use super::backlog::Backlog;
use super::device::{Device, Failure, words};
use super::queue::Queue;

/// How often events are checked while nothing waits for a reply.
const POLL: Duration = Duration::from_millis(1);
const EVENTS_IN_NOTICE: usize = 4096;

pub(super) struct Executor<'a> {
    commands: &'a UnixStream,
    bulk: &'a UnixStream,
    /// A failure here is the answer to every call.
    device: Result<Box<dyn Device>, Failure>,
    poison: Option<Failure>,
    /// Whether the client has been told that no more notices will come.
    has_told_failure: bool,
    last_poll: Instant,
}

impl<'a> Executor<'a> {
    pub(super) fn new(
        [commands, bulk]: &'a [UnixStream; 2],
        device: Result<Box<dyn Device>, Failure>,
    ) -> Self {
        Self {
            commands,
            bulk,
            device,
            poison: None,
            has_told_failure: false,
            last_poll: Instant::now(),
        }
    }

    pub(super) fn run(mut self, backlog: &Backlog) -> io::Result<()> {
        loop {
            let is_watching = self.device.as_ref().is_ok_and(|device| device.is_watching());
            let patience = (is_watching && !self.has_told_failure).then_some(POLL);
            if let Some((request, data)) = backlog.within(patience, Queue::next)? {
                self.serve(request, data)?;
            }
            if self.last_poll.elapsed() >= POLL {
                self.tell_of_events()?;
            }
        }
    }

    fn serve(&mut self, Request { ticket, call }: Request, mut data: Vec<u8>) -> io::Result<()> {
        let (name, is_download) = (describe(&call), matches!(call, Call::Download { .. }));
        let outcome = match (&mut self.device, &mut self.poison) {
            (Err(failure), _) | (_, Some(failure)) => Err(failure.clone()),
            (Ok(device), None) => device.run(call, &mut data),
        };
        if ticket == 0 {
            // The program has gone on as if this had worked, so nothing after it can be trusted.
            let Err(failure) = outcome else { return Ok(()) };
            self.poison.get_or_insert_with(|| deferred(&name, failure));
            return self.tell_of_failure();
        }
        // After a wait, a program must find its events over.
        self.tell_of_events()?;
        match outcome {
            Err(Failure(status, text)) => {
                self.send(&Reply { ticket, status, words: vec![], text: text.into() })
            }
            Ok(reply) => {
                self.send(&Reply { ticket, ..reply })?;
                if is_download { self.bulk.write_all(&data) } else { Ok(()) }
            }
        }
    }

    fn send(&mut self, reply: &Reply) -> io::Result<()> {
        self.commands.write_all(&reply.frame())
    }

    fn tell_of_events(&mut self) -> io::Result<()> {
        self.last_poll = Instant::now();
        let (Ok(device), false) = (&mut self.device, self.has_told_failure) else { return Ok(()) };
        let Ok(finished) = device.finished_events() else { return self.tell_of_failure() };
        finished
            .chunks(EVENTS_IN_NOTICE)
            .try_for_each(|part| self.send(&words(part.as_flattened())))
    }

    /// Has the client ask about its events from now on, which tells it what failed.
    fn tell_of_failure(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_told_failure, true) {
            return Ok(());
        }
        self.send(&Reply { status: LAUNCH_FAILED, ..Reply::default() })
    }
}

/// How to report a call that failed while nothing waited for it.
fn deferred(name: &str, Failure(code, why): Failure) -> Failure {
    let of_library = |own: Status| (LAUNCH_FAILED, format!("status {own}"));
    let (code, cause) = match code {
        DNN.. => of_library(code - DNN),
        BLAS.. => of_library(code - BLAS),
        _ if why.is_empty() => (code, format!("CUDA error {code}")),
        _ => (code, format!("CUDA error {code}: {why}")),
    };
    Failure(code, format!("an earlier {name} failed with {cause}"))
}

fn describe(call: &Call) -> String {
    match call {
        Call::Blas { routine, .. } | Call::Dnn { routine, .. } => {
            String::from_utf8_lossy(routine).chars().take(64).collect()
        }
        Call::Matmul { .. } => "cublasLtMatmul".into(),
        Call::Execute { .. } => "cudnnBackendExecute".into(),
        call => call.name().to_lowercase(),
    }
}
