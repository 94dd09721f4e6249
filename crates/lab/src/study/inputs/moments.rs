//! Statistics of one series.

use gpuwarden_learn::quantile;
use realfft::RealFftPlanner;

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub(super) fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values);
    (values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
}

pub(super) fn percentile(values: &[f64], pct: u8) -> f64 {
    quantile(values.iter().copied(), f64::from(pct) / 100.0).unwrap_or(f64::NAN)
}

/// In deviations from the mean. A flat series is all zeros, and so has no shape of any kind.
pub(super) fn standardised(values: &[f64]) -> Vec<f64> {
    let (centre, unit) = (mean(values), deviation(values));
    values.iter().map(|value| if unit < 1e-9 { 0.0 } else { (value - centre) / unit }).collect()
}

pub(super) fn moment(values: &[f64], order: i32) -> f64 {
    standardised(values).iter().map(|value| value.powi(order)).sum::<f64>() / values.len() as f64
}

pub(super) fn autocorrelation(values: &[f64], lag: usize) -> f64 {
    let scores = standardised(values);
    scores.iter().zip(scores.iter().skip(lag)).map(|(a, b)| a * b).sum::<f64>()
        / scores.len() as f64
}

/// The strongest period, in readings, and its share of the spectrum's magnitude.
pub(super) fn peak(values: &[f64]) -> (f64, f64) {
    let fft = RealFftPlanner::new().plan_fft_forward(values.len());
    let mut bins = fft.make_output_vec();
    if fft.process(&mut standardised(values), &mut bins).is_err() {
        return (f64::NAN, f64::NAN);
    }
    let sizes = || bins.iter().map(|bin| bin.norm()).enumerate().skip(1);
    let total: f64 = sizes().map(|(_, size)| size).sum();
    let top = sizes().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| total > 0.0);
    top.map_or((0.0, 0.0), |(cycles, size)| (values.len() as f64 / cycles as f64, size / total))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wave_has_its_period_and_a_flat_line_has_none() {
        let wave =
            Vec::from_iter((0..30).map(|at| (f64::from(at) * std::f64::consts::PI / 3.0).sin()));
        let (period, share) = peak(&wave);
        assert!(period == 6.0 && share > 0.999);
        assert!((autocorrelation(&wave, 3) + 0.9).abs() < 1e-9);
        assert!((moment(&wave, 4) - 1.5).abs() < 1e-9);
        assert_eq!((peak(&[0.1; 30]), moment(&[0.1; 30], 3)), ((0.0, 0.0), 0.0));
    }
}
