//! A kernel's time and power at one setting, with a cautious bound.

use crate::plan::Policy;
use crate::sweep::Point;

/// A kernel at one setting. For a measurement, the two points are the same.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub(crate) likely: Point,
    pub(crate) cautious: Point,
}

impl Estimate {
    pub(crate) fn measured(point: Point) -> Self {
        Self { likely: point, cautious: point }
    }

    /// The point that is held against a budget or a cap.
    pub(crate) fn under(&self, policy: Policy) -> Point {
        match policy {
            Policy::Conservative => self.cautious,
            Policy::Aggressive => self.likely,
        }
    }
}
