//! Holds each application out, and replays its plans against what was measured.
//!
//! A `trial` says what is tested, and `score` adds up the replays. `switching` counts the cost of changing
//! clocks, `relearning` replays the search for them, and `limits` the search for a power limit.

mod limits;
mod relearning;
mod score;
mod switching;
mod trial;

use std::collections::{BTreeMap, BTreeSet};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Serialize;

pub use self::limits::{LimitSearch, LimitTrace, evaluate_limits};
pub use self::relearning::Relearning;
use self::score::{Held, counted};
pub use self::score::{HeldOut, Replay, Score};
pub use self::switching::Switching;
pub use self::trial::Trial;
use self::trial::Twins;
use crate::error::{Error, Result};
use crate::model::{Design, Model, Pool};
use crate::sequence::{Curve, Entry, Sequence};
use crate::sweep::Sweep;

/// What each fold's model may learn from.
#[derive(Clone, Debug, Default)]
pub struct Split {
    /// Other cards.
    pub pool: Pool,
    /// Only this many of the card's own applications, as on a new card. They are dealt into groups
    /// of that size, and each group's model plans for all the rest. By default, all but one.
    pub known_applications: Option<usize>,
}

/// How well a design predicts and plans.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// What was put to the test.
    #[serde(flatten)]
    pub trial: Trial,
    /// Over all the sweeps' rows and applications, before switching costs.
    #[serde(flatten)]
    pub pooled: Score,
    /// The same for each sweep, by its name.
    pub data_sets: BTreeMap<String, Score>,
    /// Each application by itself, which shows where the errors lie.
    pub held_out: Vec<HeldOut>,
    /// Composed sequences, at each switch latency.
    pub switching: Vec<Switching>,
    /// The search for clocks, on each kernel as if it were new.
    pub relearning: Relearning,
}

/// Judges a design on named sweeps. Each sweep is one card, and gets models of its own.
pub fn evaluate(sweeps: &BTreeMap<String, Sweep>, trial: &Trial) -> Result<Evaluation> {
    evaluate_split(sweeps, &Split::default(), trial)
}

/// The same, with other cards to learn from, or with less of each card's own sweep.
pub fn evaluate_split(
    sweeps: &BTreeMap<String, Sweep>,
    split: &Split,
    trial: &Trial,
) -> Result<Evaluation> {
    if sweeps.is_empty() {
        return Err(Error::Request("there is no sweep to evaluate".to_owned()));
    }
    let (mut all, mut sequences, mut data_sets) = (Vec::new(), Vec::new(), BTreeMap::new());
    let (mut cards, mut held_out) = (Vec::new(), Vec::new());
    for (name, sweep) in sweeps {
        let draws = predict_held_out(sweep, split, trial.design)
            .map_err(|error| Error::Request(format!("{name}: {error}")))?;
        let mut held = Vec::new();
        for twins in &draws {
            held.extend(judge(twins, trial)?);
        }
        data_sets.insert(name.clone(), Score::new(&Vec::from_iter(&held), trial.slowdown_pct));
        held_out.extend(held.iter().map(|held| held.report(name)));
        all.extend(held);
        sequences.extend(switching::compose(&draws[0], trial.design.seed));
        cards.push(Sequence::of(sweep, None)?);
    }
    let pooled = Score::new(&Vec::from_iter(&all), trial.slowdown_pct);
    let switching = switching::compare(&sequences, trial)?;
    let relearning = relearning::replay(&cards, trial)?;
    Ok(Evaluation { trial: *trial, pooled, data_sets, held_out, switching, relearning })
}

/// At least one set of predictions, in each of which no kernel appears twice.
fn predict_held_out(sweep: &Sweep, split: &Split, design: Design) -> Result<Vec<Twins>> {
    let mut applications = Vec::from_iter(sweep.applications());
    let known = split.known_applications.unwrap_or(1).max(1);
    if applications.len() <= known {
        let least = known.saturating_add(1);
        return Err(Error::Request(format!("holding an application out takes at least {least}")));
    }
    let predict = |is_known: &dyn Fn(&str) -> bool| {
        let (own, held): (Vec<_>, Vec<_>) =
            sweep.kernels.iter().enumerate().partition(|(_, k)| is_known(&k.application));
        let own = Vec::from_iter(own.into_iter().map(|(_, kernel)| kernel));
        let model = Model::fit_on(sweep, &own, &split.pool, design)?;
        Ok(Vec::from_iter(held.into_iter().map(|(at, kernel)| {
            let mut known =
                BTreeMap::from_iter(model.settings().into_iter().zip(model.predict(sweep, kernel)));
            // A plan can be replayed only where the kernel was measured.
            known.retain(|setting, _| kernel.points.contains_key(setting));
            (at, Curve::new(kernel, sweep.settings.iter().map(|s| known.get(s).copied())))
        })))
    };
    let draws: Vec<Vec<(usize, Curve)>> = if split.known_applications.is_some() {
        applications.shuffle(&mut ChaCha8Rng::seed_from_u64(design.seed));
        let groups = applications.par_chunks_exact(known);
        groups.map(|group| predict(&|name| group.contains(&name))).collect::<Result<_>>()?
    } else {
        let folds = applications.par_iter().map(|held| predict(&|name| name != *held));
        vec![folds.collect::<Result<Vec<_>>>()?.concat()]
    };
    let measured = Sequence::of(sweep, None)?;
    let twins = |draw: Vec<(usize, Curve)>| {
        let draw = BTreeMap::from_iter(draw);
        let entries = Vec::from_iter(draw.keys().map(|&curve| Entry { curve, launches: 1 }));
        let (measured, curves) = (measured.pick(&entries), draw.into_values().collect());
        Twins { predicted: Sequence { curves, predicted: true, ..measured.clone() }, measured }
    };
    Ok(draws.into_iter().map(twins).collect())
}

fn judge(all: &Twins, trial: &Trial) -> Result<Vec<Held>> {
    let Sequence { curves, entries, settings, .. } = &all.measured;
    let names = BTreeSet::from_iter(curves.iter().map(|curve| &curve.application));
    let applications = Vec::from_iter(names.into_iter().map(|application| {
        let own = |entry: &&Entry| curves[entry.curve].application == *application;
        all.with(&Vec::from_iter(entries.iter().filter(own).copied()))
    }));
    let top = settings.len() - 1;
    let singles = Vec::from_iter(applications.iter().map(|Twins { measured, .. }| {
        Vec::from_iter((0..=top).map(|at| measured.replay(&vec![at; measured.entries.len()], 0.0)))
    }));
    let request = trial.request(0.0);
    let hold = |(held, Twins { measured, predicted }): (usize, &Twins)| {
        let served = |at: usize| -> f64 {
            let others = singles.iter().enumerate().filter(|&(other, _)| other != held);
            others.map(|(_, outcomes)| counted(&outcomes[at], trial.slowdown_pct)).sum()
        };
        let usable = (0..=top).filter(|&at| singles[held][at].time_ms.is_finite());
        let single = usable.max_by(|&a, &b| served(a).total_cmp(&served(b))).unwrap_or(top);
        let curves = measured.curves.iter().zip(&predicted.curves);
        let rows =
            curves.flat_map(|(real, guess)| real.estimates[..top].iter().zip(&guess.estimates));
        let errors_pct = rows.filter_map(|(&real, &guess)| {
            let (real, guess) = (real?.likely, guess?.likely);
            let ratios = [guess.time_ms / real.time_ms, guess.power_w / real.power_w];
            Some(ratios.map(|ratio| 100.0 * (ratio - 1.0).abs()))
        });
        Ok(Held {
            application: measured.curves[0].application.clone(),
            errors_pct: errors_pct.collect(),
            model: measured.replay(&predicted.choose(&request)?.0, 0.0),
            default: singles[held][top],
            single: singles[held][single],
            oracle: measured.replay(&measured.choose(&request)?.0, 0.0),
        })
    };
    applications.iter().enumerate().map(hold).collect()
}
