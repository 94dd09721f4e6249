//! Labelled runs, gathered from folders, and the model that they give.
//!
//! `folder` finds a path's logs, and `labels` says what ran in each. `augment` turns a run into the
//! windows that a model learns from.

mod augment;
mod folder;
mod labels;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gpuwarden_detect::{BurstExample, Class, Example, Model, Observation, SiteRun, bursts_in};
use gpuwarden_trace::read::Source;
use gpuwarden_trace::{GpuStream, Phase, Sample};
use rayon::prelude::*;

pub(crate) use self::folder::{Folder, Recording, read_tracks};
use crate::error::Error;

/// Labelled runs. A recording carries its own label; other logs get theirs from a table.
#[derive(Default)]
pub struct Dataset {
    pub(crate) runs: Vec<Labelled>,
    warnings: Vec<String>,
}

/// One GPU of one log.
pub(crate) struct Labelled {
    /// The folder that it came from.
    pub(crate) set: String,
    pub(crate) class: Class,
    pub(crate) family: String,
    pub(crate) is_sealed: bool,
    /// Whether its licence lets a model learn from it.
    pub(crate) is_free: bool,
    pub(crate) known: Known,
    pub(crate) source: Source,
    pub(crate) track: GpuStream,
    observations: Vec<Observation>,
    /// Empty unless it is the site's own work: no plan made it, and nobody else published it.
    site_observations: Vec<Observation>,
    bursts: Vec<BurstExample>,
}

/// What a workload knew of itself.
#[derive(Clone, Copy)]
pub(crate) struct Known {
    pub(crate) steps_per_second: Option<f64>,
    pub(crate) layers: Option<f64>,
    pub(crate) tensor_tflops: Option<f64>,
}

impl Dataset {
    /// Reads every labelled log at or under `paths`.
    pub fn open(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut dataset = Self::default();
        for path in paths {
            let folder = Folder::open(path)?;
            dataset.warnings.extend(folder.table.unused(&folder.sources));
            // A wide plan's runs are fine bursts, which a `FineCorpus` reads.
            let is_wide = |source: &&Source| folder.plan_of(source).is_some_and(|plan| plan.wide);
            let sources = Vec::from_iter(folder.sources.iter().filter(|source| !is_wide(source)));
            let before = dataset.runs.len();
            let parts: Result<Vec<Self>, Error> =
                sources.par_iter().map(|s| folder.load(s)).collect();
            for part in parts? {
                dataset.runs.extend(part.runs);
                dataset.warnings.extend(part.warnings);
            }
            if dataset.runs.len() == before {
                let classes = Vec::from_iter(Class::ALL.iter().map(|class| class.name()));
                return Err(Error::Invalid(format!(
                    "{}: no labelled recording. Give `record` or `convert` a --label from: {}.",
                    path.display(),
                    classes.join(", ")
                )));
            }
        }
        let sealed = dataset.runs.iter().filter(|run| run.is_sealed).map(|run| run.family.clone());
        let sealed: BTreeSet<String> = sealed.collect();
        // One plan's seal would mean nothing if the family were learnt from another's runs.
        dataset.runs.iter_mut().for_each(|run| run.is_sealed = sealed.contains(&run.family));
        Ok(dataset)
    }

    /// Lets a model learn from the sealed families too. After that they can no longer test it.
    pub fn unseal(&mut self) {
        self.runs.iter_mut().for_each(|run| run.is_sealed = false);
    }

    /// A model learns ML against other work, and a site may run only one of them. If so, this adds
    /// the `spares` that show the other, and returns how many that is.
    pub fn top_up(&mut self, spares: &[Source]) -> Result<usize, Error> {
        let is_on = |run: &Labelled, ml| {
            run.is_fitted() && !run.observations.is_empty() && run.class.is_ml() == ml
        };
        let is_short = |ml| {
            let families = self.runs.iter().filter(|run| is_on(run, ml)).map(|run| &run.family);
            families.collect::<BTreeSet<_>>().len() < Model::MIN_FAMILIES
        };
        let (lacks_ml, before) = (is_short(true), self.runs.len());
        if lacks_ml != is_short(false) {
            let folder = Folder::named("built-in");
            for spare in spares {
                self.runs.extend(
                    folder
                        .load(spare)?
                        .runs
                        .into_iter()
                        .filter(|run| is_on(run, lacks_ml))
                        .map(|run| Labelled { site_observations: Vec::new(), ..run }),
                );
            }
        }
        Ok(self.runs.len() - before)
    }

    /// The logs that were left out, and why.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// How many runs of each class [`Self::fit`] learns from.
    pub fn fitted_runs(&self) -> BTreeMap<Class, usize> {
        let mut counts = BTreeMap::new();
        let teaches = |run: &Labelled| {
            !run.observations.is_empty() || !run.bursts.is_empty() && run.class.is_ml()
        };
        let used = self.runs.iter().filter(|run| run.is_fitted() && teaches(run));
        used.for_each(|run| *counts.entry(run.class).or_default() += 1);
        counts
    }

    /// How many runs it leaves out because they are sealed, and how many for their licence.
    pub fn withheld_runs(&self) -> (usize, usize) {
        let sealed = self.runs.iter().filter(|run| run.is_sealed).count();
        (sealed, self.runs.iter().filter(|run| !run.is_fitted()).count() - sealed)
    }

    /// Fits a model, leaving out sealed families and logs whose licence does not allow it.
    pub fn fit(&self, seed: u64) -> Result<Model, Error> {
        self.fit_without(seed, None, |_| false)
    }

    /// A `nets_without` gives its nets, and must not have seen what is held out.
    pub(crate) fn fit_without(
        &self,
        seed: u64,
        nets_without: Option<&Model>,
        is_held_out: impl Fn(&Labelled) -> bool,
    ) -> Result<Model, Error> {
        let runs = self.runs.iter().filter(|run| run.is_fitted() && !is_held_out(run));
        let runs = Vec::from_iter(runs);
        let site = runs.iter().filter(|run| !run.site_observations.is_empty()).map(|run| SiteRun {
            class: run.class,
            family: &run.family,
            log: run.source.name(),
            observations: &run.site_observations,
        });
        let examples = runs.iter().map(|run| Example {
            class: run.class,
            family: &run.family,
            card: run.track.gpu.name.as_deref(),
            observations: &run.observations,
            bursts: &run.bursts,
        });
        let examples = Vec::from_iter(examples);
        let model = nets_without.map_or_else(
            || Model::fit(&examples, seed),
            |nets_without| nets_without.refit(&examples, seed),
        )?;
        Ok(model.with_site(&Vec::from_iter(site))?)
    }
}

impl Labelled {
    pub(crate) fn is_fitted(&self) -> bool {
        self.is_free && !self.is_sealed
    }

    /// Reads its samples again. A dataset holds only features, so that it stays small.
    pub(crate) fn samples(&self) -> Result<Vec<Sample>, Error> {
        let (tracks, _) = read_tracks(&self.source)?;
        Ok(tracks
            .into_iter()
            .nth(self.track.number)
            .map(|(_, samples)| samples)
            .unwrap_or_default())
    }
}

impl Folder {
    fn load(&self, source: &Source) -> Result<Dataset, Error> {
        let Recording { set, class, family, is_sealed, label, metadata, tracks } =
            match self.read(source)? {
                Ok(recording) => recording,
                Err(warnings) => return Ok(Dataset { runs: Vec::new(), warnings }),
            };
        let plan = self.plan_of(source);
        let truth = metadata.truth.unwrap_or_default();
        let pace = tracks.first().and_then(|(_, samples)| pace_in_burst(samples, &metadata.phases));
        let steps_per_second = truth.steps_per_second.map(|rate| rate * pace.unwrap_or(1.0));
        let flops = truth.tensor_flops_per_step.zip(steps_per_second);
        let known = Known {
            steps_per_second: label.steps_per_second.or(steps_per_second),
            layers: label.layers.or(truth.layers.map(f64::from)),
            tensor_tflops: label.tensor_tflops.or(flops.map(|(work, rate)| work * rate / 1e12)),
        };
        let run = |(track, samples): (GpuStream, Vec<Sample>)| Labelled {
            set: set.clone(),
            class,
            is_sealed,
            is_free: label.allows_fitting(),
            family: family.clone(),
            known,
            source: source.clone(),
            observations: augment::observations(&track, &samples),
            site_observations: match plan.is_none() && !label.is_published() {
                true => augment::site_observations(&track, &samples),
                false => Vec::new(),
            },
            bursts: BurstExample::all_in(&samples, class, &metadata.phases),
            track,
        };
        let mut runs: Vec<Labelled> = tracks.into_iter().map(run).collect();
        // A label is for the job, and not for the cards that sat idle beside it.
        if runs.iter().any(|run| !run.observations.is_empty()) {
            runs.retain(|run| !run.observations.is_empty());
        }
        // A disguise chooses its levels, so they would teach that filler is training.
        for run in runs.iter_mut().filter(|_| plan.is_some_and(|p| p.round.is_some())) {
            run.observations.clear();
            run.bursts.iter_mut().for_each(BurstExample::keep_steps_only);
        }
        Ok(Dataset { runs, warnings: Vec::new() })
    }
}

/// A workload's own step rate also covers a moment before and after its burst, in which a job that
/// waits for its host can be faster. This is its pace in the burst, over its pace throughout.
fn pace_in_burst(samples: &[Sample], phases: &[Phase]) -> Option<f64> {
    let burst = bursts_in(samples).next()?;
    let within = burst.first()?.time_ns..burst.last()?.time_ns;
    let rate = |is_counted: &dyn Fn(&i64) -> bool| {
        let passes = phases.iter().filter(|phase| phase.name == "forward");
        let starts = Vec::from_iter(passes.map(|phase| phase.start_ns).filter(is_counted));
        Some(starts.len().checked_sub(1)? as f64 / starts.last()?.abs_diff(starts[0]) as f64)
    };
    Some(rate(&|start| within.contains(start))? / rate(&|_| true)?).filter(|pace| pace.is_normal())
}
