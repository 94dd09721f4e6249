//! What a collection tells its caller while it runs.

use crate::calibration::Calibration;
use crate::ledger::Outcome;
use crate::plan::Run;

/// How far a collection has come.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The calibration that was asked for is over.
    Calibrated(&'a Calibration),
    /// No calibration gates the runs to come, for this reason.
    Ungated(&'a str),
    /// A run starts.
    Recording(&'a Run),
    /// It has ended.
    Recorded(&'a Outcome),
    /// A run starts under Nsight Compute.
    Profiling(&'a Run),
    /// It has ended.
    Profiled(&'a Outcome),
}
