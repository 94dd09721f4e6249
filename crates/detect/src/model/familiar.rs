//! Recognises a site's own workloads by their readings alone.
//!
//! The forests must hold for work that they have never seen, so they seldom tell training from
//! inference. A site runs the same work again and again. This part keeps some windows of each of its
//! runs, and gives a new window the class of the nearest, if that is near enough.
//!
//! How near is set for each class, by two tests. Windows of held-out runs, whose workload is known
//! from other runs, must be named rightly. Windows of held-out families, which stand for unfamiliar
//! work, must seldom be given the class wrongly. A class that no distance suits is never named.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Observation;
use crate::class::{Class, FINE, LEARNED};
use crate::features::Group::{Bandwidth, Busy, Memory, Pipes, Power, Tensor};
use crate::features::{Feature, Features, Group};

/// A window is compared on the first of these sets of signals that it and the site's runs have.
const SIGNAL_SETS: &[&[Group]] = &[
    &[Busy, Bandwidth, Power, Memory, Tensor, Pipes],
    &[Busy, Power, Memory, Tensor],
    &[Busy, Bandwidth, Power, Memory],
    &[Busy, Bandwidth, Power],
    &[Busy, Power, Memory],
    &[Busy, Bandwidth, Memory],
    &[Busy, Memory],
];
/// Each window that is judged is held against all that are kept, so this bounds the time.
const MAX_KEPT: usize = 2000;
/// No feature differs by more than this many standard deviations, and one that only one side has
/// differs by this much.
const MAX_DIFFERENCE: f32 = 1.0;
const MIN_DEVIATION: f32 = 0.05;
/// The tests cannot show a kind of work that the site has never run. So whatever they allow, a window
/// is unfamiliar if its features differ by more than this on average.
const MAX_MEAN_DIFFERENCE: f32 = 0.25;
/// The nearest window of any other class must be this many times as far.
const MIN_MARGIN: f32 = 1.25;
/// Of the held-out runs' time that is given a class, this share must be of it.
const MIN_PRECISION: f64 = 0.95;
/// Of the time of held-out families of other classes, no more than this may be given it.
const MAX_MISTAKEN: f64 = 0.02;

/// A labelled run of a site's own.
#[derive(Clone, Copy, Debug)]
pub struct SiteRun<'a> {
    /// What ran.
    pub class: Class,
    /// Its workload.
    pub family: &'a str,
    /// The log that it is in. The GPUs of one job are held out together.
    pub log: &'a str,
    /// Its windows.
    pub observations: &'a [Observation],
}

/// How one class of a site's work fared, with each run held out in turn. The fields are JSON keys.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SiteClass {
    /// The class.
    pub class: Class,
    /// Its runs.
    pub runs: usize,
    /// The share of their time that was named.
    pub named: f64,
    /// The probability that work which is given this class is of it. Without one it is never given.
    pub confidence: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Familiar(Vec<Gallery>);

/// The site's windows, on one set of signals.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Gallery {
    needs: Vec<Group>,
    /// Each feature's place in a model's row, and its standard deviation.
    columns: Vec<(u8, f32)>,
    kept: Vec<Kept>,
    /// Each class, and the distance within which it is named.
    classes: Vec<(SiteClass, f32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Kept {
    class: Class,
    /// In standard deviations.
    values: Vec<f32>,
}

/// A labelled window, while the distances are being set.
struct Labelled<'a> {
    run: &'a SiteRun<'a>,
    /// Each log weighs 1.
    weight: f64,
    window: Kept,
}

#[derive(Clone, Copy)]
struct Match {
    class: Class,
    distance: f32,
}

impl Familiar {
    /// A class is named from this many runs that were recognised, which gives it the confidence that
    /// a verdict needs.
    pub(super) const MIN_RUNS: usize = 5;

    pub(super) fn fit(runs: &[SiteRun]) -> Self {
        let runs = Vec::from_iter(runs.iter().filter(|run| (run.class as usize) < LEARNED));
        Self(SIGNAL_SETS.iter().filter_map(|needs| Gallery::fit(&runs, needs)).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// On the set of signals that the most runs have.
    pub(super) fn classes(&self) -> Vec<SiteClass> {
        let runs = |set: &&Gallery| set.classes.iter().map(|own| own.0.runs).sum::<usize>();
        let set = self.0.iter().rev().max_by_key(runs);
        set.into_iter().flat_map(|set| &set.classes).map(|own| own.0).collect()
    }

    /// The class of a window and its probability, if it is familiar. `row` is the model's.
    pub(super) fn recognise(&self, features: &Features, row: &[f32]) -> Option<(Class, f64)> {
        let set = self.0.iter().find(|set| set.needs.iter().all(|&group| features.has(group)))?;
        set.classes.iter().any(|own| own.0.confidence.is_some()).then_some(())?;
        let found = nearest(set.kept.iter(), &standardised(&set.columns, row))?;
        let (own, radius) = set.classes.iter().find(|own| own.0.class == found.class)?;
        Some((own.class, own.confidence.filter(|_| found.distance <= *radius)?))
    }

    pub(super) fn is_valid(&self, columns: usize) -> bool {
        self.0.iter().all(|set| {
            set.columns.iter().all(|own| usize::from(own.0) < columns)
                && set.kept.iter().all(|own| (own.class as usize) < LEARNED)
                && set
                    .classes
                    .iter()
                    .flat_map(|own| own.0.confidence)
                    .all(|p| (0.0..=1.0).contains(&p))
        })
    }
}

impl Gallery {
    /// `None` unless most of the site's runs have these signals.
    fn fit(runs: &[&SiteRun], needs: &[Group]) -> Option<Self> {
        let rows = |run: &SiteRun| {
            let usable = run.observations.iter().filter(|own| needs.iter().all(|&g| own.0.has(g)));
            Vec::from_iter(usable.map(|own| own.0.scaled()))
        };
        let all = runs.len();
        let runs = Vec::from_iter(
            runs.iter().map(|&run| (run, rows(run))).filter(|own| !own.1.is_empty()),
        );
        (2 * runs.len() > all).then_some(())?;
        let is_used = |own: &&Feature| {
            !own.groups().is_empty() && own.groups().iter().all(|group| needs.contains(group))
        };
        let columns = Vec::from_iter(Feature::ALL.iter().filter(is_used).filter_map(|&feature| {
            let values = runs.iter().flat_map(|own| &own.1).map(|row| row[feature as usize]);
            Some((feature as u8, deviation(values)?))
        }));
        let each = (MAX_KEPT / runs.len()).max(1);
        let mut windows = Vec::new();
        for (run, rows) in &runs {
            let window =
                |row: &[f32]| Kept { class: run.class, values: standardised(&columns, row) };
            let chosen = rows.iter().step_by(rows.len().div_ceil(each));
            windows.extend(chosen.map(|row| Labelled { run, weight: 0.0, window: window(row) }));
        }
        let mut counts = BTreeMap::<_, f64>::new();
        windows.iter().for_each(|own| *counts.entry(own.run.log).or_default() += 1.0);
        windows.iter_mut().for_each(|own| own.weight = counts[own.run.log].recip());

        let held_out = |is_apart: fn(&SiteRun, &SiteRun) -> bool| -> Vec<_> {
            let judge = |own: &Labelled| {
                let others = windows.iter().filter(|other| is_apart(own.run, other.run));
                nearest(others.map(|other| &other.window), &own.window.values)
            };
            windows.par_iter().map(judge).collect()
        };
        let by_run = held_out(|a, b| a.log != b.log);
        let by_family = held_out(|a, b| a.log != b.log && a.family != b.family);
        let classes = BTreeSet::from_iter(runs.iter().map(|own| own.0.class));
        let classes =
            classes.into_iter().map(|class| calibrate(class, &windows, &by_run, &by_family));
        let classes = classes.collect();
        let kept = windows.into_iter().map(|own| own.window).collect();
        Some(Self { needs: needs.to_vec(), columns, kept, classes })
    }
}

/// The greatest distance at which a class passes both tests. The slices have each window's match.
fn calibrate(
    class: Class,
    windows: &[Labelled],
    by_run: &[Option<Match>],
    by_family: &[Option<Match>],
) -> (SiteClass, f32) {
    let given = |matches: &[Option<Match>]| {
        let all = windows.iter().zip(matches);
        let own = all
            .filter_map(|(own, found)| Some((found.filter(|f| f.class == class)?.distance, own)));
        let mut own = Vec::from_iter(own);
        own.sort_by(|a, b| a.0.total_cmp(&b.0));
        own
    };
    let time = |is_own: bool| -> f64 {
        windows.iter().filter(|own| (own.run.class == class) == is_own).map(|own| own.weight).sum()
    };
    let (own_time, other_time) = (time(true), time(false));
    let mut mistaken = 0.0;
    let too_far = given(by_family).into_iter().find(|(_, own)| {
        mistaken += if own.run.class == class { 0.0 } else { own.weight };
        mistaken > MAX_MISTAKEN * other_time
    });
    let runs = BTreeSet::from_iter(
        windows.iter().filter(|own| own.run.class == class).map(|own| own.run.log),
    );
    let mut best = (SiteClass { class, runs: runs.len(), named: 0.0, confidence: None }, 0.0);
    let (mut right, mut all, mut recognised) = (0.0, 0.0, BTreeSet::new());
    // With one class, nothing shows that another would be told from it.
    let within = |own: &(f32, _)| other_time > 0.0 && too_far.is_none_or(|far| own.0 < far.0);
    for (distance, own) in given(by_run).into_iter().take_while(within) {
        all += own.weight;
        if own.run.class == class {
            right += own.weight;
            recognised.insert(own.run.log);
            // Jeffreys' estimate, from as many cases as there are runs.
            let cases = recognised.len() as f64;
            let confidence = (cases * right / all + 0.5) / (cases + 1.0);
            if right >= MIN_PRECISION * all
                && recognised.len() >= Familiar::MIN_RUNS
                && confidence >= FINE
            {
                let named = (right / own_time).min(1.0);
                best = (SiteClass { named, confidence: Some(confidence), ..best.0 }, distance);
            }
        }
    }
    best
}

/// The nearest window's class, unless one of another class is nearly as close.
fn nearest<'a>(kept: impl Iterator<Item = &'a Kept>, values: &[f32]) -> Option<Match> {
    let mut least = [f32::INFINITY; LEARNED];
    for own in kept {
        // A missing value is NaN, which `min` passes over.
        let apart = |(a, b): (&f32, &f32)| match a.is_nan() && b.is_nan() {
            true => 0.0,
            false => (a - b).abs().min(MAX_DIFFERENCE),
        };
        let distance: f32 = own.values.iter().zip(values).map(apart).sum();
        least[own.class as usize] = least[own.class as usize].min(distance);
    }
    let (at, &distance) = least.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1))?;
    let rivals = least.iter().filter(|&&own| own <= MIN_MARGIN * distance).count();
    (rivals == 1 && distance <= MAX_MEAN_DIFFERENCE * values.len() as f32)
        .then_some(Match { class: Class::ALL[at], distance })
}

fn standardised(columns: &[(u8, f32)], row: &[f32]) -> Vec<f32> {
    columns.iter().map(|&(column, deviation)| row[usize::from(column)] / deviation).collect()
}

/// The standard deviation of the values that are known. Where the site's are all the same, any other
/// is far from them.
fn deviation(values: impl Iterator<Item = f32>) -> Option<f32> {
    let values = Vec::from_iter(values.filter(|value| !value.is_nan()).map(f64::from));
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let variance =
        values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64;
    (!values.is_empty()).then(|| (variance.sqrt() as f32).max(MIN_DEVIATION))
}
