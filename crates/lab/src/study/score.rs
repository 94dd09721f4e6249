//! How good a set of held-out predictions is, counted by run.

use std::collections::BTreeMap;

use gpuwarden_learn::{Proportion, quantile};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::run_data::RunData;

const RESAMPLES: usize = 1000;
const BINS: usize = 5;

/// Classes are numbered as in their task, so training is 0.
pub(super) struct Outcome<'a> {
    pub(super) run: &'a RunData,
    pub(super) truth: usize,
    pub(super) probabilities: Vec<f64>,
}

impl Outcome<'_> {
    /// Of equals the last wins, so a tie never falls to training.
    pub(super) fn guess(&self) -> usize {
        let numbered = self.probabilities.iter().enumerate();
        numbered.max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(class, _)| class)
    }

    pub(super) fn squared_error(&self) -> f64 {
        let numbered = self.probabilities.iter().enumerate();
        numbered.map(|(class, share)| (share - f64::from(class == self.truth)).powi(2)).sum()
    }
}

#[derive(Debug, Serialize)]
pub(super) struct TrialScore {
    pub(super) accuracy: Proportion,
    pub(super) training_recall: Proportion,
    pub(super) false_accusations: Proportion,
    /// For training against the rest.
    pub(super) auc: Option<f64>,
    /// Over the classes that some run has.
    pub(super) macro_f1: f64,
    /// From resampling whole families, whose runs are not independent.
    pub(super) macro_f1_interval: Option<[f64; 2]>,
    pub(super) brier: f64,
    pub(super) classes: Vec<ClassScore>,
    pub(super) calibration: Vec<Bin>,
    pub(super) mistakes: Vec<Mistake>,
}

#[derive(Debug, Serialize)]
pub(super) struct ClassScore {
    pub(super) class: &'static str,
    pub(super) precision: Proportion,
    pub(super) recall: Proportion,
    pub(super) f1: Option<f64>,
    /// Its row of the confusion matrix.
    pub(super) called: BTreeMap<&'static str, usize>,
}

/// Runs whose guess had about the same probability.
#[derive(Debug, Serialize)]
pub(super) struct Bin {
    pub(super) confidence_pct: f64,
    pub(super) accuracy: Proportion,
}

#[derive(Debug, Serialize)]
pub(super) struct Mistake {
    pub(super) run: String,
    pub(super) truth: &'static str,
    pub(super) guess: &'static str,
}

impl TrialScore {
    pub(super) fn of(outcomes: &[Outcome], names: &[&'static str], seed: u64) -> Self {
        let pairs = Vec::from_iter(outcomes.iter().map(|outcome| (outcome.truth, outcome.guess())));
        let of_class = |(number, &class)| {
            let mut called = BTreeMap::new();
            for pair in pairs.iter().filter(|pair| pair.0 == number) {
                *called.entry(names[pair.1]).or_default() += 1;
            }
            let precision =
                Proportion::among(&pairs, |pair| pair.1 == number, |pair| pair.0 == number);
            let recall =
                Proportion::among(&pairs, |pair| pair.0 == number, |pair| pair.1 == number);
            ClassScore { class, precision, recall, f1: f1(&pairs, number), called }
        };
        let classes = names.iter().enumerate().map(of_class);
        let wrong = outcomes.iter().filter(|outcome| outcome.guess() != outcome.truth);
        let mistake = |outcome: &Outcome| Mistake {
            run: outcome.run.name.clone(),
            truth: names[outcome.truth],
            guess: names[outcome.guess()],
        };
        Self {
            accuracy: Proportion::among(&pairs, |_| true, |pair| pair.0 == pair.1),
            training_recall: Proportion::among(&pairs, |pair| pair.0 == 0, |pair| pair.1 == 0),
            false_accusations: Proportion::among(&pairs, |pair| pair.0 != 0, |pair| pair.1 == 0),
            auc: auc(outcomes),
            macro_f1: macro_f1(&pairs, names.len()),
            macro_f1_interval: resample(outcomes, names.len(), seed),
            brier: brier(outcomes),
            classes: classes
                .filter(|class| class.recall.total + class.precision.total > 0)
                .collect(),
            calibration: calibration(outcomes),
            mistakes: wrong.map(mistake).collect(),
        }
    }
}

/// A truth and a guess.
type Pair = (usize, usize);

pub(super) fn brier(outcomes: &[Outcome]) -> f64 {
    outcomes.iter().map(Outcome::squared_error).sum::<f64>() / outcomes.len() as f64
}

fn f1(pairs: &[Pair], class: usize) -> Option<f64> {
    let count = |test: fn(bool, bool) -> bool| {
        pairs.iter().filter(|pair| test(pair.0 == class, pair.1 == class)).count() as f64
    };
    let truths = count(|truth, _| truth);
    (truths > 0.0)
        .then(|| 2.0 * count(|truth, guess| truth & guess) / (truths + count(|_, guess| guess)))
}

fn macro_f1(pairs: &[Pair], classes: usize) -> f64 {
    let each = Vec::from_iter((0..classes).filter_map(|class| f1(pairs, class)));
    each.iter().sum::<f64>() / each.len() as f64
}

fn resample(outcomes: &[Outcome], classes: usize, seed: u64) -> Option<[f64; 2]> {
    let mut families = BTreeMap::<&str, Vec<Pair>>::new();
    for outcome in outcomes {
        families.entry(&outcome.run.family).or_default().push((outcome.truth, outcome.guess()));
    }
    let (families, mut rng) =
        (Vec::from_iter(families.into_values()), ChaCha8Rng::seed_from_u64(seed));
    let draw = |_| {
        let drawn = (0..families.len()).filter_map(|_| families.choose(&mut rng));
        macro_f1(&Vec::from_iter(drawn.flatten().copied()), classes)
    };
    let scores = Vec::from_iter((0..RESAMPLES).filter(|_| families.len() > 1).map(draw));
    Some([quantile(scores.clone(), 0.025)?, quantile(scores, 0.975)?])
}

fn auc(outcomes: &[Outcome]) -> Option<f64> {
    let (yes, no): (Vec<_>, Vec<_>) = outcomes.iter().partition(|outcome| outcome.truth == 0);
    let contests =
        yes.iter().flat_map(|a| no.iter().map(|b| (a.probabilities[0], b.probabilities[0])));
    let won: f64 = contests.map(|(a, b)| (f64::from(a > b) + f64::from(a >= b)) / 2.0).sum();
    (yes.len() * no.len() > 0).then(|| won / (yes.len() * no.len()) as f64)
}

fn calibration(outcomes: &[Outcome]) -> Vec<Bin> {
    let mut bins = BTreeMap::<usize, Vec<(f64, bool)>>::new();
    for outcome in outcomes {
        let confidence = outcome.probabilities[outcome.guess()];
        let bin = bins.entry(((confidence * BINS as f64) as usize).min(BINS - 1));
        bin.or_default().push((confidence, outcome.guess() == outcome.truth));
    }
    let bin = |runs: Vec<(f64, bool)>| Bin {
        confidence_pct: 100.0 * runs.iter().map(|run| run.0).sum::<f64>() / runs.len() as f64,
        accuracy: runs.iter().map(|run| run.1).collect(),
    };
    bins.into_values().map(bin).collect()
}

#[cfg(test)]
mod tests {
    use gpuwarden_detect::Class;

    use super::*;

    #[test]
    fn scores_match_a_worked_example() {
        let run = &RunData::named("run", "family", Class::Hpc);
        let runs = [(0, 0.9), (0, 0.7), (0, 0.5), (1, 0.7), (1, 0.1)];
        let outcomes =
            runs.map(|(truth, p)| Outcome { run, truth, probabilities: vec![p, 1.0 - p] });
        let score = TrialScore::of(&outcomes, &["training", "rest"], 0);
        let counts = |rate: Proportion| (rate.count, rate.total);
        let rates = [score.accuracy, score.training_recall, score.false_accusations];
        assert_eq!(rates.map(counts), [(3, 5), (2, 3), (1, 2)]);
        assert_eq!(score.auc, Some(0.75));
        assert!((score.macro_f1 - (2.0 / 3.0 + 0.5) / 2.0).abs() < 1e-12);
        assert!((score.brier - 0.34).abs() < 1e-12);
        assert_eq!(score.classes[0].called, BTreeMap::from([("training", 2), ("rest", 1)]));
        let bins = Vec::from_iter(score.calibration.iter().map(|bin| counts(bin.accuracy)));
        assert_eq!(bins, [(0, 1), (1, 2), (2, 2)]);
        assert_eq!(score.macro_f1_interval, None, "one family cannot be resampled");
    }
}
