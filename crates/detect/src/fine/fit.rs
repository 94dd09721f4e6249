//! Fits the aligner, the taggers and the join.
//!
//! The families are dealt into folds, and one tagger is fitted without each. The join then learns
//! from what each tagger says of the families that it has not seen, and so do its two thresholds.

use std::collections::{BTreeMap, BTreeSet};

use gpuwarden_learn::{Logistic, Row, TaggedSequence, Tagger, quantile};
use gpuwarden_trace::{Metadata, Sample};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::examples::{Labelled, LoggedPhase, Work};
use super::features::{self, Features};
use super::layers::{self, Quorum, Vote};
use super::mirror::{Aligner, Mirror};
use super::model::{ErrorRates, FineModel, Join, MIN_KERNELS, Scores};
use super::tags::{self, SUMMARY, TAGS, Tag};
use super::{Rows, iteration};
use crate::class::Class;

const FOLDS: usize = 4;
/// With fewer families of any kind of work, a tagger learns those and not the kind.
const MIN_FAMILIES: usize = 2 * FOLDS;
/// A tagger takes this many steps for each example, on sequences of two iterations within these bounds.
const STEPS_PER_EXAMPLE: usize = 7;
const MIN_SEQUENCE: usize = 48;
const MAX_SEQUENCE: usize = 120;
/// How often each variation is drawn: as recorded, coarser, compiled, shared, rearranged, and forward only.
const VARIATIONS: [usize; 12] = [0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5];
/// How often each kind of work is drawn.
const DRAWS: [(Work, usize); 4] =
    [(Work::NotMl, 2), (Work::Inference, 3), (Work::InputGradient, 2), (Work::Training, 5)];
/// A step that is one compiled program logs no phases, but usually at least this share of its launches
/// come after its forward pass. Which ones is asked of the tagger, so many times in a fit.
const MIN_LEARNING_SHARE: f64 = 0.45;
const RELABELLINGS: u16 = 8;
/// The share of held-out bursts that each threshold may let through wrongly.
const FALSE_TRAINING_SHARE: f64 = 0.004;
const FALSE_INFERENCE_SHARE: f64 = 0.005;
const FALSE_ML_SHARE: f64 = 0.03;
/// No threshold is under a probability of 90%.
const MIN_LOGIT: f32 = 2.2;

/// What a model learns from one fine burst of a labelled run.
#[derive(Clone, Debug)]
pub struct FineExample {
    family: String,
    recorded: Labelled,
    coarser: Labelled,
    compiled: Labelled,
    /// The true depth, if it is a stack of equal layers.
    layers: Option<usize>,
}

impl FineExample {
    /// `None` if the burst has no fine rows. The phases and the truth come from `metadata`.
    pub fn of(burst: &[Sample], class: Class, family: &str, metadata: &Metadata) -> Option<Self> {
        let Rows { start_ns, rows } = Rows::of(burst)?;
        let work = match class {
            Class::Training => Work::Training,
            Class::Inference if metadata.truth.iter().any(|t| t.gradient.is_some()) => {
                Work::InputGradient
            }
            Class::Inference => Work::Inference,
            _ => Work::NotMl,
        };
        let since_us = |time_ns: i64| time_ns.saturating_sub(start_ns) as f64 / 1e3;
        let phases = metadata.phases.iter().map(|phase| LoggedPhase {
            name: &phase.name,
            start_us: since_us(phase.start_ns),
            end_us: since_us(phase.end_ns),
        });
        let [recorded, coarser, compiled] = Labelled::of(&rows, work, &Vec::from_iter(phases));
        let layers = metadata.truth.as_ref().and_then(|truth| truth.layers).map(|n| n as usize);
        Some(Self { family: family.to_owned(), recorded, coarser, compiled, layers })
    }

    /// What its GEMMs say its depth is, beside the truth.
    fn vote(&self) -> Option<(Vote, usize)> {
        let (truth, kernels) = (self.layers?, &self.recorded.kernels);
        let vote = match self.recorded.step() {
            Some((forward, _)) => layers::vote(forward, false),
            None => {
                let repeat = iteration::find(kernels).filter(|repeat| repeat.is_whole(kernels))?;
                layers::vote(&kernels[repeat.first()], true)
            }
        };
        Some((vote?, truth))
    }
}

/// One variation of an example, as the tagger reads it.
struct Prepared {
    labelled: Labelled,
    mirrors: Vec<Mirror>,
    features: Vec<Features>,
    /// How many of its kernels to learn from at a time.
    sequence: usize,
}

/// What a tagger made of a burst that it had not seen.
struct HeldOut {
    fold: usize,
    work: Work,
    /// Whether it is the burst itself, and no variation of it.
    is_recorded: bool,
    summary: [f32; SUMMARY],
}

/// A fit, from which come both the model and those that cross-validate it.
pub(crate) struct Fit {
    folds: BTreeMap<String, usize>,
    aligner: Aligner,
    taggers: Vec<Tagger<TAGS>>,
    held_out: Vec<HeldOut>,
    /// Each fold's votes on depth, with the truth.
    votes: [Vec<(Vote, usize)>; FOLDS],
    switch_cost: f32,
}

impl Fit {
    /// `None` if there are too few families.
    pub(crate) fn new(examples: &[&FineExample], seed: u64) -> Option<Self> {
        let is_usable = |FineExample { recorded, .. }: &&FineExample| {
            recorded.kernels.len() >= MIN_KERNELS && !recorded.hides_its_work()
        };
        let examples = Vec::from_iter(examples.iter().copied().filter(is_usable));
        let families = |work: Option<Work>| {
            let own = examples.iter().filter(|e| work.is_none_or(|work| e.recorded.work == work));
            own.map(|example| example.family.clone()).collect::<BTreeSet<_>>()
        };
        Work::ALL.iter().all(|&work| families(Some(work)).len() >= MIN_FAMILIES).then_some(())?;
        let mut dealt = Vec::from_iter(families(None));
        dealt.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        let folds = BTreeMap::from_iter(dealt.into_iter().zip((0..FOLDS).cycle()));
        let fold = |example: &FineExample| folds[&example.family];
        let steps = Vec::from_iter(examples.iter().filter_map(|example| example.recorded.step()));
        let aligner = Aligner::fit(&steps);
        let lengths = steps.iter().flat_map(|(forward, backward)| [forward.len(), backward.len()]);
        let switch_cost = quantile(lengths.map(|length| length as f64), 0.5)?.ln_1p() as f32;
        let votes = std::array::from_fn(|own| {
            examples
                .iter()
                .filter(|example| fold(example) == own)
                .filter_map(|e| e.vote())
                .collect()
        });
        let prepare = |(number, example): (usize, &&FineExample)| {
            // A guest from another fold would show a tagger a family that it is to be judged on.
            let guests = examples.iter().filter(|guest| fold(guest) == fold(example));
            let guests = Vec::from_iter(guests.map(|guest| &guest.recorded));
            let mut rng = ChaCha8Rng::seed_from_u64(seed.wrapping_add(number as u64));
            let shared = example.recorded.shared(&guests, &mut rng);
            let base = if rng.random() { &example.recorded } else { &example.compiled };
            let rearranged = base.rearranged(&mut rng);
            let all = [&example.recorded, &example.coarser, &example.compiled].map(Labelled::clone);
            let all =
                all.into_iter().chain([shared, rearranged]).chain(example.recorded.forward_only());
            let all = all.filter(|labelled| labelled.kernels.len() >= MIN_KERNELS);
            (fold(example), Vec::from_iter(all.map(|labelled| Prepared::new(labelled, &aligner))))
        };
        let prepared: Vec<_> = examples.par_iter().enumerate().map(prepare).collect();
        let without = |fold: usize| {
            let (own, others): (Vec<_>, Vec<_>) = prepared.iter().partition(|(of, _)| *of == fold);
            let others = Vec::from_iter(others.into_iter().map(|(_, all)| all.as_slice()));
            let tagger = fit_tagger(&others, seed.wrapping_add(fold as u64))?;
            let hold_out =
                |(variation, Prepared { labelled, mirrors, features, .. }): (usize, &Prepared)| {
                    let summary =
                        tags::summary(&labelled.kernels, &tagger.predict(features), mirrors);
                    HeldOut { fold, work: labelled.work, is_recorded: variation == 0, summary }
                };
            let own = Vec::from_iter(own.iter().map(|(_, all)| all.as_slice()));
            let mut held_out =
                Vec::from_iter(own.iter().flat_map(|all| all.iter().enumerate()).map(hold_out));
            let diluted = diluted(&own, seed).map(|labelled| Prepared::new(labelled, &aligner));
            held_out.extend(diluted.map(|own| hold_out((VARIATIONS.len(), &own))));
            Some((tagger, held_out))
        };
        let fitted: Option<Vec<_>> = (0..FOLDS).into_par_iter().map(without).collect();
        let (taggers, held_out): (_, Vec<_>) = fitted?.into_iter().unzip();
        let held_out = held_out.into_iter().flatten().collect();
        Some(Self { folds, aligner, taggers, held_out, votes, switch_cost })
    }

    pub(crate) fn model(&self) -> FineModel {
        let mut error_rates = ErrorRates::default();
        for (fold, (_, FineModel { join, .. })) in self.folds().enumerate() {
            for burst in self.held_out.iter().filter(|own| own.fold == fold && own.is_recorded) {
                let logit = Scores::of(&join.regression, &burst.summary).logit(Work::Training);
                let ErrorRates { training_bursts, missed, other_bursts, false_positives } =
                    &mut error_rates;
                let trains = burst.work == Work::Training;
                let [all, wrong] = if trains {
                    [training_bursts, missed]
                } else {
                    [other_bursts, false_positives]
                };
                *all += 1;
                *wrong += u32::from((logit > join.training_logit) != trains);
            }
        }
        FineModel { error_rates, ..self.assemble(self.taggers.clone(), |_| true) }
    }

    /// For each fold, its families and a model whose tagger, join and thresholds have not seen them.
    pub(crate) fn folds(&self) -> impl Iterator<Item = (BTreeSet<String>, FineModel)> {
        self.taggers.iter().enumerate().map(|(fold, tagger)| {
            let families = self.folds.iter().filter(|(_, own)| **own == fold);
            let model = self.assemble(vec![tagger.clone()], |other| other != fold);
            (families.map(|(family, _)| family.clone()).collect(), model)
        })
    }

    fn assemble(&self, taggers: Vec<Tagger<TAGS>>, is_used: impl Fn(usize) -> bool) -> FineModel {
        let bursts = Vec::from_iter(self.held_out.iter().filter(|burst| is_used(burst.fold)));
        let rows = bursts.iter().map(|burst| Row {
            values: &burst.summary,
            class: burst.work as usize,
            group: burst.fold,
            weight: 1.0,
        });
        let regression = Logistic::fit(&Vec::from_iter(rows), Work::ALL.len());
        let threshold = |logit: fn(Scores) -> f32, is_wrong: fn(Work) -> bool, share: f64| {
            let wrong = bursts.iter().filter(|burst| is_wrong(burst.work));
            let logits = wrong.map(|burst| logit(Scores::of(&regression, &burst.summary)).into());
            quantile(logits, 1.0 - share).map_or(MIN_LOGIT, |logit| MIN_LOGIT.max(logit as f32))
        };
        let join = Join {
            training_logit: threshold(
                |s| s.logit(Work::Training),
                |w| w != Work::Training,
                FALSE_TRAINING_SHARE,
            ),
            inference_logit: threshold(
                |s| s.logit(Work::Inference),
                |w| w == Work::Training,
                FALSE_INFERENCE_SHARE,
            ),
            ml_logit: threshold(|s| -s.logit(Work::NotMl), |w| w == Work::NotMl, FALSE_ML_SHARE),
            regression,
        };
        let votes = (0..FOLDS).filter(|&fold| is_used(fold)).flat_map(|fold| &self.votes[fold]);
        let quorum = Quorum::fit(&Vec::from_iter(votes.copied()));
        let (aligner, switch_cost) = (self.aligner.clone(), self.switch_cost);
        FineModel {
            aligner,
            taggers,
            join,
            quorum,
            switch_cost,
            error_rates: ErrorRates::default(),
        }
    }
}

impl Prepared {
    fn new(labelled: Labelled, aligner: &Aligner) -> Self {
        let mirrors = aligner.mirrors(&labelled.kernels);
        let start = &labelled.kernels[..labelled.kernels.len().min(4 * MAX_SEQUENCE)];
        let repeat = iteration::find(start).filter(|repeat| 2 * repeat.kernels.len() > start.len());
        let sequence = repeat
            .map_or(MAX_SEQUENCE, |repeat| (2 * repeat.period).clamp(MIN_SEQUENCE, MAX_SEQUENCE));
        let sequence = sequence.min(labelled.kernels.len());
        Self { features: features::of(&labelled.kernels, &mirrors), mirrors, labelled, sequence }
    }

    /// Its allowed tags, with those of training that logged no phases narrowed by a tagger's guess.
    fn relabelled(&self, tagger: &Tagger<TAGS>) -> Vec<u8> {
        let learning = Tag::set(&[Tag::Backward, Tag::Optimizer]);
        let mut allowed = self.labelled.allowed.clone();
        let is_open = |at: &usize| allowed[*at] == learning | Tag::set(&[Tag::Forward]);
        let mut open = Vec::from_iter((0..allowed.len()).filter(is_open));
        if !open.is_empty() {
            let shares = tagger.predict(&self.features);
            let learns = |at: usize| {
                let near = &shares[at.saturating_sub(4)..shares.len().min(at + 5)];
                near.iter().map(|s| s[Tag::Backward as usize] + s[Tag::Optimizer as usize]).sum()
            };
            open.sort_by(|&a, &b| f32::total_cmp(&learns(b), &learns(a)));
            open.truncate((MIN_LEARNING_SHARE * open.len() as f64) as usize);
            open.into_iter().for_each(|at| allowed[at] = learning);
        }
        allowed
    }
}

/// Half of the examples, each amid serving: its own forward passes, or another job's. Only the join
/// learns from these, since they hold nothing new for a tagger.
fn diluted<'a>(examples: &'a [&[Prepared]], seed: u64) -> impl Iterator<Item = Labelled> + 'a {
    let recorded = examples.iter().map(|all| &all[0].labelled);
    let guests = Vec::from_iter(recorded.filter(|guest| guest.work == Work::Inference));
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let dilute = move |all: &&[Prepared]| {
        let own = &all.get(..2)?.choose(&mut rng).filter(|_| rng.random())?.labelled;
        let forward = own.forward_only().filter(|_| rng.random());
        own.diluted(forward.as_ref().or(guests.choose(&mut rng).copied())?, &mut rng)
    };
    examples.iter().filter_map(dilute).filter(|own| own.kernels.len() >= MIN_KERNELS)
}

/// Each example is its variations, with the recorded one first.
fn fit_tagger(examples: &[&[Prepared]], seed: u64) -> Option<Tagger<TAGS>> {
    let of = |work: Work| {
        Vec::from_iter((0..examples.len()).filter(|&at| examples[at][0].labelled.work == work))
    };
    let kinds = Vec::from_iter(DRAWS.iter().flat_map(|&(work, draws)| vec![of(work); draws]));
    let steps = u16::try_from(STEPS_PER_EXAMPLE * examples.len()).unwrap_or(u16::MAX);
    kinds.iter().all(|kind| !kind.is_empty()).then_some(())?;
    let mut relabelled = BTreeMap::new();
    Some(Tagger::fit(steps, seed, |step, tagger, rng| {
        let example = kinds.choose(rng).and_then(|kind| kind.choose(rng)).map_or(0, |&at| at);
        let variation = VARIATIONS[rng.random_range(0..VARIATIONS.len())];
        let variation = if variation < examples[example].len() { variation } else { 0 };
        let prepared @ Prepared { labelled, features, sequence, .. } =
            &examples[example][variation];
        let round = step / steps.div_ceil(RELABELLINGS);
        let (of_round, allowed) =
            relabelled.entry((example, variation)).or_insert_with(|| (0, labelled.allowed.clone()));
        if *of_round < round {
            (*of_round, *allowed) = (round, prepared.relabelled(tagger));
        }
        let start = rng.random_range(0..=features.len() - sequence);
        let varied = features::varied(&features[start..start + sequence], rng).into_iter();
        let (allowed, inputs) = varied.map(|(at, own)| (allowed[start + at], own)).unzip();
        TaggedSequence { inputs, allowed }
    }))
}
