//! `inspect`: the anatomy of a counter burst, or of a per-kernel profile.
//!
//! `capture` gets the bursts or the kernels. `terminal` shows a burst, and `kernels` a profile.

mod capture;
mod kernels;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use gpuwarden_detect::{BurstSummary, Inspection};
use gpuwarden_trace::{Gpu, Sample, format_time};
use serde::Serialize;

use self::capture::Capture;
pub(crate) use self::terminal::draw;
use crate::flags::{FeedFlags, ModelFlags, burst_length};
use crate::output::{self, plain};
use crate::{disk, show};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A recording that holds a burst, an Nsight Compute CSV, or - for stdin [default: take a
    /// burst of each GPU now]
    #[arg(conflicts_with_all = ["replay", "duration", "no_burst"])]
    file: Option<PathBuf>,
    /// Also draw it, as NAME.html or NAME.svg, or write NAME.json for Perfetto
    #[arg(long, short, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "out")]
    force: bool,
    /// Which of each GPU's bursts, from 1 [default: the busiest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    burst: Option<u32>,
    /// The length of a live burst [default: 3s]
    #[arg(long, short, value_name = "TIME", value_parser = burst_length, conflicts_with = "replay")]
    duration: Option<Duration>,
    /// List every kernel of one iteration
    #[arg(long, conflicts_with = "json")]
    kernels: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    feed: FeedFlags,
}

#[derive(Serialize)]
struct Entry<'a> {
    source: &'a str,
    #[serde(flatten)]
    gpu: &'a Gpu,
    burst: Option<usize>,
    bursts: usize,
    start: Option<String>,
    #[serde(flatten)]
    anatomy: &'a BurstSummary,
    #[serde(skip)]
    samples: &'a [Sample],
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Html,
    Svg,
    Perfetto,
}

impl Args {
    fn form(&self) -> anyhow::Result<Option<Form>> {
        let Some(path) = &self.out else { return Ok(None) };
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("html") => Ok(Some(Form::Html)),
            Some("svg") => Ok(Some(Form::Svg)),
            Some("json") => Ok(Some(Form::Perfetto)),
            _ => bail!("--out must end in .html, .svg or .json."),
        }
    }

    /// Writes `--out`, if it was given.
    fn write(&self, render: impl FnOnce() -> String) -> anyhow::Result<()> {
        if let Some(path) = &self.out {
            disk::write(path, render().as_bytes(), self.force)?;
            output::note(format_args!("Wrote {}.", path.display()));
        }
        Ok(())
    }
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    args.form()?;
    let input = args.file.as_deref().or(args.feed.replay.as_deref());
    args.out.iter().try_for_each(|out| disk::check_free(out, input.as_slice(), args.force))?;
    let model = args.model.open()?;
    let (source, capture) = match input {
        Some(path) => {
            capture::from_log(path, &args.feed, args.burst.map(|number| number as usize), &model)?
        }
        None => (
            "live".to_owned(),
            Capture::Bursts(capture::from_cards(&args.feed, args.duration, &model)?),
        ),
    };
    match capture {
        Capture::Bursts(inspections) => show_bursts(args, &source, &inspections)?,
        Capture::Kernels(profiles) => kernels::show(args, &source, profiles)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn show_bursts(args: &Args, source: &str, inspections: &[Inspection]) -> anyhow::Result<()> {
    let entries =
        Vec::from_iter(inspections.iter().filter_map(|inspection| Entry::of(source, inspection)));
    let mut lacks = inspections.iter().filter(|inspection| inspection.anatomy.is_none());
    if entries.is_empty() {
        bail!("{source}: {}", lacks.next().map_or("no such GPU.".to_owned(), lack));
    }
    lacks.for_each(|inspection| {
        output::warning(format_args!("GPU {}: {}", show::number(&inspection.gpu), lack(inspection)))
    });
    let has_kernels = entries.iter().any(|entry| entry.anatomy.step.is_some());
    let needs_kernels = args.kernels || args.form()? == Some(Form::Perfetto);
    ensure!(
        has_kernels || !needs_kernels,
        "{source}: only a fine burst shows kernels, and there is none with a dozen or more."
    );
    let titled =
        Vec::from_iter(entries.iter().map(|entry| (entry.title(), entry.samples, entry.anatomy)));
    match args.form()? {
        Some(Form::Svg) => args.write(|| gpuwarden_report::svg(&titled))?,
        Some(Form::Perfetto) => {
            let steps = titled
                .iter()
                .filter_map(|(title, _, anatomy)| Some((&**title, anatomy.step.as_ref()?)));
            let steps = Vec::from_iter(steps);
            args.write(|| gpuwarden_report::perfetto(&steps))?;
        }
        _ => args.write(|| gpuwarden_report::html(&titled))?,
    }
    if args.json {
        output::json(&std::collections::BTreeMap::from([("gpus", &entries)]))?;
    } else {
        let drawn = titled.iter().map(|(title, samples, anatomy)| match &anatomy.step {
            Some(step) if args.kernels => terminal::list_kernels(title, anatomy, step),
            _ => draw(title, samples, anatomy),
        });
        output::print(&drawn.collect::<Result<Vec<_>, _>>()?.join("\n"))?;
    }
    Ok(())
}

impl<'a> Entry<'a> {
    fn of(source: &'a str, inspection: &'a Inspection) -> Option<Self> {
        let Inspection { gpu, burst, bursts, samples, .. } = inspection;
        let start = samples.first().map(|first| format_time(first.time_ns));
        Some(Self {
            source,
            gpu,
            burst: *burst,
            bursts: *bursts,
            start,
            anatomy: inspection.anatomy.as_ref()?,
            samples,
        })
    }

    fn title(&self) -> String {
        let gpu = format!("GPU {} {}", show::number(self.gpu), show::card(self.gpu));
        let which = self
            .burst
            .filter(|_| self.bursts > 1)
            .map(|number| format!(" {number} of {}", self.bursts));
        let (which, seconds) = (which.unwrap_or_default(), self.anatomy.seconds);
        let length = match seconds {
            ..1.0 => format!("{:.0} ms", 1e3 * seconds),
            _ => format!("{seconds:.1} s"),
        };
        format!("{}, {}: burst{which}, {length}", plain(self.source), gpu.trim_end())
    }
}

fn lack(inspection: &Inspection) -> String {
    match (inspection.bursts, inspection.burst) {
        (0, _) => "no counter burst. `gpuwarden record` takes them; other tools' logs have none.".to_owned(),
        (bursts, None) => format!("only {}.", output::count(bursts, "burst")),
        _ => "the burst is slower than 1 kHz, or lacks a tensor, DRAM, instruction or launch counter.".to_owned(),
    }
}
