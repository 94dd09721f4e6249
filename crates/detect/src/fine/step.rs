//! One iteration of a fine burst, kernel by kernel. The public fields are JSON keys.

use std::ops::Range;

use gpuwarden_trace::Sample;
use serde::Serialize;

use super::kernels::{self, Kernel, Unit};
use super::mirror::{Link, Mirror, Pair};
use super::model::Analysis;
use super::{Rows, iteration, layers};
use crate::burst::{FLOPS_PER_TENSOR_CYCLE, Phase, PhaseKind, Sign};

/// An FMA instruction multiplies and adds in each of a warp's 32 threads.
const FLOPS_PER_FMA: f64 = 64.0;
/// GEMMs whose counts are this close are of one size.
const SAME_SIZE: f64 = 0.001;

/// What a burst's backward passes differentiate by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Gradient {
    /// The network's weights, as training does.
    Weights,
    /// Only its input.
    Inputs,
    /// A whole iteration was seen, and it has no backward pass.
    None,
}

/// The GEMMs of one size that run on tensor cores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GemmSize {
    /// The cycles of each.
    pub tensor_cycles: f64,
    /// How many the burst holds.
    pub count: usize,
}

/// One iteration, or the whole burst if it holds none.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Whether it is one whole iteration.
    pub is_whole: bool,
    /// From its first launch to the next iteration's.
    pub seconds: f64,
    /// The arithmetic of its GEMMs.
    pub flops: f64,
    /// The arithmetic of a whole step's backward pass, over that of its forward pass. It is 2 in
    /// plain training, 1 less if the weights are frozen, and 1 more with activation checkpointing.
    pub backward_ratio: Option<f64>,
    /// The log of how much likelier the burst's best run of twin pairs is in training than by chance.
    pub mirror_score: f64,
    /// In launch order.
    pub kernels: Vec<StepKernel>,
    /// The forward GEMMs whose twins were found.
    pub twins: Vec<Twins>,
}

/// One launch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepKernel {
    /// The phase that it belongs to.
    pub phase: PhaseKind,
    /// When it was launched, from the iteration's start.
    pub start_us: f64,
    /// How long its counters moved for.
    pub duration_us: f64,
    /// From then until the next launch.
    pub gap_us: f64,
    /// Its duration on average, over the burst's iterations. One launch is timed only to a row.
    pub mean_duration_us: f64,
    /// Likewise.
    pub mean_gap_us: f64,
    /// Its count of tensor cycles.
    pub tensor_cycles: f64,
    /// Its count of FMA instructions, one for each warp.
    pub fma_inst: f64,
    /// For a GEMM, `tensor` or `fp32`.
    pub gemm: Option<&'static str>,
    /// For a GEMM, its arithmetic. Tensor cycles are taken to be of 16 bits.
    pub flops: Option<f64>,
    /// For a GEMM, how busy it kept its units, against their peak at the card's highest clock.
    pub peak_share: Option<f64>,
}

impl StepKernel {
    /// For a GEMM, the count of its own unit.
    pub fn size(&self) -> Option<f64> {
        self.gemm.map(|unit| if unit == "tensor" { self.tensor_cycles } else { self.fma_inst })
    }
}

/// A forward GEMM and its image in the backward pass, by their places among the step's kernels.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Twins {
    /// The forward GEMM.
    pub forward: usize,
    /// One or two GEMMs.
    pub backward: Vec<usize>,
}

/// The sizes of a fine burst's tensor GEMMs, the largest first. Each is the median of its kind, so
/// a loop's repeats settle the rows that two kernels share.
pub fn gemm_sizes(samples: &[Sample]) -> Option<Vec<GemmSize>> {
    let kernels = kernels::recover(&Rows::of(samples)?.rows);
    let on_tensor_cores = kernels.iter().filter(|kernel| kernel.unit() == Some(Unit::Tensor));
    let mut cycles = Vec::from_iter(on_tensor_cores.map(|kernel| kernel.counts.tensor_cycles));
    cycles.sort_by(|a, b| b.total_cmp(a));
    let size =
        |same: &[f64]| GemmSize { tensor_cycles: same[same.len() / 2].round(), count: same.len() };
    Some(cycles.chunk_by(|a, b| a - b <= SAME_SIZE * a).map(size).collect())
}

impl Analysis {
    pub(crate) fn gradient(&self) -> Option<Gradient> {
        match self.sign {
            Sign::Training => Some(Gradient::Weights),
            Sign::InputGradient => Some(Gradient::Inputs),
            Sign::ForwardOnly => Some(Gradient::None),
            _ => None,
        }
    }

    /// The backward passes of training, of which it saw at least half.
    pub(crate) fn training_steps(&self) -> usize {
        let passes =
            self.passes.of_kind(PhaseKind::Backward).filter(|_| self.sign == Sign::Training);
        let lengths = Vec::from_iter(passes.map(|pass| pass.kernels.len()));
        lengths.iter().filter(|&&length| Some(&(2 * length)) >= lengths.iter().max()).count()
    }

    /// The best score of a mirror with two twins for each GEMM, in nats.
    pub(crate) fn mirror_score(&self) -> f64 {
        self.mirrors.iter().map(|mirror| mirror.score_of(Link::Both)).fold(0.0, f32::max).into()
    }

    /// The forward GEMMs of one step whose twins lie in its backward pass.
    pub(crate) fn twins(&self) -> Vec<Twins> {
        if self.passes.of_kind(PhaseKind::Backward).next().is_none() {
            return Vec::new();
        }
        let twins = |pair: &Pair| Twins { forward: pair.forward, backward: pair.twins.clone() };
        let Some(step) = self.iteration() else {
            return self.pairs(&self.mirrors, 0).map(twins).collect();
        };
        // Over the whole burst, a forward pass aligns just as well with a later step's backward pass.
        let kernels = &self.rounded[step.clone()];
        let mirrors = self.aligner.mirrors(kernels);
        let local = Vec::from_iter(self.pairs(&mirrors, step.start));
        let is_backward =
            |at: usize| self.passes.kind_at(step.start + at) == Some(PhaseKind::Backward);
        // A network that recomputes has forward GEMMs within its backward pass.
        let recomputes =
            2 * local.iter().filter(|pair| is_backward(pair.forward)).count() > local.len();
        let turns =
            Vec::from_iter((1..step.len()).filter(|&at| is_backward(at) && !is_backward(at - 1)));
        match turns[..] {
            // Where layers are equal, a local mirror can pair a GEMM with another layer's twins.
            [turn] if !local.is_empty() && !recomputes => {
                let whole = self.aligner.pairs_of_step(kernels, turn);
                whole
                    .iter()
                    .filter(|pair| pair.twins.iter().all(|&at| is_backward(at)))
                    .map(twins)
                    .collect()
            }
            _ => local.into_iter().map(twins).collect(),
        }
    }

    pub(crate) fn steps_per_second(&self) -> Option<f64> {
        let steps = self.passes.steps();
        let total_us: f64 = steps.iter().map(|step| self.time_us(step)).sum();
        let by_loop = || Some(1e6 / self.whole_repeat()?.period_us(&self.kernels));
        let by_passes = (!steps.is_empty() && !self.passes.has_cut_step())
            .then(|| 1e6 * steps.len() as f64 / total_us);
        by_passes.or_else(by_loop)
    }

    pub(crate) fn layers(&self) -> Option<usize> {
        let step = self.iteration()?;
        let own = self
            .passes
            .of_kind(PhaseKind::Forward)
            .filter(|pass| step.contains(&pass.kernels.start));
        let vote =
            match own.max_by_key(|pass| pass.kernels.len()).filter(|_| self.passes.0.len() > 1) {
                Some(pass) => layers::vote(&self.kernels[pass.kernels.clone()], false),
                None => layers::vote(&self.kernels[step], true),
            };
        self.quorum.depth(vote?)
    }

    /// The passes, timed from `origin_ns`.
    pub(crate) fn phases(&self, origin_ns: i64) -> Vec<Phase> {
        let offset_s = self.start_ns.saturating_sub(origin_ns) as f64 / 1e9;
        let phase = |name, kernels: Range<usize>| Phase {
            name,
            start_s: offset_s + self.kernels[kernels.start].start_us / 1e6,
            end_s: offset_s + self.kernels[kernels.end - 1].end_us() / 1e6,
        };
        match (self.passes.0.as_slice(), self.iteration(), &self.repeat) {
            ([only], Some(first), Some(repeat)) => {
                let starts = (first.start..=repeat.kernels.end - first.len()).step_by(first.len());
                starts.map(|start| phase(only.kind, start..start + first.len())).collect()
            }
            ([_], ..) => Vec::new(),
            (all, ..) => all.iter().map(|pass| phase(pass.kind, pass.kernels.clone())).collect(),
        }
    }

    /// Those of one iteration, or else of the whole burst. `tensor_cycles_per_us` is the card's peak,
    /// if it is known.
    pub(crate) fn step_kernels(&self, tensor_cycles_per_us: Option<f64>) -> Vec<StepKernel> {
        let range = self.iteration().unwrap_or(0..self.kernels.len());
        let origin_us = self.kernels[range.start].start_us;
        let gap_us = |at: usize| self.kernels.get(at + 1).map_or(0.0, |next| next.wait_us);
        let repeat = self.whole_repeat();
        let describe = |at: usize| {
            let (kernel, alike) = (&self.kernels[at], recurrences(repeat, at));
            let mean = |of: &dyn Fn(usize) -> f64| {
                hundredths(alike.iter().map(|&at| of(at)).sum::<f64>() / alike.len() as f64)
            };
            // An SM has as many FMA pipes as tensor cores, and each takes one instruction a cycle.
            let peak = tensor_cycles_per_us.map(|peak| peak * kernel.duration_us);
            StepKernel {
                phase: self.passes.kind_at(at).unwrap_or(PhaseKind::Step),
                start_us: hundredths(kernel.start_us - origin_us),
                duration_us: hundredths(kernel.duration_us),
                gap_us: hundredths(gap_us(at)),
                mean_duration_us: mean(&|at| self.kernels[at].duration_us),
                mean_gap_us: mean(&gap_us),
                tensor_cycles: kernel.counts.tensor_cycles.round(),
                fma_inst: kernel.counts.fma_inst.round(),
                gemm: kernel
                    .unit()
                    .map(|unit| if unit == Unit::Tensor { "tensor" } else { "fp32" }),
                flops: flops(kernel),
                peak_share: kernel
                    .size()
                    .zip(peak)
                    .map(|(size, peak)| hundredths((size / peak).min(1.0))),
            }
        };
        range.map(describe).collect()
    }

    pub(crate) fn step(&self, tensor_cycles_per_us: Option<f64>) -> Step {
        let iteration = self.iteration();
        let range = iteration.clone().unwrap_or(0..self.kernels.len());
        let flops_in = |kind| {
            let own = range.clone().filter(|&at| self.passes.kind_at(at) == Some(kind));
            Some(own.filter_map(|at| flops(&self.kernels[at])).sum::<f64>())
                .filter(|&sum| sum > 0.0)
        };
        let passes = flops_in(PhaseKind::Backward).zip(flops_in(PhaseKind::Forward));
        Step {
            is_whole: iteration.is_some(),
            seconds: self.time_us(&range) / 1e6,
            flops: self.kernels[range.clone()].iter().filter_map(flops).sum(),
            backward_ratio: passes
                .filter(|_| iteration.is_some() && self.passes.are_regular())
                .map(|(backward, forward)| hundredths(backward / forward)),
            mirror_score: hundredths(self.mirror_score()),
            kernels: self.step_kernels(tensor_cycles_per_us),
            twins: self.twins(),
        }
    }

    /// The pairs whose twins lie in a backward pass, by the profile that has most evidence of them.
    /// The mirrors count their kernels from `first`.
    fn pairs<'a>(&'a self, mirrors: &'a [Mirror], first: usize) -> impl Iterator<Item = &'a Pair> {
        let is_backward = move |pair: &&Pair| {
            pair.twins
                .iter()
                .all(|&twin| self.passes.kind_at(first + twin) == Some(PhaseKind::Backward))
        };
        let evidence = |mirrors: &[Mirror]| {
            let own = |m: &Mirror| {
                m.score * m.pairs.iter().filter(is_backward).count() as f32 / m.pairs.len() as f32
            };
            mirrors.iter().filter(|mirror| !mirror.pairs.is_empty()).map(own).fold(0.0, f32::max)
        };
        let profiles = mirrors.chunk_by(|a, b| a.profile == b.profile);
        let best = profiles.max_by(|a, b| evidence(a).total_cmp(&evidence(b))).unwrap_or_default();
        // A network that recomputes has a mirror for each layer, and any other has one for each step.
        let least = evidence(best) / 4.0;
        let clear = best.iter().filter(move |mirror| mirror.score >= least);
        clear.flat_map(|mirror| &mirror.pairs).filter(is_backward)
    }

    fn whole_repeat(&self) -> Option<&iteration::Repeat> {
        self.repeat.as_ref().filter(|repeat| repeat.is_whole(&self.kernels))
    }

    /// The first whole step, or else the loop's first iteration, begun after its longest gap.
    fn iteration(&self) -> Option<Range<usize>> {
        self.passes.steps().into_iter().next().or_else(|| {
            let repeat = self.whole_repeat()?;
            let gap_us = |&at: &usize| self.kernels[at].start_us - self.kernels[at - 1].end_us();
            let last = repeat.first().end.min(repeat.kernels.end - repeat.period);
            let start =
                (repeat.kernels.start + 1..=last).max_by(|a, b| gap_us(a).total_cmp(&gap_us(b)))?;
            Some(start..start + repeat.period)
        })
    }

    fn time_us(&self, kernels: &Range<usize>) -> f64 {
        let end_us = self.kernels.get(kernels.end).map(|next| next.start_us);
        end_us.unwrap_or(self.kernels[kernels.end - 1].end_us())
            - self.kernels[kernels.start].start_us
    }
}

/// The places of the same launch in each iteration of the loop, or else its own.
fn recurrences(repeat: Option<&iteration::Repeat>, at: usize) -> Vec<usize> {
    match repeat.filter(|repeat| repeat.kernels.contains(&at)) {
        Some(iteration::Repeat { kernels, period, .. }) => {
            let first = kernels.start + (at - kernels.start) % period;
            (first..kernels.end).step_by(*period).collect()
        }
        None => vec![at],
    }
}

fn flops(kernel: &Kernel) -> Option<f64> {
    let each = if kernel.unit()? == Unit::Tensor { FLOPS_PER_TENSOR_CYCLE } else { FLOPS_PER_FMA };
    Some(kernel.size()?.round() * each)
}

fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
