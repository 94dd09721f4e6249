//! What the agents have shown of recurring jobs: how busy each is alone, and which pairs of them
//! broke the budget.
//!
//! Readings are gathered by the minute, for as long as the same pods have processes on a card. A
//! minute without work is not counted, since its jobs may still be starting.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use gpuwarden_trace::Sample;

use crate::readings::{IDLE_PCT, Readings};
use crate::{Bound, Card, Demand, Mode, Policy};

const WINDOW: Duration = Duration::from_secs(60);
/// A job is taken to be as busy as in the busiest of this many windows alone.
const MAX_WINDOWS: usize = 60;
/// One slow window may be a checkpoint or a validation pass.
const STRIKES: u32 = 3;
/// Of more jobs or pairs than this, the one that was seen longest ago is forgotten.
const MAX_REMEMBERED: usize = 10_000;

/// A pod with a process on a card.
pub(super) struct Resident {
    /// What its runs have in common.
    pub(super) job: String,
    pub(super) demand: Demand,
}

/// One card at one look. Only its residents run on it.
pub(super) struct Look {
    /// With the readings and tenants left out.
    pub(super) card: Card,
    pub(super) sample: Sample,
    pub(super) residents: Vec<Resident>,
}

#[derive(Default)]
pub(super) struct History {
    /// By card.
    open: BTreeMap<String, Window>,
    /// By job, with the newest window last.
    alone: BTreeMap<String, (Instant, VecDeque<Activity>)>,
    broken: BTreeMap<[String; 2], (Instant, ())>,
}

struct Window {
    jobs: Vec<String>,
    since: Instant,
    readings: Readings,
    /// The windows in a row before this one in which its pair was over the budget.
    strikes: u32,
}

#[derive(Clone, Copy)]
struct Activity {
    busy_pct: f64,
    work_pct: Option<f64>,
    class: Option<Bound>,
}

impl History {
    /// A card that is not among `looks` starts afresh.
    pub(super) fn observe(&mut self, looks: Vec<Look>, policy: &Policy, now: Instant) {
        let mut before = std::mem::take(&mut self.open);
        for look in looks {
            let jobs = Vec::from_iter(look.residents.iter().map(|own| own.job.clone()));
            let known = before.remove(&look.card.key()).filter(|window| window.jobs == jobs);
            let mut window = known.unwrap_or(Window {
                jobs,
                since: now,
                readings: Readings::default(),
                strikes: 0,
            });
            window.readings.add(&look.sample);
            if now.duration_since(window.since) >= WINDOW {
                self.close(&mut window, &look, policy, now);
            }
            self.open.insert(look.card.key(), window);
        }
    }

    fn close(&mut self, window: &mut Window, look: &Look, policy: &Policy, now: Instant) {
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

    /// What the card's readings say of the worse of two jobs. An agent cannot tell whose work is whose.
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

    /// Replaces what was stated or predicted of a job with what was seen of it alone.
    pub(super) fn revise(&self, job: &str, demand: &mut Demand) {
        let windows = self.alone.get(job).into_iter().flat_map(|(_, windows)| windows);
        let Some(busiest) = windows.max_by(|a, b| a.busy_pct.total_cmp(&b.busy_pct)) else {
            return;
        };
        (demand.busy_pct, demand.class) = (Some(busiest.busy_pct), busiest.class.or(demand.class));
        let class = busiest.class.map(|class| format!(" and {class}-bound")).unwrap_or_default();
        if busiest.class.is_some() {
            demand.reasons.clear();
        }
        let pct = busiest.busy_pct;
        demand.reasons.push(format!("It is {pct:.0}% busy{class}, as an agent saw it alone."));
    }

    pub(super) fn broke_budget(&self, job: &str, other: &str) -> bool {
        self.broken.contains_key(&pair(job, other))
    }
}

fn pair(a: &str, b: &str) -> [String; 2] {
    [a.min(b), a.max(b)].map(str::to_owned)
}

fn remember<K: Ord + Clone, V: Default>(
    all: &mut BTreeMap<K, (Instant, V)>,
    key: K,
    now: Instant,
) -> &mut V {
    if all.len() >= MAX_REMEMBERED && !all.contains_key(&key) {
        let oldest = all.iter().min_by_key(|(_, (seen, _))| *seen).map(|(key, _)| key.clone());
        oldest.map(|key| all.remove(&key));
    }
    let (seen, value) = all.entry(key).or_insert_with(|| (now, V::default()));
    *seen = now;
    value
}
