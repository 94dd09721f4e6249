//! Turns the owners that a log names beside its readings into spans of time.

use std::collections::HashMap;

use super::error::{Outcome, refuse};
use super::limits;
use crate::{GpuStream, Process, ProcessSpan};

/// An owner of one track.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct OwnerId(std::num::NonZeroU32);

#[derive(PartialEq, Eq, Hash)]
struct Key {
    track: usize,
    pod: Option<String>,
    namespace: Option<String>,
    slurm_job: Option<String>,
}

struct Owner {
    track: usize,
    process: Process,
    /// Its latest entry in `stays`.
    last_stay: Option<usize>,
}

struct Stay {
    owner: usize,
    start_ns: i64,
    end_ns: i64,
}

#[derive(Default)]
pub(super) struct Owners {
    ids: HashMap<Key, OwnerId>,
    owners: Vec<Owner>,
    stays: Vec<Stay>,
}

impl Owners {
    pub(super) fn id(&mut self, track: usize, process: Process) -> Outcome<OwnerId> {
        let Process { pod, namespace, slurm_job, .. } = process.clone();
        let key = Key { track, pod, namespace, slurm_job };
        if let Some(&id) = self.ids.get(&key) {
            return Ok(id);
        }
        check_count(self.owners.len())?;
        let id = OwnerId(std::num::NonZeroU32::MIN.saturating_add(self.owners.len() as u32));
        self.owners.push(Owner { track, process, last_stay: None });
        self.ids.insert(key, id);
        Ok(id)
    }

    /// Notes an owner on a sample. A stay goes on if the owner was also on the track's sample
    /// before, at `previous_ns`, so that no pace of scraping has to be assumed.
    pub(super) fn see(&mut self, id: OwnerId, time_ns: i64, previous_ns: Option<i64>) -> Outcome {
        let owner = id.0.get() as usize - 1;
        match self.owners[owner].last_stay.map(|stay| &mut self.stays[stay]) {
            Some(stay) if stay.end_ns == time_ns || Some(stay.end_ns) == previous_ns => {
                stay.end_ns = time_ns;
            }
            _ => {
                check_count(self.stays.len())?;
                self.owners[owner].last_stay = Some(self.stays.len());
                self.stays.push(Stay { owner, start_ns: time_ns, end_ns: time_ns });
            }
        }
        Ok(())
    }

    /// A span names its card by UUID. Without one it would fit every card of the log, so it is
    /// kept only if there is no other.
    pub(super) fn spans(&self, tracks: &[GpuStream]) -> impl Iterator<Item = ProcessSpan> {
        self.stays.iter().filter_map(|&Stay { owner, start_ns, end_ns }| {
            let Owner { track, process, .. } = &self.owners[owner];
            let gpu = &tracks[*track].gpu;
            (gpu.uuid.is_some() || tracks.len() == 1).then(|| ProcessSpan {
                gpu_uuid: gpu.uuid.clone(),
                start_ns,
                end_ns,
                process: Process { mig_instance: gpu.mig_instance, ..process.clone() },
            })
        })
    }
}

fn check_count(count: usize) -> Outcome {
    if count == limits::OWNER_STAYS {
        refuse!(
            "more than {} stays of a job or pod on a GPU. Export a shorter range into each file.",
            limits::OWNER_STAYS
        );
    }
    Ok(())
}
