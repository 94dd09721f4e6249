//! The analytical model: time as a soft maximum of core and memory time, and power from it.
//!
//! Times and powers here are ratios to the kernel's run at the highest clocks.

use gpuwarden_learn::{least_absolute, quantile};
use serde::{Deserialize, Serialize};

use super::Features;
use super::inputs::{Example, Input};
use crate::sweep::{Point, Setting};

/// The share of outcomes that a cautious estimate of power should cover.
pub(super) const CAUTION: f64 = 0.7;
/// The share of its peak at which a traffic counter shows a full memory: where the peak is the
/// card's own, and where it is the most that was seen, which a few kernels may leave far short.
const SATURATIONS_OF_PEAK: [f64; 8] = [0.65, 0.7, 0.75, 0.79, 0.82, 0.85, 0.9, 1.0];
const SATURATIONS_OF_SEEN: [f64; 9] = [0.8, 0.85, 0.9, 0.95, 1.0, 1.25, 1.6, 2.2, 4.0];
const EXPONENTS: [i32; 6] = [2, 3, 4, 6, 8, 12];
const FABRIC_SHARES: [f64; 8] = [0.25, 0.4, 0.5, 0.6, 0.68, 0.76, 0.85, 1.0];
const MEMORY_EXPONENTS: [f64; 3] = [1.0, 1.07, 1.14];
/// A unit on the core clock bounds a kernel from this share of its peak.
const CORE_SATURATION: f64 = 0.8;
/// Kernels that fill the memory all show the same traffic, and this quantile of a sweep lies among
/// them. Just short of it, some kernels have slack in their cores and others none. So the bound
/// grants slack with this exponent, which is later than most kernels show it.
const PLATEAU: f64 = 0.8;
const CAUTIOUS_SLACK: i32 = 8;
/// To move a parameter from its default by a factor of e, the fit must take this much off the sum of
/// the kernels' errors. So a few kernels correct the defaults only where they show something.
const PRIOR_WEIGHT: f64 = 0.05;
/// The shape is chosen on about this many settings, spread over the sweep.
const SAMPLED: usize = 12;
const POWER_NOISE: f64 = 0.005;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Roofline {
    shape: Shape,
    /// The inputs that are shares of a unit on the core clock.
    #[serde(default)]
    core_shares: Vec<usize>,
    /// The traffic at which the memory is surely full, if a counter measures it.
    plateau: Option<f64>,
    /// The least, median and most power at the highest clocks, unless features are static.
    powers_w: Option<[f64; 3]>,
    pub(super) levels: Vec<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Shape {
    /// The input that stands for memory traffic, and the share of its peak that fills the memory.
    traffic: Option<usize>,
    saturation: f64,
    /// How sharply the slower of core and memory takes over.
    overlap: i32,
    /// How late the core gains slack as the memory fills.
    slack: i32,
}

/// What is known of one setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Level {
    #[serde(flatten)]
    pub(super) setting: Setting,
    /// How much longer the core's work and the memory's work take.
    pub(super) core: f64,
    pub(super) memory: f64,
    power: [f64; 3],
    /// Factors on time and power that cover most of the fitted kernels.
    pub(super) margins: [f64; 2],
}

/// A shape, and how a full memory follows the clocks.
#[derive(Clone, Copy)]
struct Candidate {
    shape: Shape,
    /// The path from the memory to the SMs runs on the core clock. A full memory uses this share
    /// of it at the highest clocks.
    fabric_share: f64,
    /// Bandwidth falls with this power of the memory clock.
    memory_exponent: f64,
}

impl Candidate {
    fn default_for(traffic: Option<usize>, is_share: bool) -> Self {
        let saturation = if is_share { 0.82 } else { 0.95 };
        let shape = Shape { traffic, saturation, overlap: 4, slack: 4 };
        Self { shape, fabric_share: 0.76, memory_exponent: 1.07 }
    }

    fn level(&self, setting: Setting, top: Setting) -> Level {
        let core = f64::from(top.core_mhz) / f64::from(setting.core_mhz);
        let memory = f64::from(top.mem_mhz) / f64::from(setting.mem_mhz);
        let memory = memory.powf(self.memory_exponent).max(self.fabric_share * core);
        Level { setting, core, memory, power: [0.0; 3], margins: [1.0; 2] }
    }

    /// The sum of each kernel's mean error.
    fn error(&self, examples: &[Example], settings: &[Setting], core_shares: &[usize]) -> f64 {
        let Some((&top, lower)) = settings.split_last() else { return 0.0 };
        let sampled = lower.iter().rev().step_by(lower.len().div_ceil(SAMPLED).max(1));
        let error_at = |&setting: &Setting| {
            let level = self.level(setting, top);
            let time = |example: &Example| self.shape.time(&example.inputs, core_shares, &level);
            at(examples, &level).map(|(e, [real, _])| (time(e) / real - 1.0).abs()).sum::<f64>()
        };
        sampled.clone().map(error_at).sum::<f64>() / sampled.count().max(1) as f64
    }

    fn distance(&self, other: &Self) -> f64 {
        let parameters = |Self { shape, fabric_share, memory_exponent }: Self| {
            let Shape { saturation, overlap, slack, .. } = shape;
            [saturation, overlap.into(), slack.into(), fabric_share, memory_exponent]
        };
        parameters(*self).iter().zip(parameters(*other)).map(|(a, b)| (a / b).ln().abs()).sum()
    }

    /// Improves one parameter at a time.
    fn refined(self, saturations: &[f64], cost: impl Fn(&Self) -> f64) -> Self {
        let least = |best: Self, others: &mut dyn Iterator<Item = Self>| {
            let scored = [best].into_iter().chain(others).map(|one| (cost(&one), one));
            scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(best, |(_, one)| one)
        };
        let mut best = self;
        for _ in 0..2 {
            let shapes = saturations.iter().map(|&saturation| Shape { saturation, ..best.shape });
            best = least(best, &mut shapes.map(|shape| Self { shape, ..best }));
            let others = FABRIC_SHARES.map(|fabric_share| Self { fabric_share, ..best });
            best = least(best, &mut others.into_iter());
            let others = MEMORY_EXPONENTS.map(|memory_exponent| Self { memory_exponent, ..best });
            best = least(best, &mut others.into_iter());
            let shapes = EXPONENTS.map(|overlap| Shape { overlap, ..best.shape });
            best = least(best, &mut shapes.into_iter().map(|shape| Self { shape, ..best }));
            let shapes = EXPONENTS.map(|slack| Shape { slack, ..best.shape });
            best = least(best, &mut shapes.into_iter().map(|shape| Self { shape, ..best }));
        }
        best
    }
}

impl Shape {
    fn load(&self, inputs: &[f64]) -> f64 {
        self.traffic.map_or(0.0, |input| (inputs[input] / self.saturation).clamp(0.0, 1.0))
    }

    fn time(&self, inputs: &[f64], core_shares: &[usize], level: &Level) -> f64 {
        let (load, p) = (self.load(inputs), self.overlap);
        let core = (1.0 - load.powi(self.slack)).powf(f64::from(p) / f64::from(self.slack));
        let memory = load.powi(p);
        let sum = core * level.core.powi(p) + memory * level.memory.powi(p);
        let busiest = core_shares.iter().map(|&input| inputs[input]).fold(0.0, f64::max);
        let least = level.core * (busiest / CORE_SATURATION).min(1.0);
        (sum / (core + memory)).powf(f64::from(p).recip()).max(least)
    }
}

impl Roofline {
    /// `settings` rise, and each has at least one example.
    pub(super) fn fit(
        examples: &[Example],
        inputs: &[Input],
        traffic: Option<usize>,
        settings: &[Setting],
        features: Features,
    ) -> Self {
        let core_shares =
            Vec::from_iter((0..inputs.len()).filter(|&at| inputs[at].is_core_share()));
        let is_share = traffic.is_some_and(|input| inputs[input].is_share());
        let saturations = if is_share { &SATURATIONS_OF_PEAK[..] } else { &SATURATIONS_OF_SEEN };
        let prior = Candidate::default_for(traffic, is_share);
        let best = prior.refined(saturations, |candidate| {
            candidate.error(examples, settings, &core_shares)
                + PRIOR_WEIGHT * candidate.distance(&prior)
        });
        let levels = settings
            .last()
            .into_iter()
            .flat_map(|&top| settings.iter().map(move |&setting| best.level(setting, top)));
        let power_w = |share| quantile(examples.iter().map(|e| e.kernel.top.power_w), share);
        let powers_w = (features == Features::Counters)
            .then(|| [0.0, 0.5, 1.0].map(|share| power_w(share).unwrap_or(1.0)));
        let counted = traffic.filter(|&input| inputs[input].is_counter());
        let plateau =
            counted.and_then(|input| quantile(examples.iter().map(|e| e.inputs[input]), PLATEAU));
        let plateau = plateau.map(|seen| seen.max(best.shape.saturation));
        let mut roofline =
            Self { shape: best.shape, core_shares, plateau, powers_w, levels: Vec::new() };
        roofline.levels = levels.map(|l| roofline.with_power(examples, l)).collect();
        roofline
    }

    /// How badly a default roofline fits, with each example's first input as the memory traffic.
    pub(super) fn rough_error(examples: &[Example], settings: &[Setting]) -> f64 {
        Candidate::default_for(Some(0), false).error(examples, settings, &[])
    }

    /// The input that stands for memory traffic, and its value when the memory is full.
    pub(super) fn traffic(&self) -> Option<(usize, f64)> {
        self.shape.traffic.map(|input| (input, self.shape.saturation))
    }

    /// A cautious figure for the time that the kernel's work in the cores takes.
    pub(super) fn core_time(&self, example: &Example, level: &Level) -> f64 {
        let Some((input, plateau)) = self.shape.traffic.zip(self.plateau) else { return 1.0 };
        let load = (example.inputs[input] / plateau).clamp(0.0, 1.0);
        level.core * (1.0 - load.powi(CAUTIOUS_SLACK)).powf(f64::from(CAUTIOUS_SLACK).recip())
    }

    /// The most that any kernel should slow by.
    pub(super) fn ceiling(&self, level: &Level) -> f64 {
        let top_mhz = self.levels.last().map_or(0, |top| top.setting.mem_mhz);
        level.core.max(level.memory).max(f64::from(top_mhz) / f64::from(level.setting.mem_mhz))
    }

    fn time(&self, example: &Example, level: &Level) -> f64 {
        self.shape.time(&example.inputs, &self.core_shares, level)
    }

    fn with_power(&self, examples: &[Example], mut level: Level) -> Level {
        let rows = at(examples, &level).map(|(example, [_, power])| {
            (self.terms(example.kernel.top, self.time(example, &level)), power)
        });
        level.power = least_absolute(&Vec::from_iter(rows), POWER_NOISE);
        level.margins = [0, 1].map(|which| {
            let misses = at(examples, &level)
                .map(|(example, real)| real[which] / self.predict(example, &level)[which]);
            quantile(misses, CAUTION).unwrap_or(1.0).max(1.0)
        });
        level
    }

    /// Power has a part that is the same for every kernel, and a part that follows its speed.
    fn terms(&self, top: Point, time: f64) -> [f64; 3] {
        let fixed = self
            .powers_w
            .map_or(0.0, |[least, median, most]| median / top.power_w.max(least).min(most) - 1.0);
        [1.0, fixed, time.recip() - 1.0]
    }

    /// Time and power.
    pub(super) fn predict(&self, example: &Example, level: &Level) -> [f64; 2] {
        let time = self.time(example, level);
        let terms = self.terms(example.kernel.top, time);
        [time, terms.iter().zip(level.power).map(|(term, by)| term * by).sum::<f64>().max(0.02)]
    }

    /// How full the kernel keeps the memory at the highest clocks, from 0 to 1.
    pub(super) fn load(&self, example: &Example) -> f64 {
        self.shape.load(&example.inputs)
    }

    pub(super) fn is_valid(&self, inputs: usize) -> bool {
        let Shape { traffic, saturation, overlap, slack } = self.shape;
        traffic.iter().chain(&self.core_shares).all(|&input| input < inputs)
            && saturation > 0.0
            && self.plateau.is_none_or(|plateau| plateau > 0.0)
            && [overlap, slack].iter().all(|exponent| EXPONENTS.contains(exponent))
            && self.levels.is_sorted_by(|a, b| a.setting < b.setting)
            && self.levels.iter().all(|level| level.core > 0.0 && level.memory > 0.0)
    }
}

/// The examples that were measured at a level, with their time and power there.
pub(super) fn at<'a>(
    examples: &'a [Example],
    level: &Level,
) -> impl Iterator<Item = (&'a Example<'a>, [f64; 2])> + use<'a> {
    let setting = level.setting;
    examples.iter().filter_map(move |example| {
        let (point, top) = (example.kernel.points.get(&setting)?, example.kernel.top);
        Some((example, [point.time_ms / top.time_ms, point.power_w / top.power_w]))
    })
}
