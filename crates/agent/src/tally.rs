//! Running totals of one GPU, by class and by owner.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpuwarden_audit::{BurstCounts, Flops, Owner, Span};
use gpuwarden_detect::{Class, Verdict};
use serde::Serialize;

/// Beyond this, the owner that has been gone for longest is forgotten.
const MAX_OWNERS: usize = 128;
/// An owner's history is made coarser to stay within this.
const MAX_SPANS: usize = 64;
/// A verdict turns to idle within this time of the last process's end.
pub(crate) const IDLE_LAG_S: f64 = 60.0;
/// An owner's series end this long after its last process does.
const SHOWN_NS: i64 = 600 * crate::SECOND_NS;

/// Sums over some time with readings. The fields are the JSON keys.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Tally {
    pub(crate) seconds: f64,
    /// `None` until some time is known to be one or the other.
    pub(crate) allocated_idle_s: Option<f64>,
    pub(crate) training_steps_s: f64,
    pub(crate) blind_s: f64,
    pub(crate) stalled_s: f64,
    pub(crate) energy_j: Option<f64>,
    pub(crate) tensor_flops: Option<Flops>,
}

impl Tally {
    pub(crate) fn of(span: &Span) -> Self {
        let time_if = |is_so: bool| if is_so { span.seconds() } else { 0.0 };
        let is_waste = match span.class {
            Verdict::Is(Class::Idle) => span.allocated,
            class => (class != Verdict::Unknown).then_some(false),
        };
        Self {
            seconds: span.seconds(),
            allocated_idle_s: is_waste.map(time_if),
            training_steps_s: time_if(span.training_steps),
            blind_s: time_if(span.blind),
            stalled_s: time_if(span.stalled),
            energy_j: span.energy_j,
            tensor_flops: span.tensor_flops(),
        }
    }

    pub(crate) fn plus(self, more: &Self) -> Self {
        let sum = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(|a, b| a + b);
        let flops = self.tensor_flops.into_iter().chain(more.tensor_flops);
        Self {
            seconds: self.seconds + more.seconds,
            allocated_idle_s: sum(self.allocated_idle_s, more.allocated_idle_s),
            training_steps_s: self.training_steps_s + more.training_steps_s,
            blind_s: self.blind_s + more.blind_s,
            stalled_s: self.stalled_s + more.stalled_s,
            energy_j: sum(self.energy_j, more.energy_j),
            tensor_flops: flops.reduce(|a, b| Flops { low: a.low + b.low, high: a.high + b.high }),
        }
    }
}

/// A tally for each verdict that has been given.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct ByClass(pub(crate) BTreeMap<Verdict, Tally>);

impl ByClass {
    pub(crate) fn add(&mut self, class: Verdict, more: &Tally) {
        let tally = self.0.entry(class).or_default();
        *tally = tally.plus(more);
    }

    pub(crate) fn total(&self) -> Tally {
        self.0.values().fold(Tally::default(), Tally::plus)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Accounts {
    /// The start and end of the time that they cover, gaps and all.
    pub(crate) period_ns: Option<(i64, i64)>,
    pub(crate) gap_s: f64,
    /// Since when it has been read without a gap, and has been idle with no process on it.
    pub(crate) free_since_ns: Option<i64>,
    /// The end of the latest time in which any job may have used it unseen, and the length so far of
    /// the present work without a process.
    pub(crate) unattributed_ns: Option<i64>,
    unowned_s: f64,
    pub(crate) by_class: ByClass,
    pub(crate) by_owner: BTreeMap<Owner, OwnerTotals>,
}

/// One owner's time on a GPU.
#[derive(Clone, Debug, Default)]
pub(crate) struct OwnerTotals {
    seen_ns: i64,
    pub(crate) whole: ByClass,
    /// Since its series last began. One that came back with its old totals would count them twice.
    pub(crate) shown: ByClass,
    pub(crate) shown_bursts: BTreeMap<Verdict, BurstCounts>,
    /// What its findings are made from. Every status shares it.
    pub(crate) history: Arc<Vec<Span>>,
}

impl OwnerTotals {
    pub(crate) fn is_shown(&self, owner: &Owner, now_ns: i64) -> bool {
        owner.tenants.is_empty() || now_ns.saturating_sub(self.seen_ns) <= SHOWN_NS
    }
}

impl Accounts {
    pub(crate) fn reach(&mut self, time_ns: i64) {
        self.period_ns.get_or_insert((time_ns, time_ns)).1 = time_ns;
    }

    pub(crate) fn add(&mut self, span: &Span) {
        let tally = Tally::of(span);
        self.by_class.add(span.class, &tally);
        let owner = span.owner();
        let own = self.by_owner.entry(owner.clone()).or_default();
        if !own.is_shown(&owner, span.start_ns) {
            (own.shown, own.shown_bursts) = Default::default();
        }
        own.whole.add(span.class, &tally);
        own.shown.add(span.class, &tally);
        own.shown_bursts.entry(span.class).or_default().add(&span.bursts);
        own.seen_ns = span.end_ns;
        if owner.tenants.iter().any(|tenant| tenant.job().is_some()) {
            let history = Arc::make_mut(&mut own.history);
            span.clone().append_to(history);
            if history.len() > MAX_SPANS {
                Span::join_shortest(history);
            }
        }
        let is_free = span.class == Verdict::Is(Class::Idle) && span.allocated != Some(true);
        self.free_since_ns = self.free_since_ns.or(Some(span.start_ns)).filter(|_| is_free);
        self.unowned_s =
            if span.tenants.is_empty() && !is_free { self.unowned_s + span.seconds() } else { 0.0 };
        if self.unowned_s > IDLE_LAG_S || span.tenants.iter().any(|tenant| tenant.job().is_none()) {
            self.unattributed_ns = Some(span.end_ns);
        }
        if self.by_owner.len() > MAX_OWNERS {
            let oldest_ns = self.by_owner.values().map(|own| own.seen_ns).min();
            self.by_owner.retain(|_, own| Some(own.seen_ns) != oldest_ns);
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuwarden_audit::Tenant;
    use gpuwarden_trace::Process;

    use super::*;

    #[test]
    fn old_owners_are_forgotten_and_their_time_is_not() {
        let mut accounts = Accounts::default();
        for job in 0..1000 {
            let mut span =
                Span::new(job * crate::SECOND_NS, (job + 1) * crate::SECOND_NS, Verdict::Ml);
            span.tenants.insert(Tenant::of(&Process {
                slurm_job: Some(job.to_string()),
                ..Process::default()
            }));
            accounts.add(&span);
        }
        assert_eq!(accounts.by_owner.len(), MAX_OWNERS);
        assert!(accounts.by_owner.keys().any(|owner| owner.to_string() == "job 999"));
        assert_eq!(accounts.by_class.total().seconds, 1000.0);
    }

    #[test]
    fn a_long_history_stays_short_and_its_pauses_never_add_up_to_a_stretch() {
        let (mut accounts, idle) = (Accounts::default(), Verdict::Is(Class::Idle));
        let pauses = [(Verdict::Ml, 20), (idle, 100)].repeat(2000);
        let mut start_ns = 0;
        for (class, seconds) in pauses.into_iter().chain([(Verdict::Ml, 20), (idle, 36_000)]) {
            let mut span = Span::new(start_ns, start_ns + seconds * crate::SECOND_NS, class);
            let process = Process { slurm_job: Some("7".into()), ..Process::default() };
            span.tenants.insert(Tenant::of(&process));
            accounts.add(&span);
            start_ns = span.end_ns;
        }
        let history = &accounts.by_owner.values().next().unwrap().history;
        let stretches = history.iter().filter(|span| span.class == idle && span.seconds() > 100.0);
        assert_eq!(Vec::from_iter(stretches.map(Span::seconds)), [36_000.0]);
        assert_eq!((history.len(), history[MAX_SPANS - 1].end_ns), (MAX_SPANS, start_ns));
    }

    #[test]
    fn an_owner_that_returns_is_shown_from_zero_and_keeps_its_whole_time() {
        let mut accounts = Accounts::default();
        for start_s in [0, 500, 2000] {
            let [start_ns, end_ns] = [start_s, start_s + 10].map(|s| s * crate::SECOND_NS);
            let mut span = Span::new(start_ns, end_ns, Verdict::Ml);
            span.tenants
                .insert(Tenant::of(&Process { user: Some("u".into()), ..Process::default() }));
            accounts.add(&span);
        }
        let own = accounts.by_owner.values().next().unwrap();
        assert_eq!([own.shown.total().seconds, own.whole.total().seconds], [10.0, 30.0]);
    }
}
