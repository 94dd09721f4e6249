//! Flags that several commands share, and the configuration that they stand for.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, bail};
use gpuwarden_agent::prometheus::{Label, Query};
use gpuwarden_agent::{Token, Url};
use gpuwarden_detect::Model;
use gpuwarden_monitor::BurstMode;
use gpuwarden_probe::{self as probe, Feed};
use gpuwarden_trace::read::{self, DateOrder, Source, TimeZone};
use gpuwarden_trace::{Gpu, now_ns};

use crate::disk;

const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 86_400);
const MAX_MODEL_BYTES: u64 = 64 << 20;

/// Takes plain seconds, or a time with units such as `500ms` or `2h`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed
        .filter(|time| !time.is_zero() && *time <= MAX_DURATION)
        .ok_or_else(|| "give a time above zero, such as 30, 500ms, 5m or 2h".to_owned())
}

pub(crate) fn burst_length(text: &str) -> Result<Duration, String> {
    let length = duration(text)?;
    if length > Duration::from_secs(30) { Err("the limit is 30s".to_owned()) } else { Ok(length) }
}

/// A bare number could be a Unix time, a year or seconds ago, and is refused.
pub(crate) fn moment(text: &str) -> Result<i64, String> {
    let nanoseconds = |time: Duration| i64::try_from(time.as_nanos()).ok();
    let dated =
        |text: &str| humantime::parse_rfc3339_weak(text).ok()?.duration_since(UNIX_EPOCH).ok();
    let date = dated(text).or_else(|| dated(&format!("{text}T00:00:00Z"))).and_then(nanoseconds);
    let ago = duration(text).ok().filter(|_| text.parse::<f64>().is_err()).and_then(nanoseconds);
    date.or(ago.map(|ago_ns| now_ns() - ago_ns)).ok_or_else(|| {
        "give a date or time in UTC, such as 2026-03-14T09:00:00Z, or a time ago, such as 7d"
            .to_owned()
    })
}

fn speed(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|speed: &f64| *speed >= 0.001);
    number.ok_or_else(|| "give a factor of at least 0.001, such as 10".to_owned())
}

fn date_order(text: &str) -> Result<DateOrder, String> {
    match text {
        "dmy" => Ok(DateOrder::DayFirst),
        "mdy" => Ok(DateOrder::MonthFirst),
        _ => Err("give dmy or mdy".to_owned()),
    }
}

/// Which model judges.
#[derive(clap::Args)]
pub(crate) struct ModelFlags {
    /// A model from `lab train`, in place of the built-in one
    #[arg(long, value_name = "FILE", env = "GPUWARDEN_MODEL")]
    model: Option<PathBuf>,
}

impl ModelFlags {
    pub(crate) fn open(&self) -> anyhow::Result<Model> {
        let Some(path) = &self.model else { return Ok(Model::shipped()?) };
        let read = || -> anyhow::Result<Model> {
            Ok(Model::from_bytes(&disk::read_up_to(path, MAX_MODEL_BYTES)?)?)
        };
        read().with_context(|| path.display().to_string())
    }
}

/// How to ask the server of a command's `--prometheus`.
#[derive(clap::Args)]
pub(crate) struct ServerFlags {
    /// Only the server's series with this label; give it again for each
    #[arg(long, value_name = "NAME=VALUE", requires = "prometheus", conflicts_with = "files")]
    label: Vec<Label>,
    /// Send the server this file's token
    #[arg(long, value_name = "FILE", requires = "prometheus", conflicts_with = "files")]
    token_file: Option<PathBuf>,
}

impl ServerFlags {
    pub(crate) fn query(&self, url: &Url, since_ns: i64, until_ns: i64) -> anyhow::Result<Query> {
        let token = self.token_file.as_deref().map(Token::open).transpose()?;
        Ok(Query { url: url.clone(), token, labels: self.label.clone(), since_ns, until_ns })
    }
}

/// What a log does not say of itself.
#[derive(clap::Args)]
#[command(next_help_heading = "Reading logs")]
pub(crate) struct LogFlags {
    /// Column names for a log without a header, in the order given to --query-gpu
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Time between a GPU's rows, for a log without times (1, 500ms, 30s)
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) interval: Option<Duration>,
    /// How to read a date such as 01/02/2026
    #[arg(long, value_name = "dmy|mdy", value_parser = date_order)]
    date_order: Option<DateOrder>,
    /// The zone of times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<TimeZone>,
}

impl LogFlags {
    pub(crate) fn options(&self) -> read::Options {
        let mut options = read::Options::default();
        options.columns.clone_from(&self.columns);
        options.interval = self.interval;
        options.date_order = self.date_order;
        options.timezone = self.timezone;
        options
    }
}

/// How to reach this machine's GPUs.
#[derive(clap::Args)]
#[command(next_help_heading = "Live GPUs")]
pub(crate) struct GpuFlags {
    /// Only these GPUs, by index or UUID
    #[arg(long = "gpu", value_name = "ID,...", value_delimiter = ',')]
    gpus: Vec<String>,
    /// Take no counter bursts
    #[arg(long)]
    pub(crate) no_burst: bool,
    /// Leave out the profiling tier
    #[arg(long)]
    no_gpm: bool,
    /// The NVML library, in place of the driver's
    #[arg(long, value_name = "PATH", env = "GPUWARDEN_NVML")]
    nvml: Option<PathBuf>,
    /// The CUPTI library or its folder, in place of a search
    #[arg(long, value_name = "PATH", env = "GPUWARDEN_CUPTI")]
    cupti: Option<PathBuf>,
    /// Pause DCGM's profiling during each burst, as cards before Hopper need
    #[arg(long, value_name = "HOST", num_args = 0..=1, require_equals = true, default_missing_value = "localhost")]
    pause_dcgm: Option<String>,
    /// Where the host's proc and etc folders lie
    #[arg(long, value_name = "DIR", env = "GPUWARDEN_HOST_ROOT", default_value = "/")]
    host_root: PathBuf,
}

impl GpuFlags {
    /// The bursts for a command that someone is watching.
    pub(crate) fn burst_mode(&self) -> BurstMode {
        if self.no_burst { BurstMode::Never } else { BurstMode::AsNeeded }
    }

    /// Whether `--gpu` lets in this GPU of a log.
    pub(crate) fn selects(&self, gpu: &Gpu) -> bool {
        let names = [gpu.index.map(|index| index.to_string()), gpu.uuid.clone()];
        self.gpus.is_empty() || names.iter().flatten().any(|name| self.gpus.contains(name))
    }

    pub(crate) fn options(&self) -> probe::Options {
        let mut options = probe::Options::default();
        options.gpus.clone_from(&self.gpus);
        options.gpm = !self.no_gpm;
        options.nvml.clone_from(&self.nvml);
        options.cupti.clone_from(&self.cupti);
        options.pause_dcgm.clone_from(&self.pause_dcgm);
        options.root.clone_from(&self.host_root);
        options
    }
}

/// Where a live command gets its samples.
#[derive(clap::Args)]
pub(crate) struct FeedFlags {
    #[command(flatten)]
    pub(crate) gpu: GpuFlags,
    /// Play this log in place of a GPU
    #[arg(long, value_name = "FILE", conflicts_with = "gpus")]
    pub(crate) replay: Option<PathBuf>,
    /// Play it this many times as fast
    #[arg(long, value_name = "N", value_parser = speed, requires = "replay")]
    speed: Option<f64>,
    #[command(flatten)]
    pub(crate) log: LogFlags,
}

impl FeedFlags {
    /// Opens the feed. Live GPUs are read every `interval`, or at the default rate.
    pub(crate) fn open(&self, interval: Option<Duration>) -> anyhow::Result<Feed> {
        if let Some(path) = &self.replay {
            return Ok(Feed::replay(
                one_source(path)?,
                self.log.options(),
                self.speed.unwrap_or(1.0),
            )?);
        }
        let mut options = self.gpu.options();
        options.interval = interval.unwrap_or(options.interval);
        Ok(Feed::live(&options)?)
    }
}

/// The single log at `path`.
pub(crate) fn one_source(path: &Path) -> anyhow::Result<Source> {
    match <[Source; 1]>::try_from(crate::caller::discover(path)?) {
        Ok([source]) => Ok(source),
        Err(all) => bail!("{} holds {} files. Name one of them.", path.display(), all.len()),
    }
}
