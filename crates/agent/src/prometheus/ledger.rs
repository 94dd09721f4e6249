//! Turns the differences between scrapes of an agent's totals back into spans.
//!
//! Each scrape says how far its totals reach, so a missed scrape or a slow one loses no time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use gpuwarden_audit::{Flops, Levels, Span, Spans, Tenant, verdicts};
use gpuwarden_detect::{Class, Fault, Verdict};
use gpuwarden_trace::{Gpu, Sample};

use super::pages::{Series, time_ns};
use crate::seconds;
use crate::serve::metrics::{
    BLIND, BUILD, BURSTS, END, ENERGY, FAULTS, FLOPS, IDLE, INFO, OWNER_LABELS, READINGS, SECONDS,
    STALLED, START, STEPS,
};

/// Some servers keep only twelve digits of a value.
const ROUNDING_S: f64 = 0.05;

/// The running totals of one account.
#[derive(Clone, Copy, Default)]
struct Sums {
    seconds: Option<f64>,
    allocated_idle_s: Option<f64>,
    training_steps_s: Option<f64>,
    blind_s: Option<f64>,
    energy_j: Option<f64>,
    high_flops: Option<f64>,
    stalled_s: Option<f64>,
    bursts: Option<f64>,
    /// In the order of [`Fault::ALL`].
    faulty_bursts: [Option<f64>; Fault::ALL.len()],
}

impl Sums {
    fn of_metric(&mut self, name: &str, kind: Option<&str>) -> Option<&mut Option<f64>> {
        Some(match name {
            SECONDS => &mut self.seconds,
            IDLE => &mut self.allocated_idle_s,
            STEPS => &mut self.training_steps_s,
            BLIND => &mut self.blind_s,
            ENERGY => &mut self.energy_j,
            FLOPS => &mut self.high_flops,
            STALLED => &mut self.stalled_s,
            BURSTS => &mut self.bursts,
            FAULTS => {
                &mut self.faulty_bursts
                    [Fault::ALL.iter().position(|own| Some(own.name()) == kind)?]
            }
            _ => return None,
        })
    }

    /// An owner that comes back after its series have ended starts from zero.
    fn since(&self, before: Option<&Self>) -> Self {
        let before = before.filter(|own| own.seconds <= self.seconds).copied().unwrap_or_default();
        let rise =
            |now: Option<f64>, then: Option<f64>| Some((now? - then.unwrap_or(0.0)).max(0.0));
        Self {
            seconds: rise(self.seconds, before.seconds),
            allocated_idle_s: rise(self.allocated_idle_s, before.allocated_idle_s),
            training_steps_s: rise(self.training_steps_s, before.training_steps_s),
            blind_s: rise(self.blind_s, before.blind_s),
            energy_j: rise(self.energy_j, before.energy_j),
            high_flops: rise(self.high_flops, before.high_flops),
            stalled_s: rise(self.stalled_s, before.stalled_s),
            bursts: rise(self.bursts, before.bursts),
            faulty_bursts: std::array::from_fn(|at| {
                rise(self.faulty_bursts[at], before.faulty_bursts[at])
            }),
        }
    }
}

/// One class of work by one set of tenants.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Account {
    class: Verdict,
    tenants: BTreeSet<Tenant>,
}

#[derive(Default)]
struct CardModel {
    name: Option<String>,
    /// Whether verdicts were tested on it.
    is_tested: bool,
    is_replay: bool,
}

/// How far one run of an agent has been read, and one GPU's totals there.
struct Reached {
    time_ns: i64,
    accounts: BTreeMap<Rc<Account>, Sums>,
}

/// One GPU's totals in one scrape.
#[derive(Default)]
struct Scrape {
    start_s: Option<f64>,
    end_s: Option<f64>,
    card: Option<Rc<CardModel>>,
    readings: Option<Sample>,
    accounts: BTreeMap<Rc<Account>, Sums>,
}

pub(super) fn names() -> Vec<String> {
    let all = [
        BUILD, INFO, START, END, SECONDS, IDLE, STEPS, BLIND, ENERGY, FLOPS, STALLED, BURSTS,
        FAULTS,
    ];
    let levels = READINGS.iter().filter(|own| Levels::SIGNALS.contains(&own.0)).map(|own| own.1);
    all.into_iter().chain(levels).map(|name| format!("gpuwarden_{name}")).collect()
}

#[derive(Default)]
pub(super) struct Ledgers {
    since_ns: i64,
    /// By GPU, by the start of its agent's run, and by whether that is a replay.
    reached: HashMap<(Gpu, i64, bool), Reached>,
    spans: Spans,
    replayed_spans: Spans,
    models: BTreeSet<String>,
    /// By host, whether its agent has had a GPU.
    agents: BTreeMap<String, bool>,
}

impl Ledgers {
    pub(super) fn new(since_ns: i64) -> Self {
        Self { since_ns, ..Self::default() }
    }

    pub(super) fn take_in(&mut self, page: &[Series]) {
        let (mut targets, mut gpus) = (HashMap::new(), Vec::new());
        let mut scrapes = BTreeMap::<_, Scrape>::new();
        let gpu_series = page
            .iter()
            .filter(|series| series.label("__name__").is_some_and(|name| name.ends_with(START)));
        let with_gpus = BTreeSet::from_iter(gpu_series.map(|series| series.label("instance")));
        for series in page {
            let name =
                series.label("__name__").unwrap_or_default().trim_start_matches("gpuwarden_");
            if name == BUILD {
                self.models.extend(series.label("model").map(str::to_owned));
                let has_gpu = with_gpus.contains(&series.label("instance"));
                *self
                    .agents
                    .entry(series.label("host").unwrap_or_default().to_owned())
                    .or_default() |= has_gpu;
            }
            if name == BUILD || series.label("bound") == Some("low") {
                continue;
            }
            let target = (gpu(series), series.label("job"), series.label("instance"));
            let target = *targets.entry(target).or_insert_with_key(|target| {
                gpus.push(target.0.clone());
                gpus.len() - 1
            });
            let card = Rc::new(CardModel {
                name: series.label("name").map(str::to_owned),
                is_tested: series.label("tested_card") == Some("true"),
                is_replay: series.label("replay") == Some("true"),
            });
            let account = account(series).map(Rc::new);
            let (kind, reading) = (series.label("kind"), READINGS.iter().find(|own| own.1 == name));
            for (scraped_ns, value) in series.points() {
                let scrape = scrapes.entry((scraped_ns, target)).or_default();
                match (name, &account) {
                    (START, _) => scrape.start_s = Some(value),
                    (END, _) => scrape.end_s = Some(value),
                    (INFO, _) => scrape.card = Some(Rc::clone(&card)),
                    (_, Some(own)) => {
                        let sums = scrape.accounts.entry(Rc::clone(own)).or_default();
                        sums.of_metric(name, kind).into_iter().for_each(|sum| *sum = Some(value));
                    }
                    _ => reading.into_iter().for_each(|&(signal, _, factor, _)| {
                        scrape
                            .readings
                            .get_or_insert_with(|| Sample::new(0))
                            .set(signal, value / factor);
                    }),
                }
            }
        }
        for ((scraped_ns, target), scrape) in scrapes {
            self.follow(gpus[target].clone(), scraped_ns, scrape);
        }
    }

    fn follow(&mut self, mut gpu: Gpu, scraped_ns: i64, scrape: Scrape) {
        let (Some(start_s), Some(end_s)) = (scrape.start_s, scrape.end_s) else { return };
        let (start_ns, end_ns) = (time_ns(start_s), time_ns(end_s));
        let card = scrape.card.unwrap_or_default();
        gpu.name.clone_from(&card.name);
        // Totals that began within the time asked for count from zero.
        let is_young = scraped_ns.saturating_sub(end_ns.saturating_sub(start_ns)) >= self.since_ns;
        let first = || Reached {
            time_ns: if is_young { start_ns } else { end_ns },
            accounts: BTreeMap::new(),
        };
        let reached =
            self.reached.entry((gpu.clone(), start_ns, card.is_replay)).or_insert_with(first);
        let now = Reached { time_ns: end_ns, accounts: scrape.accounts };
        let Reached { time_ns: from_ns, accounts: before } = std::mem::replace(reached, now);
        if from_ns >= end_ns {
            return;
        }
        let all = if card.is_replay { &mut self.replayed_spans } else { &mut self.spans };
        all.expect(&gpu, from_ns, end_ns, None);
        if card.is_tested {
            all.trust(&gpu);
        }
        let rises = reached.accounts.iter().map(|(own, sums)| (own, sums.since(before.get(own))));
        let mut spans = Vec::from_iter(
            rises.flat_map(|(account, rise)| parts(account, rise, card.name.as_deref())),
        );
        // Where the GPU changed hands between two scrapes, the readings may be either owner's.
        if spans.windows(2).all(|pair| pair[0].tenants == pair[1].tenants) {
            let levels = Levels::of(scrape.readings.as_slice());
            spans.iter_mut().for_each(|span| span.levels = levels);
        }
        laid_out(spans, from_ns, end_ns).iter().for_each(|span| all.push(&gpu, span));
    }

    pub(super) fn sightless(&self) -> Vec<String> {
        self.agents.iter().filter(|(_, has_gpu)| !**has_gpu).map(|(host, _)| host.clone()).collect()
    }

    pub(super) fn finish(self, source: &str) -> (Vec<gpuwarden_audit::Log>, BTreeSet<String>) {
        let mut logs = self.replayed_spans.finish(source);
        logs.iter_mut().for_each(|log| log.is_replay = true);
        logs.extend(self.spans.finish(source));
        (logs, self.models)
    }
}

fn gpu(series: &Series) -> Gpu {
    let [host, uuid] = ["host", "uuid"].map(|name| series.label(name).map(str::to_owned));
    let [index, mig_instance] =
        ["gpu", "mig_instance"].map(|name| series.label(name)?.parse().ok());
    Gpu { host, index, uuid, name: None, mig_instance }
}

fn account(series: &Series) -> Option<Account> {
    let class = verdicts().find(|class| Some(class.name()) == series.label("class"))?;
    let max = if series.label("shared").is_some() { usize::MAX } else { 1 };
    let split =
        |name| Vec::from_iter(series.label(name).into_iter().flat_map(|all| all.splitn(max, ',')));
    let lists = OWNER_LABELS.map(split);
    let tenant = |at: usize| {
        let part = |list: &Vec<&str>| {
            list.get(at).filter(|part| !part.is_empty()).map(|&part| part.to_owned())
        };
        let mut own = Tenant::default();
        [own.user, own.namespace, own.pod, own.container, own.slurm_job] =
            lists.each_ref().map(part);
        own
    };
    Some(Account { class, tenants: (0..lists.iter().map(Vec::len).max()?).map(tenant).collect() })
}

/// What one account gained, as spans that start at 0: its time allocated but idle, and the rest.
fn parts(account: &Account, rise: Sums, card: Option<&str>) -> impl Iterator<Item = Span> {
    let (whole_s, idle_s) = (rise.seconds.unwrap_or(0.0), rise.allocated_idle_s);
    let held_s = idle_s.unwrap_or(0.0).min(whole_s);
    let parts = [(held_s, Some(true)), (whole_s - held_s, idle_s.map(|_| false))];
    parts.into_iter().filter(|part| part.0 > 1e-3).map(move |(part_s, allocated)| {
        let (mut span, share) = (Span::new(0, time_ns(part_s), account.class), part_s / whole_s);
        (span.tenants, span.allocated) = (account.tenants.clone(), allocated);
        span.training_steps = rise.training_steps_s.is_some_and(|steps_s| steps_s > 0.0);
        span.blind = rise.blind_s.is_some_and(|blind_s| blind_s > whole_s / 2.0);
        span.energy_j = rise.energy_j.map(|joules| joules * share);
        span.tensor_cycles = rise.high_flops.and_then(|high| Flops::cycles_of(high * share, card));
        span.stalled = rise.stalled_s.is_some_and(|stalled_s| stalled_s > whole_s / 2.0);
        if !account.class.admits(Class::Idle) {
            let counts =
                Fault::ALL.into_iter().zip(rise.faulty_bursts.map(|own| own.unwrap_or(0.0) as u32));
            span.bursts.all = rise.bursts.unwrap_or(0.0) as u32;
            span.bursts.faults = counts.filter(|own| own.1 > 0).collect();
        }
        span
    })
}

/// Puts spans one after another between two scrapes. What they leave is a gap, and so is all of the
/// time if they do not fit in it.
fn laid_out(mut spans: Vec<Span>, from_ns: i64, to_ns: i64) -> Vec<Span> {
    let spare_s = seconds(from_ns, to_ns) - spans.iter().map(Span::seconds).sum::<f64>();
    if spare_s < -ROUNDING_S {
        return Vec::new();
    }
    let (is_unordered, mut reached_ns) = (spans.len() > 1 || spare_s > ROUNDING_S, from_ns);
    for span in &mut spans {
        span.start_ns = reached_ns;
        reached_ns = reached_ns.saturating_add(span.end_ns).min(to_ns);
        (span.end_ns, span.is_unordered) = (reached_ns, is_unordered);
    }
    spans
        .last_mut()
        .filter(|_| spare_s <= ROUNDING_S)
        .into_iter()
        .for_each(|last| last.end_ns = to_ns);
    spans
}
