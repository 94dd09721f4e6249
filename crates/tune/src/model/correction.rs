//! Trees or nets that learn what the analytical model gets wrong, as the logarithm of a factor.

use gpuwarden_learn::{MlpRegressor, RegressionTree};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::inputs::{Example, Input};
use super::roofline::{Level, Roofline};
use super::{Design, Learner};

const TREES: u64 = 64;
const NETS: u64 = 5;
/// A model that only serves to calibrate another has this many times fewer members.
const QUICKER: u64 = 5;
/// The fewest rows in a leaf, for time and for power, whose readings are noisier.
const LEAVES: [usize; 2] = [1, 12];
/// How many numbers [`row`] adds to a kernel's inputs.
const DERIVED: usize = 9;

/// One kernel at one setting, and the logarithms of its time and power over the roofline's.
#[derive(Clone, Debug)]
pub(super) struct Miss {
    pub(super) row: Vec<f64>,
    pub(super) time: f64,
    pub(super) power: f64,
}

/// Members for time, and members for power.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Correction {
    Trees([Vec<RegressionTree>; 2]),
    Nets([Vec<MlpRegressor>; 2]),
}

impl Correction {
    /// Other cards' rows teach only time: how power falls with the clock is a card's own.
    pub(super) fn fit(
        own: &[Miss],
        pooled: &[Miss],
        design: Design,
        is_quick: bool,
    ) -> Option<Self> {
        let all = || own.iter().chain(pooled);
        let rows = Vec::from_iter(all().map(|miss| miss.row.clone()));
        let rows = [&rows[..], &rows[..own.len()]];
        let misses: [Vec<f64>; 2] =
            [all().map(|miss| miss.time).collect(), own.iter().map(|miss| miss.power).collect()];
        let seeds = |count: u64| {
            let count = if is_quick { count / QUICKER } else { count };
            (0..count).into_par_iter().map(|n: u64| design.seed.wrapping_mul(TREES).wrapping_add(n))
        };
        let tree = |w: usize, seed| RegressionTree::fit(rows[w], &misses[w], LEAVES[w], seed);
        let net = |w: usize, seed| MlpRegressor::fit(rows[w], &misses[w], seed);
        match design.learner {
            Learner::Analytical => None,
            Learner::Trees => {
                Some(Self::Trees([0, 1].map(|w| seeds(TREES).map(|s| tree(w, s)).collect())))
            }
            Learner::Net => {
                Some(Self::Nets([0, 1].map(|w| seeds(NETS).map(|s| net(w, s)).collect())))
            }
        }
    }

    /// Each member's factor, for time and for power.
    pub(super) fn factors(&self, row: &[f64]) -> [Vec<f64>; 2] {
        let factor = |miss: f64| miss.clamp(-5.0, 5.0).exp();
        [0, 1].map(|which| match self {
            Self::Trees(all) => all[which].iter().map(|tree| factor(tree.predict(row))).collect(),
            Self::Nets(all) => all[which].iter().map(|net| factor(net.predict(row))).collect(),
        })
    }

    pub(super) fn is_valid(&self, inputs: usize) -> bool {
        match self {
            Self::Trees(all) => all.iter().flatten().all(|tree| tree.is_valid(inputs + DERIVED)),
            Self::Nets(all) => all.iter().flatten().all(|net| net.is_valid(inputs + DERIVED)),
        }
    }
}

/// A kernel's inputs, with the setting and where the kernel lies on the roofline there.
pub(super) fn row(example: &Example, inputs: &[Input], model: &Roofline, at: &Level) -> Vec<f64> {
    let [time, _] = model.predict(example, at);
    let is_on_chip = |input: &Input| input.is_core_share() || (input.is_rate() && !input.is_dram());
    let on_chip = inputs.iter().zip(&example.inputs).filter(|(input, _)| is_on_chip(input));
    let mut busiest = Vec::from_iter(on_chip.map(|(_, &share)| share));
    busiest.sort_by(|a, b| b.total_cmp(a));
    let derived: [f64; DERIVED] = [
        busiest.first().copied().unwrap_or_default(),
        busiest.get(2).copied().unwrap_or_default(),
        at.core.ln(),
        at.memory.ln(),
        (at.core / at.memory).ln(),
        time.ln(),
        (time / at.core).ln(),
        (time / at.memory).ln(),
        model.load(example) * at.memory / at.core,
    ];
    [&example.inputs[..], &derived].concat()
}
