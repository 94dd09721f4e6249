//! Sorts a program's seconds into phases, and makes a sweep and a sequence of them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::reading::{Reading, UNITS};
use crate::error::{Error, Result};
use crate::sweep::{Point, Setting};
use crate::write::{self, Run};

/// A second by itself is usually a mixture of two phases.
const MIN_VISIT_S: u32 = 2;
/// A step that differs from the counters' estimate by more than this share is of some other loop.
const MAX_STEP_MISMATCH: f64 = 0.2;

/// What has been seen of a program so far.
#[derive(Debug)]
pub struct PhaseProfiler {
    top: Setting,
    phases: Vec<Phase>,
    visits: Vec<Visit>,
}

#[derive(Debug, Default)]
struct Phase {
    overall: Reading,
    by_setting: BTreeMap<Setting, Reading>,
    steps_ms: BTreeMap<Setting, f64>,
}

/// An unbroken time in one phase, or at rest.
#[derive(Debug)]
struct Visit {
    phase: Option<usize>,
    all: Reading,
}

/// A program's phases, and one pass of their recurring order.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Measurement {
    /// A sweep's rows, with each phase as a kernel.
    pub phases: Vec<Measured>,
    /// Each phase of a pass, and how often it runs in a row.
    pub sequence: Vec<(String, u32)>,
    /// The time in which the card rested.
    pub resting_s: u32,
}

/// One phase at one setting.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// The phase's name.
    pub kernel: String,
    /// The clocks.
    #[serde(flatten)]
    pub setting: Setting,
    /// How long it was watched there.
    pub watched_s: u32,
    /// Whether its time and energy are those of one step of a loop, and not of a whole visit.
    pub is_step: bool,
    /// Its length.
    pub time_ms: f64,
    /// Its mean power.
    pub power_w: f64,
    /// Their product.
    pub energy_j: f64,
    /// Each unit's work, as a percentage of its peak at the highest clocks.
    pub counters: BTreeMap<&'static str, f64>,
}

impl PhaseProfiler {
    /// `top` is the card's highest clocks.
    pub fn new(top: Setting) -> Self {
        Self { top, phases: Vec::new(), visits: Vec::new() }
    }

    /// Takes in the next second. `setting` is `None` if the clocks changed within it.
    pub fn push(&mut self, reading: &Reading, setting: Option<Setting>) {
        let phase = (!reading.is_resting()).then(|| {
            let known = reading.work.among(self.phases.iter().map(|phase| &phase.overall.work));
            let at = known.unwrap_or(self.phases.len());
            self.phases.resize_with(self.phases.len().max(at + 1), Phase::default);
            self.phases[at].overall.add(reading);
            at
        });
        let goes_on = self.visits.last().is_some_and(|visit| visit.phase == phase);
        if !goes_on {
            self.visits.push(Visit { phase, all: Reading::default() });
        }
        self.visits.iter_mut().next_back().into_iter().for_each(|visit| visit.all.add(reading));
        // A visit's first second holds some of what came before it.
        if let Some((phase, setting)) = phase.zip(setting).filter(|_| goes_on) {
            self.phases[phase].by_setting.entry(setting).or_default().add(reading);
        }
    }

    /// The phase that runs now, and for how many seconds it has.
    pub fn present(&self) -> Option<(usize, u32)> {
        self.visits.last().and_then(|visit| Some((visit.phase?, visit.all.seconds)))
    }

    /// Says that a phase is a loop, with steps of this length at the highest clocks.
    pub fn set_step(&mut self, phase: usize, step_ms: f64) {
        self.set_step_at(phase, self.top, step_ms);
    }

    /// The same at any setting. Where no step is timed, the counters' work gives the speed.
    pub fn set_step_at(&mut self, phase: usize, setting: Setting, step_ms: f64) {
        if let Some(phase) = self.phases.get_mut(phase) {
            phase.steps_ms.insert(setting, step_ms);
        }
    }

    /// Only phases that were seen at the highest clocks are listed.
    pub fn finish(&self) -> Result<Measurement> {
        let at_top = |phase: usize| self.phases[phase].by_setting.get(&self.top);
        // Each visit's phase, and how long it would have lasted at the highest clocks.
        let mut visits: Vec<(usize, f64)> = Vec::new();
        for visit in self.visits.iter().filter(|visit| visit.all.seconds >= MIN_VISIT_S) {
            let Some((phase, top)) = visit.phase.and_then(|phase| Some((phase, at_top(phase)?)))
            else {
                continue;
            };
            let time_ms =
                1e3 * f64::from(visit.all.seconds) * visit.all.work.speed() / top.work.speed();
            match visits.last_mut().filter(|last| last.0 == phase) {
                Some(last) => last.1 += time_ms,
                None => visits.push((phase, time_ms)),
            }
        }
        let order = Vec::from_iter(visits.iter().map(|visit| visit.0));
        let (mut numbers, mut phases, mut sequence) = (BTreeMap::new(), Vec::new(), Vec::new());
        for &phase in &order[one_pass(&order)] {
            let mut lengths =
                Vec::from_iter(visits.iter().filter(|visit| visit.0 == phase).map(|visit| visit.1));
            lengths.sort_by(f64::total_cmp);
            let (visit_ms, own) = (lengths[lengths.len() / 2], &self.phases[phase]);
            let step_ms = own.steps_ms.get(&self.top).copied();
            let (time_ms, next) = (step_ms.unwrap_or(visit_ms), numbers.len() + 1);
            let kernel = format!("phase-{}", numbers.entry(phase).or_insert(next));
            if numbers.len() == next {
                let top_speed = at_top(phase).map_or(f64::NAN, |top| top.work.speed());
                phases.extend(own.rows(&kernel, time_ms * top_speed, step_ms.is_some()));
            }
            sequence.push((kernel, ((visit_ms / time_ms).round() as u32).max(1)));
        }
        if phases.is_empty() {
            return Err(Error::Request(format!(
                "the GPU did not work steadily for {MIN_VISIT_S} s at its highest clocks. Run the program for longer."
            )));
        }
        let resting = self.visits.iter().filter(|visit| visit.phase.is_none());
        Ok(Measurement {
            phases,
            sequence,
            resting_s: resting.map(|visit| visit.all.seconds).sum(),
        })
    }
}

impl Phase {
    /// `work` is its time in milliseconds, times its speed.
    fn rows(&self, kernel: &str, work: f64, is_step: bool) -> impl Iterator<Item = Measured> {
        self.by_setting.iter().rev().map(move |(&setting, mean)| {
            let (estimate_ms, units) = (work / mean.work.speed(), UNITS.iter().zip(mean.work.0));
            let agrees = |ms: &f64| is_step && (ms / estimate_ms - 1.0).abs() <= MAX_STEP_MISMATCH;
            let time_ms =
                self.steps_ms.get(&setting).copied().filter(agrees).unwrap_or(estimate_ms);
            Measured {
                kernel: kernel.to_owned(),
                setting,
                watched_s: mean.seconds,
                is_step,
                time_ms,
                power_w: mean.power_w,
                energy_j: time_ms * mean.power_w / 1e3,
                counters: units.filter_map(|(unit, pct)| Some((unit.name(), pct?))).collect(),
            }
        })
    }
}

/// One turn of what recurs through most of `order`, which leaves out a program's start and end.
/// If nothing does, it is all of it.
fn one_pass(order: &[usize]) -> std::ops::Range<usize> {
    let turn = |period: usize| {
        let repeats =
            Vec::from_iter(order.iter().zip(&order[period..]).map(|(a, b)| a == b).enumerate());
        let run = repeats
            .chunk_by(|a, b| a.1 == b.1)
            .filter(|run| run[0].1)
            .max_by_key(|run| run.len())?;
        (run.len() >= period && 2 * (run.len() + period) > order.len())
            .then(|| run[0].0..run[0].0 + period)
    };
    (2..=order.len() / 2).find_map(turn).unwrap_or(0..order.len())
}

impl Measurement {
    /// The phases as a sweep, for `Sweep::parse`.
    pub fn sweep_csv(&self, application: &str) -> Result<Vec<u8>> {
        let runs = self.phases.iter().map(|row| Run {
            kernel: &row.kernel,
            setting: row.setting,
            point: Point { time_ms: row.time_ms, power_w: row.power_w },
            counters: &row.counters,
        });
        write::sweep(application, &UNITS.map(|unit| unit.name()), &Vec::from_iter(runs))
    }

    /// One pass, for `Sequence::ordered`.
    pub fn sequence_csv(&self) -> Result<Vec<u8>> {
        write::sequence(&self.sequence)
    }

    /// The mean power of the work that was watched at a setting.
    pub fn power_w(&self, setting: Setting) -> Option<f64> {
        let rows = || self.phases.iter().filter(|row| row.setting == setting);
        let seconds: f64 = rows().map(|row| f64::from(row.watched_s)).sum();
        let joules: f64 = rows().map(|row| f64::from(row.watched_s) * row.power_w).sum();
        (seconds > 0.0).then(|| joules / seconds)
    }
}
