//! Fits a forest for each set of signals, and what reads bursts.

use std::collections::BTreeSet;

use super::{
    BurstModel, CalibratedForest, Example, Familiar, Model, ModelError, SignalSetModel, SiteRun,
    Stored, calibrated,
};
use crate::burst::{
    BurstEnsemble,
    pipes::{self, PipeUtilisation},
};
use crate::cards;
use crate::class::LEARNED;
use crate::features::Group::{Bandwidth, Busy, FastPower, Memory, Pcie, Pipes, Power, Tensor};
use crate::features::{Feature, Group};
use crate::fine::{FineExample, FineModel, Fit};

/// The groups of signals that one forest is fitted on.
struct SignalSet {
    needs: &'static [Group],
    /// Used where they are present.
    uses: &'static [Group],
}

/// The best first. The profiling sets do better without most basic signals, which follow the host
/// and not the work.
const SIGNAL_SETS: &[SignalSet] = &[
    SignalSet { needs: &[Tensor, Pipes], uses: &[] },
    SignalSet { needs: &[Tensor], uses: &[Busy, Bandwidth, Power] },
    SignalSet { needs: &[Busy, Bandwidth, Power, Pcie], uses: &[Memory, FastPower] },
    SignalSet { needs: &[Busy, Bandwidth, Power, Memory], uses: &[] },
    SignalSet { needs: &[Busy, Bandwidth, Power], uses: &[] },
    SignalSet { needs: &[Busy, Bandwidth, Memory], uses: &[] },
    SignalSet { needs: &[Busy, Power, Memory], uses: &[] },
    SignalSet { needs: &[Busy, Memory], uses: &[] },
];
/// Sets that give a best guess and no verdict. These signals say how hard a card works, which any
/// class of work can match.
const LOW_INFORMATION_SETS: &[SignalSet] = &[
    SignalSet { needs: &[Busy], uses: &[Bandwidth, Power] },
    SignalSet { needs: &[Power], uses: &[Memory] },
];

/// A fit of the part of a model that reads fine bursts.
pub struct FineFit(Fit);

impl FineFit {
    /// `None` unless there are eight families each of training, inference, gradients that train
    /// nothing, and other work. The same examples and seed give the same fit.
    pub fn new(examples: &[&FineExample], seed: u64) -> Option<Self> {
        Fit::new(examples, seed).map(Self)
    }

    /// `base`, with this in place of its own part.
    pub fn model(&self, base: &Model) -> Result<Model, ModelError> {
        base.with_fine(self.0.model())
    }

    /// For cross-validation: sets of families, each with such a model that has not seen them.
    pub fn folds(&self, base: &Model) -> Result<Vec<(BTreeSet<String>, Model)>, ModelError> {
        self.0.folds().map(|(families, fine)| Ok((families, base.with_fine(fine)?))).collect()
    }
}

impl Model {
    /// Calibration holds families out, so a fit needs this many of ML, and as many of other work.
    pub const MIN_FAMILIES: usize = calibrated::MIN_FAMILIES;
    /// A class is recognised from this many runs of a site's own.
    pub const MIN_SITE_RUNS: usize = Familiar::MIN_RUNS;

    /// This model, with what it takes to recognise a site's own workloads without bursts.
    pub fn with_site(self, runs: &[SiteRun]) -> Result<Self, ModelError> {
        Self::assembled(self.stored, self.bursts, self.fine, Familiar::fit(runs))
    }

    /// Fits a model. The same examples and seed give the same file. With too few families whose
    /// phases were logged, it takes the built-in model's nets. Fine bursts are left to a [`FineFit`].
    pub fn fit(examples: &[Example], seed: u64) -> Result<Self, ModelError> {
        let lessons = examples.iter().flat_map(|example| {
            example
                .bursts
                .iter()
                .filter_map(|burst| Some((example.family, burst.labelled.as_ref()?)))
        });
        let nets = || {
            BurstEnsemble::fit(&Vec::from_iter(lessons), seed)
                .or_else(|| Self::shipped().ok()?.bursts.nets)
        };
        Self::fit_forests(examples, seed, nets)
    }

    /// Fits new forests beside this model's nets, which are the slow part of a fit.
    pub fn refit(&self, examples: &[Example], seed: u64) -> Result<Self, ModelError> {
        Self::fit_forests(examples, seed, || self.bursts.nets.clone())
    }

    fn with_fine(&self, fine: FineModel) -> Result<Self, ModelError> {
        Self::assembled(self.stored.clone(), self.bursts.clone(), fine, self.familiar.clone())
    }

    fn fit_forests(
        examples: &[Example],
        seed: u64,
        nets: impl FnOnce() -> Option<BurstEnsemble>,
    ) -> Result<Self, ModelError> {
        let examples = Vec::from_iter(examples.iter().filter(|e| (e.class as usize) < LEARNED));
        let full = SIGNAL_SETS.iter().map(|signal_set| (signal_set, false));
        let signal_sets =
            full.chain(LOW_INFORMATION_SETS.iter().map(|signal_set| (signal_set, true)));
        let signal_sets = signal_sets
            .filter_map(|(set, low_information)| fit(&examples, set, low_information, seed));
        let stored = Stored {
            features: Feature::ALL.iter().map(|feature| feature.name().to_owned()).collect(),
            cards: examples
                .iter()
                .filter_map(|example| example.card.map(cards::model_of))
                .collect(),
            signal_sets: signal_sets.collect(),
        };
        if stored.signal_sets.is_empty() {
            let families = |ml| {
                let side =
                    examples.iter().filter(|e| e.class.is_ml() == ml && !e.observations.is_empty());
                side.map(|example| example.family).collect::<BTreeSet<_>>().len()
            };
            let fewest = Self::MIN_FAMILIES;
            return Err(ModelError(format!(
                "a model needs at least {fewest} families of training or inference and \
                 {fewest} of hpc, mining or rendering, with signals in common. There are {} and {}.",
                families(true),
                families(false),
            )));
        }
        Self::assembled(
            stored,
            BurstModel { nets: nets(), forest: fit_mixes(&examples, seed) },
            Self::shipped()?.fine,
            Familiar::default(),
        )
    }
}

fn fit(
    examples: &[&Example],
    &SignalSet { needs, uses }: &SignalSet,
    low_information: bool,
    seed: u64,
) -> Option<SignalSetModel> {
    let scaled = |example: &Example| -> Vec<_> {
        let usable =
            example.observations.iter().filter(|o| needs.iter().all(|&group| o.0.has(group)));
        usable.map(|observation| observation.0.scaled()).collect()
    };
    let allowed = |group| needs.contains(group) || uses.contains(group);
    let columns =
        Feature::ALL.iter().filter(|f| !f.groups().is_empty() && f.groups().iter().all(allowed));
    let columns: Vec<u8> = columns.map(|&feature| feature as u8).collect();
    let forest = CalibratedForest::fit(examples.iter().map(|&e| (e, scaled(e))), &columns, seed)?;
    Some(SignalSetModel { needs: needs.to_vec(), low_information, forest })
}

fn fit_mixes(examples: &[&Example], seed: u64) -> Option<CalibratedForest> {
    let rows = |example: &Example| {
        example.bursts.iter().flat_map(|burst| &burst.mixes).map(PipeUtilisation::row).collect()
    };
    let columns = Vec::from_iter(0..pipes::COLUMNS as u8);
    CalibratedForest::fit(examples.iter().map(|&e| (e, rows(e))), &columns, seed)
}
