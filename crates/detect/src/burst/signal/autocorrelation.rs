//! How much a series resembles itself at each lag, by FFT.

use realfft::RealFftPlanner;

use super::series::Point;

/// A burst must hold this many steps for them to be counted.
const MIN_STEPS: f32 = 2.2;
/// Until the correlation has fallen below this, a peak is a ripple on one long kernel.
const UNLIKE: f32 = 0.3;

/// For each lag, the correlation of the two parts that overlap.
pub(in crate::burst) fn autocorrelation(points: &[Point]) -> Option<Vec<f32>> {
    let lags = (points.len() as f32 / MIN_STEPS) as usize;
    let length = (points.len() + lags).next_power_of_two().max(2);
    let mut planner = RealFftPlanner::<f32>::new();
    let (forward, inverse) = (planner.plan_fft_forward(length), planner.plan_fft_inverse(length));
    let (mut bins, mut power) = (forward.make_output_vec(), forward.make_output_vec());
    for channel in 0..Point::default().len() {
        let mut series = forward.make_input_vec();
        series.iter_mut().zip(points).for_each(|(value, point)| *value = point[channel]);
        forward.process(&mut series, &mut bins).ok()?;
        power.iter_mut().zip(&bins).for_each(|(sum, bin)| sum.re += bin.norm_sqr());
    }
    let mut products = inverse.make_output_vec();
    inverse.process(&mut power, &mut products).ok()?;
    let energy = |point: &Point| f64::from(point.iter().map(|value| value * value).sum::<f32>());
    let mut overlap = 2.0 * points.iter().map(energy).sum::<f64>();
    let correlate = |lag: usize| {
        let acf = 2.0 * f64::from(products[lag]) / length as f64 / overlap;
        overlap -= energy(&points[lag]) + energy(&points[points.len() - 1 - lag]);
        acf as f32
    };
    Some((0..lags).map(correlate).collect())
}

/// The lags at which points with a mean of zero resemble themselves, and how much.
pub(in crate::burst) fn peaks(points: &[Point]) -> Option<Vec<(f64, f32)>> {
    let acf = autocorrelation(points)?;
    let is_peak = |&lag: &usize| acf[lag] > acf[lag - 1] && acf[lag] >= acf[lag + 1];
    let first = acf.iter().position(|&like| like < UNLIKE)?.max(1);
    Some((first..acf.len() - 1).filter(is_peak).map(|lag| interpolate_peak(&acf, lag)).collect())
}

/// The top of the parabola through a peak and its neighbours.
fn interpolate_peak(acf: &[f32], lag: usize) -> (f64, f32) {
    let (before, here, after) = (acf[lag - 1], acf[lag], acf[lag + 1]);
    let shift = (before - after) / (2.0 * (before - 2.0 * here + after));
    (lag as f64 + f64::from(shift), here - (before - after) * shift / 4.0)
}
