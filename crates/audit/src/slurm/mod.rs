//! Slurm's accounting as a source of owners.
//!
//! `sacct` reads its records, and `hostlist` their lists of nodes. A record says which nodes a job
//! had and how many GPUs, but not which GPUs. `placement` works that out where the logs settle it.

mod hostlist;
mod placement;
mod sacct;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use gpuwarden_trace::Clock;
use gpuwarden_trace::read::TimeZone;

use self::placement::Placement;
use self::sacct::Record;
use crate::error::PolicyError;
use crate::fleet::{Card, Fleet};
use crate::owner::{Owner, Tenant};
use crate::slice::Slice;
use crate::time::{Interval, IntervalSet};
use crate::words::length;

/// The jobs in the output of `sacct`.
#[derive(Debug)]
pub struct Accounting(Vec<Record>);

impl Accounting {
    /// Reads what `sacct --json`, `--parsable` or `--parsable2` printed. Times without a zone are in
    /// `timezone`, or else in UTC.
    pub fn parse(bytes: &[u8], timezone: Option<TimeZone>) -> Result<Self, PolicyError> {
        sacct::records(&encoding_rs::UTF_8.decode(bytes).0, timezone).map(Self).map_err(PolicyError)
    }

    /// Gives each job that the logs name its user and account, and each job its GPUs for all of the
    /// time that it was allocated them.
    pub fn apply(&self, fleet: &mut Fleet) {
        let mut by_id = HashMap::<&str, Vec<usize>>::new();
        for (number, record) in self.0.iter().enumerate() {
            record.ids().for_each(|id| by_id.entry(id).or_default().push(number));
        }
        // A requeued job has a record for each run.
        let find = |id: &str, time: Interval| {
            let own = by_id.get(id)?.iter().copied();
            own.max_by_key(|&at| self.0[at].time.intersection(time).map(Interval::ns))
        };
        let (mut seen, mut strays) = (Vec::new(), BTreeSet::new());
        for (place, card) in fleet.cards.iter_mut().enumerate() {
            let (mut named, mut jobs) = (HashMap::new(), BTreeSet::new());
            let mut slices = card.take_slices();
            for slice in &mut slices {
                let record = |own: &Tenant| find(own.slurm_job.as_deref()?, slice.time());
                let records = Vec::from_iter(slice.owner.tenants.iter().map(record));
                for &record in records.iter().flatten() {
                    jobs.insert(record);
                    strays.extend((!self.0[record].holds(slice.time())).then_some(record));
                }
                let owner = named.entry((slice.owner.tenants.clone(), records));
                let owner = owner.or_insert_with_key(|(tenants, records)| {
                    if let &[Some(only)] = &records[..] {
                        return self.0[only].owner();
                    }
                    let tenant = |(own, at): (&Tenant, &Option<usize>)| {
                        at.map_or(own.clone(), |at| self.0[at].tenant())
                    };
                    Arc::new(Owner::from_iter(tenants.iter().zip(records).map(tenant)))
                });
                slice.owner = Arc::clone(owner);
            }
            card.slices = slices;
            seen.extend(jobs.into_iter().map(|record| Placement { record, card: place }));
        }
        let mut outcome = placement::solve(&self.0, &fleet.cards, &seen);
        // Times that are off would charge a job with the idle hours before or after it.
        outcome.placements.retain(|own| !strays.contains(&own.record));
        let mut by_card = vec![Vec::new(); fleet.cards.len()];
        outcome.placements.iter().for_each(|own| by_card[own.card].push(&self.0[own.record]));
        fleet.cards.iter_mut().zip(by_card).for_each(|(card, records)| allocate(card, records));
        let accounts = self.0.iter().filter_map(|own| Some((own.id.clone(), own.account.clone()?)));
        fleet.accounts.extend(accounts);
        if outcome.jobs_in_period == 0 {
            let note = "No job in Slurm's accounting had a GPU on these hosts at this time.";
            fleet.notes.push(format!("{note} Check the hosts' names and --timezone."));
        }
        if let Some(&first) = strays.first() {
            fleet.notes.push(format!(
                "The logs show {} of Slurm's jobs, such as {}, outside the times that Slurm gives, \
                 so those times are not used. Check --timezone.",
                strays.len(),
                self.0[first].id
            ));
        }
        if let Some(host) = outcome.mismatched_hosts.first() {
            fleet.notes.push(format!(
                "On {} of the hosts, such as {host}, the GPUs' work does not fit Slurm's jobs, so \
                 they get no owners from it. Check --timezone, that sacct had --allusers, and that \
                 every GPU has a log.",
                outcome.mismatched_hosts.len()
            ));
        }
        if outcome.unplaced_jobs > 0 {
            fleet.notes.push(format!(
                "The logs do not show which GPUs {} of Slurm's jobs had, for {} in all. That time is \
                 charged to nobody. The agent, or dcgm-exporter's hpc_job label, would show it.",
                outcome.unplaced_jobs,
                length(outcome.unplaced_s)
            ));
        }
    }
}

/// Gives the card's time without an owner to the job that it was allocated to.
fn allocate(card: &mut Card, mut records: Vec<&Record>) {
    if records.is_empty() || card.clock != Clock::Utc {
        return;
    }
    records.sort_by_key(|record| record.time);
    let allocated = IntervalSet::from_iter(records.iter().map(|record| record.time));
    let mut slices = Vec::new();
    for slice in card.take_slices() {
        if !slice.owner.tenants.is_empty() || slice.mig_instance.is_some() {
            slices.push(slice);
            continue;
        }
        slices.extend(allocated.holes(slice.time()).map(|time| slice.part(time)));
        let begun = records.partition_point(|record| record.time.start_ns < slice.end_ns);
        // Should two records overlap, the later one has the card.
        let mut rest = slice.time();
        for record in records[..begun].iter().rev() {
            let Some(time) = record.time.intersection(rest) else { continue };
            slices.push(Slice { owner: record.owner(), is_held: Some(true), ..slice.part(time) });
            rest.end_ns = time.start_ns;
        }
    }
    slices.sort_by_key(|slice| slice.start_ns);
    card.slices = slices;
}
