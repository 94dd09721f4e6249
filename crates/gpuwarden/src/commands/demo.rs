//! `demo`: a tour of real recordings that are built in.

use std::fmt::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::Style;
use gpuwarden_detect::{Classifier, Inspector, Model};
use gpuwarden_trace::read::{Options, Source};
use gpuwarden_trace::{GpuStream, Sample, Signal};
use rayon::prelude::*;

use super::classify::Verdicts;
use super::inspect;
use crate::builtin::RECORDINGS;
use crate::disk;
use crate::output::{self, BOLD, plain};
use crate::show::reports::{self, Row, paragraph};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also write the recordings into this folder, to try other commands on
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace files of the same names there
    #[arg(long, requires = "out")]
    force: bool,
    /// Report the verdicts as JSON, as `classify` does
    #[arg(long)]
    json: bool,
}

struct Recording {
    name: &'static str,
    track: GpuStream,
    samples: Vec<Sample>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    args.out.iter().try_for_each(|folder| disk::write_all(folder, RECORDINGS, args.force))?;
    let progress = output::spinner("Reading the recordings");
    let model = Model::shipped()?;
    let recordings = RECORDINGS.par_iter().map(read).collect::<anyhow::Result<Vec<_>>>()?;
    let gpus = judge(&model, &recordings, <[Sample]>::to_vec);
    if args.json {
        drop(progress);
        output::json(&Verdicts {
            model: model.id(),
            gpus,
            groups: Vec::new(),
            sources: Vec::new(),
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut text = String::new();
    heading(
        &mut text,
        "1. What is each GPU doing?",
        "These are real recordings of an H200. Each name says what ran, but the verdicts come from counters alone. The built-in model was fitted on these runs among others, so this shows how it works and not how often it is right. sha256d is a stand-in for a miner.",
    )?;
    reports::table(&mut text, &gpus)?;
    reports::reasons(&mut text, &gpus[..2])?;
    heading(
        &mut text,
        "\n2. The backward pass itself",
        "A few seconds of hardware counters show each layer of a step. `gpuwarden inspect` marks the passes.",
    )?;
    let mut inspector = Inspector::new(None);
    recordings[0].samples.iter().for_each(|sample| inspector.push(&recordings[0].track, sample));
    for inspection in inspector.finish(Some(&model)) {
        if let Some(anatomy) = &inspection.anatomy {
            text += &inspect::draw(recordings[0].name, &inspection.samples, anatomy)?;
        }
    }
    heading(
        &mut text,
        "\n3. The same runs, as nvidia-smi would log them",
        "With fewer signals the verdicts get coarser: `ml` is training or inference, `other` is not ML, and `busy` is all that can be said.",
    )?;
    reports::table(&mut text, &judge(&model, &recordings, as_smi_log))?;
    let folder =
        args.out.as_ref().map_or("tour".to_owned(), |folder| plain(&folder.to_string_lossy()));
    writeln!(text, "\n{BOLD}Next{BOLD:#}")?;
    if args.out.is_none() {
        writeln!(text, "  gpuwarden demo --out {folder}")?;
    }
    writeln!(text, "  gpuwarden top --replay {folder}/{}", recordings[0].name)?;
    writeln!(text, "  gpuwarden classify YOUR_LOG.csv\n  gpuwarden doctor")?;
    drop(progress);
    output::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn heading(text: &mut String, title: &str, words: &str) -> std::fmt::Result {
    writeln!(text, "{BOLD}{title}{BOLD:#}")?;
    paragraph(text, words, Style::new())?;
    writeln!(text)
}

fn read(&(name, bytes): &(&'static str, &'static [u8])) -> anyhow::Result<Recording> {
    let mut recording = Recording { name, track: GpuStream::default(), samples: Vec::new() };
    Source::from_bytes(name, bytes).read(&Options::default(), &mut |track, sample| {
        if recording.samples.is_empty() {
            recording.track = track.clone();
        }
        recording.samples.push(sample.clone());
        ControlFlow::Continue(())
    })?;
    Ok(recording)
}

fn judge(model: &Model, recordings: &[Recording], view: fn(&[Sample]) -> Vec<Sample>) -> Vec<Row> {
    let rows = |recording: &Recording| {
        let mut classifier = Classifier::new(model);
        view(&recording.samples)
            .iter()
            .for_each(|sample| classifier.push(&recording.track, sample));
        Row::all(recording.name, classifier)
    };
    recordings.par_iter().flat_map_iter(rows).collect()
}

/// The usual columns of `nvidia-smi --query-gpu`, as it would have found them once a second.
fn as_smi_log(samples: &[Sample]) -> Vec<Sample> {
    use Signal::*;
    let columns = [
        GpuUtilization,
        MemUtilization,
        MemUsed,
        MemTotal,
        PowerDraw,
        PowerLimit,
        SmClock,
        MemClock,
        Temperature,
    ];
    let first_ns = samples.first().map_or(0, |first| first.time_ns);
    let second = |sample: &Sample| (sample.time_ns - first_ns) / 1_000_000_000;
    let row = |within: &[Sample]| {
        let mut row = Sample::new(0);
        for sample in within {
            for (signal, value) in sample.iter().filter(|(signal, _)| columns.contains(signal)) {
                row.set(signal, value);
                row.time_ns = sample.time_ns;
            }
        }
        Some(row).filter(|row| !row.is_empty())
    };
    samples.chunk_by(|a, b| second(a) == second(b)).filter_map(row).collect()
}
