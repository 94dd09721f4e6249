//! The queue of a client's calls, as the worker's threads share it.

use std::io;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::queue::Queue;

#[derive(Default)]
pub(super) struct Backlog {
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl Backlog {
    /// Waits until `attempt` can do its work on the queue.
    pub(super) fn when<T>(&self, attempt: impl FnMut(&mut Queue) -> Option<T>) -> io::Result<()> {
        self.within(None, attempt).map(drop)
    }

    /// Gives up if the queue stays as it is for this long.
    pub(super) fn within<T>(
        &self,
        timeout: Option<Duration>,
        mut attempt: impl FnMut(&mut Queue) -> Option<T>,
    ) -> io::Result<Option<T>> {
        let poisoned = || io::Error::other("another thread has failed");
        let mut queue = self.queue.lock().map_err(|_| poisoned())?;
        loop {
            if let Some(done) = attempt(&mut queue) {
                self.changed.notify_all();
                return Ok(Some(done));
            }
            queue = match timeout {
                None => self.changed.wait(queue).map_err(|_| poisoned())?,
                Some(time) => {
                    match self.changed.wait_timeout(queue, time).map_err(|_| poisoned())? {
                        (_, wait) if wait.timed_out() => return Ok(None),
                        (queue, _) => queue,
                    }
                }
            };
        }
    }
}
