//! A command while it runs, and what it said once it is over.

use std::fs;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{assert_contains, wait_until};

/// It is killed when dropped, so that a failed test leaves nothing running.
pub(crate) struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for a condition, and fails at once if the command ends without it.
    #[track_caller]
    pub(crate) fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || condition() || self.child.try_wait().unwrap().is_some());
        assert!(condition(), "it ended before {what}:\n{}", text(&self.stderr));
    }

    /// Its stderr so far.
    pub(crate) fn said(&self) -> String {
        text(&self.stderr)
    }

    /// Waits until it has said this on stderr.
    #[track_caller]
    pub(crate) fn wait_for_message(&mut self, part: &str) {
        let path = self.stderr.path().to_owned();
        self.wait_until(part, || fs::read_to_string(&path).is_ok_and(|said| said.contains(part)));
    }

    #[track_caller]
    pub(crate) fn end_with(self, signal: Signal) -> Finished {
        self.signal(signal);
        self.finish()
    }

    #[track_caller]
    pub(crate) fn finish(self) -> Finished {
        self.finish_within(super::TIMEOUT)
    }

    /// For a command that has minutes of work to do.
    #[track_caller]
    pub(crate) fn finish_within(mut self, patience: std::time::Duration) -> Finished {
        let has_ended = || self.child.try_wait().unwrap().is_some();
        super::wait_within(patience, "the command to end", has_ended);
        let status = self.child.wait().unwrap().code();
        Finished { status, stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both are harmless once it has ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

#[derive(Debug)]
pub(crate) struct Finished {
    /// `None` if a signal killed it.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        self.exited(0)
    }

    /// Checks that it ended as an error, with `message` on stderr.
    #[track_caller]
    pub(crate) fn failed_with(self, message: &str) -> Self {
        assert_contains(&self.stderr, message);
        self.exited(2)
    }

    /// The whole of stdout, as a report of the current schema.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        let report: Value = serde_json::from_str(&self.stdout).unwrap();
        assert_eq!(report["schema"], 1);
        report
    }
}
