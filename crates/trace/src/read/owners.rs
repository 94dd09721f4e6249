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
    user: Option<String>,
}

/// A series whose value names a part of the owner, as in older exporters of Jobstats. Zero is nobody.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum OwnerGauge {
    Job,
    Uid,
}

impl OwnerGauge {
    pub(super) fn named(metric: &[u8]) -> Option<Self> {
        match metric {
            b"nvidia_gpu_jobId" => Some(Self::Job),
            b"nvidia_gpu_jobUid" => Some(Self::Uid),
            _ => None,
        }
    }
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
    /// By numeric id.
    user_names: HashMap<String, String>,
}

impl Owners {
    pub(super) fn id(&mut self, track: usize, process: Process) -> Outcome<OwnerId> {
        let Process { pod, namespace, slurm_job, user, .. } = process.clone();
        let key = Key { track, pod, namespace, slurm_job, user };
        if let Some(&id) = self.ids.get(&key) {
            return Ok(id);
        }
        check_count(self.owners.len())?;
        let id = OwnerId(std::num::NonZeroU32::MIN.saturating_add(self.owners.len() as u32));
        self.owners.push(Owner { track, process, last_stay: None });
        self.ids.insert(key, id);
        Ok(id)
    }

    /// Asks the system's user database, which reaches LDAP and the like through NSS. An id that it
    /// does not know stays a number.
    pub(super) fn user_name(&mut self, uid: String) -> String {
        let name = self.user_names.entry(uid).or_insert_with_key(|uid| {
            let user = uid.parse().ok().and_then(uzers::get_user_by_uid);
            user.map_or(uid.clone(), |user| user.name().to_string_lossy().into_owned())
        });
        name.clone()
    }

    /// The part of an owner that one value of a gauge names.
    pub(super) fn of_gauge(
        &mut self,
        track: usize,
        gauge: OwnerGauge,
        cell: &[u8],
    ) -> Outcome<Option<OwnerId>> {
        let value = str::from_utf8(cell).ok().and_then(|text| text.parse::<f64>().ok());
        let Some(id) = value.filter(|value| (1.0..1e15).contains(value)) else { return Ok(None) };
        let process = match gauge {
            OwnerGauge::Job => Process { slurm_job: Some(id.to_string()), ..Process::default() },
            OwnerGauge::Uid => {
                Process { user: Some(self.user_name(id.to_string())), ..Process::default() }
            }
        };
        self.id(track, process).map(Some)
    }

    /// Notes the owners on a sample. A lone job and a lone user are one owner, named by two gauges.
    pub(super) fn see_all(
        &mut self,
        ids: &[OwnerId],
        time_ns: i64,
        previous_ns: Option<i64>,
    ) -> Outcome {
        if let &[a, b] = ids {
            let mut both = [a, b].map(|id| &self.owners[id.0.get() as usize - 1]);
            both.sort_by_key(|own| own.process.user.is_some());
            let [job, user] = both;
            let is_only_user = user.process.slurm_job.is_none() && user.process.pod.is_none();
            if job.process.user.is_none() && user.process.user.is_some() && is_only_user {
                let joined = Process { user: user.process.user.clone(), ..job.process.clone() };
                let id = self.id(job.track, joined)?;
                return self.see(id, time_ns, previous_ns);
            }
        }
        ids.iter().try_for_each(|&id| self.see(id, time_ns, previous_ns))
    }

    /// Notes an owner on a sample. A stay goes on if the owner was also on the track's sample
    /// before, at `previous_ns`, so that no pace of scraping has to be assumed.
    fn see(&mut self, id: OwnerId, time_ns: i64, previous_ns: Option<i64>) -> Outcome {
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
