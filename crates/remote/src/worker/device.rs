//! What the executor needs of a GPU, real or simulated.

use gpuwarden_remote_shim::wire::{Call, Outcome, Reply, Status};

/// A call that failed, with anything that the user should be told.
#[derive(Clone, Debug)]
pub(super) struct Failure(pub(super) Status, pub(super) String);

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self(status, String::new())
    }
}

pub(super) trait Device {
    /// `data` brings an upload or an image, and takes a download.
    fn run(&mut self, call: Call, data: &mut Vec<u8>) -> Result<Reply, Failure>;

    /// Whether any event has been recorded whose end has not been reported.
    fn is_watching(&self) -> bool {
        false
    }

    /// The events that have ended since the last call, each with its count of recordings.
    fn finished_events(&mut self) -> Outcome<Vec<[u64; 2]>> {
        Ok(Vec::new())
    }
}

pub(super) fn words(words: impl Into<Vec<u64>>) -> Reply {
    Reply { words: words.into(), ..Reply::default() }
}
