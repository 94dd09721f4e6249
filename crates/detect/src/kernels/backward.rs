//! Whether a per-kernel profile goes backward. It reads counts, and no kernel's name.
//!
//! A GEMM's two gradients each take as much arithmetic as it did, and come in reverse
//! order. So in a stack of layers, three sizes of GEMM that repeat in one order later repeat in
//! the opposite one, and two that alternate later do so in runs of twice the length. Each two or
//! three sizes are followed alone, since attention's backward pass and any decoy lie between them.

use std::collections::BTreeMap;

use gpuwarden_trace::{Kernel, Metric};
use itertools::Itertools;

/// Only so many sizes are followed, which are those with the most arithmetic in all.
const SIZES: usize = 6;
/// Tiles pad a GEMM, so sizes this near are one.
const ALIKE: f64 = 1.15;
/// A stack repeats its motif at least so often, back to back.
const REPEATS: usize = 3;
/// A kernel's arithmetic is taken from the first of these that counted any, with the operations in each.
const FLOPS: [(Metric, f64); 4] = [
    (Metric::TensorOps, 1.0),
    (Metric::TensorCycles, 1024.0),
    (Metric::Fp32Fused, 2.0),
    (Metric::FmaInstructions, 64.0),
];

/// Whether these kernels hold a backward pass. Nothing, if the profile counted no arithmetic.
pub fn goes_backward(kernels: &[Kernel]) -> Option<bool> {
    let work = |kernel: &Kernel| {
        let mut counts =
            FLOPS.iter().filter_map(|&(metric, each)| Some(kernel.get(metric)? * each));
        counts.find(|&flops| flops > 0.0)
    };
    let (order, heaviest) = sized(kernels.iter().filter_map(work));
    let is_answered = |sizes: Vec<usize>| {
        let own = Vec::from_iter(order.iter().filter(|size| sizes.contains(size)));
        // Three sizes have an order to reverse, so their lengths are left out.
        let length = |run: &[&usize]| if sizes.len() == 2 { run.len() } else { 0 };
        let runs = own.chunk_by(|a, b| a == b).map(|run| (*run[0], length(run)));
        has_answer(&Vec::from_iter(runs), sizes.len())
    };
    let mut choices = (2..=3).flat_map(|count| heaviest.iter().copied().combinations(count));
    (!order.is_empty()).then(|| choices.any(is_answered))
}

/// The number of each kernel's size, and those of the sizes to follow.
fn sized(work: impl Iterator<Item = f64>) -> (Vec<usize>, Vec<usize>) {
    let mut sizes: Vec<(f64, f64)> = Vec::new();
    let size_of = |flops: f64| {
        let known = sizes.iter().position(|&(size, _)| flops.max(size) / flops.min(size) <= ALIKE);
        let number = known.unwrap_or_else(|| {
            sizes.push((flops, 0.0));
            sizes.len() - 1
        });
        sizes[number].1 += flops;
        number
    };
    let order = Vec::from_iter(work.map(size_of));
    let lightest_first = (0..sizes.len()).sorted_by(|&a, &b| sizes[a].1.total_cmp(&sizes[b].1));
    (order, lightest_first.rev().take(SIZES).collect())
}

/// Whether a stack of some motif is followed by a stack of that motif reversed and doubled. A run
/// is a size and a length, and a motif has `width` of them.
fn has_answer(runs: &[(usize, usize)], width: usize) -> bool {
    let mut firsts = BTreeMap::new();
    for (at, stack) in runs.windows(width * REPEATS).enumerate() {
        if stack.chunks(width).all_equal() {
            firsts.entry(&stack[..width]).or_insert(at);
        }
    }
    firsts.iter().any(|(motif, at)| {
        let answer = Vec::from_iter(motif.iter().rev().map(|&(size, length)| (size, 2 * length)));
        firsts.get(&answer[..]).is_some_and(|back| back > at)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(sizes: &[f64]) -> Vec<Kernel> {
        let kernel = |(metric, amount)| {
            let mut kernel = Kernel::new(String::new(), String::new());
            kernel.add(metric, amount);
            kernel
        };
        let with_norm =
            |&size: &f64| [(Metric::TensorCycles, 1e6 * size), (Metric::FmaInstructions, 1e4)];
        sizes.iter().flat_map(with_norm).map(kernel).collect()
    }

    #[test]
    fn only_a_pass_that_returns_through_the_same_gemms_is_training() {
        let forward = [3.0, 0.7, 1.0, 4.0, 4.0].repeat(6);
        let backward = [4.0, 4.1, 4.0, 4.1, 1.0, 1.0, 1.7, 3.0, 3.0].repeat(6);
        assert_eq!(goes_backward(&profile(&[&forward[..], &backward].concat())), Some(true));
        assert_eq!(goes_backward(&profile(&forward.repeat(3))), Some(false));
        assert_eq!(goes_backward(&profile(&[1.0, 2.0, 4.0, 2.0].repeat(20))), Some(false));
        assert_eq!(goes_backward(&[Kernel::new(String::new(), String::new())]), None);
    }
}
