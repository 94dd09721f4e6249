//! What the learners are shown: windows of slow signals, a burst, and a per-kernel profile.
//!
//! `channels` cuts the slow signals, with those of a wall `meter`, into windows. `statistics` and
//! `published` each describe a window, as `burst` and `kernels` do their own inputs. Each gives
//! [`Feature`]s, and `signals` says which of them a trial keeps.

mod burst;
mod channels;
mod kernels;
mod meter;
mod moments;
mod published;
mod signals;
mod statistics;

pub(super) use self::burst::{Burst, SLICE_CHANNELS};
pub(super) use self::channels::{Channels, Poll, Window};
pub(super) use self::kernels::Kernels;
pub(super) use self::meter::Meter;
pub(super) use self::published::{PUBLISHED_SIGNALS, published};
pub(super) use self::signals::{Origin, Signals};
pub(super) use self::statistics::{series, statistics};

/// One value of a row. NaN is missing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Feature {
    pub(super) origin: Origin,
    pub(super) statistic: &'static str,
    pub(super) value: f32,
}

impl Feature {
    pub(super) fn name(&self) -> String {
        format!("{}.{}", self.origin.name(), self.statistic)
    }
}

fn features(
    origin: Origin,
    values: impl IntoIterator<Item = (&'static str, f64)>,
) -> impl Iterator<Item = Feature> {
    let feature = move |(statistic, value)| Feature { origin, statistic, value: value as f32 };
    values.into_iter().map(feature)
}
