//! Finds a setting for unknown work by trying some, by bisection or from the highest down.

use std::ops::Range;

use super::knob::Knob;
use crate::plan::{Goal, Plan};

/// More candidates than this would differ by less than the readings' noise.
const MAX_RUNGS: usize = 15;
/// A descent ends at its second miss in a row, or at one that is this far over, as a share of the time.
const CLEAR_MISS: f64 = 0.05;

/// What a setting must keep to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    SlowdownPct(f64),
    PowerW(f64),
}

impl Limit {
    /// A goal without a limit of its own is held to the slowdown that its plan foresaw.
    pub(super) fn of(plan: &Plan) -> Self {
        match plan.request.goal {
            Goal::Energy { slowdown_pct } => Self::SlowdownPct(slowdown_pct),
            Goal::PowerCap { power_w } => Self::PowerW(power_w),
            Goal::EnergyDelay | Goal::Speed => {
                Self::SlowdownPct(plan.planned.slowdown_pct.max(0.0))
            }
        }
    }

    /// `slack` is a share of the time or power.
    pub(crate) fn allows(self, cost: Cost, slack: f64) -> bool {
        match self {
            Self::SlowdownPct(pct) => cost.time <= 1.0 + pct / 100.0 + slack,
            Self::PowerW(cap_w) => cost.power_w <= cap_w * (1.0 + slack),
        }
    }
}

/// What some work takes at a setting.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// Over its time at the highest clocks.
    pub(crate) time: f64,
    pub(crate) power_w: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct Search<K> {
    limit: Limit,
    candidates: Vec<K>,
    untried: Range<usize>,
    /// Whether the last trial broke the limit.
    has_missed: bool,
    /// `None` stands for the card's own setting.
    best: Option<K>,
    best_energy: f64,
}

impl<K: Knob> Search<K> {
    /// `candidates` rise, and stop short of the card's own setting, at which the work draws `power_w`.
    pub(crate) fn new(candidates: &[K], limit: Limit, power_w: f64) -> Self {
        let stride = if K::DESCENDS { 1 } else { candidates.len().div_ceil(MAX_RUNGS).max(1) };
        let candidates = Vec::from_iter(candidates.iter().step_by(stride).copied());
        let (untried, best) = match limit {
            Limit::PowerW(cap_w) if power_w <= cap_w => (0..0, None),
            Limit::PowerW(_) => (0..candidates.len(), candidates.first().copied()),
            Limit::SlowdownPct(_) => (0..candidates.len(), None),
        };
        Self { limit, candidates, untried, has_missed: false, best, best_energy: power_w }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.untried.is_empty()
    }

    /// The one to try, or once it is done, the best that it tried.
    pub(crate) fn setting(&self) -> Option<K> {
        if self.is_done() { self.best } else { Some(self.candidates[self.next()]) }
    }

    /// Takes in what [`Self::setting`] cost.
    pub(crate) fn tell(&mut self, cost: Cost) {
        let (is_allowed, is_cap) =
            (self.limit.allows(cost, 0.0), matches!(self.limit, Limit::PowerW(_)));
        if is_allowed && (is_cap || cost.time * cost.power_w < self.best_energy) {
            (self.best, self.best_energy) = (self.setting(), cost.time * cost.power_w);
        }
        let may_be_noise = K::DESCENDS && !self.has_missed && self.limit.allows(cost, CLEAR_MISS);
        self.has_missed = !is_allowed;
        self.untried = match is_allowed == is_cap && !may_be_noise {
            true => self.next() + 1..self.untried.end,
            false => self.untried.start..self.next(),
        };
    }

    fn next(&self) -> usize {
        if K::DESCENDS {
            self.untried.end - 1
        } else {
            self.untried.start.midpoint(self.untried.end)
        }
    }
}
