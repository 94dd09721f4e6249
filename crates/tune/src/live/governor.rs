//! Chooses clocks for each second of a running program: the plan's, until they prove too slow or
//! the work is not what was planned. Without a plan it searches, for clocks or for a power limit.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::knob::Knob;
use super::reading::{Reading, UNITS, Work};
use super::search::{Cost, Limit, Search};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::sweep::{Setting, Sweep};

/// A phase is watched for this long at the card's own clocks first, and at a setting before that
/// is judged.
const BASELINE_S: u32 = 3;
const TRIAL_S: u32 = 2;
/// A setting that is kept is judged afresh after this long, so that a late change shows.
const MEMORY_S: u32 = 20;
/// A setting is given up only if it is this far over the limit, as a share of the time or power.
const SLACK: f64 = 0.01;
const ONE_SETTING: &str =
    "To apply a profile's kernels, plan with --granularity all, and leave out --runs.";

/// A change of clocks, or of the power limit.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Decision<K = Setting> {
    /// The phase that runs.
    pub phase: String,
    /// `None` gives the card its own setting back.
    pub setting: Option<K>,
    /// `baseline`, `planned`, `trial` or `learnt`.
    pub reason: &'static str,
}

/// What came of it, against each phase's own baseline.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// The seconds of work that there was a baseline for.
    pub measured_s: u32,
    /// How much longer that work took.
    pub slowdown_pct: Option<f64>,
    /// How much less energy it took.
    pub saving_pct: Option<f64>,
    /// How often a setting was given up.
    pub back_offs: u32,
    /// The phases that the plan did not know.
    pub new_phases: u32,
}

#[derive(Debug)]
struct Phase<K> {
    name: String,
    work: Work,
    /// Its share of a pass's time. A phase that was not planned has none.
    share: Option<f64>,
    baseline: Reading,
    /// What it runs at once there is a baseline, and how that has gone.
    setting: Option<K>,
    seen: Reading,
    /// Its time there, over the baseline's, less one.
    lag: f64,
    search: Option<Search<K>>,
}

/// Follows a plan, or searches.
#[derive(Debug)]
pub struct Governor<K = Setting> {
    limit: Limit,
    /// The settings that a search may try, rising.
    candidates: Vec<K>,
    phases: Vec<Phase<K>>,
    /// The one setting of a plan whose phases are not known by their counters.
    first: Option<K>,
    present: Option<usize>,
    applied: Option<K>,
    is_settling: bool,
    tally: Tally,
    totals: Totals,
}

/// The measured work's energy, and what its time and energy would have been at the baseline.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    energy_j: f64,
    baseline_s: f64,
    baseline_j: f64,
}

impl Governor {
    /// `runs` holds the counters by which the plan's phases are known; a plan of one setting can
    /// do without. `candidates` are the settings below the highest that a search may try, rising.
    pub fn new(plan: &Plan, runs: Option<&Sweep>, candidates: Vec<Setting>) -> Result<Self> {
        let settings = BTreeSet::from_iter(plan.steps.iter().map(|step| step.setting));
        if runs.is_none() && settings.len() > 1 {
            return Err(Error::Request("this plan has several settings. Give --runs, so that its phases can be told apart.".to_owned()));
        }
        Ok(Self {
            limit: Limit::of(plan),
            phases: runs.map(|runs| planned(plan, runs)).transpose()?.unwrap_or_default(),
            first: settings.first().copied().filter(|_| runs.is_none()),
            ..Self::searching(0.0, candidates)
        })
    }
}

impl<K: Knob> Governor<K> {
    /// Finds each phase's leanest setting within a budget. `candidates` are the settings below the
    /// card's own, rising.
    pub fn searching(slowdown_pct: f64, candidates: Vec<K>) -> Self {
        Self {
            limit: Limit::SlowdownPct(slowdown_pct),
            candidates,
            phases: Vec::new(),
            first: None,
            present: None,
            applied: None,
            is_settling: false,
            tally: Tally::default(),
            totals: Totals::default(),
        }
    }

    /// Takes in the next second, which ran at the last decision's clocks.
    pub fn observe(&mut self, reading: &Reading) -> Option<Decision<K>> {
        let at = self.follow(reading)?;
        let (phase, is_steady) = (&mut self.phases[at], !std::mem::take(&mut self.is_settling));
        if phase.baseline.seconds >= BASELINE_S {
            let baseline_s = reading.work.speed() / phase.baseline.work.speed();
            self.totals.energy_j += reading.power_w;
            self.totals.baseline_s += baseline_s;
            self.totals.baseline_j += baseline_s * phase.baseline.power_w;
            self.tally.measured_s += 1;
            if is_steady && self.applied == phase.setting {
                phase.seen.add(reading);
                self.judge(at);
            }
        } else if is_steady && self.applied.is_none() {
            phase.baseline.add(reading);
            if phase.baseline.seconds == BASELINE_S && phase.share.is_none() {
                phase.seek(Search::new(&self.candidates, self.limit, phase.baseline.power_w));
            }
        }
        let phase = &self.phases[at];
        let (setting, reason) = match &phase.search {
            _ if phase.baseline.seconds < BASELINE_S => (None, "baseline"),
            Some(search) => (phase.setting, if search.is_done() { "learnt" } else { "trial" }),
            None => (phase.setting, "planned"),
        };
        self.decide(at, setting, reason)
    }

    /// What would be set for this second's phase, when nothing is, and so nothing can be learnt.
    pub fn foresee(&mut self, reading: &Reading) -> Option<Decision<K>> {
        let at = self.follow(reading)?;
        let phase = &self.phases[at];
        self.decide(at, phase.setting, if phase.share.is_some() { "planned" } else { "baseline" })
    }

    /// The outcome so far.
    pub fn tally(&self) -> Tally {
        let Totals { energy_j, baseline_s, baseline_j } = self.totals;
        let pct = |ratio: f64| Some(100.0 * ratio).filter(|pct| pct.is_finite());
        Tally {
            slowdown_pct: pct(f64::from(self.tally.measured_s) / baseline_s - 1.0),
            saving_pct: pct(1.0 - energy_j / baseline_j),
            ..self.tally
        }
    }

    /// The phase that runs. A new one counts from its second second, since its first is a mixture.
    fn follow(&mut self, reading: &Reading) -> Option<usize> {
        let before = self.present.take();
        if reading.is_resting() {
            return None;
        }
        let known = reading.work.among(self.phases.iter().map(|phase| &phase.work));
        let at = known.unwrap_or(self.phases.len());
        if known.is_none() {
            self.phases.push(Phase::new(reading.work));
        }
        self.present = Some(at);
        self.is_settling |= before != Some(at);
        let phase = &mut self.phases[at];
        if phase.name.is_empty() {
            (before == Some(at)).then_some(())?;
            (phase.work, phase.setting) = (reading.work, self.first.take());
            phase.share = phase.setting.map(|_| 1.0);
            self.tally.new_phases += u32::from(phase.share.is_none());
            phase.name =
                phase.share.map_or(format!("new-{}", self.tally.new_phases), |_| "all".to_owned());
        }
        Some(at)
    }

    fn decide(
        &mut self,
        at: usize,
        setting: Option<K>,
        reason: &'static str,
    ) -> Option<Decision<K>> {
        (std::mem::replace(&mut self.applied, setting) != setting).then(|| {
            self.is_settling = true;
            Decision { phase: self.phases[at].name.clone(), setting, reason }
        })
    }

    fn judge(&mut self, at: usize) {
        let limit = self.limit_of(at);
        let phase = &mut self.phases[at];
        if phase.seen.seconds < TRIAL_S {
            return;
        }
        let cost = Cost {
            time: phase.baseline.work.speed() / phase.seen.work.speed(),
            power_w: phase.seen.power_w,
        };
        phase.lag = cost.time - 1.0;
        if let Some(mut search) = phase.search.take_if(|search| !search.is_done()) {
            search.tell(cost);
            return phase.seek(search);
        }
        // Under a cap the cure is a lower clock, and under a budget a higher one.
        let is_cure = |candidate: &K| match limit {
            Limit::PowerW(_) => phase.setting.is_none_or(|own| *candidate < own),
            Limit::SlowdownPct(_) => phase.setting.is_some_and(|own| *candidate > own),
        };
        let cures = Vec::from_iter(self.candidates.iter().copied().filter(is_cure));
        let can_yield = if matches!(limit, Limit::PowerW(_)) {
            !cures.is_empty()
        } else {
            phase.setting.is_some()
        };
        if !limit.allows(cost, SLACK) && can_yield {
            self.tally.back_offs += 1;
            phase.seek(Search::new(&cures, limit, phase.baseline.power_w.max(cost.power_w)));
        } else if phase.seen.seconds >= MEMORY_S {
            phase.seen = Reading::default();
        }
    }

    /// A plan's budget is for the whole pass, so a phase may have what the others leave.
    fn limit_of(&self, at: usize) -> Limit {
        let (Limit::SlowdownPct(budget_pct), Some(share)) = (self.limit, self.phases[at].share)
        else {
            return self.limit;
        };
        let others = self.phases.iter().enumerate().filter(|(other, _)| *other != at);
        let spent: f64 =
            others.filter_map(|(_, phase)| Some(phase.share? * phase.lag.max(0.0))).sum();
        Limit::SlowdownPct(((budget_pct - 100.0 * spent) / share).max(0.0))
    }
}

impl<K: Knob> Phase<K> {
    fn new(work: Work) -> Self {
        let (name, share, baseline, setting, seen, lag, search) = Default::default();
        Self { name, work, share, baseline, setting, seen, lag, search }
    }

    fn seek(&mut self, search: Search<K>) {
        (self.setting, self.seen, self.lag) = (search.setting(), Reading::default(), 0.0);
        self.search = Some(search);
    }
}

fn planned(plan: &Plan, runs: &Sweep) -> Result<Vec<Phase<Setting>>> {
    let columns = UNITS.map(|unit| runs.counters.iter().position(|name| name == unit.name()));
    let mut phases = BTreeMap::new();
    for step in &plan.steps {
        let name = &step.kernel;
        let kernel = runs
            .kernels
            .iter()
            .find(|kernel| (&kernel.application, &kernel.name) == (&step.application, name));
        let kernel = kernel
            .ok_or_else(|| Error::Input(format!("the plan's {name:?} is not among these runs")))?;
        let work = Work(columns.map(|column| kernel.counters[column?]));
        if work.speed() <= 0.0 {
            return Err(Error::Input(format!(
                "the plan's {name:?} has none of the counters of a live phase. {ONE_SETTING}"
            )));
        }
        let setting = Some(step.setting).filter(|&setting| setting != runs.top);
        let phase = phases.entry((&step.application, name)).or_insert(Phase {
            name: name.clone(),
            setting,
            ..Phase::new(work)
        });
        *phase.share.get_or_insert(0.0) +=
            kernel.top.time_ms * f64::from(step.launches) / plan.default.time_ms;
        // Counters cannot tell two places of one phase apart, so both get the higher clocks.
        phase.setting = phase.setting.zip(setting).map(|(a, b)| a.max(b));
    }
    if phases.len() > 1 && columns.iter().flatten().count() < 2 {
        return Err(Error::Input(format!("one counter cannot tell phases apart. {ONE_SETTING}")));
    }
    Ok(phases.into_values().collect())
}
