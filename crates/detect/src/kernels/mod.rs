//! What a per-kernel profile shows: its arithmetic, its repetition, and the model behind it.
//!
//! Unlike a verdict, the summary reads kernels' names, which a hostile job can choose. `backward`
//! reads none.

mod backward;
mod kind;
mod stack;
mod transformer;

use std::collections::{BTreeMap, BTreeSet};

use gpuwarden_trace::Kernel;
use gpuwarden_trace::Metric::{self, *};
use serde::Serialize;

pub use self::backward::goes_backward;
use self::kind::{identity, is_attention, is_gemm};
use self::stack::Stack;
use self::transformer::Transformer;
use crate::class::rounded;

const THREADS_PER_WARP: f64 = 32.0;
const MAX_LISTED: usize = 8;

/// The summary of one process's kernels on one GPU. What the profile cannot tell is `None`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelSummary {
    /// The launches.
    pub kernels: usize,
    /// How many of them differ in function, grid or block.
    pub distinct_kernels: usize,
    /// Their time on the GPU, without the gaps between them.
    pub kernel_seconds: Option<f64>,
    /// Each kind's share of the warps' instructions. `other` holds integer, control and tensor ones.
    pub instruction_mix: Option<BTreeMap<&'static str, f64>>,
    /// The operations of each kind that was counted, at two for a multiply-add.
    pub flops: BTreeMap<&'static str, f64>,
    /// The launches that multiply matrices, attention among them.
    pub gemm_kernels: usize,
    /// Their share of the time.
    pub gemm_time_share: Option<f64>,
    /// Their share of the operations.
    pub gemm_flop_share: Option<f64>,
    /// The depth of the first stack of equal layers.
    pub layers: Option<usize>,
    /// The launches in one of those layers.
    pub kernels_per_layer: Option<usize>,
    /// The width of a transformer's residual stream.
    pub hidden_size: Option<u64>,
    /// The tokens that go through it at once.
    pub tokens: Option<u64>,
    /// The weights in the layers, so without embeddings.
    pub parameters: Option<f64>,
    /// The functions that take the most time, or are launched most often.
    pub top_kernels: Vec<KernelTotal>,
}

/// All launches of one function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelTotal {
    /// The function.
    pub name: String,
    /// Its launches.
    pub launches: usize,
    /// Its share of the time.
    pub time_share: Option<f64>,
}

impl KernelSummary {
    /// `kernels` are in the order of their launch.
    pub fn of(kernels: &[Kernel]) -> Self {
        let gemms = || kernels.iter().filter(|kernel| is_gemm(kernel) || is_attention(kernel));
        let seconds = total(kernels, Seconds);
        let operations = flops(kernels.iter());
        let all_flops = (!operations.is_empty()).then(|| operations.values().sum());
        let gemm_seconds = gemms().filter_map(|kernel| kernel.get(Seconds)).sum();
        let stack = Stack::first(kernels);
        let model = stack.as_ref().and_then(|stack| Transformer::of(stack.layer));
        let layers = stack.as_ref().map(|stack| stack.layers);
        Self {
            kernels: kernels.len(),
            distinct_kernels: BTreeSet::from_iter(kernels.iter().map(identity)).len(),
            kernel_seconds: seconds,
            instruction_mix: instruction_mix(kernels),
            gemm_kernels: gemms().count(),
            gemm_time_share: share(gemm_seconds, seconds),
            gemm_flop_share: share(flops(gemms()).values().sum(), all_flops),
            flops: operations,
            layers,
            kernels_per_layer: stack.map(|stack| stack.layer.len()),
            hidden_size: model.map(|model| model.hidden_size),
            tokens: model.map(|model| model.tokens),
            parameters: model.zip(layers).map(|(model, n)| (model.weights * n as f64).round()),
            top_kernels: top_kernels(kernels, seconds),
        }
    }
}

fn total<'a>(kernels: impl IntoIterator<Item = &'a Kernel>, metric: Metric) -> Option<f64> {
    kernels.into_iter().filter_map(|kernel| kernel.get(metric)).reduce(|a, b| a + b)
}

fn share(part: f64, whole: Option<f64>) -> Option<f64> {
    // The sum of nothing is a negative zero.
    whole.filter(|&whole| whole > 0.0).map(|whole| rounded(part.abs() / whole))
}

fn flops<'a>(kernels: impl Iterator<Item = &'a Kernel> + Clone) -> BTreeMap<&'static str, f64> {
    let sum = |metric| total(kernels.clone(), metric);
    let of = |simple, fused| Some(sum(simple)? + 2.0 * sum(fused)?);
    let kinds = [
        // A 16-bit instruction works on a pair.
        ("fp16", of(Fp16Simple, Fp16Fused).map(|pairs| 2.0 * pairs)),
        ("fp32", of(Fp32Simple, Fp32Fused)),
        ("fp64", of(Fp64Simple, Fp64Fused)),
        ("tensor", sum(TensorOps)),
    ];
    kinds.into_iter().filter_map(|(kind, count)| Some((kind, count?))).collect()
}

fn instruction_mix(kernels: &[Kernel]) -> Option<BTreeMap<&'static str, f64>> {
    let all = total(kernels, WarpInstructions);
    let warps =
        |simple, fused| Some((total(kernels, simple)? + total(kernels, fused)?) / THREADS_PER_WARP);
    let kinds = [
        ("fp16", warps(Fp16Simple, Fp16Fused)),
        ("fp32", warps(Fp32Simple, Fp32Fused)),
        ("fp64", warps(Fp64Simple, Fp64Fused)),
        ("global_memory", total(kernels, GlobalAccesses)),
        ("shared_memory", total(kernels, SharedAccesses)),
    ];
    let shares = kinds.into_iter().filter_map(|(kind, count)| Some((kind, share(count?, all)?)));
    let mut mix = BTreeMap::from_iter(shares);
    let rest = rounded((1.0 - mix.values().sum::<f64>()).max(0.0));
    (!mix.is_empty()).then(|| {
        mix.insert("other", rest);
        mix
    })
}

fn top_kernels(kernels: &[Kernel], seconds: Option<f64>) -> Vec<KernelTotal> {
    let mut functions = BTreeMap::<&str, Vec<&Kernel>>::new();
    kernels.iter().for_each(|kernel| functions.entry(&kernel.name).or_default().push(kernel));
    let sum = |(name, launches): (&str, Vec<&Kernel>)| KernelTotal {
        name: name.to_owned(),
        launches: launches.len(),
        time_share: total(launches, Seconds).and_then(|own| share(own, seconds)),
    };
    let mut totals = Vec::from_iter(functions.into_iter().map(sum));
    let weight = |total: &KernelTotal| total.time_share.unwrap_or_default();
    totals.sort_by(|a, b| weight(b).total_cmp(&weight(a)).then(b.launches.cmp(&a.launches)));
    totals.truncate(MAX_LISTED);
    totals
}
