//! Time and power at every setting, from one run at the highest clocks.
//!
//! ```text
//! counters ─ inputs ─ traffic ─ roofline ─ correction ─ bound
//!                            other cards ─ pool ─┘
//! ```
//!
//! `inputs` turns a kernel's counters into shares of the card's peaks, and `traffic` finds the one
//! that says how full the memory is. The `roofline` predicts from that, and a `correction` learns
//! its errors, on this card and on those of a [`Pool`]. `bound` widens the result until plans for
//! held-out applications keep their budgets. `fit` takes these steps for a [`Design`].

mod bound;
mod correction;
mod design;
mod fit;
mod inputs;
mod pool;
mod roofline;
mod traffic;

use std::collections::BTreeSet;

use gpuwarden_learn::quantile;
use serde::{Deserialize, Serialize};

use self::bound::Span;
use self::correction::{Correction, Miss};
pub use self::design::{Design, Features, Learner};
use self::inputs::{Example, Input};
pub use self::pool::Pool;
use self::roofline::{CAUTION, Level, Roofline, at};
use crate::error::{Error, Result};
use crate::estimate::Estimate;
use crate::file;
use crate::sweep::{Kernel, Point, Setting, Sweep};

/// The margin of a model that sees memory traffic, from before margins were calibrated.
const UNCALIBRATED_MARGIN: f64 = 0.2;

/// Predicts for the card and the settings that it was fitted on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    design: Design,
    inputs: Vec<Input>,
    roofline: Roofline,
    correction: Option<Correction>,
    /// The calibrated margin. A file of version 1 has none.
    margin: Option<f64>,
}

/// A kernel at one setting, over its run at the highest clocks.
struct Ratios {
    time: f64,
    power: f64,
    cautious_power: f64,
}

impl Model {
    /// The roofline alone.
    fn analytical(sweep: &Sweep, kernels: &[&Kernel], design: Design) -> Result<Self> {
        let settings = BTreeSet::from_iter(kernels.iter().flat_map(|k| k.points.keys().copied()));
        if settings.len() < 2 {
            return Err(Error::Request(format!(
                "every row to fit on is at {}. A model needs runs at other clocks too; `tune plan` \
                 can do without one.",
                sweep.top
            )));
        }
        let (names, settings) = (&sweep.counters, Vec::from_iter(settings));
        let mut inputs = Input::fit(names, kernels, design.features)?;
        let traffic = traffic::choose(names, kernels, &settings, design.features, &mut inputs);
        let examples = Vec::from_iter(kernels.iter().map(|k| Example::new(names, k, &inputs)));
        let roofline = Roofline::fit(&examples, &inputs, traffic, &settings, design.features);
        Ok(Self { design, inputs, roofline, correction: None, margin: None })
    }

    /// How far the roofline is out, on each row of these kernels.
    fn misses(&self, sweep: &Sweep, kernels: &[&Kernel]) -> Vec<Miss> {
        let examples = kernels.iter().map(|k| Example::new(&sweep.counters, k, &self.inputs));
        let examples = Vec::from_iter(examples);
        let misses = self.roofline.levels.iter().flat_map(|level| {
            at(&examples, level).map(move |(example, [time, power])| {
                let [likely_time, likely_power] = self.roofline.predict(example, level);
                Miss {
                    row: correction::row(example, &self.inputs, &self.roofline, level),
                    time: (time / likely_time).ln(),
                    power: (power / likely_power).ln(),
                }
            })
        });
        misses.collect()
    }

    fn traffic(&self) -> Option<&Input> {
        self.roofline.traffic().map(|(input, _)| &self.inputs[input])
    }

    /// A kernel whose memory traffic is missing, or unlike any that was fitted on, gets no trust.
    fn span(&self, sweep: &Sweep, example: &Example, level: &Level, estimate: f64) -> Span {
        let is_guess =
            self.traffic().is_some_and(|input| input.is_unknown(&sweep.counters, example.kernel));
        let ceiling = self.roofline.ceiling(level);
        Span {
            estimate,
            ceiling,
            floor: if is_guess { ceiling } else { self.roofline.core_time(example, level) },
        }
    }

    /// How far its bound on a kernel's time lies from its estimate (0) towards the slowdown of the
    /// clock itself (1). The larger it is, the less the model could show that it can be trusted.
    pub fn margin(&self) -> f64 {
        self.margin.unwrap_or(if self.sees_memory_traffic() { UNCALIBRATED_MARGIN } else { 1.0 })
    }

    /// Reads a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let model: Self = file::read(file::MODEL, bytes)?;
        let inputs = model.inputs.len();
        let is_valid = model.settings().len() > 1
            && model.inputs.iter().all(Input::is_valid)
            && model.margin.is_none_or(|margin| (0.0..=1.0).contains(&margin))
            && model.roofline.is_valid(inputs)
            && model.correction.as_ref().is_none_or(|correction| correction.is_valid(inputs));
        if is_valid { Ok(model) } else { Err(file::damaged(file::MODEL, "its parts do not agree")) }
    }

    /// The model as a file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        file::write(file::MODEL, self)
    }

    /// The settings that it predicts, with the highest clocks last.
    pub fn settings(&self) -> Vec<Setting> {
        self.roofline.levels.iter().map(|level| level.setting).collect()
    }

    /// Whether it has a counter of memory traffic, which says most of how far a clock can fall.
    pub fn sees_memory_traffic(&self) -> bool {
        self.inputs.iter().any(Input::is_dram)
    }

    /// Refuses runs from other clocks, or without the columns that the model needs.
    pub(crate) fn check(&self, sweep: &Sweep) -> Result<()> {
        if let Some(top) = self.settings().pop().filter(|&top| top != sweep.top) {
            return Err(Error::Input(format!(
                "its highest clocks are {}, and the model predicts from runs at {top}",
                sweep.top
            )));
        }
        match self.inputs.iter().find_map(|input| input.lacking(&sweep.counters)) {
            Some(name) => Err(Error::Input(format!(
                "no column {name}, which the model needs. Fit one with --counters, naming only \
                 those that these runs have."
            ))),
            None => Ok(()),
        }
    }

    /// An estimate for each of [`Self::settings`], from the kernel's highest clocks alone.
    pub(crate) fn predict(&self, sweep: &Sweep, kernel: &Kernel) -> Vec<Estimate> {
        let example = Example::new(&sweep.counters, kernel, &self.inputs);
        let top = kernel.top;
        let point = |[time, power]: [f64; 2]| Point {
            time_ms: top.time_ms * time,
            power_w: top.power_w * power,
        };
        let estimate = |level: &Level| {
            if level.setting == sweep.top {
                return Estimate::measured(top);
            }
            let Ratios { time, power, cautious_power } = self.ratios(&example, level);
            let bound = self.span(sweep, &example, level, time).upper(self.margin());
            Estimate { likely: point([time, power]), cautious: point([bound, cautious_power]) }
        };
        self.roofline.levels.iter().map(estimate).collect()
    }

    fn ratios(&self, example: &Example, level: &Level) -> Ratios {
        let [time, power] = self.roofline.predict(example, level);
        let factors = match &self.correction {
            None => [1.0, 1.0, level.margins[1]],
            Some(correction) => {
                let row = correction::row(example, &self.inputs, &self.roofline, level);
                let [times, powers] = correction.factors(&row);
                let wanted = [(&times, 0.5), (&powers, 0.5), (&powers, CAUTION)];
                wanted.map(|(all, share)| quantile(all.iter().copied(), share).unwrap_or(1.0))
            }
        };
        Ratios {
            // A lower clock is never predicted to be faster, so that noise cannot buy slack.
            time: (time * factors[0]).clamp(1.0, 1e6),
            power: (power * factors[1]).clamp(1e-3, 1e3),
            cautious_power: (power * factors[2]).clamp(1e-3, 1e3),
        }
    }
}
