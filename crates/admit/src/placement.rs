//! Places a job on this machine: looks at its GPUs, decides, and reserves the room.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, iter};

use gpuwarden_monitor::{Flow, follow};
use gpuwarden_probe::{Event, Feed, Problem};
use gpuwarden_trace::{GpuStream, Process, Sample, now_ns};

use crate::history::{Look, Resident};
use crate::{
    Card, Decision, Demand, Error, Hold, Mode, Occupant, Policy, Reservation, Reservations, Tenant,
    Windows,
};

/// How much longer than the window a card has to answer at all.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANCESTORS: usize = 256;
const MAX_TRIES: usize = 8;

/// A card as it was seen, before any reservation is counted.
#[derive(Clone, Default)]
pub struct GpuSnapshot {
    /// The card, with no tenants or occupants.
    pub card: Card,
    processes: Vec<GpuProcess>,
    /// The time of its last reading.
    end_ns: i64,
}

#[derive(Clone)]
struct GpuProcess {
    used_mb: Option<u64>,
    /// Its own PID and its ancestors', where they can be read.
    lineage: Vec<u32>,
}

/// How long an admitted job's place is kept.
#[derive(Clone, Copy)]
pub enum ReservationLifetime {
    /// It is not kept.
    Unreserved,
    /// For this time, up to [`Reservations::MAX_HOLD`].
    For(Duration),
    /// As long as this process lives.
    ThisProcess,
}

/// A reserved place.
pub struct Grant {
    /// Its card, as it was seen.
    pub snapshot: GpuSnapshot,
    /// What was reserved.
    pub reservation: Reservation,
    /// Keeps it.
    pub hold: Hold,
}

#[derive(Default)]
struct Observed {
    card: Card,
    samples: Vec<Sample>,
    processes: Vec<Process>,
}

impl GpuSnapshot {
    /// Watches each whole card of a feed for `window`. `proc` is the folder in which the feed's
    /// processes are found, unless they come from a log.
    pub fn observe(
        mut feed: Feed,
        window: Duration,
        mode: Mode,
        proc: Option<&Path>,
    ) -> Result<Vec<Self>, Error> {
        let new = |track: &GpuStream| Observed {
            card: Card { gpu: track.gpu.clone(), mode, ..Card::default() },
            ..Observed::default()
        };
        let mut all =
            BTreeMap::from_iter(feed.cards().iter().map(|track| (track.number, new(track))));
        let started = Instant::now();
        let followed = follow::<Problem>(&mut feed, |_, event, now| {
            let track = event.as_ref().and_then(Event::track);
            if let Some(track) = track.filter(|track| track.gpu.mig_instance.is_none()) {
                let own = all.entry(track.number).or_insert_with(|| new(track));
                match event {
                    Some(Event::Samples { samples, .. }) => own.samples.extend(samples),
                    Some(Event::Processes { processes, .. }) => own.processes = processes,
                    Some(Event::Gap { gap, .. }) => own.card.problem = Some(gap.cause),
                    _ => {}
                }
            }
            let has_answered =
                |own: &Observed| !own.samples.is_empty() || own.card.problem.is_some();
            let are_all_in = !all.is_empty() && all.values().all(has_answered);
            let timeout = window + if are_all_in { Duration::ZERO } else { ANSWER_TIMEOUT };
            Ok(Flow::stop_if(now - started >= timeout))
        });
        followed.map_err(Error::new)?;
        Ok(all.into_values().map(|own| own.finish(window, proc)).collect())
    }

    /// The card, with those of the reservations that are on it.
    pub fn with(&self, reservations: &[(String, Reservation)]) -> Card {
        let own = Vec::from_iter(reservations.iter().filter(|(_, own)| own.gpu == self.card.key()));
        let occupants = self.processes.iter().map(|GpuProcess { used_mb, lineage }| {
            let owner =
                own.iter().find(|(_, own)| own.pid.is_some_and(|pid| lineage.contains(&pid)));
            Occupant { used_mb: *used_mb, tenant: owner.map(|(id, _)| id.clone()) }
        });
        let tenants =
            own.iter().map(|(id, own)| Tenant { id: id.clone(), demand: own.demand.clone() });
        Card { occupants: occupants.collect(), tenants: tenants.collect(), ..self.card.clone() }
    }
}

impl Observed {
    /// A fast replay covers more than the window, so only its end counts. A live card's readings
    /// all count, or a late stop would leave out the signals that are read only once a second.
    fn finish(self, window: Duration, proc: Option<&Path>) -> GpuSnapshot {
        let Self { mut card, samples, processes } = self;
        let end_ns = samples.iter().map(|sample| sample.time_ns).max().unwrap_or(0);
        let is_recent = |sample: &&Sample| {
            proc.is_some() || u128::from(end_ns.abs_diff(sample.time_ns)) <= window.as_nanos()
        };
        samples.iter().filter(is_recent).for_each(|sample| card.readings.add(sample));
        let parent = |pid: &u32| {
            let status = fs::read(proc?.join(format!("{pid}/status"))).ok()?;
            String::from_utf8_lossy(&status)
                .lines()
                .find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
        };
        // A process without a name has a PID from outside this container.
        let jobs = processes.iter().filter(|process| !card.mode.is_server(process.name.as_deref()));
        let processes = jobs.map(|process| {
            let own = Some(process.pid).filter(|_| process.name.is_some() && proc.is_some());
            let lineage = iter::successors(own, parent).take(MAX_ANCESTORS).collect();
            GpuProcess { used_mb: process.mem_used_mb, lineage }
        });
        GpuSnapshot { processes: processes.collect(), card, end_ns }
    }
}

impl Reservations {
    /// Decides and reserves, so that no two jobs get the same room.
    ///
    /// The folder's lock may not be held, so this reads the folder again after it has added to it.
    /// Of two jobs that decided at once, at least one then sees the other, and decides again.
    pub fn place(
        &self,
        policy: &Policy,
        demand: &Demand,
        snapshots: &[GpuSnapshot],
        lifetime: ReservationLifetime,
    ) -> Result<(Decision, Option<Grant>), Error> {
        let history = demand.name.as_ref().and_then(|name| Some((name, self.history()?)));
        let mut revised = demand.clone();
        history.iter().for_each(|(name, history)| history.revise(name, &mut revised));
        for _ in 0..MAX_TRIES {
            let live = self.live()?;
            let mut cards = Vec::from_iter(snapshots.iter().map(|snapshot| snapshot.with(&live)));
            for card in &mut cards {
                let others = card.tenants.iter().filter_map(|own| own.demand.name.as_deref());
                let repeat = history.as_ref().and_then(|(name, all)| all.objection(name, others));
                card.closed = repeat.map(str::to_owned);
            }
            let decision = policy.decide(&revised, &cards);
            let (at, pid, expires_ns) = match (decision.card, lifetime) {
                (None, _) | (_, ReservationLifetime::Unreserved) => return Ok((decision, None)),
                (Some(at), ReservationLifetime::For(time)) => {
                    (at, None, now_ns() + time.min(Self::MAX_HOLD).as_nanos() as i64)
                }
                (Some(at), ReservationLifetime::ThisProcess) => (at, Some(std::process::id()), 0),
            };
            let reservation =
                Reservation { gpu: cards[at].key(), pid, expires_ns, demand: decision.reserved() };
            let hold = self.add(&reservation)?;
            let is_rival = |(id, other): &(String, Reservation)| {
                other.gpu == reservation.gpu
                    && *id != hold.id()
                    && live.iter().all(|seen| seen.0 != *id)
            };
            if !self.live()?.iter().any(is_rival) {
                let grant = Grant { snapshot: snapshots[at].clone(), reservation, hold };
                return Ok((decision, Some(grant)));
            }
        }
        Err(Error::new("other jobs keep reserving the same GPU. Try again"))
    }

    /// Learns from one more look at a card, if it runs nothing but admitted jobs that have names.
    pub fn learn(
        &self,
        windows: &mut Windows,
        snapshot: &GpuSnapshot,
        policy: &Policy,
    ) -> Result<(), Error> {
        let Some(before) = self.history() else { return Ok(()) };
        let card = snapshot.with(&self.live()?);
        let owners = Vec::from_iter(card.occupants.iter().map(|own| own.tenant.as_ref()));
        // A log may list no processes at all.
        let has_started = |own: &&Tenant| owners.is_empty() || owners.contains(&Some(&own.id));
        let resident = |Tenant { demand, .. }: &Tenant| {
            Some(Resident { job: demand.name.clone()?, demand: demand.clone() })
        };
        let residents: Option<Vec<_>> =
            card.tenants.iter().filter(has_started).map(resident).collect();
        let residents = residents.filter(|_| !owners.contains(&None) && card.problem.is_none());
        let looks = Vec::from_iter(residents.map(|residents| Look { card, residents }));
        let (mut history, now) = (before.clone(), snapshot.end_ns.try_into().unwrap_or(0));
        history.observe(windows, looks, policy, Duration::from_nanos(now));
        if history == before { Ok(()) } else { self.keep_history(&history) }
    }
}
