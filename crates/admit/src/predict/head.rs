//! One yes-or-no question about a kernel. Its name and its other features each give log-odds, and
//! those are added.

use std::collections::BTreeSet;

use gpuwarden_learn::{Forest, ForestParams, Row};
use serde::{Deserialize, Serialize};

use super::Example;
use super::features::{self, COLUMNS, TIMED_COLUMNS};
use super::names::{Names, TrainingExample};
use crate::Kernel;

const INNER_FOLDS: usize = 5;

/// The answer, and how near to yes the kernel came, from 0 to 1. Few kernels reach yes, so the
/// grade is what is learnt, and the answer only says where to cut.
pub(super) type Answer = (bool, f32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    names: (Names, Scale),
    /// Without and with a measured time.
    forests: [(Forest, Scale); 2],
}

struct Known {
    grams: BTreeSet<String>,
    values: Vec<f32>,
    program: usize,
    answer: Answer,
    weight: f32,
}

impl Head {
    /// A program weighs as the root of its number of kernels.
    pub(super) fn fit(examples: &[&Example], answer: fn(&Example) -> Option<Answer>) -> Self {
        let answered = Vec::from_iter(examples.iter().filter_map(|&e| Some((e, answer(e)?))));
        let mut programs = Vec::from_iter(answered.iter().map(|(example, _)| &example.program));
        programs.sort();
        let distinct = Vec::from_iter(BTreeSet::from_iter(&programs));
        let known =
            Vec::from_iter(answered.iter().map(|&(Example { program, kernel, .. }, answer)| {
                let size = programs.partition_point(|p| *p <= program)
                    - programs.partition_point(|p| *p < program);
                Known {
                    grams: features::grams(kernel),
                    values: features::row(kernel),
                    program: distinct.partition_point(|p| **p < program),
                    answer,
                    weight: (size as f32).sqrt().recip(),
                }
            }));
        Self {
            names: fit_names(&known),
            forests: [COLUMNS - TIMED_COLUMNS, COLUMNS].map(|columns| fit_forest(&known, columns)),
        }
    }

    /// The log-odds of yes.
    pub(super) fn score(&self, kernel: &Kernel) -> f64 {
        let (forest, scale) = &self.forests[usize::from(kernel.time_us.is_some())];
        let mut shares = [0.0; 2];
        forest.predict(&features::row(kernel), &mut shares);
        let by_name = kernel
            .name
            .as_ref()
            .map(|_| self.names.1.log_odds(self.names.0.lean(&features::grams(kernel))));
        scale.log_odds(shares[1]) + by_name.unwrap_or(0.0)
    }

    pub(super) fn is_valid(&self) -> bool {
        self.forests.iter().all(|(forest, _)| forest.is_valid(COLUMNS, 2))
    }
}

fn fit_names(known: &[Known]) -> (Names, Scale) {
    let without = |fold: usize| {
        let others = known.iter().filter(|own| own.program % INNER_FOLDS != fold);
        Names::fit(&Vec::from_iter(others.map(|own| TrainingExample {
            parts: &own.grams,
            grade: own.answer.1,
            weight: own.weight,
        })))
    };
    let inner = Vec::from_iter((0..INNER_FOLDS).map(without));
    let unseen = known.iter().map(|own| (own, inner[own.program % INNER_FOLDS].lean(&own.grams)));
    (without(INNER_FOLDS), Scale::fit(unseen.collect()))
}

/// Each kernel is a part of a no and a part of a yes.
fn fit_forest(known: &[Known], columns: usize) -> (Forest, Scale) {
    let rows = known.iter().flat_map(|own| {
        [(0, 1.0 - own.answer.1), (1, own.answer.1)].map(|(class, part)| Row {
            values: &own.values,
            class,
            group: own.program,
            weight: (part * own.weight).max(1e-6),
        })
    });
    let mut params = ForestParams::default();
    (params.depth, params.leaf_share, params.group_share) = (7, 0.02, 0.6);
    let fit = Forest::fit(&Vec::from_iter(rows), &Vec::from_iter(0..columns as u8), 2, &params);
    let unseen = known.iter().zip(fit.held_out.iter().step_by(2));
    (
        fit.forest,
        Scale::fit(unseen.filter_map(|(own, vote)| Some((own, vote.as_ref()?[1]))).collect()),
    )
}

/// Turns a model's output into log-odds, under which both answers were equally likely beforehand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Scale {
    middle: f32,
    slope: f32,
}

impl Scale {
    /// A linear discriminant on outputs for programs that the model had not seen. A model that is
    /// no better than chance there counts for nothing.
    fn fit(outputs: Vec<(&Known, f32)>) -> Self {
        let [(no, no_variance), (yes, yes_variance)] = [false, true].map(|answer| {
            let own = || outputs.iter().filter(|(own, _)| own.answer.0 == answer);
            let mean = |of: &dyn Fn(f32) -> f32| {
                own().map(|(own, output)| own.weight * of(*output)).sum::<f32>()
                    / own().map(|(own, _)| own.weight).sum::<f32>()
            };
            let middle = mean(&|output| output);
            (middle, mean(&|output| (output - middle).powi(2)))
        });
        let slope = 2.0 * (yes - no) / (no_variance + yes_variance + 1e-6);
        if slope > 0.0 { Self { middle: (no + yes) / 2.0, slope } } else { Self::default() }
    }

    fn log_odds(self, output: f32) -> f64 {
        (self.slope * (output - self.middle)).into()
    }
}
