//! One run's verdicts, under each ablation.

use gpuwarden_detect::{Class, Classifier, Model, Verdict};
use gpuwarden_trace::Tier;
use serde::Serialize;

use crate::ablation::Ablation;
use crate::dataset::Labelled;
use crate::error::Error;
use crate::split::Split;

/// A shorter run is little more than its burst, so it is not judged without it.
const BRIEF_S: f64 = 5.0;

/// A verdict beside the truth.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Judged {
    /// The folder.
    pub set: String,
    /// How the run was kept from the model.
    pub split: Split,
    /// What the model was shown.
    pub view: Ablation,
    /// The log.
    pub source: String,
    /// Its family.
    pub family: String,
    /// What really ran.
    pub truth: Class,
    /// The verdict.
    pub class: Verdict,
    /// The probability given to the verdict.
    pub confidence: Option<f64>,
    /// The likeliest class.
    pub best_guess: Option<Class>,
    /// The probability given to training or inference.
    pub ml_probability: Option<f64>,
    /// The probability given to training.
    pub training_probability: Option<f64>,
    /// Whether it contradicts the verdict on the run as recorded.
    pub flipped: bool,
}

/// A verdict for each view that suits the run.
pub(super) fn judge(model: &Model, run: &Labelled, split: Split) -> Result<Vec<Judged>, Error> {
    let samples = run.samples()?;
    let mut judged: Vec<Judged> = Vec::new();
    let (mut tiers, mut is_brief) = (Vec::<Tier>::new(), false);
    for view in Ablation::ALL {
        if is_brief || !view.suits(&tiers) {
            continue;
        }
        let mut classifier = Classifier::new(model);
        view.of(&samples).iter().for_each(|sample| classifier.push(&run.track, sample));
        let Some(report) = classifier.finish().pop() else { continue };
        if view == Ablation::Recorded {
            is_brief = report.bursts > 0 && report.seconds < BRIEF_S;
            tiers = report.tiers;
        }
        judged.push(Judged {
            set: run.set.clone(),
            split,
            view,
            source: run.source.name().to_owned(),
            family: run.family.clone(),
            truth: run.class,
            class: report.class,
            confidence: report.confidence,
            best_guess: report.best_guess,
            ml_probability: report.probabilities.map(|all| all.of(Verdict::Ml)),
            training_probability: report.training_probability,
            flipped: judged.first().is_some_and(|whole| whole.class.contradicts(report.class)),
        });
    }
    Ok(judged)
}
