//! Which burst a card wants next: one soon after its work starts or changes, and then rare ones.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant};

use gpuwarden_detect::{Class, LiveVerdict, Verdict};
use gpuwarden_probe::Extent;
use gpuwarden_trace::{Sample, Signal};

use crate::schedule::{BurstRequest, wait_about, wait_within};

/// The 5 kHz part shows the units in use and the rate of launches, and the fine part does the rest.
const SHORT: Extent = Extent {
    length: Duration::from_millis(400),
    length_alone: Duration::from_secs(2),
    reach: 1.0,
    is_unannounced: false,
};
/// A second burst sees further, since the first may have held less than two iterations.
const LONG: Extent = Extent { length_alone: Duration::from_secs(5), reach: 3.0, ..SHORT };
/// A look for training that is spread thinly among other work, or that hides from a 5 kHz part.
const SPOT_CHECK: Extent = Extent { reach: 3.0, is_unannounced: true, ..SHORT };
/// Among spot checks, one routine burst in so many is whole. Only those show why a job is slow.
const WHOLE_ONE_IN: u32 = 5;
const FIRST_WAIT_S: Range<f64> = 0.0..0.8;
const SECOND_WAIT_S: Range<f64> = 1.0..4.0;
/// After that, bursts without a budget hold the counters for 2% of the time.
const MEAN_WAIT: Duration = Duration::from_secs(100);
/// With one, this is set aside for each, which covers taking the counters too.
const ROUTINE_COST: Duration = Duration::from_secs(3);
const SPOT_CHECK_COST: Duration = Duration::from_millis(1500);
/// Work that starts and stops all the time gets no first burst sooner than this after the last one.
const MIN_FIRST_INTERVAL: Duration = Duration::from_secs(20);
/// A verdict has changed once it has differed from that of the last burst for this long.
const CHANGED: Duration = Duration::from_secs(15);
/// The share of a full token bucket that each sort of burst leaves for more pressing ones.
const SECOND_RESERVE: f64 = 0.2;
const FIRST_RESERVE: f64 = 0.1;

/// Which bursts a [`Monitor`](crate::Monitor) takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BurstMode {
    /// None.
    Never,
    /// Those that could settle a verdict, for someone who is watching.
    AsNeeded,
    /// Checks of all work, for a watch that is there to stay. They hold a card's counters for at
    /// most this share of its time.
    Within(f64),
}

impl BurstMode {
    pub(crate) fn duty(self) -> Option<f64> {
        match self {
            Self::Within(duty) => Some(duty),
            Self::Never | Self::AsNeeded => None,
        }
    }

    /// Whether a burst could sharpen or renew this verdict.
    pub(crate) fn wants(self, verdict: Verdict) -> bool {
        !verdict.admits(Class::Idle) && (may_be_ml(verdict) || self.duty().is_some())
    }
}

fn may_be_ml(verdict: Verdict) -> bool {
    !verdict.contradicts(Verdict::Ml)
}

fn is_unsure(verdict: Verdict) -> bool {
    may_be_ml(verdict) && !matches!(verdict, Verdict::Is(_))
}

/// What one card's bursts have covered so far.
#[derive(Default)]
pub(crate) struct BurstPolicy {
    /// Bursts of the present work, failed ones too.
    bursts: u32,
    /// The verdict that the last one left.
    last: Option<Verdict>,
    first_burst: Option<Instant>,
    differs_since: Option<Instant>,
    phase_start_ns: Option<i64>,
    pids: BTreeSet<u32>,
    /// Whether the card has given fine rows.
    has_fine: bool,
    routine_bursts: u32,
}

impl BurstPolicy {
    pub(crate) fn bursts(&self) -> u32 {
        self.bursts
    }

    pub(crate) fn note_burst(&mut self, verdict: &LiveVerdict, rows: &[Sample], now: Instant) {
        self.has_fine |= rows.last().is_some_and(|row| row.get(Signal::FineNs).is_some());
        self.first_burst = self.first_burst.filter(|_| self.bursts > 0).or(Some(now));
        // A burst that casts doubt on a settled verdict may be the first of other work.
        let casts_doubt = matches!(self.last, Some(Verdict::Is(_))) && is_unsure(verdict.class);
        self.bursts = if casts_doubt { 1 } else { self.bursts.saturating_add(1) };
        self.last = Some(verdict.class);
    }

    /// Starts again if the work is no longer what the bursts saw, and returns whether it did.
    pub(crate) fn review(&mut self, verdict: &LiveVerdict, mode: BurstMode, now: Instant) -> bool {
        let pids = BTreeSet::from_iter(verdict.processes.iter().map(|process| process.pid));
        let has_new_pids = !self.pids.is_empty() && self.pids != pids;
        self.pids = pids;
        // A change shows only after some seconds, in which a burst may have seen the new work.
        let phase_start_ns = mem::replace(&mut self.phase_start_ns, verdict.phase_start_ns);
        let is_unseen_phase = phase_start_ns != verdict.phase_start_ns && verdict.bursts == 0;
        let differs = self.bursts > 0 && mode.duty().is_some() && self.last != Some(verdict.class);
        self.differs_since = differs.then(|| self.differs_since.unwrap_or(now));
        let has_changed = self.differs_since.is_some_and(|since| now - since >= CHANGED);
        let is_other_work =
            has_new_pids || is_unseen_phase || has_changed || verdict.class.admits(Class::Idle);
        is_other_work && mem::take(&mut self.bursts) > 0
    }

    /// Within a budget, routine bursts are drawn apart from these.
    pub(crate) fn next(
        &self,
        verdict: &LiveVerdict,
        mode: BurstMode,
        now: Instant,
    ) -> Option<BurstRequest> {
        let can_burst = verdict.burst_failure.is_none();
        let is_unconfirmed =
            verdict.has_lead || verdict.training_bursts > 0 && !verdict.confirms_training(true);
        let (wait, extent, reserve_fraction) = match self.bursts {
            0 => {
                let left = |last| MIN_FIRST_INTERVAL.saturating_sub(now - last);
                let rest = self.first_burst.map(left).unwrap_or_default();
                (rest + wait_within(FIRST_WAIT_S), SHORT, FIRST_RESERVE)
            }
            _ if can_burst && is_unconfirmed && mode.duty().is_some() => {
                // A long look finds rare steps, and a short one resolves small kernels.
                let reach = if self.bursts.is_multiple_of(2) { SPOT_CHECK.reach } else { 1.0 };
                (wait_within(SECOND_WAIT_S), Extent { reach, ..SPOT_CHECK }, 0.0)
            }
            1 if can_burst && is_unsure(verdict.class) => {
                (wait_within(SECOND_WAIT_S), LONG, SECOND_RESERVE)
            }
            _ if mode.duty().is_some() => return None,
            _ => (wait_about(MEAN_WAIT), SHORT, 0.0),
        };
        Some(BurstRequest { wait, extent, reserve_fraction })
    }

    fn takes_spot_checks(&self, verdict: Verdict) -> bool {
        let is_work = !verdict.admits(Class::Idle);
        self.has_fine && is_work && may_be_ml(verdict) && verdict != Verdict::Is(Class::Training)
    }

    /// The mean wait for the next routine burst.
    pub(crate) fn routine_wait(&self, verdict: Verdict, duty: f64) -> Duration {
        // A wait cannot be changed, so one that begins on an idle card must suit whatever comes.
        let may_come = verdict.admits(Class::Idle) && (self.has_fine || self.first_burst.is_none());
        if may_come || self.takes_spot_checks(verdict) { SPOT_CHECK_COST } else { ROUTINE_COST }
            .div_f64(duty)
    }

    /// The routine burst that is due now.
    pub(crate) fn routine(&mut self, verdict: Verdict) -> Extent {
        self.routine_bursts = self.routine_bursts.wrapping_add(1);
        let is_whole = self.routine_bursts.is_multiple_of(WHOLE_ONE_IN);
        if self.takes_spot_checks(verdict) && !is_whole { SPOT_CHECK } else { SHORT }
    }
}
