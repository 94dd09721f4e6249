//! Temperature scaling: one exponent that makes votes as sure as they have proved to be.
//!
//! It has no offset, so it cannot bring in the class balance of the data that it is fitted on.

/// Keeps a unanimous vote from being infinitely sure.
const FLOOR: f64 = 0.02;
const MAX_INVERSE_TEMPERATURE: f64 = 3.0;
const STEPS: u32 = 60;

/// A held-out vote, and the truth.
#[derive(Clone, Debug)]
pub struct Prediction {
    /// The vote for each class. It need not add up to 1.
    pub shares: Vec<f64>,
    /// The true class.
    pub class: usize,
    /// How much it counts.
    pub weight: f64,
}

/// Turns votes into probabilities. An `inverse_temperature` of 0 makes them equal, and 1 leaves them about
/// as they are.
pub fn scale_by_temperature(shares: &mut [f64], inverse_temperature: f64) {
    let total: f64 = shares.iter().sum();
    for share in shares.iter_mut() {
        *share = (if total > 0.0 { *share / total } else { 0.0 } + FLOOR).powf(inverse_temperature);
    }
    let total: f64 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= total);
}

/// The inverse temperature with the least log loss. As in Platt's method, the truth is softened by how few
/// `independent` cases lie behind the predictions, so a few lucky ones do not license certainty.
pub fn fit_inverse_temperature(predictions: &[Prediction], independent: usize) -> f64 {
    let doubt = 2.0 / (independent as f64 + 2.0);
    let loss_of = |prediction: &Prediction, inverse_temperature: f64| {
        let mut shares = prediction.shares.clone();
        scale_by_temperature(&mut shares, inverse_temperature);
        let target = |class| {
            doubt / shares.len() as f64 + if class == prediction.class { 1.0 - doubt } else { 0.0 }
        };
        let terms = shares.iter().enumerate().map(|(class, share)| -target(class) * share.ln());
        prediction.weight * terms.sum::<f64>()
    };
    (0..=STEPS)
        .map(|step| MAX_INVERSE_TEMPERATURE * f64::from(step) / f64::from(STEPS))
        .map(|inverse_temperature| {
            (
                predictions.iter().map(|p| loss_of(p, inverse_temperature)).sum::<f64>(),
                inverse_temperature,
            )
        })
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(0.0, |(_, inverse_temperature)| inverse_temperature)
}
