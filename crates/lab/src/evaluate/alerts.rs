//! How often short bursts of benign work, taken now and then, add up to a false alert.

use std::collections::BTreeMap;

use gpuwarden_detect::{BurstEvidence, Class, Classifier, Model, Sign, Verdict, bursts_in};
use gpuwarden_learn::Proportion;
use serde::Serialize;

use crate::ablation::Ablation;
use crate::dataset::Labelled;
use crate::error::Error;

/// A recorded burst is cut into looks of about this length.
const LOOK_S: f64 = 1.0;
/// The share of a card's time that the looks are taken to be.
const DUTY: f64 = 0.02;

/// False alerts on one folder's runs that neither train nor idle.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct AlertScore {
    /// The folder.
    pub set: String,
    /// The runs whose looks, together, were called training.
    pub runs: Proportion,
    /// The looks that showed a training step.
    pub looks: Proportion,
    /// The time in which so many looks would be taken at a duty of 2%.
    pub gpu_hours: f64,
    /// Flagged runs over that time.
    pub per_gpu_hour: f64,
    /// Its 95% interval, which treats runs as independent and their looks as not.
    pub per_gpu_hour_interval: Option<[f64; 2]>,
    /// The family whose looks most often showed a step, or else a hint of one.
    pub worst_family: Option<String>,
}

struct Watched<'a> {
    family: &'a str,
    signs: Vec<Sign>,
    seconds: f64,
    is_flagged: bool,
}

/// `runs` share their folder, and each comes with a model that never saw its family.
pub(super) fn score(runs: &[(&Labelled, &Model)]) -> Result<Option<AlertScore>, Error> {
    let benign = runs.iter().filter(|(run, _)| !matches!(run.class, Class::Training | Class::Idle));
    let mut watched =
        benign.map(|(run, model)| watch(run, model)).collect::<Result<Vec<_>, _>>()?;
    watched.retain(|run| !run.signs.is_empty());
    let gpu_hours = watched.iter().map(|run| run.seconds).sum::<f64>() / DUTY / 3600.0;
    let flagged: Proportion = watched.iter().map(|run| run.is_flagged).collect();
    let hourly = |pct: f64| pct / 100.0 * watched.len() as f64 / gpu_hours;
    Ok(runs.first().filter(|_| !watched.is_empty()).map(|(first, _)| AlertScore {
        set: first.set.clone(),
        runs: flagged,
        looks: watched.iter().flat_map(|run| &run.signs).map(shows_step).collect(),
        gpu_hours,
        per_gpu_hour: flagged.count as f64 / gpu_hours,
        per_gpu_hour_interval: flagged.interval_pct.map(|bounds| bounds.map(hourly)),
        worst_family: worst(&watched),
    }))
}

fn shows_step(sign: &Sign) -> bool {
    matches!(sign, Sign::Training | Sign::Glimpse)
}

fn watch<'a>(run: &'a Labelled, model: &Model) -> Result<Watched<'a>, Error> {
    let (samples, mut classifier) = (run.samples()?, Classifier::new(model));
    Ablation::Profiling.of(&samples).iter().for_each(|sample| classifier.push(&run.track, sample));
    let (mut signs, mut seconds) = (Vec::new(), 0.0);
    for burst in bursts_in(&samples) {
        let length_s = burst[burst.len() - 1].time_ns.abs_diff(burst[0].time_ns) as f64 / 1e9;
        let looks =
            burst.chunks(burst.len().div_ceil((length_s / LOOK_S).round().max(1.0) as usize));
        for finding in looks.filter_map(|look| BurstEvidence::of(look, model)) {
            signs.push(finding.sign);
            classifier.push_finding(&run.track, finding);
        }
        seconds += length_s;
    }
    let mut segments = classifier.finish().into_iter().flat_map(|report| report.segments);
    let is_flagged = segments.any(|segment| segment.class == Verdict::Is(Class::Training));
    Ok(Watched { family: &run.family, signs, seconds, is_flagged })
}

fn worst(watched: &[Watched]) -> Option<String> {
    let mut families = BTreeMap::<&str, Vec<Sign>>::new();
    watched.iter().for_each(|run| families.entry(run.family).or_default().extend(&run.signs));
    let per_mille = |signs: &[Sign], counts: fn(&Sign) -> bool| {
        1000 * signs.iter().filter(|sign| counts(sign)).count() / signs.len()
    };
    let rank = |signs: &[Sign]| {
        [per_mille(signs, shows_step), per_mille(signs, |&sign| sign == Sign::Leaning)]
    };
    let ranked = families.iter().map(|(family, signs)| (rank(signs), family));
    ranked.max().filter(|(rank, _)| *rank > [0, 0]).map(|(_, family)| (*family).to_owned())
}
