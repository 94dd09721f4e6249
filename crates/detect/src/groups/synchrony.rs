//! How closely two GPUs' readings change together, and the rhythm of one's.

use gpuwarden_learn::rank_scores;
use realfft::RealFftPlanner;

use super::series::{Channel, SecondMeans};

const MIN_CHANGES: usize = 20;
/// In standard errors. Neighbouring changes share a reading, so three count as two.
const MIN_SIGNIFICANCE: f64 = 4.5;
/// Unrelated jobs of one rhythm agree as well a period apart. One job agrees better at once, by
/// this much on Fisher's scale.
const MIN_LEAD: f64 = 0.25;
const MAX_SHIFT: usize = 30;
/// A job that runs like clockwork has no such lead. Then only NVLink counts, and only at this.
const CLOCKWORK_CORRELATION: f64 = 0.9;
/// Idle links carry less.
const MIN_NVLINK_MBPS: f64 = 10.0;
const MIN_RHYTHM_SHARE: f64 = 0.25;
const MIN_CYCLES: usize = 8;

pub(super) struct Agreement {
    channel: Channel,
    /// Of the ranks of their changes from one common second to the next.
    pub(super) correlation: f64,
    scores: [Vec<f64>; 2],
}

impl Agreement {
    /// Nothing, if they share too few readings, or either never varies.
    pub(super) fn of(first: &SecondMeans, second: &SecondMeans, channel: Channel) -> Option<Self> {
        let is_silent =
            |gpu: &SecondMeans| gpu.mean(channel).is_none_or(|mean| mean < MIN_NVLINK_MBPS);
        if channel == Channel::Nvlink && (is_silent(first) || is_silent(second)) {
            return None;
        }
        let both =
            first.readings(channel).filter_map(|(at, own)| Some([own, second.at(at, channel)?]));
        let both = Vec::from_iter(both);
        let changes = |side: usize| {
            let changes = Vec::from_iter(both.array_windows().map(|[a, b]| b[side] - a[side]));
            // A few steps in flat readings, such as a common start and stop, rank alike.
            let moves = changes.iter().filter(|&&change| change != 0.0).count();
            rank_scores(&changes).filter(|_| moves >= MIN_CHANGES)
        };
        let scores = [changes(0)?, changes(1)?];
        Some(Self { channel, correlation: mean_product(&scores[0], &scores[1]), scores })
    }

    /// Whether it shows one job.
    pub(super) fn is_link(&self) -> bool {
        let [first, second] = &self.scores;
        let significance = fisher(self.correlation) * ((first.len() - 3) as f64 / 1.5).sqrt();
        let least = match self.channel {
            Channel::Nvlink => 0.5,
            Channel::Power => 0.7,
            // The monitor's own traffic rises and falls on all cards at once.
            Channel::Pcie => return false,
        };
        if self.correlation < least || significance < MIN_SIGNIFICANCE {
            return false;
        }
        let shifts = 2..=MAX_SHIFT.min(first.len() / 3);
        let shifted = shifts.flat_map(|by| {
            [mean_product(&first[by..], second), mean_product(first, &second[by..])]
        });
        let lead = fisher(self.correlation) - fisher(shifted.fold(0.0, f64::max));
        lead >= MIN_LEAD
            || (self.channel == Channel::Nvlink && self.correlation >= CLOCKWORK_CORRELATION)
    }
}

fn mean_product(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum::<f64>() / first.len().min(second.len()) as f64
}

/// It stops short of infinity, so that two near-perfect correlations count as equal.
fn fisher(correlation: f64) -> f64 {
    correlation.clamp(-0.97, 0.97).atanh()
}

/// The period that holds most of the longest unbroken stretch's variance, if one stands out.
pub(super) fn period_s(series: &SecondMeans, channel: Channel) -> Option<f64> {
    let readings = Vec::from_iter(series.readings(channel));
    let stretch = readings.chunk_by(|a, b| b.0 - a.0 == 1).max_by_key(|stretch| stretch.len())?;
    let mut values = Vec::from_iter(stretch.iter().map(|reading| reading.1));
    let fft = RealFftPlanner::new().plan_fft_forward(values.len());
    let mut bins = fft.make_output_vec();
    fft.process(&mut values, &mut bins).ok()?;
    let power = Vec::from_iter(bins.iter().map(|bin| bin.norm_sqr()));
    let cycles = (MIN_CYCLES..power.len()).max_by(|&a, &b| power[a].total_cmp(&power[b]))?;
    let peak: f64 = power.iter().skip(cycles - 1).take(3).sum();
    (peak > MIN_RHYTHM_SHARE * power[1..].iter().sum::<f64>())
        .then(|| stretch.len() as f64 / cycles as f64)
}
