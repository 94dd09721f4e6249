//! Finds one recording under two names, though it was converted, cut or given another date.

use std::collections::BTreeMap;

use super::run_data::{Role, RunData};
use crate::error::Error;

const MIN_SHARED: usize = 5;

/// Refuses a run that shares readings with another that is fitted on.
pub(super) fn check_copies(runs: &[RunData]) -> Result<(), Error> {
    let mut owners = BTreeMap::<u64, Vec<usize>>::new();
    for (at, run) in runs.iter().enumerate().filter(|(_, run)| run.role == Role::Fitted) {
        run.fingerprint.0.iter().for_each(|&mark| owners.entry(mark).or_default().push(at));
    }
    for (at, run) in runs.iter().enumerate() {
        let mut shared = BTreeMap::<usize, usize>::new();
        let holders = run.fingerprint.0.iter().filter_map(|mark| owners.get(mark)).flatten();
        holders
            .filter(|&&other| other != at)
            .for_each(|&other| *shared.entry(other).or_default() += 1);
        let is_copy =
            |&(other, count): &(usize, usize)| count >= MIN_SHARED && runs[other].file != run.file;
        if let Some((other, _)) = shared.into_iter().find(is_copy) {
            return Err(Error::Invalid(format!(
                "{} and {} hold the same readings, so a model would be scored on what it was fitted \
                 on. Take one of them out.",
                run.file, runs[other].file
            )));
        }
    }
    Ok(())
}
