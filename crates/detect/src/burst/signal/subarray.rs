//! The stretch of a series that has the greatest sum, by Kadane's algorithm.

use std::ops::{AddAssign, Range};

/// That sum and its positions, of the wanted stretches whose sum is above zero.
pub(in crate::burst) fn max_subarray<T: Copy + Default + PartialOrd + AddAssign>(
    gains: impl IntoIterator<Item = T>,
    is_wanted: impl Fn(&Range<usize>) -> bool,
) -> Option<(T, Range<usize>)> {
    let (mut best, mut start, mut sum) = (None::<(T, Range<usize>)>, 0, T::default());
    for (at, gain) in gains.into_iter().enumerate() {
        sum += gain;
        if sum <= T::default() {
            (start, sum) = (at + 1, T::default());
        } else if sum > best.as_ref().map_or(T::default(), |best| best.0)
            && is_wanted(&(start..at + 1))
        {
            best = Some((sum, start..at + 1));
        }
    }
    best
}
