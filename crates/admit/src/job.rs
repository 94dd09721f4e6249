//! What is known of a job when it is submitted.

use gpuwarden_quota::{Launch, Size};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::{Bound, Error, document};

const VERSION: u32 = 1;

/// A job description. Every part may be missing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Job {
    /// What measured pairs and reasons call it.
    pub name: Option<String>,
    /// The most memory that it may hold on a GPU.
    pub vram: Option<Size>,
    /// How many GPUs it needs; one, if it does not say.
    pub gpus: Option<u32>,
    /// Whether it must have its GPU to itself.
    #[serde(default)]
    pub exclusive: bool,
    /// Such as `pytorch`.
    pub framework: Option<String>,
    /// Samples in a step.
    pub batch_size: Option<u64>,
    /// One sample: its tokens, or an image's channels, height and width.
    pub input_shape: Option<Extent>,
    /// What bounds it, where that is already known.
    pub class: Option<Bound>,
    /// The share of time in which it has a kernel running, when alone.
    pub busy_pct: Option<f64>,
    /// Floating-point operations for each byte of memory traffic.
    pub arithmetic_intensity: Option<f64>,
    /// Whether those operations run on tensor cores.
    pub tensor_ops: Option<bool>,
    /// A file of PTX, or a binary that embeds some, relative to the description.
    pub binary: Option<String>,
    /// What it launches.
    #[serde(default)]
    pub kernels: Vec<Kernel>,
}

/// One kernel at one shape.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    /// Mangled, demangled or bare.
    pub name: Option<String>,
    /// Blocks.
    pub grid: Option<Extent>,
    /// Threads in a block.
    pub block: Option<Extent>,
    /// All threads, where the grid and block are not known.
    pub threads: Option<u64>,
    /// How often it runs, beside the others.
    pub launches: Option<u64>,
    /// The measured length of one launch.
    pub time_us: Option<f64>,
    /// The measured share of its accesses that the L1 cache served.
    pub l1_hit_pct: Option<f64>,
}

/// Sizes along some dimensions, each at least 1. A lone number is one dimension.
#[derive(Clone, Debug, PartialEq)]
pub struct Extent(pub Vec<u64>);

impl Extent {
    pub(crate) fn product(&self) -> f64 {
        self.0.iter().map(|&size| size as f64).product()
    }

    pub(crate) fn dimensions(&self) -> usize {
        self.0.iter().filter(|&&size| size > 1).count()
    }
}

impl<'de> Deserialize<'de> for Extent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        let all = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let sizes = all.iter().map(|size| size.as_u64().filter(|&size| size > 0));
        let sizes = sizes.collect::<Option<Vec<_>>>().filter(|all| (1..=8).contains(&all.len()));
        let fault = || format!("{value} is not a whole number above 0, or a list such as [16, 16]");
        sizes.map(Self).ok_or_else(|| de::Error::custom(fault()))
    }
}

impl Kernel {
    pub(crate) fn thread_count(&self) -> Option<f64> {
        let shape = self.grid.as_ref().zip(self.block.as_ref());
        shape
            .map(|(grid, block)| grid.product() * block.product())
            .or(self.threads.map(|n| n as f64))
    }
}

impl From<&Launch> for Kernel {
    fn from(launch: &Launch) -> Self {
        let extent = |sizes: [u32; 3]| Some(Extent(sizes.map(|size| size.max(1).into()).into()));
        Self {
            name: launch.name.clone(),
            grid: extent(launch.grid),
            block: extent(launch.block),
            launches: Some(launch.launches),
            ..Self::default()
        }
    }
}

impl Job {
    pub(crate) fn from_value(value: Value) -> Result<Self, Error> {
        let job: Self = document::typed(value, VERSION)?;
        let rules = [
            (
                job.name.as_ref().is_some_and(|name| name.len() > 1024),
                "name: give at most 1,024 bytes",
            ),
            (job.gpus == Some(0), "gpus: give at least 1"),
            (job.batch_size == Some(0), "batch_size: give at least 1"),
            (
                job.busy_pct.is_some_and(|pct| !(0.0..=100.0).contains(&pct)),
                "busy_pct: give 0 to 100",
            ),
            (
                job.arithmetic_intensity.is_some_and(|n| n < 0.0),
                "arithmetic_intensity: give at least 0",
            ),
            (
                job.kernels.iter().any(|k| {
                    [k.threads, k.launches].contains(&Some(0))
                        || k.time_us.is_some_and(|us| us <= 0.0)
                }),
                "kernels: threads, launches and time_us must be above 0",
            ),
            (
                job.kernels
                    .iter()
                    .filter_map(|k| k.l1_hit_pct)
                    .any(|p| !(0.0..=100.0).contains(&p)),
                "kernels: give an l1_hit_pct of 0 to 100",
            ),
        ];
        rules
            .iter()
            .find(|(is_broken, _)| *is_broken)
            .map_or(Ok(job), |(_, rule)| Err(Error::new(rule)))
    }
}

#[cfg(test)]
mod tests {
    use super::Job;

    const JOB: &str = include_str!("../tests/fixtures/job-v1.yaml");

    #[test]
    fn version_1_reads_in_any_encoding() {
        let wide =
            Vec::from_iter(format!("\u{feff}{JOB}").encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [JOB.into(), format!("\u{feff}{}", JOB.replace('\n', "\r\n")).into(), wide] {
            let job = Job::parse(&bytes).unwrap();
            assert_eq!(job.vram.unwrap().mb(), 8192);
            assert_eq!(job.kernels[0].thread_count(), Some(64.0 * 64.0 * 256.0));
        }
    }

    #[test]
    fn anchors_and_merges_are_read_and_words_stay_words() {
        let job =
            Job::parse(b"name: no\nkernels:\n- &k {name: y, grid: 4}\n- {<<: *k, grid: 8}\n- *k")
                .unwrap();
        let threads =
            Vec::from_iter(job.kernels.iter().map(|k| k.grid.as_ref().unwrap().product()));
        assert_eq!((job.name.unwrap().as_str(), threads), ("no", vec![4.0, 8.0, 4.0]));
    }

    #[test]
    fn a_fault_is_named() {
        for (text, fault) in [
            ("", "empty"),
            ("just words", "not a YAML or JSON mapping"),
            ("vram: 1G\n---\nvram: 2G", "2 documents"),
            ("vram: 1G\nvram: 2G", "duplicate"),
            ("vram: [", "line 1"),
            ("vrma: 1G", "unknown field `vrma`"),
            ("vram: lots", "vram: \"lots\" is not a size"),
            ("version: 2\nnew: 1", "version 2"),
            ("busy_pct: 140", "busy_pct"),
            ("kernels: [{grid: [4, 0]}]", "kernels[0].grid"),
            ("kernels: [{time_us: 0}]", "above 0"),
            ("kernels: [{l1_hit_pct: 101}]", "0 to 100"),
        ] {
            let said = Job::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(said.contains(fault), "{text:?}: {said}");
        }
    }
}
