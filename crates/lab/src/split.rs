//! How runs are kept from the model that judges them, for `evaluate` and `study` alike.

use std::collections::{BTreeMap, BTreeSet};

use gpuwarden_detect::Class;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

/// What kept a run from the model that judged it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
#[non_exhaustive]
pub enum Split {
    /// Its whole family, or for published logs its whole source, was held out.
    Family,
    /// It was held out, but other runs of its family were not. This flatters a model.
    Run,
    /// It is in the first 15% of a 70/15/15 split by run.
    RunValidation,
    /// It is in the second 15%.
    RunTest,
    /// Its whole folder was held out.
    Source,
    /// Every run on its model of card was held out.
    GpuModel,
    /// Its family was sealed by the plan.
    Sealed,
    /// It belongs to a folder that nothing is fitted on.
    Test,
}

impl Split {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Family => "family",
            Self::Run => "run",
            Self::RunValidation => "run-validation",
            Self::RunTest => "run-test",
            Self::Source => "source",
            Self::GpuModel => "gpu-model",
            Self::Sealed => "sealed",
            Self::Test => "test",
        }
    }

    /// Its name in a table of the detector's scores.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Family => "held out",
            Self::Run => "runs held out",
            other => other.name(),
        }
    }
}

impl From<Split> for &str {
    fn from(split: Split) -> Self {
        split.name()
    }
}

/// Numbers the groups of these runs, each given with its class. A group's fold is its number modulo
/// the count of folds. Without a seed the order is that of their names. With one it is random, but
/// with like classes together, so that each fold gets its share.
pub(crate) fn deal(
    runs: impl Iterator<Item = (String, Class)>,
    seed: Option<u64>,
) -> BTreeMap<String, usize> {
    let mut groups = BTreeMap::<String, BTreeSet<Class>>::new();
    runs.for_each(|(group, class)| _ = groups.entry(group).or_default().insert(class));
    let mut groups = Vec::from_iter(groups);
    if let Some(seed) = seed {
        groups.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        groups.sort_by(|a, b| a.1.cmp(&b.1));
    }
    groups.into_iter().map(|(group, _)| group).zip(0..).collect()
}
