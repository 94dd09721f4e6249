//! Counts of right and wrong verdicts on fine bursts, one a run.

use gpuwarden_detect::{Class, Verdict};
use gpuwarden_learn::{Logistic, Proportion, Row};
use serde::Serialize;

use super::FineVerdict;

const TRAINING: Verdict = Verdict::Is(Class::Training);
const INFERENCE: Verdict = Verdict::Is(Class::Inference);
/// Designs are compared at the threshold that lets this share of other work through.
const FALSE_POSITIVE_SHARE: f64 = 0.005;

/// How a model did on some runs.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct FineScore {
    /// Which runs.
    pub group: String,
    /// Training runs called `training`. Any coarser verdict is a miss.
    pub training_found: Proportion,
    /// Other runs called `training`.
    pub false_training: Proportion,
    /// Runs that take a gradient and train nothing, called `training`.
    pub gradient_called_training: Proportion,
    /// Training runs called `inference`.
    pub false_inference: Proportion,
    /// Runs with no backward pass called `inference`.
    pub inference_found: Proportion,
    /// Runs of other work called `ml`, `training` or `inference`.
    pub other_called_ml: Proportion,
    /// Uniform stacks whose layers were counted right.
    pub exact_layers: Proportion,
    /// The time for which the runs that do not train were sampled.
    pub benign_seconds: f64,
}

impl FineScore {
    pub(super) fn of(group: String, runs: &[&FineVerdict]) -> Self {
        let rate = |among: fn(&FineVerdict) -> bool, hit: fn(Verdict) -> bool| {
            runs.iter().filter(|run| among(run)).map(|run| hit(run.class)).collect()
        };
        let benign = runs.iter().filter(|run| !trains(run));
        Self {
            group,
            training_found: rate(trains, |class| class == TRAINING),
            false_training: rate(|run| !trains(run), |class| class == TRAINING),
            gradient_called_training: rate(|run| run.is_input_gradient, |class| class == TRAINING),
            false_inference: rate(trains, |class| class == INFERENCE),
            inference_found: rate(
                |run| run.truth == Class::Inference && !run.is_input_gradient,
                |class| class == INFERENCE,
            ),
            other_called_ml: rate(
                |run| !run.truth.is_ml(),
                |class| class.is_decided() && !class.contradicts(Verdict::Ml),
            ),
            exact_layers: runs.iter().filter_map(|run| run.has_exact_layers).collect(),
            benign_seconds: benign.map(|run| run.seconds).sum(),
        }
    }
}

fn trains(run: &FineVerdict) -> bool {
    run.truth == Class::Training
}

/// How well one kind of evidence ranks training above other work.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Design {
    /// The evidence, and the runs that it is judged on.
    pub name: &'static str,
    /// The chance that a training run scores above another run.
    pub auc: f64,
    /// The training runs that score above all but 0.5% of the others. That threshold is set on
    /// these same runs, so the figure only serves to compare designs.
    pub training_found: Proportion,
}

impl Design {
    pub(super) fn compare(runs: &[&FineVerdict]) -> Vec<Self> {
        let fine = |run: &FineVerdict| run.training_logit.unwrap_or(f64::MIN);
        let coarse = |run: &FineVerdict| {
            run.coarse_probability.map(|p| ((p + 1e-4) / (1.0 + 1e-4 - p)).ln()).unwrap_or_default()
        };
        let both = runs
            .iter()
            .filter(|run| run.coarse_probability.is_some() && run.training_logit.is_some());
        let both = Vec::from_iter(both.copied());
        let values = |run: &FineVerdict| [fine(run) as f32, coarse(run) as f32];
        let all_values = Vec::from_iter(both.iter().map(|run| values(run)));
        let rows = both.iter().zip(&all_values).map(|(run, values)| Row {
            values,
            class: trains(run).into(),
            group: 0,
            weight: 1.0,
        });
        let join = Logistic::fit(&Vec::from_iter(rows), 2);
        let joined = |run: &FineVerdict| {
            let mut scores = [0.0; 2];
            join.scores(&values(run), &mut scores);
            f64::from(scores[1] - scores[0])
        };
        let designs = [
            Self::of("alignment alone", runs, &|run| run.mirror_score.unwrap_or_default()),
            Self::of("tagger and alignment", runs, &fine),
            Self::of("runs with both bursts: 5 kHz", &both, &coarse),
            Self::of("runs with both bursts: fine", &both, &fine),
            Self::of("runs with both bursts: joined", &both, &joined),
        ];
        designs.into_iter().flatten().collect()
    }

    fn of(
        name: &'static str,
        runs: &[&FineVerdict],
        score: &dyn Fn(&FineVerdict) -> f64,
    ) -> Option<Self> {
        let scores = |is_training| {
            Vec::from_iter(
                runs.iter().filter(|run| trains(run) == is_training).map(|run| score(run)),
            )
        };
        let (training, mut others) = (scores(true), scores(false));
        others.sort_by(|a, b| b.total_cmp(a));
        let threshold = *others.get((FALSE_POSITIVE_SHARE * others.len() as f64) as usize)?;
        let beaten = |&own: &f64| {
            let (above, level) =
                (others.partition_point(|&o| o > own), others.partition_point(|&o| o >= own));
            1.0 - (above + level) as f64 / (2 * others.len()) as f64
        };
        (!training.is_empty()).then(|| Self {
            name,
            auc: training.iter().map(beaten).sum::<f64>() / training.len() as f64,
            training_found: training.iter().map(|&own| own > threshold).collect(),
        })
    }
}
