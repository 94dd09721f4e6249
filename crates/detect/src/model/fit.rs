//! Fits the ladder, and calibrates each rung on the families that its trees did not see.

use std::collections::{BTreeMap, BTreeSet};

use gpuwarden_learn::{Growth, Prediction, Row, fit_sharpness, grow};

use super::{Model, ModelError, PRIOR, Rung, SIDES, Stored};
use crate::cards;
use crate::class::{Class, LEARNED};
use crate::features::Group::{Bandwidth, Busy, FastPower, Memory, Pcie, Pipes, Power, Tensor};
use crate::features::{Feature, Features, Group};

/// For each rung, the groups that it needs, and those that it uses where they are present.
/// The profiling rungs do better without most basic signals, which follow the host and not the work.
const LADDER: &[(&[Group], &[Group])] = &[
    (&[Tensor, Pipes], &[]),
    (&[Tensor], &[Busy, Bandwidth, Power]),
    (&[Busy, Bandwidth, Power, Pcie], &[Memory, FastPower]),
    (&[Busy, Bandwidth, Power, Memory], &[]),
    (&[Busy, Bandwidth, Power], &[]),
    (&[Busy, Bandwidth, Memory], &[]),
    (&[Busy, Power, Memory], &[]),
    (&[Busy, Memory], &[]),
];
/// Rungs that give a best guess and no verdict. These signals say how hard a card works, which
/// any class of work can match.
const THIN_LADDER: &[(&[Group], &[Group])] =
    &[(&[Busy], &[Bandwidth, Power]), (&[Power], &[Memory])];

/// What a model sees of one window of work. [`observe`](crate::observe) makes them.
#[derive(Clone, Debug)]
pub struct Observation(pub(crate) Features);

/// A labelled run.
#[derive(Clone, Copy, Debug)]
pub struct Example<'a> {
    /// What ran. Idle and video are told by rule, so their examples are not used.
    pub class: Class,
    /// Runs of one family are alike, and are held out together.
    pub family: &'a str,
    /// The card's product name.
    pub card: Option<&'a str>,
    /// Its windows.
    pub observations: &'a [Observation],
}

impl Model {
    /// Calibration holds families out, so a fit needs this many of ML, and as many of other work.
    pub const FEWEST_FAMILIES: usize = 2;

    /// Fits a model. The same examples and seed give the same file.
    pub fn fit(examples: &[Example], seed: u64) -> Result<Self, ModelError> {
        let examples = Vec::from_iter(examples.iter().filter(|e| (e.class as usize) < LEARNED));
        let full = LADDER.iter().map(|rung| (rung, false));
        let rungs = full.chain(THIN_LADDER.iter().map(|rung| (rung, true)));
        let rungs =
            rungs.filter_map(|(&(needs, uses), thin)| fit(&examples, needs, uses, thin, seed));
        let stored = Stored {
            features: Feature::ALL.iter().map(|feature| feature.name().to_owned()).collect(),
            cards: examples
                .iter()
                .filter_map(|example| example.card.map(cards::model_of))
                .collect(),
            rungs: rungs.collect(),
        };
        if stored.rungs.is_empty() {
            let families = |ml| {
                let side =
                    examples.iter().filter(|e| e.class.is_ml() == ml && !e.observations.is_empty());
                side.map(|example| example.family).collect::<BTreeSet<_>>().len()
            };
            let fewest = Self::FEWEST_FAMILIES;
            return Err(ModelError(format!(
                "a model needs at least {fewest} families of training or inference and \
                 {fewest} of hpc, mining or rendering, with signals in common. There are {} and {}.",
                families(true),
                families(false),
            )));
        }
        let bytes = stored.to_bytes()?;
        Self::checked(stored, &bytes)
    }
}

fn fit(
    examples: &[&Example],
    needs: &[Group],
    uses: &[Group],
    thin: bool,
    seed: u64,
) -> Option<Rung> {
    let scaled = |example: &Example| -> Vec<_> {
        let usable =
            example.observations.iter().filter(|o| needs.iter().all(|&group| o.0.has(group)));
        usable.map(|observation| observation.0.scaled()).collect()
    };
    let runs: Vec<_> =
        examples.iter().map(|e| (*e, scaled(e))).filter(|run| !run.1.is_empty()).collect();
    let families = Vec::from_iter(runs.iter().map(|run| run.0.family).collect::<BTreeSet<_>>());
    let weights = weigh(&Vec::from_iter(runs.iter().map(|run| run.0)));
    let mut rows = Vec::new();
    for ((example, windows), weight) in runs.iter().zip(weights) {
        let (class, group) =
            (example.class as usize, families.binary_search(&example.family).ok()?);
        let weight = weight / windows.len() as f32;
        rows.extend(windows.iter().map(|values| Row { values, class, group, weight }));
    }
    let families_in = |classes: std::ops::Range<usize>| {
        let members = rows.iter().filter(|row| classes.contains(&row.class));
        members.map(|row| row.group).collect::<BTreeSet<_>>().len()
    };
    if SIDES.into_iter().any(|side| families_in(side) < Model::FEWEST_FAMILIES) {
        return None;
    }
    let allowed = |group| needs.contains(group) || uses.contains(group);
    let columns =
        Feature::ALL.iter().filter(|f| !f.groups().is_empty() && f.groups().iter().all(allowed));
    let columns: Vec<u8> = columns.map(|&feature| feature as u8).collect();
    let mut growth = Growth::default();
    growth.seed = seed;
    let grown = grow(&rows, &columns, LEARNED, &growth);
    let judged: Vec<_> =
        rows.iter().zip(&grown.held_out).filter_map(|(r, v)| Some((r, v.as_ref()?))).collect();
    let between = judged.iter().map(|(row, votes)| Prediction {
        shares: SIDES.map(|side| f64::from(votes[side].iter().sum::<f32>())).to_vec(),
        class: usize::from(SIDES[1].contains(&row.class)),
        weight: row.weight.into(),
    });
    let between = fit_sharpness(&Vec::from_iter(between), families.len());
    let [ml, other] = SIDES.map(|side| {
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
        fit_sharpness(&Vec::from_iter(within), families_in(side.clone()))
    });
    Some(Rung {
        needs: needs.to_vec(),
        thin,
        forest: grown.forest,
        sharpness: [between, ml, other],
    })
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
        let side = SIDES[usize::from(SIDES[1].contains(&class))].clone();
        side.filter(|&sibling| totals[sibling] > 0.0).map(|sibling| PRIOR.0[sibling]).sum()
    };
    let weight = |run: &&Example| {
        let class = run.class as usize;
        (raw(run) / totals[class] * PRIOR.0[class] / on_side(class)) as f32
    };
    runs.iter().map(weight).collect()
}
