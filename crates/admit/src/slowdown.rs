//! How much longer jobs take together than alone.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Bound, Demand};

/// Enough for the shares of time to settle to within a thousandth.
const ROUNDS: usize = 30;
/// Under MPS, a job at least this busy can keep every SM queued with long kernels, for which each
/// kernel of a lighter job then waits. That stretched them up to this much on an H100.
const SATURATING: f64 = 0.8;
const STARVED: f64 = 10.0;
/// Linux cuts `nvidia-cuda-mps-server` to this.
const MPS_SERVER: &str = "nvidia-cuda-mps";

/// How the jobs on a card take turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum Mode {
    /// The driver's default: one process's kernels at a time.
    #[default]
    TimeSlicing,
    /// The Multi-Process Service, under which kernels overlap.
    Mps,
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_named = |mode: &Self| mode.to_string().eq_ignore_ascii_case(text.trim());
        [Self::TimeSlicing, Self::Mps].into_iter().find(is_named).ok_or("give time-slicing or mps")
    }
}

impl TryFrom<String> for Mode {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["time-slicing", "mps"][*self as usize])
    }
}

impl Mode {
    /// How much longer a kernel takes while another job's runs, as a share of its own time.
    fn conflict(self, own: &Demand, other: &Demand) -> f64 {
        match (self, own.class.zip(other.class)) {
            (Self::TimeSlicing, _) => 1.0,
            _ if other.busy() >= SATURATING && own.busy() < other.busy() => STARVED,
            (_, Some((Bound::Latency, Bound::Latency))) => 0.25,
            (_, Some((own, other))) if own != other => 0.75,
            _ => 1.0,
        }
    }

    /// For each job, the time that it gains, in percent of its time alone.
    ///
    /// A job alternates between gaps, which stay as they are, and kernels, which stretch whenever
    /// another job has one running too. That makes it busier in turn, so the sum is repeated.
    pub fn slowdowns_pct(self, jobs: &[Demand]) -> Vec<f64> {
        let mut shares = Vec::from_iter(jobs.iter().map(Demand::busy));
        let mut delays = vec![0.0; jobs.len()];
        for _ in 0..ROUNDS {
            for (at, job) in jobs.iter().enumerate() {
                let others = jobs.iter().zip(&shares).enumerate().filter(|(other, _)| *other != at);
                let stretch = others.map(|(_, (other, share))| share * self.conflict(job, other));
                delays[at] = job.busy() * stretch.fold(0.0, |sum, part| sum + part);
                shares[at] = (job.busy() + delays[at]) / (1.0 + delays[at]);
            }
        }
        delays.iter().map(|delay| 100.0 * delay).collect()
    }

    /// The worst slowdown among copies of one job. They have the same period, so under time slicing
    /// they can fall into step and stay there, with every kernel beside one of each other copy.
    pub fn lockstep_pct(self, jobs: &[Demand]) -> f64 {
        let delay = |job: &Demand| {
            let copies = jobs.iter().filter(|other| job.name.is_some() && other.name == job.name);
            100.0 * job.busy() * copies.count().saturating_sub(1) as f64
        };
        jobs.iter().filter(|_| self == Self::TimeSlicing).map(delay).fold(0.0, f64::max)
    }

    /// Whether a process of this name only serves the others, and is no job.
    pub(crate) fn is_server(self, name: Option<&str>) -> bool {
        let program = name.and_then(|name| name.rsplit('/').next());
        self == Self::Mps && program.is_some_and(|program| program.starts_with(MPS_SERVER))
    }
}
