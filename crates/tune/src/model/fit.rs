//! Fits a model, and calibrates its margin on applications that were held out.

use std::collections::BTreeSet;

use super::bound::{self, Check, HeldKernel};
use super::correction::Correction;
use super::inputs::Example;
use super::roofline::Level;
use super::{Design, Model, Pool, Ratios};
use crate::error::Result;
use crate::sweep::{Kernel, Sweep};

/// A margin is calibrated by holding out each of this many groups of applications.
const FOLDS: usize = 5;
/// A sweep has too few applications to show rare failures, so a margin is never less than the first
/// of these, and the second over their number.
const MIN_MARGIN: f64 = 0.06;
const SCARCITY_MARGIN: f64 = 0.25;
/// The least margin where it is not known how full the memory is. At this margin even a wholly wrong estimate costs
/// only about twice the budget.
const BLIND_MARGIN: f64 = 0.5;
/// Among unnamed counters, one can fit this many applications by chance.
const CHANCE_FIT: usize = 10;
const NEAR_PEAK: f64 = 0.9;

impl Model {
    /// Fits a model on every kernel of a sweep.
    pub fn fit(sweep: &Sweep, design: Design) -> Result<Self> {
        Self::fit_pooled(sweep, &Pool::default(), design)
    }

    /// The same, with what other cards teach.
    pub fn fit_pooled(sweep: &Sweep, pool: &Pool, design: Design) -> Result<Self> {
        Self::fit_on(sweep, &Vec::from_iter(&sweep.kernels), pool, design)
    }

    /// Nothing of the sweep's other kernels reaches the model.
    pub(crate) fn fit_on(
        sweep: &Sweep,
        kernels: &[&Kernel],
        pool: &Pool,
        design: Design,
    ) -> Result<Self> {
        let fit = |kernels: &[&Kernel], is_quick| {
            let model = Self::analytical(sweep, kernels, design)?;
            let (own, pooled) = (model.misses(sweep, kernels), pool.misses_for(&model));
            Ok(Self { correction: Correction::fit(&own, &pooled, design, is_quick), ..model })
        };
        let model: Result<Self> = fit(kernels, false);
        let model = model?;
        let applications = BTreeSet::from_iter(kernels.iter().map(|kernel| &kernel.application));
        let mut held = Vec::new();
        for fold in 0..FOLDS.min(applications.len()) {
            let names = BTreeSet::from_iter(applications.iter().skip(fold).step_by(FOLDS));
            let (own, others): (Vec<&Kernel>, Vec<&Kernel>) =
                kernels.iter().partition(|kernel| names.contains(&&kernel.application));
            // The others may be none, or all at one setting.
            let Ok(inner) = fit(&others, true) else { continue };
            held.extend(own.iter().map(|kernel| {
                let alike = own.iter().filter(|other| other.application == kernel.application);
                HeldKernel {
                    weight: 1.0 / alike.count() as f64,
                    checks: inner.checks(sweep, kernel),
                }
            }));
        }
        let is_blind = !model.knows_memory_load(sweep, kernels, applications.len());
        let least = match is_blind {
            true => BLIND_MARGIN,
            false => MIN_MARGIN + SCARCITY_MARGIN / applications.len() as f64,
        };
        Ok(Self { margin: Some(bound::calibrate(&held, is_blind).max(least)), ..model })
    }

    /// Whether its counter surely measures memory traffic, and it knows where that fills the memory:
    /// from the card's peak, or from two applications that reach the same height.
    fn knows_memory_load(&self, sweep: &Sweep, kernels: &[&Kernel], applications: usize) -> bool {
        let Some(input) = self.traffic().filter(|input| input.is_counter()) else { return false };
        let highest =
            kernels.iter().filter(|kernel| input.read(&sweep.counters, kernel) >= NEAR_PEAK);
        let has_plateau = BTreeSet::from_iter(highest.map(|kernel| &kernel.application)).len() > 1;
        (input.is_dram() || applications > CHANCE_FIT) && (input.is_share() || has_plateau)
    }

    /// A kernel's estimates beside what was measured, below the highest clocks.
    fn checks(&self, sweep: &Sweep, kernel: &Kernel) -> Vec<Check> {
        let example = Example::new(&sweep.counters, kernel, &self.inputs);
        let check = |level: &Level| {
            let real = kernel.points.get(&level.setting).filter(|_| level.setting != sweep.top)?;
            let Ratios { time, power, .. } = self.ratios(&example, level);
            let span = self.span(sweep, &example, level, time);
            Some(Check { span, energy: time * power, real: real.time_ms / kernel.top.time_ms })
        };
        self.roofline.levels.iter().filter_map(check).collect()
    }
}
