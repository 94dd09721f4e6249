//! Two stretches that may be a forward pass and its mirror image, and what the scorer sees of them.

use std::array::from_fn;
use std::ops::{Range, RangeInclusive};

use crate::burst::signal::cumulative::{Channel, CumulativeCounters, Totals};
use crate::burst::signal::levels::{self, BUSY, Channels, LEVELS, clip_or_zero, quick_ln};

const BINS: usize = 6;
const FLOOR_PCT: f32 = 0.3;
/// The least that a forward pass can hold and still show a shape.
const MIN_LAUNCHES: f64 = 8.0;
const MIN_MS: f64 = 0.8;
pub(in crate::burst) const NARROWEST: f64 = 9.0;
/// The backward pass's length, and the pause before it, in forward lengths.
pub(in crate::burst) const STRETCH: RangeInclusive<f64> = 0.95..=3.2;
pub(in crate::burst) const PAUSE: RangeInclusive<f64> = 0.0..=0.3;
/// What a backward pass does, over what its forward pass did. The low ends are those of LoRA or of a
/// padded forward pass, and the high ends those of checkpointing.
const BOUNDS: [(Channel, RangeInclusive<f64>); 4] = [
    (Channel::Tensor, 0.7..=f64::INFINITY),
    (Channel::Launches, 0.45..=6.0),
    (Channel::Instructions, 0.8..=6.0),
    (Channel::Read, 0.9..=f64::INFINITY),
];
/// The logs of the usual levels, in the order of the channels.
const USUAL: Channels = [2.0, 2.5, 2.0, 3.0, 0.5, 2.0, 2.0, -1.0, 3.0, 3.0, 0.0];
const GROUPS: usize = 8;
pub(in crate::burst) const INPUTS: usize = GROUPS * LEVELS + 3;

/// Where the halves lie in a grid.
#[derive(Clone, Copy, Debug)]
pub(in crate::burst) struct StepCandidate {
    /// The end of the forward half.
    pub(in crate::burst) pivot: f64,
    pub(in crate::burst) width: f64,
    pub(in crate::burst) pause: f64,
    pub(in crate::burst) stretch: f64,
}

impl StepCandidate {
    pub(in crate::burst) fn forward(&self) -> Range<f64> {
        self.pivot - self.width..self.pivot
    }

    pub(in crate::burst) fn backward(&self) -> Range<f64> {
        let start = self.pivot + self.pause * self.width;
        start..start + self.stretch * self.width
    }

    pub(in crate::burst) fn whole(&self) -> Range<f64> {
        self.forward().start..self.backward().end
    }

    /// With the pivot, the width, the pause or the stretch changed, by `size` of a coarse step.
    pub(in crate::burst) fn nudged(&self, which: usize, size: f64) -> Self {
        match which {
            0 => Self { pivot: self.pivot + 0.1 * size * self.width, ..*self },
            1 => Self { width: self.width * (0.13 * size).exp(), ..*self },
            2 => Self { pause: self.pause + 0.15 * size, ..*self },
            _ => Self { stretch: self.stretch * (0.15 * size).exp(), ..*self },
        }
    }

    /// `None` if they cannot be a step, which is far cheaper to tell than to score.
    pub(in crate::burst) fn inputs(&self, grid: &CumulativeCounters) -> Option<[f32; INPUTS]> {
        let fits = self.width >= NARROWEST && self.pivot >= self.width;
        let fits = fits && self.whole().end <= grid.cells() as f64;
        (fits && STRETCH.contains(&self.stretch) && PAUSE.contains(&self.pause)).then_some(())?;
        let total = |positions: Range<f64>| grid.between(&positions);
        let (forward, backward) = (total(self.forward()), total(self.backward()));
        is_plausible(&forward, &backward).then_some(())?;
        let (Range { start, end }, beyond) = (self.whole(), self.width / 3.0);
        let [first, second, before, after] =
            [forward, backward, total(start - beyond..start), total(end..end + beyond)]
                .map(|totals| levels::logs(&totals, FLOOR_PCT));
        let (first_bins, second_bins) = (bins(grid, self.forward()), bins(grid, self.backward()));
        let mirrored =
            spread(|bin, channel| first_bins[bin][channel] - second_bins[BINS - 1 - bin][channel]);
        let straight = spread(|bin, channel| first_bins[bin][channel] - second_bins[bin][channel]);
        let first_spread = spread(|bin, channel| first_bins[bin][channel]);
        let second_spread = spread(|bin, channel| second_bins[bin][channel]);
        let rise = |to: &Channels, from: &Channels, channel: usize| {
            (to[channel] - to[BUSY] - from[channel] + from[BUSY]).clamp(-2.0, 2.0)
        };
        let groups: [Channels; GROUPS] = [
            from_fn(|channel| match channel {
                BUSY => 2.0 * (second[BUSY] - first[BUSY]) - 1.2,
                _ => 3.0 * rise(&second, &first, channel),
            }),
            mirrored,
            from_fn(|channel| 2.0 * (straight[channel] - mirrored[channel])),
            from_fn(|channel| {
                first_spread[channel].max(second_spread[channel]) + 0.2 - mirrored[channel]
            }),
            from_fn(|channel| second_spread[channel] - first_spread[channel]),
            from_fn(|channel| 0.5 * (first[channel] - first[BUSY] - USUAL[channel])),
            from_fn(|channel| rise(&before, &first, channel)),
            from_fn(|channel| rise(&after, &second, channel)),
        ];
        let mut inputs = [0.0; INPUTS];
        inputs[..GROUPS * LEVELS].copy_from_slice(groups.as_flattened());
        inputs[GROUPS * LEVELS] = 0.5 * (first[Channel::Launches as usize] - 4.5);
        inputs[GROUPS * LEVELS + 1] = 0.5 * (quick_ln(forward[Channel::NonIdleMs] as f32) - 1.9);
        let balance =
            |half: &Channels| half[Channel::Read as usize] - half[Channel::Write as usize];
        inputs[GROUPS * LEVELS + 2] =
            steadiness(balance(&second) - balance(&first), &first_bins, &second_bins);
        Some(inputs.map(clip_or_zero))
    }
}

/// The rise in reads for each write, over how much the mirrored pairs disagree. It is the best
/// single sign, and under LoRA nearly the only one.
fn steadiness(rise: f32, first: &[Channels; BINS], second: &[Channels; BINS]) -> f32 {
    let (mut sums, mut squares) = ([0.0_f32; 3], 0.0);
    for (first, second) in first.iter().zip(second.iter().rev()) {
        let [reads, writes, instructions] = [Channel::Read, Channel::Write, Channel::Instructions]
            .map(|channel| second[channel as usize] - first[channel as usize]);
        for (sum, ratio) in sums.iter_mut().zip([reads - writes, writes, instructions]) {
            *sum += ratio / BINS as f32;
            squares += ratio * ratio / BINS as f32;
        }
    }
    let variance = (squares - sums.iter().map(|mean| mean * mean).sum::<f32>()) / 3.0;
    1.5 * rise.clamp(0.0, 0.7) / (variance.abs().sqrt() + 0.05) - 2.0
}

/// Makes the inputs those of a burst that lacks this channel.
pub(in crate::burst) fn without(inputs: &mut [f32; INPUTS], channel: usize) {
    inputs.iter_mut().skip(channel).step_by(LEVELS).take(GROUPS).for_each(|input| *input = 0.0);
}

fn is_plausible(forward: &Totals, backward: &Totals) -> bool {
    let floored =
        |half: &Totals, channel| half[channel] + f64::from(FLOOR_PCT) * half[Channel::SmActiveMs];
    let ratio = |channel| floored(backward, channel) / floored(forward, channel);
    forward[Channel::Launches] >= MIN_LAUNCHES
        && forward[Channel::NonIdleMs] >= MIN_MS
        && BOUNDS.iter().all(|(channel, bounds)| bounds.contains(&ratio(*channel)))
}

fn bins(grid: &CumulativeCounters, half: Range<f64>) -> [Channels; BINS] {
    let edges: [Totals; BINS + 1] =
        from_fn(|edge| grid.at(half.start + (half.end - half.start) * edge as f64 / BINS as f64));
    from_fn(|bin| levels::logs(&(edges[bin + 1] - edges[bin]), FLOOR_PCT))
}

/// For each channel, the log of a value's deviation over the bins.
#[inline]
fn spread(value: impl Fn(usize, usize) -> f32) -> Channels {
    let (mut sums, mut squares) = ([0.0; LEVELS], [0.0; LEVELS]);
    for bin in 0..BINS {
        for channel in 0..LEVELS {
            sums[channel] += value(bin, channel) / BINS as f32;
            squares[channel] += value(bin, channel).powi(2) / BINS as f32;
        }
    }
    from_fn(|channel| {
        quick_ln((squares[channel] - sums[channel].powi(2)).abs().sqrt() + 0.05) + 1.5
    })
}
