//! Judges fine bursts with models that never saw their families.

use std::collections::{BTreeMap, BTreeSet};

use gpuwarden_detect::{BurstEvidence, Classifier, Model, Verdict, bursts_in, coarse_part};
use gpuwarden_learn::Proportion;
use gpuwarden_trace::{GpuStream, Sample, Signal, Tier};
use rayon::prelude::*;
use serde::Serialize;

use super::score::{Design, FineScore};
use super::structure::{Structure, StructureScore};
use super::{FineCorpus, FineRun, FineVerdict, exactness};
use crate::dataset::read_tracks;
use crate::error::Error;
use crate::split::Split;

/// The learning curve's fits have one family in so many.
const CURVE_ONE_IN: [usize; 2] = [4, 2];

/// What to measure beside the held-out verdicts.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct FineOptions {
    /// Decides the folds and the fits.
    pub seed: u64,
    /// Whether to judge the sealed families, which should happen once.
    pub unseal: bool,
    /// Whether to fit on a quarter and on half of the families too.
    pub curve: bool,
}

/// How well fine bursts are judged.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct FineEvaluation {
    /// One for each folder and split, from the fine rows alone.
    pub scores: Vec<FineScore>,
    /// The held-out families' score by the framework that ran them.
    pub frameworks: Vec<FineScore>,
    /// Their score by how many were fitted on.
    pub curve: Vec<FineScore>,
    /// How well each kind of evidence would do.
    pub designs: Vec<Design>,
    /// GEMMs of over 20 µs whose count is within 0.1% of what they read when run alone.
    pub exact_gemms: Proportion,
    /// For each folder and split, how often what `inspect` reads of a model is right.
    pub structure: Vec<StructureScore>,
    /// One for each run.
    pub verdicts: Vec<FineVerdict>,
    /// The model that all the open families give, which judged the sealed ones and the tests.
    #[serde(serialize_with = "by_id")]
    pub model: Model,
}

impl FineCorpus {
    /// Cross-validates these runs, and judges `tests` with the model that all of them give.
    pub fn evaluate(&self, tests: &Self, options: FineOptions) -> Result<FineEvaluation, Error> {
        let base = Model::shipped()?;
        let too_few = || {
            Error::Invalid(
                "a fit needs fine bursts of eight families each of training, inference, gradients that \
                 train nothing, and other work. `gpuwarden lab plan --wide` plans such a corpus."
                    .into(),
            )
        };
        let fit = self.fit_on(|_| true, options.seed).ok_or_else(too_few)?;
        let (model, folds) = (fit.model(&base)?, fit.folds(&base)?);
        let sealed = self.runs.iter().filter(|run| run.is_sealed && options.unseal);
        let jobs = (self.held_out(&folds).map(|(run, model)| (run, model, Split::Family)))
            .chain(sealed.map(|run| (run, &model, Split::Sealed)))
            .chain(tests.runs.iter().map(|run| (run, &model, Split::Test)));
        let verdicts = judge_all(jobs)?;
        let held_out =
            Vec::from_iter(verdicts.iter().filter(|verdict| verdict.split == Split::Family));
        let mut curve = Vec::new();
        if options.curve {
            for one_in in CURVE_ONE_IN {
                curve.extend(self.score_on_fewer(one_in, &base, options.seed)?);
            }
            curve.push(curve_point(&held_out));
        }
        let by_split = |v: &FineVerdict| Some(format!("{} ({})", v.set, v.split.label()));
        let by_framework = |v: &FineVerdict| v.framework.map(str::to_owned);
        Ok(FineEvaluation {
            scores: grouped(&verdicts, by_split, FineScore::of),
            structure: grouped(&verdicts, by_split, |name, verdicts| {
                StructureScore::of(name, &Vec::from_iter(verdicts.iter().map(|v| v.structure)))
            }),
            frameworks: grouped(held_out.iter().copied(), by_framework, FineScore::of),
            curve,
            designs: Design::compare(&held_out),
            exact_gemms: exactness::measure(self.fitted(), &model)?,
            verdicts,
            model,
        })
    }

    fn held_out<'a>(
        &'a self,
        folds: &'a [(BTreeSet<String>, Model)],
    ) -> impl Iterator<Item = (&'a FineRun, &'a Model)> {
        self.fitted().filter_map(|run| {
            folds
                .iter()
                .find(|(families, _)| families.contains(&run.family))
                .map(|(_, model)| (run, model))
        })
    }

    /// The same cross-validation within a share of the families, if they are enough for a fit.
    fn score_on_fewer(
        &self,
        one_in: usize,
        base: &Model,
        seed: u64,
    ) -> Result<Option<FineScore>, Error> {
        let families = BTreeSet::from_iter(self.fitted().map(|run| run.family.as_str()));
        let kept = BTreeSet::from_iter(families.into_iter().step_by(one_in));
        let Some(fit) = self.fit_on(|run| kept.contains(run.family.as_str()), seed) else {
            return Ok(None);
        };
        let folds = fit.folds(base)?;
        let verdicts =
            judge_all(self.held_out(&folds).map(|(run, model)| (run, model, Split::Family)))?;
        Ok(Some(curve_point(&Vec::from_iter(&verdicts))))
    }
}

fn by_id<S: serde::Serializer>(model: &Model, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(model.id())
}

fn curve_point(verdicts: &[&FineVerdict]) -> FineScore {
    let families = BTreeSet::from_iter(verdicts.iter().map(|verdict| &verdict.family));
    FineScore::of(format!("{} families", families.len()), verdicts)
}

fn grouped<'a, S>(
    verdicts: impl IntoIterator<Item = &'a FineVerdict>,
    group: impl Fn(&FineVerdict) -> Option<String>,
    score: impl Fn(String, &[&FineVerdict]) -> S,
) -> Vec<S> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for verdict in verdicts {
        group(verdict).into_iter().for_each(|name| groups.entry(name).or_default().push(verdict));
    }
    groups.into_iter().map(|(name, verdicts)| score(name, &verdicts)).collect()
}

fn judge_all<'a>(
    jobs: impl Iterator<Item = (&'a FineRun, &'a Model, Split)>,
) -> Result<Vec<FineVerdict>, Error> {
    Vec::from_iter(jobs)
        .into_par_iter()
        .map(|(run, model, split)| judge(run, model, split))
        .collect()
}

fn judge(run: &FineRun, model: &Model, split: Split) -> Result<FineVerdict, Error> {
    let (track, samples) = read_tracks(&run.source)?.0.pop().unwrap_or_default();
    let is_fine = |sample: &&Sample| sample.iter().all(|(signal, _)| signal.tier() == Tier::Fine);
    let fine = Vec::from_iter(samples.iter().filter(is_fine).cloned());
    let mut classifier = Classifier::new(model);
    fine.iter().for_each(|sample| classifier.push(&track, sample));
    let evidence = bursts_in(&fine).next().and_then(|burst| BurstEvidence::of(&burst, model));
    let kernels = evidence.and_then(|evidence| evidence.fine);
    let anatomy = exactness::anatomy(&track, &fine, model);
    Ok(FineVerdict {
        set: run.set.clone(),
        split,
        source: run.source.name().to_owned(),
        family: run.family.clone(),
        framework: run.workload.as_ref().map(crate::catalogue::Workload::framework),
        truth: run.class,
        is_input_gradient: run.truth.gradient.is_some(),
        class: classifier.finish().pop().map_or(Verdict::Unknown, |report| report.class),
        seconds: fine.iter().filter_map(|sample| sample.get(Signal::FineNs)).sum::<f64>() / 1e9,
        training_logit: kernels.map(|kernels| kernels.training_logit),
        mirror_score: kernels.map(|kernels| kernels.mirror_score),
        coarse_probability: coarse_probability(&track, &samples, model),
        structure: Structure::of(run, anatomy.as_ref()),
    })
}

fn coarse_probability(track: &GpuStream, samples: &[Sample], model: &Model) -> Option<f64> {
    let burst = bursts_in(samples).next()?;
    exactness::anatomy(track, coarse_part(&burst), model)?.training_probability
}
