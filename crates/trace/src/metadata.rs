//! What is stored beside a recording's signals, where no feature can reach it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::sample::Clock;

/// The version of the recording format that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// Facts about a recording. Other tools' logs leave nearly all of it empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Metadata {
    /// The recording format's version.
    pub format: u32,
    /// What the timestamps mean.
    pub clock: Clock,
    /// The class of the work, as given by whoever recorded it.
    pub label: Option<String>,
    /// The architecture or algorithm, which evaluation holds out as a whole.
    pub family: Option<String>,
    /// The catalogue entry that ran.
    pub workload: Option<String>,
    /// The recording machine's name.
    pub host: Option<String>,
    /// The GPU driver's version.
    pub driver: Option<String>,
    /// Whether the readings were played from a file, and show no live GPU.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replay: bool,
    /// Versions of the recorder and of the workload's libraries.
    pub software: BTreeMap<String, String>,
    /// The processes seen on each GPU.
    pub processes: Vec<ProcessSpan>,
    /// Stretches without readings, and why.
    pub gaps: Vec<Gap>,
    /// The true phases on the GPU's timeline, as logged by the workload.
    #[serde(with = "packed_phases")]
    pub phases: Vec<Phase>,
    /// What the workload knows of itself.
    pub truth: Option<Truth>,
}

impl Default for Metadata {
    fn default() -> Self {
        Self {
            format: FORMAT_VERSION,
            clock: Clock::Utc,
            label: None,
            family: None,
            workload: None,
            host: None,
            driver: None,
            replay: false,
            software: BTreeMap::new(),
            processes: Vec::new(),
            gaps: Vec::new(),
            phases: Vec::new(),
            truth: None,
        }
    }
}

impl Metadata {
    /// Takes in the metadata of the next segment of the same recording.
    pub fn absorb(&mut self, next: Self) {
        self.clock = next.clock;
        self.label = next.label.or(self.label.take());
        self.family = next.family.or(self.family.take());
        self.workload = next.workload.or(self.workload.take());
        self.host = next.host.or(self.host.take());
        self.driver = next.driver.or(self.driver.take());
        self.replay |= next.replay;
        self.truth = next.truth.or(self.truth.take());
        self.software.extend(next.software);
        self.phases.extend(next.phases);
        next.processes.into_iter().for_each(|span| self.add_process(span));
        next.gaps.into_iter().for_each(|gap| self.add_gap(gap));
    }

    /// Notes a sighting of a process, lengthening its span if it is known.
    pub fn add_process(&mut self, span: ProcessSpan) {
        let same = |known: &&mut ProcessSpan| {
            known.gpu_uuid == span.gpu_uuid
                && known.process.pid == span.process.pid
                && known.process.name == span.process.name
                && known.process.pod == span.process.pod
        };
        match self.processes.iter_mut().rev().find(same) {
            Some(known) => {
                known.end_ns = known.end_ns.max(span.end_ns);
                known.process.mem_used_mb = known.process.mem_used_mb.max(span.process.mem_used_mb);
                known.process.graphics = known.process.graphics.max(span.process.graphics);
            }
            None => self.processes.push(span),
        }
    }

    /// Notes a gap, joining it to the one that it continues.
    pub fn add_gap(&mut self, gap: Gap) {
        match self.gaps.iter_mut().rev().find(|known| known.gpu_uuid == gap.gpu_uuid) {
            Some(last) if last.cause == gap.cause && gap.start_ns <= last.end_ns => {
                last.end_ns = last.end_ns.max(gap.end_ns);
            }
            _ => self.gaps.push(gap),
        }
    }
}

/// A process on a GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// The id that the driver reports, which inside a container can be the host's.
    pub pid: u32,
    /// The program's name, where the process is visible.
    pub name: Option<String>,
    /// The owner's name or numeric id, where the process is visible.
    pub user: Option<String>,
    /// The start of its container's id.
    pub container: Option<String>,
    /// Its Kubernetes pod's name, or where that cannot be found, its UID.
    pub pod: Option<String>,
    /// That pod's namespace.
    pub namespace: Option<String>,
    /// Its Slurm job's id or SLUID.
    pub slurm_job: Option<String>,
    /// The MIG GPU instance that it runs on.
    pub mig_instance: Option<u32>,
    /// GPU memory held; in a [`ProcessSpan`], the peak.
    pub mem_used_mb: Option<u64>,
    /// Whether it has a graphics context (`G` or `C+G` in `nvidia-smi`), where the driver says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graphics: Option<bool>,
}

/// The time for which a process was seen on a GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessSpan {
    /// The card.
    pub gpu_uuid: Option<String>,
    /// The first sighting.
    pub start_ns: i64,
    /// The last sighting.
    pub end_ns: i64,
    /// The process.
    #[serde(flatten)]
    pub process: Process,
}

/// A stretch in which a GPU could not be read. It is not idle time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// The card.
    pub gpu_uuid: Option<String>,
    /// The last good reading.
    pub start_ns: i64,
    /// The last failed attempt.
    pub end_ns: i64,
    /// Why.
    pub cause: String,
}

/// A stretch of a workload's step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    /// `forward`, `backward`, `optimizer` or `other`.
    pub name: String,
    /// When the GPU began it.
    pub start_ns: i64,
    /// When the GPU ended it.
    pub end_ns: i64,
}

/// Phases come by the thousand, so each is stored as `[name, wait_ns, length_ns]`, with the wait
/// counted from the end of the one before.
mod packed_phases {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Phase;

    pub(super) fn serialize<S: Serializer>(phases: &[Phase], out: S) -> Result<S::Ok, S::Error> {
        let ends = std::iter::once(0).chain(phases.iter().map(|phase| phase.end_ns));
        out.collect_seq(phases.iter().zip(ends).map(|(Phase { name, start_ns, end_ns }, last)| {
            (name, start_ns.wrapping_sub(last), end_ns.wrapping_sub(*start_ns))
        }))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Phase>, D::Error> {
        let mut end_ns = 0_i64;
        let unpack = |(name, wait_ns, length_ns): (String, i64, i64)| {
            let start_ns = end_ns.wrapping_add(wait_ns);
            end_ns = start_ns.wrapping_add(length_ns);
            Phase { name, start_ns, end_ns }
        };
        Ok(Vec::deserialize(from)?.into_iter().map(unpack).collect())
    }
}

/// A workload's own account of its shape and speed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Truth {
    /// Training steps or forward passes a second, during the burst.
    pub steps_per_second: Option<f64>,
    /// The depth of a stack of equal layers.
    pub layers: Option<u32>,
    /// The model's size.
    pub parameters: Option<u64>,
    /// Tensor-core work in a step, where it is known exactly.
    pub tensor_flops_per_step: Option<f64>,
    /// `inputs`, for work that takes a gradient and trains nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gradient: Option<String>,
    /// Samples trained on, or in a twin those served in their place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples_per_second: Option<f64>,
    /// The slope of the card's energy counter over the same time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_power_w: Option<f64>,
    /// The loss on a batch that is never trained on, before the first step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_loss: Option<f64>,
    /// The loss on that batch after the last step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_loss: Option<f64>,
}
