//! Replays the search for a power limit against jobs that were measured at every limit.

use std::collections::BTreeMap;

use gpuwarden_trace::spreadsheet::Spreadsheet;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::score::Replay;
use crate::error::Result;
use crate::live::{Governor, PowerLimit, Reading};
use crate::plan::Outcome;
use crate::sweep::{self, Point};

/// How long each job takes at the card's highest limit.
const JOB_LENGTHS_S: [f64; 2] = [600.0, 3600.0];
/// The standard deviations of the error that is added to each second's speed and power.
const NOISES_PCT: [f64; 2] = [0.0, 1.0];
/// What bounds the replay of a job that hardly moves at some limit.
const MAX_STRETCH: f64 = 100.0;

/// Jobs' time and power at each power limit of one card.
#[derive(Clone, Debug)]
pub struct LimitTrace(BTreeMap<String, BTreeMap<PowerLimit, Point>>);

/// The search on every job, at one length and one level of noise.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LimitSearch {
    /// Each job's length at the highest limit.
    pub job_s: f64,
    /// The noise in each second's readings.
    pub noise_pct: f64,
    /// The whole of each job, with its trials.
    pub searched: Replay,
    /// Each job at its best limit throughout.
    pub oracle: Replay,
}

impl LimitTrace {
    /// Reads a CSV with `job`, `power_limit_w`, `time_ms` and `power_w`.
    pub fn parse(csv: &[u8]) -> Result<Self> {
        let (table, [job, limit, time, power]) =
            Spreadsheet::parse(csv, ["job", "power_limit_w", "time_ms", "power_w"])?;
        let mut jobs = BTreeMap::<_, BTreeMap<_, _>>::new();
        for row in &table.rows {
            let (name, limit) =
                (table.name(row, job)?, PowerLimit { power_limit_w: table.whole(row, limit)? });
            let point = sweep::point(&table, row, [time, power])?;
            if jobs.entry(name.to_owned()).or_default().insert(limit, point).is_some() {
                return Err(row.error(format!("job {name:?} has {limit} twice")).into());
            }
        }
        Ok(Self(jobs))
    }
}

/// Has a [`Governor`] search for each job's limit, a second at a time, as it would on a card.
pub fn evaluate_limits(traces: &[LimitTrace], slowdown_pct: f64, seed: u64) -> Vec<LimitSearch> {
    let cases = JOB_LENGTHS_S.into_iter().flat_map(|job_s| NOISES_PCT.map(|noise| (job_s, noise)));
    let search = |(job_s, noise_pct): (f64, f64)| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut noise = || 1.0 + 3_f64.sqrt() * noise_pct / 100.0 * rng.random_range(-1.0..1.0);
        let jobs = traces.iter().flat_map(|trace| trace.0.values());
        let outcomes =
            Vec::from_iter(jobs.filter_map(|job| replay(job, job_s, slowdown_pct, &mut noise)));
        LimitSearch {
            job_s,
            noise_pct,
            searched: Replay::new(outcomes.iter().copied(), slowdown_pct),
            oracle: Replay::new(outcomes.iter().map(|&[_, best]| [best; 2]), slowdown_pct),
        }
    };
    cases.map(search).collect()
}

/// What the search gives, and what the best limit does.
fn replay(
    job: &BTreeMap<PowerLimit, Point>,
    job_s: f64,
    slowdown_pct: f64,
    noise: &mut dyn FnMut() -> f64,
) -> Option<[Outcome; 2]> {
    let (&highest, &top) = job.last_key_value()?;
    let outcome = |time_s: f64, energy_j: f64| Outcome {
        time_ms: 1e3 * time_s,
        energy_j,
        slowdown_pct: 100.0 * (time_s / job_s - 1.0),
        saving_pct: 100.0 * (1.0 - energy_j / (job_s * top.power_w)),
    };
    let mut governor =
        Governor::searching(slowdown_pct, job.range(..highest).map(|(&limit, _)| limit).collect());
    let (mut point, mut left_s, mut time_s, mut energy_j) = (top, job_s, 0.0, 0.0);
    while left_s > 0.0 && time_s < MAX_STRETCH * job_s {
        let speed = top.time_ms / point.time_ms;
        let second = (left_s / speed).min(1.0);
        (left_s, time_s, energy_j) =
            (left_s - speed, time_s + second, energy_j + second * point.power_w);
        if let Some(decision) =
            governor.observe(&Reading::at_speed(speed * noise(), point.power_w * noise()))
        {
            point = decision.setting.map_or(top, |limit| job[&limit]);
        }
    }
    let held = job.values().map(|point| {
        let time_s = job_s * point.time_ms / top.time_ms;
        outcome(time_s, time_s * point.power_w)
    });
    let allowed = held.filter(|own| !super::score::is_over(own, slowdown_pct));
    Some([outcome(time_s, energy_j), allowed.min_by(|a, b| a.energy_j.total_cmp(&b.energy_j))?])
}
