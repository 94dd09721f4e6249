//! Clocks for a whole sequence, chosen jointly, with every switch charged.
//!
//! A `request` and a sequence become a `problem`. `priced` bounds it by giving time a price, and
//! `search` finds the best path within those bounds. `frontier` plans for a range of budgets.

mod frontier;
mod priced;
mod problem;
mod request;
mod search;

use serde::{Deserialize, Serialize};

pub use self::frontier::Frontier;
use self::problem::{Cost, Problem};
pub use self::request::{Goal, Granularity, Policy, Request};
use crate::error::Result;
use crate::file;
use crate::sequence::Sequence;
use crate::sweep::Setting;

/// Sums of times differ in their last digits with the order of adding.
pub(crate) const ROUNDING: f64 = 1e-11;

/// What one pass of a sequence takes, switches included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Its length.
    pub time_ms: f64,
    /// Its energy.
    pub energy_j: f64,
    /// How much longer it is than at the highest clocks.
    pub slowdown_pct: f64,
    /// How much less energy it takes than at the highest clocks.
    pub saving_pct: f64,
}

impl Outcome {
    fn new(cost: Cost, default: Cost) -> Self {
        Self {
            time_ms: cost.time_ms,
            energy_j: cost.energy_mj / 1e3,
            slowdown_pct: 100.0 * (cost.time_ms / default.time_ms - 1.0),
            saving_pct: 100.0 * (1.0 - cost.energy_mj / default.energy_mj),
        }
    }
}

/// One entry of the sequence, and its clocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The application that the kernel belongs to.
    pub application: String,
    /// The kernel's name.
    pub kernel: String,
    /// How many times in a row it runs.
    pub launches: u32,
    /// The clocks to run it at.
    #[serde(flatten)]
    pub setting: Setting,
}

/// A setting for every kernel of a recurring sequence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// What was asked for.
    pub request: Request,
    /// Whether its figures come from a model, and not from measured rows.
    pub predicted: bool,
    /// Whether no plan is better. A long sequence's plan may be best without proof.
    pub proven_best: bool,
    /// A pass at the highest clocks.
    pub default: Outcome,
    /// A pass under this plan.
    pub planned: Outcome,
    /// For a predicted plan, the upper bound of its slowdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowdown_bound_pct: Option<f64>,
    /// Switches in a pass, with the one from its end back to its start.
    pub switches: usize,
    /// The sequence, in order.
    pub steps: Vec<Step>,
}

impl Plan {
    /// Reads a plan file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let plan: Self = file::read(file::PLAN, bytes)?;
        if plan.steps.is_empty() {
            Err(file::damaged(file::PLAN, "it has no steps"))
        } else {
            Ok(plan)
        }
    }

    /// The plan as a file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        file::write(file::PLAN, self)
    }
}

impl Sequence {
    /// The plan that serves a request best.
    pub fn plan(&self, request: &Request) -> Result<Plan> {
        let (choices, proven_best) = self.choose(request)?;
        let step = |(entry, &choice): (&crate::sequence::Entry, &usize)| Step {
            application: self.curves[entry.curve].application.clone(),
            kernel: self.curves[entry.curve].name.clone(),
            launches: entry.launches,
            setting: self.settings[choice],
        };
        let default = self.default_cost();
        let bound = self.outcome(&choices, request.switch_ms, Policy::Conservative);
        Ok(Plan {
            request: *request,
            predicted: self.predicted,
            proven_best,
            default: Outcome::new(default, default),
            planned: self.replay(&choices, request.switch_ms),
            slowdown_bound_pct: self.predicted.then_some(bound.slowdown_pct),
            switches: switches(&choices),
            steps: self.entries.iter().zip(&choices).map(step).collect(),
        })
    }

    /// The place of each entry's setting, and whether they are proven best.
    pub(crate) fn choose(&self, request: &Request) -> Result<(Vec<usize>, bool)> {
        let problem = Problem::new(self, request)?;
        let (path, proven) = match request.goal {
            Goal::Energy { slowdown_pct } => problem.within(problem.limit_ms(slowdown_pct)),
            Goal::PowerCap { .. } | Goal::Speed => (problem.fastest(), problem.prices_exactly()),
            Goal::EnergyDelay => problem.least_product(),
        };
        Ok((problem.by_entry(&path.choices), proven))
    }

    /// The likeliest outcome of these settings. It is infinite if a kernel lacks its setting.
    pub(crate) fn replay(&self, choices: &[usize], switch_ms: f64) -> Outcome {
        self.outcome(choices, switch_ms, Policy::Aggressive)
    }

    fn outcome(&self, choices: &[usize], switch_ms: f64, policy: Policy) -> Outcome {
        let default = self.default_cost();
        let kernels = self.entries.iter().zip(choices).map(|(entry, &choice)| {
            self.curves[entry.curve].estimates[choice].map_or(Cost::BARRED, |estimate| {
                let point = estimate.under(policy);
                Cost::new(f64::from(entry.launches) * point.time_ms, point.power_w)
            })
        });
        let stalls_ms = switches(choices) as f64 * switch_ms;
        let stalls = Cost::new(stalls_ms, default.energy_mj / default.time_ms);
        Outcome::new(kernels.sum::<Cost>() + stalls, default)
    }

    fn default_cost(&self) -> Cost {
        let tops = self.entries.iter().map(|entry| self.top(entry));
        tops.map(|top| Cost::new(top.time_ms, top.power_w)).sum()
    }
}

impl Problem {
    fn limit_ms(&self, slowdown_pct: f64) -> f64 {
        self.default.time_ms * (1.0 + slowdown_pct / 100.0) * (1.0 + ROUNDING)
    }

    fn by_entry(&self, by_stage: &[usize]) -> Vec<usize> {
        let groups = self.groups.iter().zip(by_stage);
        groups.flat_map(|(group, &choice)| group.clone().map(move |_| choice)).collect()
    }
}

fn switches(choices: &[usize]) -> usize {
    choices.iter().zip(choices.iter().cycle().skip(1)).filter(|(now, next)| now != next).count()
}
