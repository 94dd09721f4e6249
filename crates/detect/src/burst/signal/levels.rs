//! A stretch of work as the logs of its totals, which is how both nets see it.

use crate::burst::signal::cumulative::{Channel, Totals};

/// The channels up to and including busy time.
pub(in crate::burst) const LEVELS: usize = BUSY + 1;
pub(in crate::burst) const BUSY: usize = Channel::SmActiveMs as usize;
/// The channels that a burst may lack.
pub(in crate::burst) const OPTIONAL: std::ops::Range<usize> =
    Channel::Xu as usize..Channel::Launches as usize;

pub(in crate::burst) type Channels = [f32; LEVELS];

/// `floor_pct` is the level under which a counter is mostly rounding. Special functions are kept
/// to a tenth, and so have a lower one.
#[inline]
pub(in crate::burst) fn logs(totals: &Totals, floor_pct: f32) -> Channels {
    const FLOORS: Channels = [1.0, 1.0, 1.0, 1.0, 0.33, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0];
    let channels: Channels = totals.channels();
    let floor = floor_pct * channels[BUSY].abs();
    std::array::from_fn(|channel| {
        quick_ln(channels[channel].abs() + FLOORS[channel] * floor + 1e-6)
    })
}

/// Within 0.001 of the logarithm, and several times faster, since it needs no branch.
#[inline]
pub(in crate::burst) fn quick_ln(value: f32) -> f32 {
    let exponent = (value.to_bits() >> 23).cast_signed() - 127;
    let rest = f32::from_bits(value.to_bits() & 0x007f_ffff | 0x3f80_0000) - 1.0;
    let of_rest = rest * (0.987_453 + rest * (-0.408_407 + rest * 0.114_635));
    // The last term keeps NaN, which marks a counter that was not read.
    exponent as f32 * std::f32::consts::LN_2 + of_rest + 0.0 * value
}

/// What was not read counts as usual, and nothing counts as more than very unusual.
#[inline]
pub(in crate::burst) fn clip_or_zero(input: f32) -> f32 {
    if input.is_nan() { 0.0 } else { input.clamp(-4.0, 4.0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_logarithm_is_close_and_keeps_what_is_missing() {
        for value in (0..3000).map(|step| 1e-6 * 1.01_f32.powi(step)) {
            assert!((quick_ln(value) - value.ln()).abs() < 1e-3, "{value}");
        }
        assert!(quick_ln(f32::NAN).is_nan());
    }
}
