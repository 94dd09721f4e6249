//! Finds a run of launches that repeats back to back, as the layers of a network do.

use std::collections::BTreeMap;
use std::ops::Range;

use gpuwarden_trace::Kernel;

use super::kind::{identity, is_gemm};

const MAX_LAYER_LAUNCHES: usize = 400;
/// A transformer's layer has at least two in its attention, and two in its feed-forward part.
const MIN_GEMMS: usize = 4;
/// The launches that are searched. The first stack lies near the start.
const MAX_KERNELS: usize = 50_000;

pub(super) struct Stack<'a> {
    pub(super) layers: usize,
    /// The launches of one layer, starting at any point in it.
    pub(super) layer: &'a [Kernel],
}

struct Repeat {
    span: Range<usize>,
    period: usize,
}

impl<'a> Stack<'a> {
    /// The first stack that has a fair part of the GEMMs. In a training step that is the
    /// forward pass, whose backward pass has up to three times as many.
    pub(super) fn first(kernels: &'a [Kernel]) -> Option<Self> {
        let kernels = &kernels[..kernels.len().min(MAX_KERNELS)];
        let mut gemms_before = vec![0];
        for (at, kernel) in kernels.iter().enumerate() {
            gemms_before.push(gemms_before[at] + usize::from(is_gemm(kernel)));
        }
        let gemms = |span: Range<usize>| gemms_before[span.end] - gemms_before[span.start];
        let repeats = innermost_repeats(kernels, |motif| gemms(motif) >= MIN_GEMMS);
        let most = repeats.iter().map(|repeat| gemms(repeat.span.clone())).max()?;
        let weighty = repeats.into_iter().filter(|repeat| 4 * gemms(repeat.span.clone()) >= most);
        let Repeat { span, period } = weighty.min_by_key(|repeat| repeat.span.start)?;
        // A lone layer, or a net without a stack, still repeats from one step to the next.
        if span.len() + period > kernels.len() && span.start == 0 {
            return None;
        }
        let motif = span.start..span.start + period;
        let layers = (gemms(span) as f64 / gemms(motif.clone()) as f64).round() as usize;
        Some(Self { layers, layer: &kernels[motif] })
    }
}

/// Stretches that hold a motif at least twice, and have no shorter such stretch inside them.
fn innermost_repeats(kernels: &[Kernel], is_layer: impl Fn(Range<usize>) -> bool) -> Vec<Repeat> {
    let mut numbers = BTreeMap::new();
    let number = |kernel| {
        let next = numbers.len();
        *numbers.entry(identity(kernel)).or_insert(next)
    };
    let kinds = Vec::from_iter(kernels.iter().map(number));
    let (mut repeats, mut is_taken) = (Vec::new(), vec![false; kinds.len()]);
    for period in 1..=MAX_LAYER_LAUNCHES.min(kinds.len() / 2) {
        let recurs = Vec::from_iter(kinds.iter().zip(&kinds[period..]).map(|(a, b)| a == b));
        let mut start = 0;
        for run in recurs.chunk_by(|a, b| a == b) {
            let span = start..start + run.len() + period;
            // The first and last layers may differ from the rest at their outer ends.
            let is_twice = run[0] && 4 * run.len() >= 3 * period;
            let is_new = || {
                is_primitive(&kinds[start..start + period])
                    && !is_taken[span.clone()].contains(&true)
            };
            if is_twice && is_layer(start..start + period) && is_new() {
                is_taken[span.clone()].fill(true);
                repeats.push(Repeat { span, period });
            }
            start += run.len();
        }
    }
    repeats
}

/// Whether a motif is no repetition of a shorter one.
fn is_primitive(motif: &[usize]) -> bool {
    let mut parts = (1..motif.len()).filter(|&part| motif.len().is_multiple_of(part));
    parts.all(|part| motif[part..] != motif[..motif.len() - part])
}
