//! A ladder of forests, one for each set of signals that logs tend to have.
//!
//! A window goes to the first rung whose signals it has. Every rung is fitted with the same class
//! balance, so which signals a log has says nothing of its class.

mod file;
mod fit;

use std::collections::BTreeSet;

use gpuwarden_learn::{Forest, sharpen};
use serde::{Deserialize, Serialize};

pub use self::file::ModelError;
pub use self::fit::{Example, Observation};
use crate::cards;
use crate::class::{Class, LEARNED, Probabilities, Verdict};
use crate::features::{Feature, Features, Group};

/// What is believed of a busy card before any evidence: ML and the rest are equally likely.
const PRIOR: Probabilities = Probabilities([0.25, 0.25, 0.25, 0.125, 0.125, 0.0, 0.0]);
/// Evidence that is thin counts for this much against the prior, which leaves it short of any
/// verdict finer than `busy`.
const THIN_TRUST: f64 = 0.5;
/// The classes on each side of the line between ML and the rest.
const SIDES: [std::ops::Range<usize>; 2] = [0..2, 2..LEARNED];

/// What tells the classes of work apart.
#[derive(Debug)]
pub struct Model {
    stored: Stored,
    /// The feature in each of the forests' columns.
    columns: Vec<Feature>,
    id: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct Stored {
    features: Vec<String>,
    /// The card models that it was fitted and calibrated on.
    cards: BTreeSet<String>,
    rungs: Vec<Rung>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Rung {
    needs: Vec<Group>,
    /// Whether its signals are too few to support a verdict, however well they happen to fit.
    thin: bool,
    forest: Forest,
    /// For ML against the rest, and then within each of the [`SIDES`].
    sharpness: [f64; 3],
}

impl Model {
    /// `sha256:` and the hash of the model's file.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn knows_card(&self, name: &str) -> bool {
        self.stored.cards.contains(&cards::model_of(name))
    }

    /// `faint` work is too light to show its kind.
    pub(crate) fn judge(&self, features: &Features, faint: bool) -> Probabilities {
        let Some(rung) = self.rung(features) else { return PRIOR };
        let mut votes = [0.0; LEARNED];
        rung.forest.predict(&self.row(features), &mut votes);
        let mut probabilities = rung.calibrate(&votes.map(f64::from));
        if faint || rung.thin {
            probabilities.blend(&PRIOR, 1.0 - THIN_TRUST);
        }
        probabilities
    }

    /// Whether the signals could support a verdict finer than `busy`.
    pub(crate) fn can_decide(&self, features: &Features) -> bool {
        self.rung(features).is_some_and(|rung| !rung.thin)
    }

    /// The features that speak for `verdict`, the strongest first.
    pub(crate) fn evidence(&self, features: &Features, verdict: Verdict) -> Vec<Feature> {
        let Some(rung) = self.rung(features) else { return Vec::new() };
        let side: Vec<f32> = Class::ALL.iter().map(|&c| f32::from(verdict.admits(c))).collect();
        let credit = rung.forest.contributions(&self.row(features), &side);
        let mut ranked: Vec<_> = self.columns.iter().zip(credit).filter(|c| c.1 > 0.01).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.into_iter().map(|(feature, _)| *feature).collect()
    }

    fn rung(&self, features: &Features) -> Option<&Rung> {
        self.stored.rungs.iter().find(|rung| rung.needs.iter().all(|&group| features.has(group)))
    }

    fn row(&self, features: &Features) -> Vec<f32> {
        let scaled = features.scaled();
        self.columns.iter().map(|&feature| scaled[feature as usize]).collect()
    }
}

impl Rung {
    fn calibrate(&self, votes: &[f64; LEARNED]) -> Probabilities {
        let mut sides = SIDES.map(|side| votes[side].iter().sum());
        sharpen(&mut sides, self.sharpness[0]);
        let mut probabilities = [0.0; Class::ALL.len()];
        for (number, side) in SIDES.into_iter().enumerate() {
            let within = &mut probabilities[side.clone()];
            within.copy_from_slice(&votes[side]);
            sharpen(within, self.sharpness[number + 1]);
            within.iter_mut().for_each(|share| *share *= sides[number]);
        }
        Probabilities(probabilities)
    }
}
