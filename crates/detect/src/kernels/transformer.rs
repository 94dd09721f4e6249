//! A transformer's width and weights, from the launches of one layer.
//!
//! A residual addition does one operation for each of `tokens × width` values. The GEMM before
//! it has at least `width²` weights, each of which is fetched once or more, and multiplied once for
//! each token, or for each row of a tile that the tokens do not fill.

use gpuwarden_trace::Kernel;
use gpuwarden_trace::Metric::*;

use super::kind::is_gemm;

/// Widths are multiples of this, so that heads and tiles divide them.
const WIDTH_STEP: u64 = 32;
const WIDEST: u64 = 1 << 16;
/// A GEMM with a shorter sum for each value only joins the parts of another.
const MIN_INNER_SIZE: f64 = 32.0;
/// How far a residual addition may lie behind its GEMM: after a reduction and a dropout.
const REACH: usize = 3;
const TILE_ROWS: [f64; 9] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];
/// Counters can miss a little of what was fetched.
const SLACK: f64 = 1.02;

#[derive(Clone, Copy)]
pub(super) struct Transformer {
    pub(super) hidden_size: u64,
    pub(super) tokens: u64,
    /// In one layer.
    pub(super) weights: f64,
}

/// An operation on two arrays, value by value.
#[derive(Clone, Copy)]
struct Addition {
    values: f64,
    /// Of the narrower array, which the GEMM wrote.
    bytes_each: f64,
}

impl Transformer {
    pub(super) fn of(layer: &[Kernel]) -> Option<Self> {
        let after = |at: usize| {
            let next = (1..=REACH).map(|step| &layer[(at + step) % layer.len()]);
            next.take_while(|kernel| !is_gemm(kernel)).find_map(Addition::of)
        };
        let gemms = (0..layer.len()).filter(|&at| is_gemm(&layer[at]));
        let additions = Vec::from_iter(gemms.clone().filter_map(after));
        let is_paired = |one: &&Addition| {
            additions.iter().filter(|other| other.values == one.values).count() > 1
        };
        // An operand that is broadcast, as in a rotary embedding, passes for a narrow one.
        let order = |a: &&Addition, b: &&Addition| {
            a.values.total_cmp(&b.values).then(b.bytes_each.total_cmp(&a.bytes_each))
        };
        let residual = *additions.iter().filter(is_paired).min_by(order)?;
        let is_whole = |&at: &usize| multiply_adds(&layer[at]) >= MIN_INNER_SIZE * residual.values;
        let whole = Vec::from_iter(gemms.clone().filter(is_whole));
        let mut widest = f64::INFINITY;
        for at in gemms.filter(|&at| after(at).is_some_and(|next| next.values == residual.values)) {
            let gemm = &layer[*whole.iter().rfind(|&&own| own <= at).or(whole.last())?];
            let by_fetches = fetched(gemm, residual).map_or(f64::INFINITY, f64::sqrt);
            widest = widest.min(by_fetches).min(multiply_adds(gemm) / residual.values);
        }
        let values = residual.values as u64;
        let widths = (1..=(widest as u64).min(WIDEST) / WIDTH_STEP).map(|n| n * WIDTH_STEP);
        let hidden_size = widths.rev().find(|&width| values.is_multiple_of(width))?;
        let tokens = values / hidden_size;
        let weights = |&at: &usize| weights(&layer[at], tokens as f64, residual);
        Some(Self { hidden_size, tokens, weights: whole.iter().map(weights).sum() })
    }
}

impl Addition {
    fn of(kernel: &Kernel) -> Option<Self> {
        let values = kernel.get(Fp32Simple)? + kernel.get(Fp32Fused)?;
        let [loaded, stored] =
            [kernel.get(LoadedBytes)? / values, kernel.get(StoredBytes)? / values];
        let is_near = |bytes: f64, size: f64| (bytes / size - 1.0).abs() < 0.05;
        let fits =
            |&(wide, narrow): &(f64, f64)| is_near(stored, wide) && is_near(loaded, wide + narrow);
        let (_, bytes_each) = [(4.0, 4.0), (4.0, 2.0), (2.0, 2.0)].into_iter().find(fits)?;
        Some(Self { values, bytes_each })
    }
}

/// Its multiply-adds.
fn multiply_adds(gemm: &Kernel) -> f64 {
    let parts = [(Fp32Fused, 1.0), (Fp16Fused, 2.0), (TensorOps, 0.5)];
    let each = parts.into_iter().filter_map(|(metric, scale)| Some(gemm.get(metric)? * scale));
    each.fold(0.0, f64::max)
}

/// The values that it fetched. Hopper's bulk copies pass L1's counters by, and then only DRAM's tell.
fn fetched(gemm: &Kernel, residual: Addition) -> Option<f64> {
    let counted = [LoadedBytes, DramReadBytes].into_iter().filter_map(|metric| gemm.get(metric));
    let values = counted.map(|bytes| SLACK * bytes / residual.bytes_each);
    values.filter(|&values| values > 2.0 * residual.values).reduce(f64::min)
}

fn weights(gemm: &Kernel, tokens: f64, residual: Addition) -> f64 {
    let most = fetched(gemm, residual).unwrap_or(f64::INFINITY);
    let padded = TILE_ROWS.map(|rows| multiply_adds(gemm) / ((tokens / rows).ceil() * rows));
    padded.into_iter().find(|&weights| weights <= most).unwrap_or(most)
}
