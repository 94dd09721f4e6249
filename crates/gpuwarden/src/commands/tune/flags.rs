//! Flags that `tune`'s commands share.

use std::path::{Path, PathBuf};

use anyhow::Context;
use gpuwarden_tune::{self as tune, Design, Granularity, Pool, Setting, Sweep};

use super::files;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Learner {
    /// A roofline for time, and a linear model of power
    Analytical,
    /// That, corrected by randomised trees
    Trees,
    /// That, corrected by small neural nets
    Net,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Features {
    /// Every numeric column of the run at the highest clocks
    Counters,
    /// Only the columns whose names begin with static_
    Static,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Policy {
    /// Keep the budget on an upper bound of the time, and a cap on a cautious estimate
    Conservative,
    /// Keep it on the likeliest estimates
    Aggressive,
}

impl From<Policy> for tune::Policy {
    fn from(policy: Policy) -> Self {
        match policy {
            Policy::Conservative => Self::Conservative,
            Policy::Aggressive => Self::Aggressive,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct DesignFlags {
    /// How the model learns
    #[arg(long, value_enum, default_value = "trees")]
    learner: Learner,
    /// What it learns from
    #[arg(long, value_enum, default_value = "counters")]
    features: Features,
    /// Only these of the sweep's counters, or none
    #[arg(long, value_name = "NAME,...|none", value_delimiter = ',')]
    counters: Option<Vec<String>>,
    /// Also learn from this sweep of another card. Give it once for each
    #[arg(long, value_name = "SWEEP")]
    pub(super) pool: Vec<PathBuf>,
    /// The same sweep and seed give the same result
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl DesignFlags {
    pub(super) fn sweep(&self, path: &Path) -> anyhow::Result<Sweep> {
        let sweep = files::sweep(path)?;
        let Some(names) = &self.counters else { return Ok(sweep) };
        let names = names.iter().map(|name| name.trim()).filter(|&name| name != "none");
        sweep.with_counters(&Vec::from_iter(names)).with_context(|| path.display().to_string())
    }

    /// `own` are the sweeps to learn about, which must not teach themselves.
    pub(super) fn pool(&self, own: &[&Sweep]) -> anyhow::Result<Pool> {
        let mut pool = Pool::default();
        for path in &self.pool {
            let (sweep, name) = (files::sweep(path)?, || path.display().to_string());
            anyhow::ensure!(
                !own.iter().any(|own| own.has_runs_of(&sweep)),
                "{} is no other card's sweep, so it cannot be pooled",
                name()
            );
            pool.add(&sweep, self.design()).with_context(name)?;
        }
        Ok(pool)
    }

    pub(super) fn design(&self) -> Design {
        let learner = match self.learner {
            Learner::Analytical => tune::Learner::Analytical,
            Learner::Trees => tune::Learner::Trees,
            Learner::Net => tune::Learner::Net,
        };
        let features = match self.features {
            Features::Counters => tune::Features::Counters,
            Features::Static => tune::Features::Static,
        };
        Design { learner, features, seed: self.seed }
    }
}

fn amount(text: &str, unit: &str) -> Option<f64> {
    let number = text.strip_suffix(unit).unwrap_or(text).trim().parse().ok();
    number.filter(|number| (0.0..=1e9).contains(number))
}

pub(super) fn percent(text: &str) -> Result<f64, String> {
    amount(text, "%").ok_or_else(|| "give a percentage of 0 or more, such as 5".to_owned())
}

pub(super) fn watts(text: &str) -> Result<f64, String> {
    let watts = amount(text, "W").filter(|&watts| watts > 0.0);
    watts.ok_or_else(|| "give a power in watts, such as 250".to_owned())
}

pub(super) fn clocks(text: &str) -> Result<Setting, String> {
    let mhz = |text: &str| text.trim().parse().ok().filter(|mhz| (1..=100_000).contains(mhz));
    let pair = text.split_once(',').and_then(|(core, memory)| mhz(core).zip(mhz(memory)));
    pair.map(|(core_mhz, mem_mhz)| Setting { core_mhz, mem_mhz })
        .ok_or_else(|| "give the core and memory clocks in MHz, such as 1980,2619".to_owned())
}

/// A bare number could be seconds, as in other commands, or milliseconds, as in a sweep.
pub(super) fn milliseconds(text: &str) -> Result<f64, String> {
    let time = humantime::parse_duration(text).ok().map(|time| time.as_nanos() as f64 / 1e6);
    time.or((text == "0").then_some(0.0))
        .ok_or_else(|| "give 0 or a time with its unit, such as 50ms".to_owned())
}

pub(super) fn granularity(text: &str) -> Result<Granularity, String> {
    match (text, text.parse()) {
        ("kernel", _) => Some(Granularity::Kernels(1)),
        ("all", _) => Some(Granularity::Whole),
        (_, Ok(count)) => (count > 0).then_some(Granularity::Kernels(count)),
        _ => milliseconds(text).ok().map(Granularity::WindowMs),
    }
    .ok_or_else(|| "give kernel, a number of kernels, a time such as 100ms, or all".to_owned())
}
