//! Runs a command, and hands over its GPU's samples a second at a time.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use gpuwarden_monitor::{Flow, follow};
use gpuwarden_probe::{Clocks, Event, Feed};
use gpuwarden_trace::{GpuStream, Sample, Signal};
use gpuwarden_tune::{Setting, SupportedClocks};
use rustix::process::geteuid;

use crate::flags::{self, FeedFlags};
use crate::interrupt::Interrupt;
use crate::job::Job;
use crate::output;

pub(super) const UNREAD: &str = "no second had readings of power, both clocks and memory activity.";

pub(super) struct WatchedCommand {
    interrupt: Interrupt,
    feed: Feed,
    job: Option<Job>,
}

/// The live card's clocks, unless a log stands in for it.
pub(super) fn clocks(flags: &FeedFlags, sets_them: bool) -> anyhow::Result<Option<Clocks>> {
    let clocks = flags.replay.is_none().then(|| Clocks::open(&flags.gpu.options())).transpose()?;
    if clocks.as_ref().is_some_and(Clocks::were_left_locked) {
        let cure = if sets_them {
            "That is undone first."
        } else {
            "Any run with --set-clocks or --set-power-limit undoes that."
        };
        output::warning(format_args!(
            "an earlier run was killed with this GPU's clocks locked or its power limit lowered. {cure}"
        ));
    }
    Ok(clocks)
}

/// The card's highest clocks. A log does not give them, so the highest in it stand for them.
pub(super) fn highest(clocks: Option<&Clocks>, flags: &FeedFlags) -> anyhow::Result<Setting> {
    if let Some(clocks) = clocks {
        return Ok(setting(clocks.top()));
    }
    let log = flags.replay.as_deref().context("there is neither a card nor a log")?;
    let mut highest = [0; 2];
    flags::one_source(log)?.read(&flags.log.options(), &mut |_, sample| {
        for (mhz, clock) in highest.iter_mut().zip([Signal::SmClock, Signal::MemClock]) {
            *mhz = sample.get(clock).map_or(*mhz, |seen| (seen as u32).max(*mhz));
        }
        ControlFlow::Continue(())
    })?;
    ensure!(!highest.contains(&0), "{} lacks the SM clock or the memory clock.", log.display());
    Ok(setting(highest))
}

pub(super) fn supported(clocks: &Clocks) -> anyhow::Result<SupportedClocks> {
    let all = clocks.supported()?.into_iter().map(setting).collect();
    Ok(SupportedClocks { top: setting(clocks.top()), all })
}

fn setting([core_mhz, mem_mhz]: [u32; 2]) -> Setting {
    Setting { core_mhz, mem_mhz }
}

pub(super) fn pair(setting: Setting) -> [u32; 2] {
    [setting.core_mhz, setting.mem_mhz]
}

/// Setting clocks takes root, and the command should not get that too. One that starts with a
/// change of user is left as it is.
fn as_user(user: Option<OsString>, command: &[OsString]) -> Vec<OsString> {
    let changes_user = |program: &OsString| {
        ["runuser", "setpriv", "su", "sudo"].iter().any(|name| Path::new(program).ends_with(name))
    };
    let user = user.filter(|_| command.first().is_some_and(|program| !changes_user(program)));
    let prefix =
        user.into_iter().flat_map(|user| ["runuser".into(), "-u".into(), user, "--".into()]);
    prefix.chain(command.iter().cloned()).collect()
}

impl WatchedCommand {
    /// From here on a signal ends the command and not us, so the clocks are always given back.
    pub(super) fn start(
        flags: &FeedFlags,
        command: &[OsString],
        sets_clocks: bool,
    ) -> anyhow::Result<Self> {
        let user = std::env::var_os("SUDO_USER").filter(|_| sets_clocks && geteuid().is_root());
        let command = as_user(user, command);
        let (interrupt, feed) = (Interrupt::watch()?, flags.open(None)?);
        Ok(Self { interrupt, feed, job: Job::spawn(&command)? })
    }

    /// Calls `take` until the command or the log ends.
    pub(super) fn follow(
        &mut self,
        mut take: impl FnMut(&Feed, &GpuStream, &[Sample]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (mut number, mut is_warned) = (None, false);
        follow(&mut self.feed, |feed, event, _| {
            let has_ended = match (&mut self.job, self.interrupt.take()) {
                (Some(job), signal) => job.has_ended(signal)?,
                (None, signal) => signal.is_some(),
            };
            match event {
                Some(Event::Gap { gap, .. }) => {
                    bail!("the GPU cannot be read: {}", gap.cause)
                }
                Some(Event::Burst { samples: Err(problem), .. })
                    if !std::mem::replace(&mut is_warned, true) =>
                {
                    output::warning(format_args!(
                        "no counter burst, so no step is timed: {problem}"
                    ));
                }
                Some(ref event) if let Some((track, samples)) = event.samples() => {
                    let is_only = *number.get_or_insert(track.number) == track.number;
                    ensure!(
                        is_only,
                        "there are several GPUs or MIG instances, and `tune` follows one whole GPU."
                    );
                    take(feed, track, samples)?;
                }
                _ => {}
            }
            Ok(Flow::stop_if(has_ended))
        })
    }

    /// Waits for the command, since our failure is no reason to end it, and gives its status.
    pub(super) fn finish(self, outcome: anyhow::Result<()>) -> anyhow::Result<ExitCode> {
        let Some(job) = self.job else { return outcome.map(|()| ExitCode::SUCCESS) };
        let has_failed =
            outcome.inspect_err(|error| output::error(format_args!("{error:#}"))).is_err();
        let status = job.wait(&self.interrupt)?;
        Ok(ExitCode::from(if status == 0 && has_failed { crate::ERROR } else { status }))
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;

    #[test]
    fn under_sudo_the_command_runs_as_whoever_asked() {
        let line = |user: Option<&str>, command: &str| {
            let command = Vec::from_iter(command.split_whitespace().map(OsString::from));
            super::as_user(user.map(OsString::from), &command).join(" ".as_ref())
        };
        assert_eq!(line(Some("ada"), "./solver -n"), "runuser -u ada -- ./solver -n");
        assert_eq!(line(Some("ada"), "/sbin/runuser -u bo x"), "/sbin/runuser -u bo x");
        assert_eq!([line(None, "./solver"), line(Some("ada"), "")], ["./solver", ""]);
    }
}
