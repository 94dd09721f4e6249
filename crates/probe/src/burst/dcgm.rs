//! Before Hopper, DCGM's profiling fields hold the counters that a burst needs.

use std::process::{Command, Stdio};

use crate::Problem;

/// Does `work` while the host engine at `host`, if there is one, has let go of the counters.
pub(crate) fn paused<T>(host: Option<&str>, work: impl FnOnce() -> T) -> Result<T, Problem> {
    let Some(host) = host else { return Ok(work()) };
    profile("--pause", host)?;
    let done = work();
    profile("--resume", host).map(|()| done)
}

fn profile(action: &str, host: &str) -> Result<(), Problem> {
    let failed = |cause: &str| {
        Problem::new(format!("`dcgmi profile {action}` failed: {}", cause.trim()))
            .cure("--pause-dcgm needs dcgmi on the PATH, and a standalone nv-hostengine.")
    };
    let mut command = Command::new("dcgmi");
    command.args(["profile", action, "--host", host]).stdin(Stdio::null());
    let ended = command.output().map_err(|cause| failed(&cause.to_string()))?;
    match ended.status.success() {
        true => Ok(()),
        false => Err(failed(&String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()))),
    }
}
