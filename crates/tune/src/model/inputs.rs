//! What a model knows of a kernel, as shares of the card's peaks.
//!
//! Where a counter's name gives its peak, that is used. Otherwise the largest value among the
//! fitted kernels stands for it.

use gpuwarden_learn::quantile;
use serde::{Deserialize, Serialize};

use super::Features;
use crate::error::{Error, Result};
use crate::sweep::Kernel;

const STATIC: &str = "static_";
/// A counter that reaches this counts events, which say more as a rate.
const EVENTS: f64 = 1e5;
/// How far beyond the fitted kernels an input may lie.
const REACH: f64 = 1.25;
/// An SM has four schedulers, and each issues one instruction a cycle.
const PEAK_IPC: f64 = 4.0;
/// Words in the names of units that run on the core clock.
const CORE_UNITS: [&str; 9] =
    ["ipc", "issue", "tensor", "fp16", "fp32", "fp64", "int_", "sm_throughput", "sm__throughput"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Input {
    /// The columns that add up to it.
    columns: Vec<String>,
    per_ms: bool,
    median: f64,
    peak: f64,
    /// Whether `peak` is the card's own, and not just the most that was seen.
    #[serde(default)]
    is_share: bool,
}

impl Input {
    /// Every column that varies, and the sum of each pair of read and write counters.
    pub(super) fn fit(names: &[String], kernels: &[&Kernel], from: Features) -> Result<Vec<Self>> {
        let mut all = names.to_vec();
        match from {
            Features::Counters => all.extend(["time_ms", "power_w"].map(String::from)),
            Features::Static => all.retain(|name| name.starts_with(STATIC)),
        }
        if all.is_empty() {
            return Err(Error::Request(format!(
                "no static features: begin their columns' names with {STATIC}"
            )));
        }
        let pairs = all.iter().map(|name| vec![name.clone(), name.replace("read", "write")]);
        let pairs = pairs.filter(|pair| pair[0] != pair[1] && all.contains(&pair[1]));
        let fit = |columns| {
            let counted = Self::over(columns, false, names, kernels)?;
            match from == Features::Counters && counted.peak > EVENTS {
                true => Self::over(counted.columns, true, names, kernels),
                false => Some(counted),
            }
        };
        Ok(all.iter().map(|name| vec![name.clone()]).chain(pairs).filter_map(fit).collect())
    }

    /// Nothing, if it is the same for all the kernels.
    fn over(
        columns: Vec<String>,
        per_ms: bool,
        names: &[String],
        kernels: &[&Kernel],
    ) -> Option<Self> {
        let mut input = Self { columns, per_ms, median: 0.0, peak: 0.0, is_share: false };
        let values = Vec::from_iter(kernels.iter().filter_map(|kernel| input.raw(names, kernel)));
        input.median = quantile(values.iter().copied(), 0.5)?;
        let most = values.iter().fold(0.0, |most, value| value.abs().max(most));
        let peak = input.named_peak(most);
        (input.peak, input.is_share) = (peak.unwrap_or(most), peak.is_some());
        values.iter().any(|&value| value != input.median).then_some(input)
    }

    /// gpuwarden and Nsight Compute give percentages, and DCGM gives ratios.
    fn named_peak(&self, most: f64) -> Option<f64> {
        let ([name], false) = (&self.columns[..], self.per_ms) else { return None };
        let peak = match name.as_str() {
            "ipc" => PEAK_IPC,
            // Reads or writes alone are only a part of the unit's work.
            _ if name.contains("read") || name.contains("write") => return None,
            _ if name.contains("pct") => 100.0,
            _ if name.ends_with("_active") || name.ends_with("_util_ratio") => 1.0,
            _ => return None,
        };
        (most <= REACH * peak).then_some(peak)
    }

    /// The same columns as a rate if this is a count, and the reverse.
    pub(super) fn other_form(&self, names: &[String], kernels: &[&Kernel]) -> Option<Self> {
        let form = || Self::over(self.columns.clone(), !self.per_ms, names, kernels);
        self.is_counter().then(form)?
    }

    /// The sum of two single counters of one form.
    pub(super) fn plus(&self, other: &Self, names: &[String], kernels: &[&Kernel]) -> Option<Self> {
        let columns = [&self.columns[..], &other.columns].concat();
        let is_pair = matches!(&columns[..], [a, b] if a != b) && self.per_ms == other.per_ms;
        (is_pair && self.is_counter() && other.is_counter())
            .then(|| Self::over(columns, self.per_ms, names, kernels))?
    }

    fn raw(&self, names: &[String], kernel: &Kernel) -> Option<f64> {
        let cell = |column: &String| match column.as_str() {
            "time_ms" => Some(kernel.top.time_ms),
            "power_w" => Some(kernel.top.power_w),
            _ => kernel.counters[names.iter().position(|name| name == column)?],
        };
        let sum = self.columns.iter().map(cell).sum::<Option<f64>>()?;
        Some(if self.per_ms { sum / kernel.top.time_ms } else { sum })
    }

    /// Its value as a share of the peak.
    pub(super) fn read(&self, names: &[String], kernel: &Kernel) -> f64 {
        (self.raw(names, kernel).unwrap_or(self.median) / self.peak).clamp(-REACH, REACH)
    }

    /// Whether the kernel lacks it, or lies beyond what a model was fitted on.
    pub(super) fn is_unknown(&self, names: &[String], kernel: &Kernel) -> bool {
        self.raw(names, kernel).is_none_or(|value| value > REACH * self.peak)
    }

    /// What stands in for a missing value.
    pub(super) fn typical(&self) -> f64 {
        self.median / self.peak
    }

    /// Whether another card's input reads the same thing.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.columns == other.columns && self.per_ms == other.per_ms
    }

    /// A column that it needs, and that `names` lacks.
    pub(super) fn lacking(&self, names: &[String]) -> Option<&String> {
        let always = |column: &str| matches!(column, "time_ms" | "power_w");
        self.columns.iter().find(|column| !always(column) && !names.contains(column))
    }

    pub(super) fn is_dram(&self) -> bool {
        self.columns.iter().all(|column| column.contains("dram"))
    }

    /// Whether it was counted in a run, unlike the run's time and power, and the static columns.
    pub(super) fn is_counter(&self) -> bool {
        let is_other =
            |name: &String| name == "time_ms" || name == "power_w" || name.starts_with(STATIC);
        !self.columns.iter().any(is_other)
    }

    pub(super) fn is_share(&self) -> bool {
        self.is_share
    }

    /// Whether it is the share of its peak that a unit on the core clock reaches.
    pub(super) fn is_core_share(&self) -> bool {
        let is_named = |name: &String| CORE_UNITS.iter().any(|unit| name.contains(unit));
        self.is_share && self.columns.iter().all(is_named)
    }

    pub(super) fn is_rate(&self) -> bool {
        self.per_ms
    }

    pub(super) fn is_valid(&self) -> bool {
        self.peak > 0.0
    }
}

/// A kernel with its scaled inputs.
pub(super) struct Example<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) inputs: Vec<f64>,
}

impl<'a> Example<'a> {
    pub(super) fn new(names: &[String], kernel: &'a Kernel, inputs: &[Input]) -> Self {
        Self { kernel, inputs: inputs.iter().map(|input| input.read(names, kernel)).collect() }
    }
}
