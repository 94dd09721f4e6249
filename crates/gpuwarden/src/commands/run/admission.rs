//! Admits the job before it starts, keeps its place while it runs, and looks at it again.

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gpuwarden_admit::{
    Decision, GpuSnapshot, Grant, Policy, ReservationLifetime, Reservations, Windows,
};
use gpuwarden_quota::Size;

use crate::commands::admit::flags::{EvidenceFlags, PolicyFlags};
use crate::commands::admit::machine::MachineFlags;
use crate::commands::admit::{REFUSED, UNDECIDED, view};
use crate::flags::{FeedFlags, duration};
use crate::{output, show};

/// The pause between tries, on top of the time that each watches the GPUs.
const RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Admitting first")]
#[command(mut_group("EvidenceFlags", |flags| flags.requires("admit")))]
#[command(mut_group("PolicyFlags", |flags| flags.requires("admit")))]
pub(super) struct Flags {
    /// Run only if this job description or Pod is admitted, and on the GPU that it is given
    #[arg(long, value_name = "JOB")]
    pub(super) admit: Option<PathBuf>,
    /// Keep trying for this long
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "admit")]
    wait: Option<Duration>,
    /// Take over this reservation from `admit`
    #[arg(long, value_name = "ID", requires = "admit")]
    reservation: Option<String>,
    /// Look at the job's GPU again after this time, and warn if it would not be admitted now.
    /// A job with a name is looked at this often, to learn how busy it is
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "30s", requires = "admit")]
    recheck: Duration,
    /// End the job in that case
    #[arg(long, requires = "admit")]
    stop_if_refused: bool,
    #[command(flatten)]
    evidence: EvidenceFlags,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    machine: MachineFlags,
}

/// A job's place on a GPU, which is given up when this is dropped.
pub(super) struct Place<'a> {
    flags: &'a Flags,
    feed: &'a FeedFlags,
    policy: Policy,
    grant: Grant,
    look_at: Option<Instant>,
    is_rechecked: bool,
    windows: Windows,
}

pub(super) enum Admission<'a> {
    NotAsked,
    Granted(Box<Place<'a>>),
    Denied(ExitCode),
}

impl Flags {
    pub(super) fn admit<'a>(
        &'a self,
        vram: Option<Size>,
        feed: &'a FeedFlags,
    ) -> anyhow::Result<Admission<'a>> {
        let Some(path) = &self.admit else { return Ok(Admission::NotAsked) };
        let (job, demand) = self.evidence.predict(path, vram, &feed.log.options())?;
        ensure!(
            job.gpus.unwrap_or(1) == 1,
            "--admit places a job on one GPU. For more, name them with --gpu and leave it out"
        );
        let (policy, replaces) =
            (self.policy.open(Some(self.machine.sharing))?, self.reservation.as_deref());
        let (deadline, mut has_said) = (Instant::now() + self.wait.unwrap_or_default(), false);
        loop {
            let (decision, grant) = self.machine.place(
                feed,
                &policy,
                &demand,
                replaces,
                ReservationLifetime::ThisProcess,
            )?;
            if let Some(grant) = grant {
                output::note(format_args!("Admitted: {}.", view::headline(&decision)));
                let look_at = Some(Instant::now() + self.recheck);
                let (is_rechecked, windows) = Default::default();
                let place =
                    Place { flags: self, feed, policy, grant, look_at, is_rechecked, windows };
                return Ok(Admission::Granted(Box::new(place)));
            }
            if decision.ever_fits != Some(true) || Instant::now() >= deadline {
                explain("Not admitted.", &decision);
                return Ok(Admission::Denied(
                    decision.ever_fits.map_or(UNDECIDED, |_| REFUSED).into(),
                ));
            }
            if !std::mem::replace(&mut has_said, true) {
                explain("Waiting.", &decision);
            }
            thread::sleep(RETRY);
        }
    }
}

fn explain(outcome: &str, decision: &Decision) {
    output::note(format_args!("{outcome} {}", decision.reasons.join(" ")));
    for review in &decision.gpus {
        output::note(format_args!("  GPU {}: {}", show::number(&review.gpu), review.reason));
    }
}

impl Place<'_> {
    /// The card's UUID, or its index where a log gives none.
    pub(super) fn gpu(&self) -> &str {
        &self.grant.reservation.gpu
    }

    /// A job that did not say has its card to itself, and so all of that.
    pub(super) fn vram(&self) -> Size {
        Size::from_mb(self.grant.reservation.demand.vram_mb.unwrap_or(u64::MAX))
    }

    /// Looks again, once that is due, and says whether the job must end.
    pub(super) fn must_stop(&mut self) -> bool {
        if self.look_at.take_if(|at| Instant::now() >= *at).is_none() {
            return false;
        }
        match self.look() {
            Ok(None) => return false,
            Ok(Some(objection)) => output::warning(format_args!(
                "the job would not be admitted to its GPU now: {objection}"
            )),
            Err(error) => {
                output::warning(format_args!("cannot check the job again: {error:#}"));
                return false;
            }
        }
        self.flags.stop_if_refused
    }

    /// Only the first look can object. After one that fails there is none.
    fn look(&mut self) -> anyhow::Result<Option<String>> {
        let mut snapshots = self.flags.machine.observe(self.feed)?.into_iter();
        let now =
            snapshots.find(|seen| seen.card.key() == self.gpu()).context("its GPU is gone")?;
        let reservations = self.flags.machine.lock(self.feed)?;
        let is_first = !std::mem::replace(&mut self.is_rechecked, true);
        let objection = if is_first { self.recheck(&now, &reservations)? } else { None };
        if self.grant.reservation.demand.name.is_some() {
            // A history that cannot be written must not cost the objection.
            match reservations.learn(&mut self.windows, &now, &self.policy) {
                Ok(()) => self.look_at = Some(Instant::now() + self.flags.recheck),
                Err(error) => output::warning(format_args!("cannot learn from the job: {error}")),
            }
        }
        Ok(objection)
    }

    /// What the job turns out to take is stored, so that later jobs are judged against the truth.
    fn recheck(
        &mut self,
        now: &GpuSnapshot,
        reservations: &Reservations,
    ) -> anyhow::Result<Option<String>> {
        let mut others = reservations.live()?;
        let Grant { snapshot, reservation, hold } = &mut self.grant;
        others.retain(|(id, _)| *id != hold.id());
        let found = self.policy.recheck(&reservation.demand, &snapshot.with(&others), &now.card);
        reservation.demand = found.demand;
        reservations.amend(hold, reservation)?;
        Ok(found.objection)
    }
}
