//! Spans of time.

pub(crate) const SECOND_NS: i64 = 1_000_000_000;

/// The time between two readings, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub(crate) start_ns: i64,
    pub(crate) end_ns: i64,
}

impl Span {
    pub(crate) fn at(time_ns: i64) -> Self {
        Self { start_ns: time_ns, end_ns: time_ns }
    }

    pub(crate) fn with(self, time_ns: i64) -> Self {
        Self { start_ns: self.start_ns.min(time_ns), end_ns: self.end_ns.max(time_ns) }
    }

    pub(crate) fn join(self, other: Self) -> Self {
        self.with(other.start_ns).with(other.end_ns)
    }

    pub(crate) fn ns(self) -> i64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    pub(crate) fn seconds(self) -> f64 {
        self.ns() as f64 / 1e9
    }
}
