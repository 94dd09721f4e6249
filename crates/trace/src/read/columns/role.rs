//! What a column can hold.

use crate::Signal;
use crate::read::cell::unit::{Dimension, Unit};

/// What a numeric column measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::read) enum Quantity {
    Signal(Signal),
    /// These are not signals, but give one that is absent.
    MemFree,
    MemReserved,
    PowerShare,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::read) enum Role {
    Time,
    Date,
    Index,
    Uuid,
    Name,
    Host,
    Mig,
    Slot,
    Pod,
    /// In a table with a row for each reading, the reading's name and its value.
    Metric,
    Value,
    Reading(Quantity),
    /// Named after a GPU, with no word on what it measures.
    Unlabelled,
    Ignored,
}

impl Quantity {
    pub(in crate::read) fn dimension(self) -> Dimension {
        match self {
            Self::MemFree | Self::MemReserved => Dimension::Data,
            Self::PowerShare => Dimension::Share,
            Self::Signal(signal) => match signal.name().rsplit('_').next() {
                Some("pct") => Dimension::Share,
                Some("mb" | "mbps") => Dimension::Data,
                Some("w") => Dimension::Power,
                Some("j") => Dimension::Energy,
                Some("c") => Dimension::Temperature,
                Some("mhz") => Dimension::Frequency,
                _ => Dimension::Count,
            },
        }
    }

    /// What the column measures if it is in `unit`: memory "usage" can be a size or a share.
    pub(in crate::read) fn measured_in(self, unit: Unit) -> Option<Self> {
        match (self, unit.dimension) {
            (_, dimension) if dimension == self.dimension() => Some(self),
            (Self::Signal(Signal::MemUsed), Dimension::Share) => {
                Some(Self::Signal(Signal::MemUsedShare))
            }
            (Self::Signal(Signal::PowerDraw), Dimension::Share) => Some(Self::PowerShare),
            (Self::Signal(Signal::MemUtilization), Dimension::Data) => {
                Some(Self::Signal(Signal::MemUsed))
            }
            _ => None,
        }
    }

    pub(in crate::read) fn is_plausible(self, value: f64) -> bool {
        match self {
            Self::Signal(signal) => signal.is_plausible(value),
            Self::MemFree | Self::MemReserved => Signal::MemUsed.is_plausible(value),
            Self::PowerShare => (0.0..=300.0).contains(&value),
        }
    }

    pub(in crate::read) fn is_memory(self) -> bool {
        use Signal::{MemTotal, MemUsed, MemUsedShare, MemUtilization};
        matches!(
            self,
            Self::MemFree
                | Self::MemReserved
                | Self::Signal(MemTotal | MemUsed | MemUsedShare | MemUtilization)
        )
    }
}
