//! Planning without names: a cost for each stage at each setting, and a cost for a switch.

use std::iter::Sum;
use std::ops::{Add, Range};

use super::request::{Goal, Granularity, Request};
use crate::error::{Error, Result};
use crate::sequence::Sequence;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    pub(crate) time_ms: f64,
    pub(crate) energy_mj: f64,
}

impl Cost {
    /// The cost of a setting that a stage may not take.
    pub(super) const BARRED: Self = Self { time_ms: f64::INFINITY, energy_mj: f64::INFINITY };

    pub(super) fn new(time_ms: f64, power_w: f64) -> Self {
        Self { time_ms, energy_mj: time_ms * power_w }
    }

    /// Its energy, with its time priced in at so many watts, which must be above zero.
    pub(super) fn priced(self, price_w: f64) -> f64 {
        self.energy_mj + price_w * self.time_ms
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { time_ms: self.time_ms + other.time_ms, energy_mj: self.energy_mj + other.energy_mj }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// A setting for each stage, and what they cost with their switches.
#[derive(Clone, Debug)]
pub(super) struct Path {
    pub(super) choices: Vec<usize>,
    pub(super) cost: Cost,
}

pub(super) struct Problem {
    /// The entries of the sequence that make up each stage.
    pub(super) groups: Vec<Range<usize>>,
    /// By stage, then by setting.
    pub(super) stages: Vec<Vec<Cost>>,
    /// Each setting, held throughout.
    pub(super) singles: Vec<Cost>,
    pub(super) switch: Cost,
    /// The whole sequence at the highest clocks.
    pub(super) default: Cost,
}

impl Problem {
    /// Times are those that the policy trusts; energies are always the likeliest.
    pub(super) fn new(sequence: &Sequence, request: &Request) -> Result<Self> {
        request.check()?;
        let cap_w = if let Goal::PowerCap { power_w } = request.goal { power_w } else { f64::MAX };
        let groups = groups(sequence, request.granularity);
        let mut stages = Vec::with_capacity(groups.len());
        for group in &groups {
            let mut costs = vec![Cost::default(); sequence.settings.len()];
            for entry in &sequence.entries[group.clone()] {
                let (curve, launches) = (&sequence.curves[entry.curve], f64::from(entry.launches));
                for (cost, estimate) in costs.iter_mut().zip(&curve.estimates) {
                    let allowed = estimate.filter(|e| e.under(request.policy).power_w <= cap_w);
                    *cost = allowed.map_or(Cost::BARRED, |estimate| {
                        let time_ms = launches * estimate.under(request.policy).time_ms;
                        let likely = estimate.likely;
                        *cost
                            + Cost {
                                time_ms,
                                energy_mj: launches * likely.time_ms * likely.power_w,
                            }
                    });
                }
                if !costs.iter().any(|cost| cost.time_ms.is_finite()) {
                    let powers = curve.estimates.iter().flatten().map(|e| e.under(request.policy));
                    let least_w = powers.fold(f64::MAX, |least, point| least.min(point.power_w));
                    let shared = if least_w <= cap_w { " that it can share" } else { "" };
                    return Err(Error::Request(format!(
                        "no setting{shared} keeps kernel {:?} under {cap_w} W. Its least power is \
                         {least_w:.1} W.",
                        curve.name
                    )));
                }
            }
            stages.push(costs);
        }
        let mut singles = vec![Cost::default(); sequence.settings.len()];
        for costs in &stages {
            singles.iter_mut().zip(costs).for_each(|(sum, &cost)| *sum = *sum + cost);
        }
        let default = sequence.default_cost();
        let switch = Cost::new(request.switch_ms, default.energy_mj / default.time_ms);
        Ok(Self { groups, stages, singles, switch, default })
    }

    pub(super) fn mean_power_w(&self) -> f64 {
        self.default.energy_mj / self.default.time_ms
    }

    pub(super) fn between(&self, from: usize, to: usize) -> Cost {
        if from == to { Cost::default() } else { self.switch }
    }

    /// The sequence recurs, so a path also pays to get from its last setting to its first.
    pub(super) fn path(&self, choices: Vec<usize>) -> Path {
        let before = choices.last().into_iter().chain(&choices);
        let costs = self.stages.iter().zip(&choices).zip(before);
        let cost = costs.map(|((costs, &now), &then)| costs[now] + self.between(then, now)).sum();
        Path { choices, cost }
    }

    /// The one setting that does best by `measure`.
    pub(super) fn single(&self, measure: impl Fn(Cost) -> f64) -> Path {
        let (setting, _) = least(self.singles.iter().map(|&cost| measure(cost)));
        self.path(vec![setting; self.stages.len()])
    }
}

/// The place and size of the least value; of equals, the last, which has the higher clocks.
pub(super) fn least(values: impl Iterator<Item = f64>) -> (usize, f64) {
    values.enumerate().fold((0, f64::INFINITY), |a, b| if b.1 <= a.1 { b } else { a })
}

fn groups(sequence: &Sequence, granularity: Granularity) -> Vec<Range<usize>> {
    let (mut groups, mut start, mut time_ms) = (Vec::new(), 0, 0.0);
    for (end, entry) in (1..).zip(&sequence.entries) {
        time_ms += sequence.top(entry).time_ms;
        let full = match granularity {
            Granularity::Kernels(count) => end - start == count,
            Granularity::WindowMs(window_ms) => time_ms >= window_ms,
            Granularity::Whole => false,
        };
        if full || end == sequence.entries.len() {
            groups.push(start..end);
            (start, time_ms) = (end, 0.0);
        }
    }
    groups
}
