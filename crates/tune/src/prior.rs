//! What a lower clock or power limit did to other jobs on other cards, for a card that was never swept.
//!
//! `benchmarks/clock_priors.py` fits `priors.json`, which names its sources. Its rows stand at shares
//! of a job's own clock and of its own power draw, which is what carries from card to card.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::estimate::Estimate;
use crate::live::Baseline;
use crate::sequence::{Curve, Entry, Sequence};
use crate::sweep::{Kernel, Point, Setting, Sweep};

/// From Volta on, a card offers core clocks at least this close together, down from its highest.
const CLOCK_STEP_MHZ: u32 = 15;
/// Power limits are suggested in steps of this.
const LIMIT_STEP_W: f64 = 5.0;
/// Cards seldom allow a limit below this share of their usual one.
const MIN_LIMIT_SHARE: f64 = 0.4;

#[derive(Deserialize)]
struct Priors {
    /// The jobs behind the power limit's prior drew at least this share of their card's limit.
    min_draw_share: f64,
    core_clock: Prior,
    power_limit: Prior,
}

#[derive(Deserialize)]
struct Prior {
    #[serde(flatten)]
    basis: Basis,
    /// The highest share first.
    rows: Vec<Row>,
}

#[derive(Clone, Copy, Deserialize)]
struct Row {
    share: f64,
    #[serde(flatten)]
    forecast: Forecast,
}

/// What a prior was fitted on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Basis {
    /// The cards.
    pub cards: Vec<String>,
    /// The jobs that were measured on them.
    pub jobs: usize,
}

/// Nine in ten of those jobs lay from `low` to `high`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spread {
    /// The 5th percentile.
    pub low: f64,
    /// The median.
    pub likely: f64,
    /// The 95th percentile.
    pub high: f64,
}

/// What a setting would probably cost and save.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Forecast {
    /// How much longer the work would take.
    pub slowdown_pct: Spread,
    /// How much less energy it would take.
    pub saving_pct: Spread,
}

/// Lower values of one knob.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Options {
    /// What they rest on.
    #[serde(flatten)]
    pub basis: Basis,
    /// The highest first.
    pub options: Vec<Suggestion>,
}

/// One value of a knob.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// In MHz or in watts.
    pub value: u32,
    /// What it would do.
    #[serde(flatten)]
    pub forecast: Forecast,
}

/// A first answer, from a job's run at the card's own settings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// The job's mean core clock.
    pub core_mhz: f64,
    /// Its mean power.
    pub power_w: f64,
    /// The card's power limit, if it was read.
    pub power_limit_w: Option<f64>,
    /// Lower core clocks.
    pub core_clock: Options,
    /// Lower power limits. There are none for a job that draws too little for a limit to act.
    pub power_limit: Options,
}

impl Priors {
    fn shipped() -> Result<Self> {
        serde_json::from_str(include_str!("../priors.json"))
            .map_err(|error| Error::Input(format!("the built-in priors are damaged: {error}")))
    }
}

impl Prior {
    fn options(self, value: impl Fn(f64) -> Option<u32>) -> Options {
        let suggest =
            |row: &Row| Some(Suggestion { value: value(row.share)?, forecast: row.forecast });
        Options { options: self.rows.iter().filter_map(suggest).collect(), basis: self.basis }
    }

    /// At a share of the clock, and over those at the card's own: the median time, the median energy,
    /// and the energy of a job that saves little.
    fn ratios(&self, share: f64) -> Option<[f64; 3]> {
        let mut above = (1.0, [1.0; 3]);
        for Row { share: own, forecast: Forecast { slowdown_pct, saving_pct } } in &self.rows {
            let ratios = [slowdown_pct.likely, -saving_pct.likely, -saving_pct.low]
                .map(|pct| 1.0 + pct / 100.0);
            if share >= *own {
                let part = (above.0 - share) / (above.0 - own);
                return Some([0, 1, 2].map(|at| above.1[at] + part * (ratios[at] - above.1[at])));
            }
            above = (*own, ratios);
        }
        None
    }
}

impl Advice {
    /// `top` is the card's highest clocks. Nothing, if no work was seen.
    pub fn of(baseline: &Baseline, top: Setting) -> Result<Option<Self>> {
        let Priors { min_draw_share, core_clock, power_limit } = Priors::shipped()?;
        let Some((core_mhz, power_w)) = baseline.core_mhz().zip(baseline.power_w()) else {
            return Ok(None);
        };
        let power_limit_w = baseline.power_limit_w();
        let clock = |share: f64| {
            let steps = (f64::from(top.core_mhz) - share * core_mhz) / f64::from(CLOCK_STEP_MHZ);
            top.core_mhz.checked_sub(CLOCK_STEP_MHZ.saturating_mul(steps as u32))
        };
        let limit = |share: f64| {
            let (own_w, lower_w) =
                (power_limit_w?, LIMIT_STEP_W * (share * power_w / LIMIT_STEP_W).round());
            // A job that its limit already holds back gains nothing from the same limit again.
            let is_lower = (MIN_LIMIT_SHARE * own_w..0.95 * own_w).contains(&lower_w);
            (is_lower && power_w >= min_draw_share * own_w).then_some(lower_w as u32)
        };
        let (core_clock, power_limit) = (core_clock.options(clock), power_limit.options(limit));
        Ok(Some(Self { core_mhz, power_w, power_limit_w, core_clock, power_limit }))
    }
}

impl Sequence {
    /// Each of a sweep's kernels once, with lower core clocks predicted by the built-in prior. It
    /// knows nothing of the kernels, so its bound is that each slows as much as the clock does.
    pub fn by_prior(sweep: &Sweep) -> Result<Self> {
        let (prior, top) = (Priors::shipped()?.core_clock, sweep.top);
        let clocks = (1..=top.core_mhz).rev().step_by(CLOCK_STEP_MHZ as usize);
        let level = |core_mhz: u32| {
            let share = f64::from(core_mhz) / f64::from(top.core_mhz);
            Some((Setting { core_mhz, ..top }, share, prior.ratios(share)?))
        };
        // A real card has far fewer, whatever a file says its highest clock is.
        let mut levels = Vec::from_iter(clocks.map_while(level).take(256));
        levels.reverse();
        let curve = |kernel: &Kernel| {
            let Point { time_ms, power_w } = kernel.top;
            let estimates = levels.iter().map(|&(_, share, [time, energy, most_energy])| {
                let likely = Point { time_ms: time_ms * time, power_w: power_w * energy / time };
                Some(Estimate {
                    likely,
                    cautious: Point {
                        time_ms: time_ms / share,
                        power_w: power_w * most_energy / time,
                    },
                })
            });
            Curve::new(kernel, estimates)
        };
        Ok(Self {
            settings: levels.iter().map(|&(setting, ..)| setting).collect(),
            curves: sweep.kernels.iter().map(curve).collect(),
            entries: (0..sweep.kernels.len()).map(|curve| Entry { curve, launches: 1 }).collect(),
            predicted: true,
        })
    }
}
