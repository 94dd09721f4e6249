//! Whether a job may share a GPU, and which.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;

use gpuwarden_trace::{Gpu, Signal};
use serde::Serialize;

use crate::{BoundFactor, Card, Demand, Pairs, bound};

const MAX_PAIR_REASONS: usize = 4;

/// What a job is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// Run within the quota, beside whatever else is admitted.
    Share,
    /// Run alone.
    Exclusive,
    /// No GPU will do now.
    Wait,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["share", "exclusive", "wait"][*self as usize])
    }
}

/// The limits within which GPUs are shared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// The most by which any job on a card may be slowed.
    pub budget_pct: f64,
    /// A hotter card takes no job.
    pub max_temperature_c: f64,
    /// A card that draws more of its power limit takes no further job.
    pub max_power_pct: f64,
    /// Measured slowdowns, which replace the estimate for those pairs.
    pub pairs: Option<Pairs>,
    /// What turns an expected slowdown into its upper bound, on each card that was measured.
    pub factors: Vec<BoundFactor>,
}

/// The worst that any job on a card fares.
#[derive(Clone, Copy)]
pub(crate) struct Slowdown {
    expected_pct: f64,
    pub(crate) bound_pct: f64,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            budget_pct: 15.0,
            max_temperature_c: 85.0,
            max_power_pct: 95.0,
            pairs: None,
            factors: BoundFactor::SHIPPED.into(),
        }
    }
}

/// How one GPU would suit a job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Review {
    /// Which one.
    #[serde(flatten)]
    pub gpu: Gpu,
    /// Whether the job could go there now.
    pub suits: bool,
    /// Why, or why not.
    pub reason: String,
    /// Memory that is neither in use nor reserved.
    pub free_mb: Option<u64>,
    /// Its utilisation.
    pub busy_pct: Option<f64>,
    /// The jobs that run or are admitted there. All that were not admitted count as one.
    pub jobs: Option<usize>,
    /// The worst that any job there would fare.
    pub expected_slowdown_pct: Option<f64>,
    /// Its upper bound.
    pub slowdown_bound_pct: Option<f64>,
}

/// The answer, with all that led to it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// The answer.
    pub decision: Answer,
    /// Where to run. `exclusive` has none if no GPU can be read, or the job needs several.
    pub gpu: Option<Gpu>,
    /// That GPU's place among the cards.
    #[serde(skip)]
    pub card: Option<usize>,
    /// The worst that any job on that GPU will fare; for `wait`, on the best GPU.
    pub expected_slowdown_pct: Option<f64>,
    /// Its upper bound, which is what must keep the budget.
    pub slowdown_bound_pct: Option<f64>,
    /// The most that is allowed.
    pub budget_pct: f64,
    /// Whether these GPUs could take the job if they were empty, if any can be read.
    pub ever_fits: Option<bool>,
    /// Why, in sentences.
    pub reasons: Vec<String>,
    /// What the job was taken to need.
    pub job: Demand,
    /// Every GPU.
    pub gpus: Vec<Review>,
}

/// A second look at a job that has started.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recheck {
    /// Its demand, raised to what the card shows.
    pub demand: Demand,
    /// Why it would not be admitted now.
    pub objection: Option<String>,
}

impl Policy {
    /// Fills cards that are in use before empty ones, so that whole cards stay free.
    pub fn decide(&self, demand: &Demand, cards: &[Card]) -> Decision {
        let gpus = Vec::from_iter(cards.iter().map(|card| self.review(demand, card)));
        let wanted = demand.gpus.unwrap_or(1) as usize;
        let suitable = Vec::from_iter((0..cards.len()).filter(|&at| gpus[at].suits));
        let order = |&at: &usize| {
            (
                gpus[at].jobs == Some(0),
                gpus[at].slowdown_bound_pct.map(f64::to_bits),
                gpus[at].free_mb,
            )
        };
        let card = suitable.iter().copied().min_by_key(order).filter(|_| wanted == 1);
        let could_hold = |card: &&Card| {
            card.load().ok().is_none_or(|load| Some(load.total_mb) >= demand.vram_mb)
        };
        let is_any_read = cards.iter().any(|card| card.load().is_ok());
        let ever_fits = is_any_read.then(|| cards.iter().filter(could_hold).count() >= wanted);
        let (decision, why) = match (ever_fits, card) {
            (None, _) => (Answer::Exclusive, Some("No GPU can be read, so it must run alone.")),
            (Some(false), _) => {
                (Answer::Wait, Some("These GPUs are too small or too few for it, even when empty."))
            }
            _ if suitable.len() < wanted => (Answer::Wait, Some("No GPU can take it now.")),
            (_, Some(at)) if demand.exclusive_reason().is_none() => {
                match unread_for_sharing(&cards[at]) {
                    None => (Answer::Share, None),
                    Some(_) => (
                        Answer::Exclusive,
                        Some(
                            "That GPU's temperature or power cannot be read, so it is not shared.",
                        ),
                    ),
                }
            }
            _ => (Answer::Exclusive, None),
        };
        let assumed = (demand.busy_pct.is_none() && demand.exclusive_reason().is_none())
            .then_some("It is taken to keep a GPU busy all the time. Give `busy_pct` or a recording if it leaves gaps.");
        let is_unmeasured = |at: &usize| {
            gpus[*at].slowdown_bound_pct > gpus[*at].expected_slowdown_pct
                && bound::measured(&self.factors, &cards[*at]).is_none()
        };
        let weighed = || (0..cards.len()).filter(|&at| card.is_none_or(|chosen| chosen == at));
        let unmeasured = weighed().find(is_unmeasured).map(|_| {
            "No pairs of jobs were measured on this kind of card in this mode, so the slowdown's bound is the widest. Measure the jobs and give `--pairs` to share more."
        });
        let more = [demand.exclusive_reason(), assumed, unmeasured, why]
            .into_iter()
            .flatten()
            .map(str::to_owned);
        let measured = self.pairs.iter().flat_map(|pairs| {
            let shared = weighed().map(|at| &cards[at]).filter(|card| !card.jobs().is_empty());
            let explain =
                |card: &Card| pairs.explain(&[card.jobs(), vec![demand.clone()]].concat(), card);
            BTreeSet::from_iter(shared.map(explain)).into_iter().take(MAX_PAIR_REASONS)
        });
        let estimated = weighed().filter_map(|at| Some((gpus[at].slowdown_bound_pct?, &gpus[at])));
        let best = estimated.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, review)| review);
        Decision {
            decision,
            gpu: card.map(|at| cards[at].gpu.clone()),
            card,
            expected_slowdown_pct: best.and_then(|review| review.expected_slowdown_pct),
            slowdown_bound_pct: best.and_then(|review| review.slowdown_bound_pct),
            budget_pct: self.budget_pct,
            ever_fits,
            reasons: demand.reasons.iter().cloned().chain(more).chain(measured).collect(),
            job: demand.clone(),
            gpus,
        }
    }

    /// `before` is the card as the job found it, with today's other tenants. `now` has the job on it.
    pub fn recheck(&self, demand: &Demand, before: &Card, now: &Card) -> Recheck {
        let mut demand = demand.clone();
        let mut jobs = before.jobs();
        let mut check = || {
            let busy_pct = now.load()?.busy_pct;
            let own_pct = busy_pct - 100.0 * jobs.iter().map(Demand::busy).sum::<f64>();
            // It may still be starting, so a low reading proves nothing.
            demand.busy_pct = demand.busy_pct.map(|stated| stated.max(own_pct));
            self.check_health(now)?;
            if jobs.is_empty() {
                return Ok(());
            }
            jobs.push(demand.clone());
            self.check_power(now)?;
            self.check_budget(self.slowdown(&jobs, now))
        };
        let objection = check().err();
        Recheck { demand, objection }
    }

    /// As measured if the jobs are a known pair, and nothing if that pair failed.
    pub(crate) fn slowdown(&self, jobs: &[Demand], card: &Card) -> Option<Slowdown> {
        let pairs = self.pairs.as_ref().filter(|pairs| pairs.mode == card.mode);
        let worst = |each_pct: &[f64]| each_pct.iter().copied().fold(0.0, f64::max);
        let [expected_pct, bound_pct] = match pairs.and_then(|pairs| pairs.of(jobs)) {
            Some(pair) => [worst(&pair.slowdown_pct?); 2],
            None => {
                let pct = worst(&card.mode.slowdowns_pct(jobs));
                [pct, (bound::factor(&self.factors, card) * pct).max(card.mode.lockstep_pct(jobs))]
            }
        };
        Some(Slowdown { expected_pct: tenths(expected_pct), bound_pct: tenths(bound_pct) })
    }

    pub(crate) fn review(&self, demand: &Demand, card: &Card) -> Review {
        let load = card.load().ok();
        let mut review = Review {
            gpu: card.gpu.clone(),
            suits: false,
            reason: String::new(),
            free_mb: card.free_mb(),
            busy_pct: load.map(|load| tenths(load.busy_pct)),
            jobs: load.map(|_| card.jobs().len()),
            expected_slowdown_pct: None,
            slowdown_bound_pct: None,
        };
        let mut slowdown = None;
        let outcome = self.check(demand, card, &mut slowdown);
        review.expected_slowdown_pct = slowdown.map(|own| own.expected_pct);
        review.slowdown_bound_pct = slowdown.map(|own| own.bound_pct);
        review.suits = outcome.is_ok();
        review.reason = outcome.map_or_else(|objection| objection, str::to_owned);
        review
    }

    fn check(
        &self,
        demand: &Demand,
        card: &Card,
        slowdown: &mut Option<Slowdown>,
    ) -> Result<&'static str, String> {
        let total_mb = card.load()?.total_mb;
        card.closed.clone().map_or(Ok(()), Err)?;
        self.check_health(card)?;
        let mut jobs = card.jobs();
        let is_empty = jobs.is_empty();
        if !is_empty {
            refuse_if(card.tenants.iter().any(|t| t.demand.exclusive_reason().is_some()), || {
                "it is reserved for one job alone".into()
            })?;
            refuse_if(demand.exclusive_reason().is_some(), || "it is in use".into())?;
            unread_for_sharing(card)
                .map_or(Ok(()), |signal| Err(format!("its {signal} cannot be read")))?;
        }
        // Alone on a card, a job has no neighbour to protect from its contexts.
        let (needed_mb, free_mb) = match card.free_mb() {
            Some(free_mb) if !is_empty => (demand.reserved_mb(), free_mb),
            _ => (demand.vram_mb, total_mb),
        };
        if let Some(needed_mb) = needed_mb.filter(|&mb| mb > free_mb) {
            return Err(format!("the job needs {needed_mb} MiB, and {free_mb} are free"));
        }
        jobs.push(demand.clone());
        *slowdown = self.slowdown(&jobs, card);
        if is_empty {
            return Ok("it is empty");
        }
        self.check_budget(*slowdown)?;
        self.check_power(card).map(|()| "there is room beside what runs there")
    }

    fn check_health(&self, card: &Card) -> Result<(), String> {
        let errors = card.readings.highest(Signal::EccErrors);
        refuse_if(errors > Some(0.0), || "it has uncorrected memory (ECC) errors".into())?;
        match card.readings.highest(Signal::Temperature) {
            Some(c) if c > self.max_temperature_c => {
                Err(format!("it is at {c:.0} °C, over the limit of {}", self.max_temperature_c))
            }
            _ => Ok(()),
        }
    }

    fn check_power(&self, card: &Card) -> Result<(), String> {
        match card.readings.mean(Signal::PowerDraw).zip(card.readings.mean(Signal::PowerLimit)) {
            Some((draw_w, limit_w)) if 100.0 * draw_w > self.max_power_pct * limit_w => {
                Err(format!("it draws {draw_w:.0} W of its {limit_w:.0} W"))
            }
            _ => Ok(()),
        }
    }

    fn check_budget(&self, slowdown: Option<Slowdown>) -> Result<(), String> {
        let pct = slowdown.ok_or("this pair of jobs failed when it was measured")?.bound_pct;
        refuse_if(pct > self.budget_pct, || {
            format!("a job could slow by {pct}%, over the budget of {}%", self.budget_pct)
        })
    }
}

fn refuse_if(is_wrong: bool, why: impl FnOnce() -> String) -> Result<(), String> {
    if is_wrong { Err(why()) } else { Ok(()) }
}

fn unread_for_sharing(card: &Card) -> Option<&'static str> {
    let needed = [(Signal::Temperature, "temperature"), (Signal::PowerDraw, "power")];
    needed.iter().find(|(signal, _)| card.readings.mean(*signal).is_none()).map(|(_, name)| *name)
}

fn tenths(value: f64) -> f64 {
    (10.0 * value).round() / 10.0
}

impl Decision {
    /// What to reserve: an `exclusive` job keeps its card whatever it asked for.
    pub fn reserved(&self) -> Demand {
        Demand { exclusive: self.decision == Answer::Exclusive, ..self.job.clone() }
    }
}
