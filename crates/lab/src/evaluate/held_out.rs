//! Models that each lack some of a dataset's families or runs.

use std::collections::BTreeMap;

use gpuwarden_detect::Model;
use rayon::prelude::*;

use crate::dataset::{Dataset, Labelled};
use crate::error::Error;
use crate::split::{Split, deal};

/// Up to this many groups are held out one at a time. More share folds.
const MAX_FOLDS: usize = 12;
/// The nets are slow to fit, so each of these pairs lacks, and serves, a share of the folds.
const SHARED_NETS: usize = 4;

pub(super) struct HeldOutModels {
    split: Split,
    of_group: BTreeMap<String, usize>,
    models: Vec<Model>,
}

impl HeldOutModels {
    pub(super) fn fit(dataset: &Dataset, split: Split, seed: u64) -> Result<Self, Error> {
        let fitted = dataset.runs.iter().filter(|run| run.is_fitted());
        let of_group = deal(fitted.map(|run| (group(run, split).to_owned(), run.class)), None);
        let count = of_group.len().min(MAX_FOLDS);
        let folds = Self { split, of_group, models: Vec::new() };
        let nets_without = |share: usize| {
            dataset
                .fit_without(seed, None, |run| {
                    folds.of(run).is_some_and(|fold| fold % SHARED_NETS == share)
                })
                .ok()
        };
        let shared_nets: Vec<_> =
            (0..SHARED_NETS.min(count)).into_par_iter().map(nets_without).collect();
        let model = |fold: usize| {
            let model =
                dataset.fit_without(seed, shared_nets[fold % SHARED_NETS].as_ref(), |run| {
                    folds.of(run) == Some(fold)
                });
            model.map_err(|cause| Error::Invalid(format!("with one held out, {cause}")))
        };
        let models = (0..count).into_par_iter().map(model).collect::<Result<_, _>>()?;
        Ok(Self { models, ..folds })
    }

    /// The model that lacks this run's group, if that is one that models learn from.
    pub(super) fn without(&self, run: &Labelled) -> Option<&Model> {
        self.models.get(self.of(run)?)
    }

    fn of(&self, run: &Labelled) -> Option<usize> {
        self.of_group
            .get(group(run, self.split))
            .map(|place| place % MAX_FOLDS)
            .filter(|_| !run.is_sealed)
    }
}

fn group(run: &Labelled, split: Split) -> &str {
    match split {
        Split::Run => run.source.name(),
        _ => &run.family,
    }
}
