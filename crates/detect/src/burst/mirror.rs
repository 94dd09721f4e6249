//! Finds a forward pass followed by its mirror image.
//!
//! A backward pass visits the same layers in reverse. For each it does about twice the arithmetic,
//! and reads back what the forward pass wrote. So if both are cut into bins and paired in mirror
//! order, every pair has the same ratios, and more reads for each write on the backward side.

use std::ops::{Range, RangeInclusive};

use super::grid::{Channel, Grid, Totals};

const BINS: usize = 6;
/// The least that a forward pass can hold and still show a shape.
const FEWEST_LAUNCHES: f64 = 30.0;
const SHORTEST_BUSY_MS: f64 = 1.0;
/// Backward lengths, and pauses for the loss, in forward lengths. Length is measured in tensor work,
/// or where there is none, in busy time.
const STRETCHES: [f64; 5] = [1.05, 1.6, 2.0, 2.4, 3.05];
const PAUSES: [f64; 8] = [0.0, 0.08, 0.2, 0.4, 0.7, 1.1, 1.6, 2.2];
const WIDER: f64 = 1.15;
/// What a backward pass does, over what its forward pass did. The low ends are those of LoRA, and
/// the high ends those of checkpointing.
const BOUNDS: [(Channel, RangeInclusive<f64>); 4] = [
    (Channel::Launches, 0.85..=3.5),
    (Channel::Write, 0.74..=4.0),
    (Channel::Read, 1.2..=5.0),
    (Channel::Instructions, 0.95..=4.0),
];
/// Added to both sides of a ratio, as a percentage of the peak, so that rounding makes none.
const FLOOR_PCT: f64 = 0.3;
/// The log of the rise in reads for each write counts up to the first, and is no mirror's beyond the second.
const RISE: (f64, f64) = (0.7, 1.4);
/// Keeps a chance agreement from scoring without limit.
const NOISE: f64 = 0.05;
const WEAKEST: f64 = 1.0;

/// A forward pass and a backward pass, in milliseconds from the burst's start.
#[derive(Clone, Debug)]
pub(super) struct Mirror {
    pub(super) forward: Range<f64>,
    pub(super) backward: Range<f64>,
    /// The rise in reads for each write, over the disagreement among the pairs.
    pub(super) score: f64,
    /// From the start of one half to the end of the other.
    pub(super) launches: f64,
}

#[derive(Clone)]
struct Halves {
    forward: Range<usize>,
    backward: Range<usize>,
}

/// The best matches that do not overlap, in time order.
pub(super) fn find(samples: &Grid) -> Vec<Mirror> {
    let busy_ms = samples.whole()[Channel::Busy];
    let cells = ((busy_ms / SHORTEST_BUSY_MS) as usize * 2 * BINS).min(8 * samples.cells());
    if cells == 0 {
        return Vec::new();
    }
    let clock = samples.work_clock();
    let grid = samples.along(cells, |totals| totals[clock]);
    let mut found = scan(&grid);
    // A part of a step can agree better than the whole, and the whole is what is wanted.
    let merit = |(score, halves): &(f64, Halves)| score * (halves.forward.len() as f64).sqrt();
    found.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
    let mut taken = vec![false; cells];
    let mut mirrors = Vec::new();
    for (score, halves) in found {
        let step = halves.forward.start..halves.backward.end;
        let margin = halves.forward.len() / (2 * BINS);
        if !taken[step.start + margin..step.end - margin].contains(&true) {
            taken[step].fill(true);
            let launches = grid.sum(Channel::Launches, halves.forward.start..halves.backward.end);
            let (forward, backward) = (grid.when(halves.forward), grid.when(halves.backward));
            mirrors.push(Mirror { forward, backward, score, launches });
        }
    }
    mirrors.sort_by(|a, b| a.forward.start.total_cmp(&b.forward.start));
    mirrors
}

/// For each width and pivot, the best backward half that follows.
fn scan(grid: &Grid) -> Vec<(f64, Halves)> {
    let mut found = Vec::new();
    let wider = |&bin: &usize| Some((bin + 1).max((bin as f64 * WIDER) as usize));
    for bin in std::iter::successors(Some(2), wider).take_while(|bin| 2 * BINS * bin < grid.cells())
    {
        let width = BINS * bin;
        let scaled = |share: f64| (share * width as f64) as usize;
        for pivot in (width..grid.cells()).step_by(bin.div_ceil(3)) {
            let forward = pivot - width..pivot;
            if grid.sum(Channel::Launches, forward.clone()) < FEWEST_LAUNCHES
                || grid.sum(Channel::Busy, forward.clone()) < SHORTEST_BUSY_MS
            {
                continue;
            }
            let backwards = PAUSES.iter().flat_map(|&pause| {
                let start = pivot + scaled(pause);
                STRETCHES.map(|stretch| start..start + scaled(stretch))
            });
            let (totals, mut bins) = (grid.within(forward.clone()), None);
            let scored = backwards.filter(|backward| backward.end <= grid.cells());
            let scored =
                scored.filter(|backward| is_plausible(&totals, &grid.within(backward.clone())));
            let scored = scored.map(|backward| {
                let bins = bins.get_or_insert_with(|| binned(grid, &forward));
                (score(bins, &binned(grid, &backward)), backward)
            });
            let best =
                scored.filter(|(score, _)| *score >= WEAKEST).max_by(|a, b| a.0.total_cmp(&b.0));
            found.extend(best.map(|(score, backward)| (score, Halves { forward, backward })));
        }
    }
    found
}

/// No score can reach `WEAKEST` on a much smaller rise, and scoring is dear.
fn is_plausible(forward: &Totals, backward: &Totals) -> bool {
    let ratio = |channel| backward[channel] / forward[channel];
    (1.0 + 2.0 * NOISE..RISE.1.exp()).contains(&(ratio(Channel::Read) / ratio(Channel::Write)))
        && BOUNDS.iter().all(|(channel, bounds)| bounds.contains(&ratio(*channel)))
}

/// Each bin's reads, writes and instructions.
type Bins = [[f32; 3]; BINS];

fn binned(grid: &Grid, half: &Range<usize>) -> Bins {
    let edge = |number: usize| half.start + half.len() * number / BINS;
    std::array::from_fn(|number| {
        let bin = grid.within(edge(number)..edge(number + 1));
        let floor = FLOOR_PCT * bin[Channel::Busy];
        [Channel::Read, Channel::Write, Channel::Instructions]
            .map(|channel| (bin[channel] + floor) as f32)
    })
}

/// The mean rise in reads for each write, over the pooled deviation of the pairs' log ratios.
fn score(forward: &Bins, backward: &Bins) -> f64 {
    let (mut sums, mut squares) = ([0.0_f32; 3], 0.0);
    for (forward, backward) in forward.iter().zip(backward.iter().rev()) {
        let [reads, writes, instructions] =
            std::array::from_fn(|at| (backward[at] / forward[at]).ln());
        for (sum, ratio) in sums.iter_mut().zip([reads - writes, writes, instructions]) {
            *sum += ratio / BINS as f32;
            squares += ratio * ratio / BINS as f32;
        }
    }
    let variance = (squares - sums.iter().map(|mean| mean * mean).sum::<f32>()) / 3.0;
    // A bin without any work gives NaN, which must not pass for a rise.
    let rise = f64::from(sums[0]).clamp(0.0, RISE.0);
    rise / (f64::from(variance.max(0.0).sqrt()) + NOISE)
}
