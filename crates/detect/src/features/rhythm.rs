//! Periodicity at two fixed time scales: seconds for epochs and batches, and less for steps.

use std::cell::RefCell;

use realfft::RealFftPlanner;

use super::moments::mean;

const SLOWEST_INTERVAL_S: f32 = 1.3;
const MIN_SECONDS: usize = 12;
const LAGS_AT_ONCE: usize = 12;
/// The fast scale is that of NVML's 50 Hz power buffer.
const FAST_INTERVAL_S: std::ops::RangeInclusive<f32> = 0.015..=0.026;
/// Spectra are averaged over blocks of this length, so that they do not depend on the window's.
const BLOCK: usize = 256;
/// Anything slower than this bin (0.6 Hz) is drift, and not a step.
const LOWEST_BIN: usize = 3;
const PHASE_BINS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Slow {
    /// The autocorrelation at one second.
    pub(super) persistence: f32,
    /// How far the autocorrelation climbs back after a dip, within a third of the window.
    pub(super) cycle: f32,
}

/// Looks at one reading a second. Variation below `noise` counts for little.
pub(super) fn slow(values: &[f32], interval_s: Option<f32>, noise: f32) -> Option<Slow> {
    let stride = (1.0 / interval_s.filter(|&s| s <= SLOWEST_INTERVAL_S)?).round().max(1.0) as usize;
    let length = values.len().div_ceil(stride);
    if length < MIN_SECONDS {
        return None;
    }
    // Zeros after the series let several lags be summed side by side.
    let mut series = vec![0.0; length + LAGS_AT_ONCE];
    match stride {
        1 => series[..length].copy_from_slice(values),
        _ => series.iter_mut().zip(values.chunks(stride)).for_each(|(to, from)| *to = from[0]),
    }
    detrend(&mut series[..length]);
    let covariances = |first_lag: usize| {
        let mut sums = [0.0_f32; LAGS_AT_ONCE];
        for (value, later) in series.iter().zip(series[first_lag..].windows(LAGS_AT_ONCE)) {
            sums.iter_mut().zip(later).for_each(|(sum, later)| *sum += value * later);
        }
        sums
    };
    let mut sums = covariances(0);
    let variance = sums[0] + noise * noise * length as f32;
    let persistence = sums[1] / variance;
    let (mut lowest, mut cycle) = (persistence, 0.0_f32);
    for lag in 2..length / 3 + 1 {
        if lag % LAGS_AT_ONCE == 0 {
            sums = covariances(lag);
        }
        let here = sums[lag % LAGS_AT_ONCE] / variance;
        cycle = cycle.max(here.min(here - lowest));
        lowest = lowest.min(here);
    }
    Some(Slow { persistence, cycle })
}

/// A warming card draws more as it goes, which would pass for persistence.
fn detrend(series: &mut [f32]) {
    let (length, level) = (series.len() as f32, mean(series).unwrap_or(0.0));
    let offset = |index: usize| index as i32 as f32 - (length - 1.0) / 2.0;
    let moment: f32 = series.iter().enumerate().map(|(i, value)| offset(i) * (value - level)).sum();
    let slope = moment * 12.0 / (length * (length * length - 1.0));
    series.iter_mut().enumerate().for_each(|(i, value)| *value -= level + slope * offset(i));
}

pub(super) struct Steps {
    /// The deviation of power about its trend, as a percentage of its mean.
    pub(super) ripple_pct: f32,
    /// The strongest frequency.
    pub(super) rate_hz: f32,
    /// That frequency's share of the spectrum.
    pub(super) strength: f32,
    /// From 0 for a pure tone to 1 for white noise.
    pub(super) entropy: f32,
    /// Power in a step's highest phase over that in its lowest.
    pub(super) phase_ratio: f32,
    /// The part of a step that is nearer the highest than the lowest.
    pub(super) high_pct: f32,
}

thread_local! {
    static PLANNER: RefCell<RealFftPlanner<f32>> = RefCell::new(RealFftPlanner::new());
}

/// Finds steps in 50 Hz power.
pub(super) fn fast(power: &[f32], interval_s: Option<f32>) -> Option<Steps> {
    let interval_s = interval_s.filter(|interval| FAST_INTERVAL_S.contains(interval))?;
    let level = mean(power).filter(|&level| level > 0.0 && power.len() >= BLOCK)?;
    let fft = PLANNER.with_borrow_mut(|planner| planner.plan_fft_forward(BLOCK));
    let (mut bins, mut spectrum) = (fft.make_output_vec(), [0.0; BLOCK / 2 + 1]);
    let (mut blocks, mut variance) = (Vec::new(), 0.0);
    for block in power.chunks_exact(BLOCK) {
        let mut block = block.to_vec();
        detrend(&mut block);
        variance += block.iter().map(|value| value * value).sum::<f32>() / BLOCK as f32;
        fft.process(&mut block.clone(), &mut bins).ok()?;
        spectrum.iter_mut().zip(&bins).for_each(|(sum, bin)| *sum += bin.norm_sqr());
        blocks.push(block);
    }
    let band = &spectrum[LOWEST_BIN..];
    let total = band.iter().sum::<f32>().max(f32::MIN_POSITIVE);
    let peak = (0..band.len()).max_by(|&a, &b| band[a].total_cmp(&band[b]))?;
    let around = &band[peak.saturating_sub(1)..band.len().min(peak + 2)];
    let surprise =
        |&power: &f32| if power > 0.0 { -power / total * (power / total).ln() } else { 0.0 };
    let shapes: Vec<_> = blocks.iter().map(|block| fold(block, peak + LOWEST_BIN, level)).collect();
    let count = blocks.len() as f32;
    Some(Steps {
        ripple_pct: 100.0 * (variance / count).sqrt() / level,
        rate_hz: (peak + LOWEST_BIN) as f32 / (BLOCK as f32 * interval_s),
        strength: around.iter().sum::<f32>() / total,
        entropy: band.iter().map(surprise).sum::<f32>() / (band.len() as f32).ln(),
        phase_ratio: shapes.iter().map(|shape| shape.0).sum::<f32>() / count,
        high_pct: shapes.iter().map(|shape| shape.1).sum::<f32>() / count,
    })
}

/// Lays a block's `cycles` steps over each other, and gives the phase ratio and the high share.
fn fold(block: &[f32], cycles: usize, level: f32) -> (f32, f32) {
    let mut phases = [(0.0, 0.0); PHASE_BINS];
    for (index, value) in block.iter().enumerate() {
        let phase = &mut phases[index * cycles % BLOCK * PHASE_BINS / BLOCK];
        *phase = (phase.0 + value, phase.1 + 1.0);
    }
    let levels: Vec<f32> = phases.iter().filter(|p| p.1 > 0.0).map(|p| level + p.0 / p.1).collect();
    let (low, high) = levels.iter().fold((f32::MAX, 0.0_f32), |(l, h), &v| (l.min(v), h.max(v)));
    let above = levels.iter().filter(|&&phase| phase > (low + high) / 2.0).count();
    (high / low.max(0.1 * level), 100.0 * above as f32 / levels.len() as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn square(length: usize, period: usize, high_for: usize) -> Vec<f32> {
        (0..length).map(|i| if i % period < high_for { 600.0 } else { 300.0 }).collect()
    }

    #[test]
    fn a_step_gives_its_rate_and_the_ratio_of_its_phases() {
        let steps = fast(&square(1500, 16, 12), Some(0.02)).unwrap();
        assert!((steps.rate_hz - 50.0 / 16.0).abs() < 0.1, "{}", steps.rate_hz);
        assert!((steps.phase_ratio - 2.0).abs() < 0.05, "{}", steps.phase_ratio);
        assert_eq!(steps.high_pct, 75.0);
    }

    #[test]
    fn a_cycle_is_the_same_at_ten_hertz_and_at_one_and_missing_when_slower() {
        let at_one = slow(&square(30, 5, 4), Some(1.0), 1.0).unwrap().cycle;
        assert!(at_one > 0.7);
        assert_eq!(slow(&square(300, 50, 40), Some(0.1), 1.0).unwrap().cycle, at_one);
        assert!(slow(&square(30, 5, 4), Some(5.0), 1.0).is_none());
    }

    #[test]
    fn a_warming_card_has_no_rhythm() {
        let ramp: Vec<f32> = (0..30u8).map(|second| 500.0 + f32::from(second)).collect();
        let slow = slow(&ramp, Some(1.0), 5.0).unwrap();
        assert!(slow.persistence.abs() < 0.01 && slow.cycle < 0.01);
    }
}
