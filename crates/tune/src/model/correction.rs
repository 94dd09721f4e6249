//! Trees or nets that learn what the analytical model gets wrong, as the logarithm of a factor.

use gpuwarden_learn::{MlpRegressor, RegressionTree};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::inputs::Input;
use super::roofline::{Level, Roofline, at};
use super::{Design, Example, Learner};

const TREES: u64 = 96;
const NETS: u64 = 5;
/// The fewest rows in a leaf, for time and for power, whose readings are noisier.
const LEAVES: [usize; 2] = [1, 12];
/// How many numbers [`row`] adds to a kernel's inputs.
const DERIVED: usize = 9;

/// Members for time, and members for power.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Correction {
    Trees([Vec<RegressionTree>; 2]),
    Nets([Vec<MlpRegressor>; 2]),
}

impl Correction {
    pub(super) fn fit(
        examples: &[Example],
        inputs: &[Input],
        roofline: &Roofline,
        design: Design,
    ) -> Option<Self> {
        let (mut rows, mut misses) = (Vec::new(), [Vec::new(), Vec::new()]);
        for level in &roofline.levels {
            for (example, real) in at(examples, level) {
                rows.push(row(example, inputs, roofline, level));
                let guess = roofline.predict(example, level);
                (0..2).for_each(|which| misses[which].push((real[which] / guess[which]).ln()));
            }
        }
        let seeds = |count| {
            (0..count).into_par_iter().map(|n: u64| design.seed.wrapping_mul(TREES).wrapping_add(n))
        };
        let tree = |which: usize, s| RegressionTree::fit(&rows, &misses[which], LEAVES[which], s);
        let net = |which: usize, seed| MlpRegressor::fit(&rows, &misses[which], seed);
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
    let on_chip = inputs.iter().zip(&example.inputs).filter(|(i, _)| i.is_rate() && !i.is_dram());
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
