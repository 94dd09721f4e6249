//! Statistics of a series that ignore its pace. Each is `None` when there are too few readings.

const MIN_READINGS: usize = 5;

pub(super) fn mean(values: &[f32]) -> Option<f32> {
    (!values.is_empty()).then(|| values.iter().sum::<f32>() / values.len() as f32)
}

fn centre(values: &[f32]) -> Option<f32> {
    mean(values).filter(|_| values.len() >= MIN_READINGS)
}

fn average(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    values.iter().map(|&value| term(value)).sum::<f32>() / values.len() as f32
}

/// The mean distance from the mean, as a percentage of it. One unit is added to the mean, since a
/// signal near zero flickers by that much.
pub(super) fn spread(values: &[f32]) -> Option<f32> {
    let centre = centre(values)?;
    Some(100.0 * average(values, |value| (value - centre).abs()) / (centre + 1.0))
}

/// The percentage of readings that pass.
pub(super) fn share(values: &[f32], passes: impl Fn(f32) -> bool) -> Option<f32> {
    centre(values).map(|_| 100.0 * average(values, |value| f32::from(passes(value))))
}

/// Negative where the series dips from a plateau, and positive where it spikes from a floor.
/// Variation below `noise` counts for little.
pub(super) fn skew(values: &[f32], noise: f32) -> Option<f32> {
    let centre = centre(values)?;
    let variance = average(values, |value| (value - centre).powi(2)) + noise * noise;
    let skew = average(values, |value| (value - centre).powi(3)) / (variance * variance.sqrt());
    Some(skew.clamp(-2.0, 2.0))
}

/// Pearson's, for two series read together. Variation below each one's noise counts for little.
pub(super) fn correlation(a: &[f32], a_noise: f32, b: &[f32], b_noise: f32) -> Option<f32> {
    let (a_centre, b_centre) = centre(a).zip(centre(b)).filter(|_| a.len() == b.len())?;
    let products = a.iter().zip(b).map(|(a, b)| (a - a_centre) * (b - b_centre));
    let a_variance = average(a, |value| (value - a_centre).powi(2)) + a_noise * a_noise;
    let b_variance = average(b, |value| (value - b_centre).powi(2)) + b_noise * b_noise;
    Some(products.sum::<f32>() / a.len() as f32 / (a_variance * b_variance).sqrt())
}

/// How far the last third differs from the middle one, in percent. The first third may hold a
/// job's start.
pub(super) fn growth(values: &[f32]) -> Option<f32> {
    centre(values)?;
    let third = values.len() / 3;
    let (middle, last) = (mean(&values[third..2 * third])?, mean(&values[values.len() - third..])?);
    Some(100.0 * (last - middle).abs() / middle)
}
