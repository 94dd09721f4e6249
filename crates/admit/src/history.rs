//! What has been seen of recurring jobs: how busy each is alone, and which pairs of them broke the
//! budget. The webhook learns it from the agents, and `run --admit` from its own looks.
//!
//! Readings are gathered by the minute, for as long as the same jobs have processes on a card. A
//! minute without work is not counted, since its jobs may still be starting.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::readings::{IDLE_PCT, Readings};
use crate::{Bound, Card, Demand, Mode, Policy};

const WINDOW: Duration = Duration::from_secs(60);
/// A job is taken to be as busy as in the busiest of this many windows alone.
const MAX_WINDOWS: usize = 60;
/// One slow window may be a checkpoint or a validation pass.
const STRIKES: u32 = 3;
/// Of more jobs or pairs than this, the one that was seen longest ago is forgotten.
const MAX_REMEMBERED: usize = 10_000;

/// A job with a process on a card.
pub(crate) struct Resident {
    /// What its runs have in common.
    pub(crate) job: String,
    pub(crate) demand: Demand,
}

/// One card at one look. Only its residents run on it.
pub(crate) struct Look {
    pub(crate) card: Card,
    pub(crate) residents: Vec<Resident>,
}

/// Each entry has the time at which it was last seen.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    /// By job, with the newest window last.
    alone: BTreeMap<String, (Duration, VecDeque<Activity>)>,
    /// By the two jobs' names, as [`pair`] joins them.
    broken: BTreeMap<String, (Duration, ())>,
}

/// The readings of each card's present minute.
#[derive(Default)]
pub struct Windows(BTreeMap<String, Window>);

struct Window {
    jobs: Vec<String>,
    since: Duration,
    readings: Readings,
    /// The windows in a row before this one in which its pair was over the budget.
    strikes: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Activity {
    busy_pct: f64,
    work_pct: Option<f64>,
    class: Option<Bound>,
}

impl History {
    /// A card that is not among `looks` starts afresh. `now` counts from any fixed moment.
    pub(crate) fn observe(
        &mut self,
        open: &mut Windows,
        looks: Vec<Look>,
        policy: &Policy,
        now: Duration,
    ) {
        let mut before = std::mem::take(&mut open.0);
        for look in looks {
            let jobs = Vec::from_iter(look.residents.iter().map(|own| own.job.clone()));
            let known = before.remove(&look.card.key()).filter(|window| window.jobs == jobs);
            let mut window = known.unwrap_or(Window {
                jobs,
                since: now,
                readings: Readings::default(),
                strikes: 0,
            });
            window.readings.merge(&look.card.readings);
            if now.saturating_sub(window.since) >= WINDOW {
                self.close(&mut window, &look, policy, now);
            }
            open.0.insert(look.card.key(), window);
        }
    }

    fn close(&mut self, window: &mut Window, look: &Look, policy: &Policy, now: Duration) {
        let (readings, strikes) =
            (std::mem::take(&mut window.readings), std::mem::take(&mut window.strikes));
        window.since = now;
        let Some(busy_pct) = readings.busy_pct().filter(|&pct| pct > IDLE_PCT) else { return };
        let seen = Activity { busy_pct, work_pct: readings.work_pct(), class: readings.bound() };
        match &look.residents[..] {
            [one] => {
                let windows = remember(&mut self.alone, one.job.clone(), now);
                windows.push_back(seen);
                windows.drain(..windows.len().saturating_sub(MAX_WINDOWS));
            }
            [a, b] if self.slowdown_pct([a, b], seen, &look.card, policy) > policy.budget_pct => {
                window.strikes = strikes + 1;
                if window.strikes >= STRIKES {
                    remember(&mut self.broken, pair(&a.job, &b.job), now);
                }
            }
            _ => {}
        }
    }

    /// What the card's readings say of the worse of two jobs. They do not tell whose work is whose.
    fn slowdown_pct(
        &self,
        both: [&Resident; 2],
        seen: Activity,
        card: &Card,
        policy: &Policy,
    ) -> f64 {
        // Work adds up: if the card does less than the two did alone, they are that much slower.
        // So does busy time, where kernels do not overlap.
        let lost_pct = |measure: fn(&Activity) -> Option<f64>| {
            let usual = |own: &Resident| {
                gpuwarden_learn::quantile(
                    self.alone.get(&own.job)?.1.iter().filter_map(measure),
                    0.5,
                )
            };
            Some(100.0 * ((usual(both[0])? + usual(both[1])?) / measure(&seen)? - 1.0))
        };
        let lost = lost_pct(|own| own.work_pct).or_else(|| {
            lost_pct(|own| Some(own.busy_pct)).filter(|_| card.mode == Mode::TimeSlicing)
        });
        // Otherwise one of them is blamed for all the busy time that their descriptions leave out.
        let blame = |at: usize| {
            let mut jobs = both.map(|own| own.demand.clone());
            let rest_pct = seen.busy_pct - 100.0 * jobs[1 - at].busy();
            jobs[at].busy_pct = Some(rest_pct.max(100.0 * jobs[at].busy()));
            policy.slowdown(&jobs, card).map_or(f64::INFINITY, |slowdown| slowdown.bound_pct)
        };
        lost.unwrap_or_else(|| blame(0).min(blame(1)))
    }

    /// Replaces what was stated or predicted of a job with what was seen of it alone. A recording
    /// that the user gave stands.
    pub(crate) fn revise(&self, job: &str, demand: &mut Demand) {
        let windows = self.alone.get(job).into_iter().flat_map(|(_, windows)| windows);
        let windows = windows.filter(|_| !demand.is_recorded);
        let Some(busiest) = windows.max_by(|a, b| a.busy_pct.total_cmp(&b.busy_pct)) else {
            return;
        };
        (demand.busy_pct, demand.class) = (Some(busiest.busy_pct), busiest.class.or(demand.class));
        let class = busiest.class.map(|class| format!(" and {class}-bound")).unwrap_or_default();
        if busiest.class.is_some() {
            demand.reasons.clear();
        }
        let pct = busiest.busy_pct;
        demand.reasons.push(format!("It is {pct:.0}% busy{class}, as it was seen alone before."));
    }

    /// Why a job may not join these others, if they were over the budget together.
    pub(crate) fn objection<'a>(
        &self,
        job: &str,
        mut others: impl Iterator<Item = &'a str>,
    ) -> Option<&'static str> {
        let is_repeat = others.any(|other| self.broken.contains_key(&pair(job, other)));
        is_repeat.then_some("this job and one that runs there broke the budget together before")
    }
}

fn pair(a: &str, b: &str) -> String {
    serde_json::json!([a.min(b), a.max(b)]).to_string()
}

fn remember<K: Ord + Clone, V: Default>(
    all: &mut BTreeMap<K, (Duration, V)>,
    key: K,
    now: Duration,
) -> &mut V {
    if all.len() >= MAX_REMEMBERED && !all.contains_key(&key) {
        let oldest = all.iter().min_by_key(|(_, (seen, _))| *seen).map(|(key, _)| key.clone());
        oldest.map(|key| all.remove(&key));
    }
    let (seen, value) = all.entry(key).or_insert_with(|| (now, V::default()));
    *seen = now;
    value
}
