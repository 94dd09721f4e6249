//! Tells what the coverage gate left out.

use gpuwarden_lab::{Coverage, Planned};

use crate::output::{self, count};

const MAX_NAMED: usize = 10;

pub(super) fn tell(coverage: &Coverage) {
    let (recorded, absent): (Vec<_>, Vec<_>) =
        coverage.planned_runs.iter().partition(|run| run.is_recorded);
    let (used, excluded): (Vec<&Planned>, Vec<_>) =
        recorded.iter().partition(|run| run.excluded.is_none());
    for Planned { run, excluded, .. } in excluded.iter().take(MAX_NAMED) {
        output::warning(format_args!(
            "{run} is left out: {}.",
            excluded.as_deref().unwrap_or_default()
        ));
    }
    if !coverage.planned_runs.is_empty() {
        output::note(format_args!(
            "Of {}, {} can be used ({} of them ungated), {} left out and {} not recorded.",
            count(coverage.planned_runs.len(), "open planned run"),
            used.len(),
            used.iter().filter(|run| run.calibration.is_none()).count(),
            excluded.len(),
            absent.len(),
        ));
    }
}
