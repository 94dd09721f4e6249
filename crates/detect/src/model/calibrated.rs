//! A forest, calibrated on the families that each of its trees did not see.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::OnceLock;

use gpuwarden_learn::{
    Forest, ForestParams, PackedForest, Prediction, Row, fit_inverse_temperature,
    scale_by_temperature,
};
use serde::{Deserialize, Serialize};

use super::Example;
use crate::class::{Class, LEARNED, Probabilities, Verdict};

/// What is believed of a busy card before any evidence: two in three of those that get logged run ML.
pub(crate) const PRIOR: Probabilities =
    Probabilities([1. / 3., 1. / 3., 1. / 6., 1. / 12., 1. / 12., 0., 0.]);
/// Calibration holds families out, so each side needs this many.
pub(super) const MIN_FAMILIES: usize = 2;
/// The classes on each side of the line between ML and the rest.
const SUPERCLASSES: [Range<usize>; 2] = [0..2, 2..LEARNED];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct CalibratedForest {
    forest: Forest,
    inverse_temperature: InverseTemperature,
    #[serde(skip)]
    packed: OnceLock<Option<PackedForest>>,
}

/// The exponents of temperature scaling. Zero makes the classes equally likely.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct InverseTemperature {
    /// For ML against the rest.
    between: f64,
    within_ml: f64,
    within_other: f64,
}

impl CalibratedForest {
    /// Each run comes with its rows. `None` if a side has too few families.
    pub(super) fn fit<'a, R: AsRef<[f32]>>(
        runs: impl Iterator<Item = (&'a Example<'a>, Vec<R>)>,
        columns: &[u8],
        seed: u64,
    ) -> Option<Self> {
        let runs = Vec::from_iter(runs.filter(|run| !run.1.is_empty()));
        let families = Vec::from_iter(runs.iter().map(|run| run.0.family).collect::<BTreeSet<_>>());
        let weights = weigh(&Vec::from_iter(runs.iter().map(|run| run.0)));
        let mut rows = Vec::new();
        for ((example, windows), weight) in runs.iter().zip(weights) {
            let (class, group) =
                (example.class as usize, families.binary_search(&example.family).ok()?);
            let weight = weight / windows.len() as f32;
            rows.extend(windows.iter().map(|values| Row {
                values: values.as_ref(),
                class,
                group,
                weight,
            }));
        }
        let families_in = |classes: std::ops::Range<usize>| {
            let members = rows.iter().filter(|row| classes.contains(&row.class));
            members.map(|row| row.group).collect::<BTreeSet<_>>().len()
        };
        if SUPERCLASSES.into_iter().any(|side| families_in(side) < MIN_FAMILIES) {
            return None;
        }
        let mut params = ForestParams::default();
        params.seed = seed;
        let grown = Forest::fit(&rows, columns, LEARNED, &params);
        let judged: Vec<_> =
            rows.iter().zip(&grown.held_out).filter_map(|(r, v)| Some((r, v.as_ref()?))).collect();
        let between = judged.iter().map(|(row, votes)| Prediction {
            shares: SUPERCLASSES.map(|side| f64::from(votes[side].iter().sum::<f32>())).to_vec(),
            class: usize::from(SUPERCLASSES[1].contains(&row.class)),
            weight: row.weight.into(),
        });
        let between = fit_inverse_temperature(&Vec::from_iter(between), families.len());
        let [within_ml, within_other] = SUPERCLASSES.map(|side| {
            // With one class on a side, nothing shows that its siblings would be told from it.
            if side.clone().filter(|&class| families_in(class..class + 1) > 0).count() < 2 {
                return 0.0;
            }
            let within = judged.iter().filter(|(row, _)| side.contains(&row.class));
            let within = within.map(|(row, votes)| Prediction {
                shares: votes[side.clone()].iter().copied().map(f64::from).collect(),
                class: row.class - side.start,
                weight: row.weight.into(),
            });
            fit_inverse_temperature(&Vec::from_iter(within), families_in(side.clone()))
        });
        let inverse_temperature = InverseTemperature { between, within_ml, within_other };
        Some(Self { forest: grown.forest, inverse_temperature, packed: OnceLock::new() })
    }

    pub(super) fn is_valid(&self, columns: usize) -> bool {
        let InverseTemperature { between, within_ml, within_other } = self.inverse_temperature;
        self.forest.is_valid(columns, LEARNED)
            && [between, within_ml, within_other].iter().all(|value| (0.0..=10.0).contains(value))
    }

    /// Whether any split moves its votes for ML. Without one it gives every row the same answer.
    pub(super) fn tells_rows_apart(&self, columns: usize) -> bool {
        let ml = Vec::from_iter(Class::ALL.iter().map(|class| f32::from(class.is_ml())));
        self.contributions(&vec![0.0; columns], &ml).iter().any(|&credit| credit != 0.0)
    }

    /// How far each column moved the votes towards the classes that `side` weighs positively.
    pub(super) fn contributions(&self, row: &[f32], side: &[f32]) -> Vec<f32> {
        self.forest.contributions(row, side)
    }

    pub(super) fn predict(&self, row: &[f32]) -> Probabilities {
        let InverseTemperature { between, within_ml, within_other } = self.inverse_temperature;
        let mut votes = [0.0; LEARNED];
        let packed = self.packed.get_or_init(|| PackedForest::new(&self.forest));
        if !packed.as_ref().is_some_and(|packed| packed.predict(row, &mut votes)) {
            self.forest.predict(row, &mut votes);
        }
        let votes = votes.map(f64::from);
        let mut sides = SUPERCLASSES.map(|side| votes[side].iter().sum());
        scale_by_temperature(&mut sides, between);
        let ml = PRIOR.of(Verdict::Ml);
        let sides = [sides[0] * ml, sides[1] * (1.0 - ml)];
        let sides = sides.map(|side| side / (sides[0] + sides[1]));
        let mut probabilities = [0.0; Class::ALL.len()];
        for (number, side) in SUPERCLASSES.into_iter().enumerate() {
            let within = &mut probabilities[side.clone()];
            within.copy_from_slice(&votes[side]);
            scale_by_temperature(within, [within_ml, within_other][number]);
            within.iter_mut().for_each(|share| *share *= sides[number]);
        }
        Probabilities(probabilities)
    }
}

/// Each run's weight. The two sides weigh the same, their classes weigh as in the prior, and a
/// family's runs share the square root of their number, being neither independent nor the same.
fn weigh(runs: &[&Example]) -> Vec<f32> {
    let mut siblings = BTreeMap::new();
    runs.iter().for_each(|run| *siblings.entry((run.family, run.class)).or_insert(0.0_f64) += 1.0);
    let raw = |run: &Example| siblings[&(run.family, run.class)].sqrt().recip();
    let mut totals = [0.0; LEARNED];
    runs.iter().for_each(|run| totals[run.class as usize] += raw(run));
    // A class without runs leaves its share to the others on its side.
    let on_side = |class: usize| -> f64 {
        let side = SUPERCLASSES[usize::from(SUPERCLASSES[1].contains(&class))].clone();
        side.filter(|&sibling| totals[sibling] > 0.0).map(|sibling| PRIOR.0[sibling]).sum()
    };
    let weight = |run: &&Example| {
        let class = run.class as usize;
        (raw(run) / totals[class] * PRIOR.0[class] / on_side(class)) as f32
    };
    runs.iter().map(weight).collect()
}
