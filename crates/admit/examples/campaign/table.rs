//! Measured pairs, and what admission would say of each.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use gpuwarden_admit::{Bound, BoundFactor, Card, Demand, Mode, Pair, Pairs, Policy, Solo, Tenant};
use gpuwarden_trace::{Sample, Signal};
use serde_json::Value;

/// By two kinds of job, something of the first when it is beside the second.
pub(crate) type Grid = Vec<Vec<Option<f64>>>;

/// Where admission's bound comes from.
#[derive(Clone, Copy)]
pub(crate) enum Knowledge {
    /// The pair itself, as measured.
    Pairs,
    /// A factor fitted on this card, with both jobs' families held out.
    OtherJobs,
    /// This factor.
    Factor(f64),
}

pub(crate) struct Table {
    pub(crate) pairs: Pairs,
    /// Speed as a share of that alone. Nothing, if the two do not fit on the card.
    pub(crate) speeds: Grid,
    /// By two kinds of job, what admission is told of the first. Where its busy share was not
    /// measured, that is fitted without any pair of these two jobs' families.
    demands: Vec<Vec<Demand>>,
}

impl Table {
    /// Reads what `benchmarks/sharing_pairs.py` wrote, or Gavel's `.json.gz`.
    pub(crate) fn open(path: &Path) -> anyhow::Result<Vec<Self>> {
        let bytes = fs::read(path)?;
        let all = if bytes.starts_with(&[0x1f, 0x8b]) {
            gavel(&bytes)?
        } else {
            vec![Pairs::parse(&bytes)?]
        };
        all.into_iter().map(Self::new).collect()
    }

    fn new(pairs: Pairs) -> anyhow::Result<Self> {
        let speed = |own: &String, other: &String| {
            let found = pairs.pairs.iter().find_map(|pair| {
                Some((
                    pair,
                    (0..2).find(|&at| (&pair.jobs[at], &pair.jobs[1 - at]) == (own, other))?,
                ))
            });
            let (pair, at) =
                found.with_context(|| format!("{own} was not measured beside {other}"))?;
            anyhow::Ok(pair.slowdown_pct.map(|pct| 1.0 / (1.0 + pct[at].max(0.0) / 100.0)))
        };
        let speeds =
            pairs.jobs.keys().map(|own| pairs.jobs.keys().map(|other| speed(own, other)).collect());
        let speeds: Grid = speeds.collect::<anyhow::Result<_>>()?;
        ensure!(!speeds.is_empty(), "it lists no jobs");
        let mut table = Self { pairs, speeds, demands: Vec::new() };
        let (families, mut fitted) = (table.families(), BTreeMap::new());
        let both =
            |a: usize, b: usize| (families[a].min(families[b]), families[a].max(families[b]));
        let mut demands = Vec::new();
        for (own, (name, solo)) in table.pairs.jobs.iter().enumerate() {
            demands.push(Vec::from_iter((0..families.len()).map(|other| {
                let fit = || table.fit_busy_pct(&|a, b| both(a, b) != both(own, other));
                let busy_pct = solo
                    .busy_pct
                    .unwrap_or_else(|| fitted.entry(both(own, other)).or_insert_with(fit)[own]);
                let mut demand = demand(busy_pct);
                (demand.name, demand.class) = (Some(name.clone()), solo.class.or(demand.class));
                demand
            })));
        }
        table.demands = demands;
        Ok(table)
    }

    /// A family is a network at all its batch sizes.
    fn families(&self) -> Vec<&str> {
        self.pairs.jobs.keys().filter_map(|name| name.split(" (").next()).collect()
    }

    /// Each pair of kinds, once.
    pub(crate) fn each_pair(&self) -> impl Iterator<Item = (usize, usize)> {
        let kinds = self.speeds.len();
        (0..kinds).flat_map(move |a| (a..kinds).map(move |b| (a, b)))
    }

    /// The measured slowdown of the job that fares worse.
    pub(crate) fn worst_pct(&self, (a, b): (usize, usize)) -> Option<f64> {
        Some(100.0 * (1.0 / self.speeds[a][b]?.min(self.speeds[b][a]?) - 1.0))
    }

    /// The bound's factor, fitted on the pairs that have none of these families.
    pub(crate) fn factor(&self, held_out: &[&str]) -> Option<f64> {
        let families = self.families();
        let is_known =
            |&(a, b): &(usize, usize)| ![a, b].iter().any(|&at| held_out.contains(&families[at]));
        BoundFactor::fit(self.each_pair().filter(is_known).filter_map(|(a, b)| {
            let jobs = [self.demands[a][b].clone(), self.demands[b][a].clone()];
            let expected_pct = self.pairs.mode.slowdowns_pct(&jobs).into_iter().fold(0.0, f64::max);
            let real_pct = self.worst_pct((a, b))?;
            let is_covered = real_pct <= self.pairs.mode.lockstep_pct(&jobs);
            Some(if is_covered { 0.0 } else { real_pct / expected_pct })
        }))
    }

    /// The bound that admission puts on each pair's slowdown, or nothing where it does not share.
    ///
    /// A job's quota is taken to be right, so a pair that does not fit is refused.
    pub(crate) fn admitted(&self, knowledge: Knowledge) -> Grid {
        let (mut policy, families, mut factors) =
            (Policy::default(), self.families(), BTreeMap::new());
        policy.pairs = matches!(knowledge, Knowledge::Pairs).then(|| self.pairs.clone());
        let mut decide = |new: usize, old: usize| {
            self.speeds[new][old]?;
            let held_out = [families[new], families[old]];
            let factor = match knowledge {
                Knowledge::Pairs => 1.0,
                Knowledge::OtherJobs => {
                    (*factors.entry(held_out).or_insert_with(|| self.factor(&held_out)))?
                }
                Knowledge::Factor(factor) => factor,
            };
            // The card has no name, so it gets the largest factor, which is this one.
            policy.factors = vec![BoundFactor { models: &[], mode: self.pairs.mode, factor }];
            let card = card_with(self.demands[old][new].clone(), self.pairs.mode);
            let decision = policy.decide(&self.demands[new][old], &[card]);
            decision.card.and(decision.slowdown_bound_pct)
        };
        (0..families.len())
            .map(|new| (0..families.len()).map(|old| decide(new, old)).collect())
            .collect()
    }

    /// The busy shares under which the slowdown model best gives the chosen pairs' speeds.
    fn fit_busy_pct(&self, is_used: &dyn Fn(usize, usize) -> bool) -> Vec<f64> {
        const STEPS: usize = 20;
        let pct = |step: usize| (100 * step / STEPS) as f64;
        let model = |a, b| {
            1.0 / (1.0
                + self.pairs.mode.slowdowns_pct(&[demand(pct(a)), demand(pct(b))])[0] / 100.0)
        };
        let model =
            Vec::from_iter((0..=STEPS).map(|a| Vec::from_iter((0..=STEPS).map(|b| model(a, b)))));
        let mut steps = vec![STEPS / 2; self.speeds.len()];
        for own in (0..10).flat_map(|_| 0..self.speeds.len()) {
            let error = |step: usize| {
                let others = (0..steps.len()).filter(|&other| is_used(own, other));
                let errors = others.filter_map(|other| {
                    let theirs = if other == own { step } else { steps[other] };
                    Some(
                        (model[step][theirs] - self.speeds[own][other]?).powi(2)
                            + (model[theirs][step] - self.speeds[other][own]?).powi(2),
                    )
                });
                errors.sum::<f64>()
            };
            steps[own] =
                (0..=STEPS).min_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(STEPS);
        }
        steps.into_iter().map(pct).collect()
    }
}

/// Jobs of one class conflict fully in either mode, which is all that can be said without classes.
fn demand(busy_pct: f64) -> Demand {
    let mut demand = Demand::default();
    (demand.vram_mb, demand.class, demand.busy_pct) =
        (Some(1), Some(Bound::Compute), Some(busy_pct));
    demand
}

fn card_with(demand: Demand, mode: Mode) -> Card {
    let mut card =
        Card { mode, tenants: vec![Tenant { id: String::new(), demand }], ..Card::default() };
    let mut sample = Sample::new(0);
    sample.set(Signal::MemTotal, 16_000.0);
    for signal in [Signal::MemUsed, Signal::GpuUtilization, Signal::Temperature, Signal::PowerDraw]
    {
        sample.set(signal, 0.0);
    }
    card.readings.add(&sample);
    card
}

fn gavel(packed: &[u8]) -> anyhow::Result<Vec<Pairs>> {
    let file: Value =
        serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(packed)))?;
    ["v100", "p100", "k80"].into_iter().map(|card| gavel_card(&file, card)).collect()
}

/// The one-GPU jobs. A pair that did not run has a throughput of zero.
fn gavel_card(file: &Value, card: &str) -> anyhow::Result<Pairs> {
    let all = file[card].as_object().with_context(|| format!("it has no {card}"))?;
    let jobs = Vec::from_iter(
        all.keys().filter_map(|key| Some((key, key.strip_prefix("('")?.strip_suffix("', 1)")?))),
    );
    let pair = |[(a, first), (b, second)]: [(&String, &str); 2]| {
        let pct = |own: &String, at: usize| {
            Some(
                100.0
                    * (all[own]["null"].as_f64()?
                        / all[a][b][at].as_f64().filter(|&rate| rate > 0.0)?
                        - 1.0),
            )
        };
        Pair {
            jobs: [first, second].map(str::to_owned),
            slowdown_pct: pct(a, 0).zip(pct(b, 1)).map(Into::into),
        }
    };
    let pairs = (0..jobs.len())
        .flat_map(|a| (a..jobs.len()).map(move |b| [a, b]))
        .map(|both| pair(both.map(|at| jobs[at])));
    Ok(Pairs {
        gpu: card.to_uppercase(),
        mode: Mode::Mps,
        jobs: jobs.iter().map(|(_, name)| ((*name).to_owned(), Solo::default())).collect(),
        pairs: pairs.collect(),
    })
}
