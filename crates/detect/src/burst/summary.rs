//! What a burst shows of the work. The fields are the JSON keys.

use gpuwarden_trace::{Sample, Signal};
use serde::Serialize;

use crate::burst::analysis::{BurstAnalysis, Sign};
use crate::burst::hopper::{FLOPS_PER_TENSOR_CYCLE, Hopper};
use crate::burst::score::units::Units;
use crate::burst::structure::phases::{self, Phase};
use crate::class::{probability, rounded};
use crate::diagnosis::BurstFinding;
use crate::fine::{Analysis, GemmSize, Gradient, Step, gemm_sizes};
use crate::model::Model;

const DENSE_16_BIT: &str = "dense 16-bit arithmetic";
/// Under tensor load the SMs run this much of the clock that NVML reports: the median in the
/// corpus, where it ranges from 0.88 to 0.98.
const TRUE_CLOCK_SHARE: f64 = 0.92;
/// Hopper's highest clock.
const BOOST_MHZ: f64 = 1980.0;
/// Fused Adam writes a weight and two moments, each of 32 bits.
const BYTES_PER_PARAMETER: f64 = 12.0;
/// With the SMs active for less than this, the card is mostly waiting for the host.
const STARVED_PCT: f64 = 60.0;
const ARITHMETIC: [Signal; 5] =
    [Signal::HwTensor, Signal::HwInst, Signal::HwAlu, Signal::HwFma, Signal::HwFp64];

/// The structure and speed of the work in one burst. What cannot be told is `None`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BurstSummary {
    /// The burst's length.
    pub seconds: f64,
    /// What it says of training.
    pub sign: Sign,
    /// The probability of training by this burst's steps alone, from even odds.
    pub training_probability: Option<f64>,
    /// The training steps that were found in it.
    pub training_steps: usize,
    /// Turns of the loop, which are training steps or forward passes.
    pub steps_per_second: Option<f64>,
    /// The depth of the step's main stack of equal layers.
    pub layers: Option<usize>,
    /// The rate of tensor-core arithmetic.
    pub tensor_tflops: Option<f64>,
    /// What that rate takes for granted.
    pub tensor_tflops_assumes: Option<&'static str>,
    /// What holds the work back.
    pub bottleneck: Option<Bottleneck>,
    /// The weights that a fused Adam kernel updates, if they are of 32 bits.
    pub parameters: Option<f64>,
    /// In time order.
    pub phases: Vec<Phase>,
    /// What its backward passes differentiate by. This and the rest need fine rows.
    pub gradient: Option<Gradient>,
    /// Each size of GEMM that ran on the tensor cores, the largest first.
    pub gemms: Option<Vec<GemmSize>>,
    /// One iteration, kernel by kernel.
    pub step: Option<Step>,
    /// Why the job is slow. It is empty if the burst shows no fault.
    pub findings: Option<Vec<BurstFinding>>,
}

/// The resource that is nearest to its peak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Bottleneck {
    /// The SMs' arithmetic.
    Compute,
    /// DRAM bandwidth.
    Memory,
    /// The L2 cache.
    Cache,
    /// The host, which leaves the card waiting for kernels or data.
    Launch,
}

impl BurstSummary {
    /// `sm_clock_mhz` is what NVML reported at the time.
    pub(super) fn of(
        burst: &[Sample],
        card: Option<&str>,
        sm_clock_mhz: Option<f64>,
        model: Option<&Model>,
    ) -> Option<Self> {
        let (chip, gemms) = (card.and_then(Hopper::named), gemm_sizes(burst));
        let coarse = Self::of_coarse(super::coarse_part(burst), chip, sm_clock_mhz, model);
        let anatomy = coarse.or_else(|| Self::of_fine_totals(burst, chip))?;
        let origin_ns = burst.first()?.time_ns;
        Some(match model.and_then(|model| model.analyse_fine(burst)) {
            Some(fine) => Self { gemms, ..anatomy.with_kernels(&fine, chip, origin_ns) },
            None => Self { gemms, ..anatomy },
        })
    }

    fn with_kernels(self, fine: &Analysis, chip: Option<Hopper>, origin_ns: i64) -> Self {
        let end_s = fine.start_ns.saturating_sub(origin_ns).max(0) as f64 / 1e9 + fine.seconds;
        Self {
            seconds: end_s,
            sign: fine.sign,
            training_probability: Some(rounded(probability(fine.training_logit))),
            training_steps: fine.training_steps(),
            steps_per_second: fine.steps_per_second().or(self.steps_per_second),
            layers: fine.layers(),
            parameters: self.parameters.filter(|_| fine.sign == Sign::Training),
            phases: fine.phases(origin_ns),
            gradient: fine.gradient(),
            step: Some(fine.step(chip.map(|chip| chip.tensor_cores * BOOST_MHZ))),
            ..self
        }
    }

    /// What the sums of fine rows show, without their kernels.
    fn of_fine_totals(burst: &[Sample], chip: Option<Hopper>) -> Option<Self> {
        let sum =
            |signal| burst.iter().filter_map(|sample| sample.get(signal)).reduce(|a, b| a + b);
        let seconds = sum(Signal::FineNs).filter(|&ns| ns > 0.0)? / 1e9;
        let (cycles, fma_inst) = (sum(Signal::FineTensorCycles)?, sum(Signal::FineFmaInst)?);
        Some(Self {
            seconds,
            sign: if cycles + fma_inst > 0.0 { Sign::Unclear } else { Sign::Idle },
            training_probability: None,
            training_steps: 0,
            steps_per_second: None,
            layers: None,
            tensor_tflops: chip.map(|_| cycles / seconds * FLOPS_PER_TENSOR_CYCLE / 1e12),
            tensor_tflops_assumes: chip.map(|_| DENSE_16_BIT),
            bottleneck: None,
            parameters: None,
            phases: Vec::new(),
            gradient: None,
            gemms: None,
            step: None,
            findings: None,
        })
    }

    fn of_coarse(
        samples: &[Sample],
        chip: Option<Hopper>,
        sm_clock_mhz: Option<f64>,
        model: Option<&Model>,
    ) -> Option<Self> {
        let analysis = BurstAnalysis::of(samples, model.and_then(Model::nets))?;
        let interval_s = super::interval_ms(samples)? / 1e3;
        let mean = |signal| {
            let values = samples.iter().map(|sample| sample.get(signal));
            Some(values.sum::<Option<f64>>()? / samples.len() as f64)
        };
        let counted = mean(Signal::HwTensorCycles).filter(|_| chip.is_some());
        let counted = counted.map(|cycles| (cycles / interval_s, DENSE_16_BIT));
        let estimated = || {
            let cycles = mean(Signal::HwTensor)? / 100.0 * chip?.tensor_cores * sm_clock_mhz? * 1e6;
            Some((
                TRUE_CLOCK_SHARE * cycles,
                "dense 16-bit arithmetic, and a true clock 8% below the reported one",
            ))
        };
        // Cycles of FP64 and of integers are no 16-bit FLOPs.
        let floats = Units::of(samples).tensor_floats.unwrap_or(1.0);
        let tensor = counted.or_else(estimated).map(|(cycles, assumed)| (floats * cycles, assumed));
        let mut written_ms =
            Vec::from_iter(analysis.updates.iter().filter_map(|update| update.fused_write_ms));
        written_ms.sort_by(f64::total_cmp);
        let written =
            written_ms.get(written_ms.len() / 2).zip(chip.and_then(|chip| chip.dram_bytes_per_s));
        Some(Self {
            seconds: samples.last()?.time_ns.abs_diff(samples.first()?.time_ns) as f64 / 1e9
                + interval_s,
            sign: analysis.sign,
            training_probability: analysis
                .logits
                .map(|logits| rounded(probability(logits.training))),
            training_steps: analysis.steps.len(),
            steps_per_second: analysis.steps_per_second,
            layers: analysis.layers,
            tensor_tflops: tensor
                .map(|(cycles_per_s, _)| cycles_per_s * FLOPS_PER_TENSOR_CYCLE / 1e12),
            tensor_tflops_assumes: tensor.map(|(_, assumption)| assumption),
            bottleneck: bottleneck(mean).filter(|_| analysis.sign != Sign::Idle),
            parameters: written.map(|(ms, peak)| (ms / 1e3 * peak / BYTES_PER_PARAMETER).round()),
            phases: phases::of(&analysis),
            gradient: None,
            gemms: None,
            step: None,
            findings: None,
        })
    }
}

fn bottleneck(mean: impl Fn(Signal) -> Option<f64>) -> Option<Bottleneck> {
    if mean(Signal::HwSmActive)? < STARVED_PCT {
        return Some(Bottleneck::Launch);
    }
    let levels = [
        (Bottleneck::Compute, ARITHMETIC.into_iter().filter_map(&mean).reduce(f64::max)),
        (Bottleneck::Memory, Some(mean(Signal::HwDramRead)? + mean(Signal::HwDramWrite)?)),
        (Bottleneck::Cache, mean(Signal::HwL2)),
    ];
    let known = levels.into_iter().filter_map(|(resource, level)| Some((resource, level?)));
    known.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(resource, _)| resource)
}
