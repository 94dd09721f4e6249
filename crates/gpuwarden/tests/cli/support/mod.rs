//! A fake machine to run commands on, and ways to look at what they leave behind.

mod corpus;
mod machine;
mod process;
mod recording;
mod terminal;

use std::thread;
use std::time::{Duration, Instant};

pub(crate) use self::corpus::{assert_true_of, corpus, gpus, smi_log};
pub(crate) use self::machine::{Machine, fakes, uuid};
pub(crate) use self::process::{Finished, Running};
pub(crate) use self::recording::Recording;
pub(crate) use self::terminal::Terminal;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Waits for a condition, however loaded the machine is.
#[track_caller]
pub(crate) fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    wait_within(TIMEOUT, what, condition);
}

#[track_caller]
fn wait_within(patience: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
