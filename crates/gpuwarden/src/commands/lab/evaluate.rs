//! `lab evaluate`.

use std::fmt::Write as _;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpuwarden_lab::study::{Options, Study};
use gpuwarden_lab::{Coverage, Dataset, Evaluation, FineCorpus, FineOptions};
use gpuwarden_learn::{Learner, Proportion};
use serde::Serialize;

use super::inputs::{Inputs, open};
use super::{coverage, fine, scores};
use crate::disk;
use crate::output::{self, BOLD, DIM};

const FILES: [&str; 2] = ["evaluation.json", "evaluation.html"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also judge this folder, which nothing is fitted on
    #[arg(long = "test", value_name = "DIR")]
    tests: Vec<PathBuf>,
    /// Also judge the plan's sealed families. Do this once, when the model is final
    #[arg(long)]
    sealed: bool,
    /// Measure the detector of fine bursts, in place of the others
    #[arg(long, conflicts_with_all = ["gated", "out"])]
    fine: bool,
    /// Also fit it on a quarter and on half of the families
    #[arg(long, requires = "fine")]
    curve: bool,
    /// Also write the built-in model with the part that was measured, to save a second fit
    #[arg(long, value_name = "FILE", requires = "fine")]
    save: Option<PathBuf>,
    /// Leave out the planned runs that no calibration gates
    #[arg(long)]
    gated: bool,
    /// Also compare learners, splits, windows and signals, and write evaluation.json and
    /// evaluation.html here. It takes minutes
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Compare only these learners [default: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = learner(), requires = "out")]
    learners: Vec<Learner>,
    /// A wall meter's log, with the columns timestamp and wall_power_w
    #[arg(long, value_name = "FILE", requires = "out")]
    meter: Option<PathBuf>,
    /// Replace the files of --out or --save
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Serialize)]
struct Covered<'a> {
    #[serde(flatten)]
    evaluation: &'a Evaluation,
    #[serde(flatten)]
    coverage: &'a Coverage,
}

fn learner() -> impl TypedValueParser<Value = Learner> {
    let all = || Learner::ALL.iter().copied();
    PossibleValuesParser::new(all().map(Learner::name))
        .try_map(move |name| all().find(|learner| learner.name() == name).ok_or("no such learner"))
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    args.tests.iter().try_for_each(|test| check_apart(test, &args.inputs.corpora))?;
    if args.fine {
        return evaluate_fine(args);
    }
    for path in args.out.iter().flat_map(|folder| FILES.map(|name| folder.join(name))) {
        disk::check_free(&path, &[], args.force)?;
    }
    let corpora = args.inputs.labelled()?;
    let (mut dataset, tests) = (open(&corpora.paths)?, open(&args.tests)?);
    let coverage = Coverage::enforce(&mut dataset, args.sealed, args.gated)?;
    coverage::tell(&coverage);
    if let Some(folder) = &args.out {
        study(args, &dataset, &coverage, &tests, folder)?;
        return Ok(ExitCode::SUCCESS);
    }
    let progress = output::spinner("Fitting a model for each family and run that is held out");
    let evaluation = gpuwarden_lab::evaluate(&dataset, &tests, args.sealed, args.inputs.seed)?;
    drop(progress);
    if args.inputs.json {
        output::json(&Covered { evaluation: &evaluation, coverage: &coverage })?;
        return Ok(ExitCode::SUCCESS);
    }
    output::print(&scores::text(&evaluation)?)?;
    Ok(ExitCode::SUCCESS)
}

fn evaluate_fine(args: &Args) -> anyhow::Result<ExitCode> {
    args.save.iter().try_for_each(|path| disk::check_free(path, &[], args.force))?;
    let progress = output::spinner("Fitting a tagger for each fold of families");
    let mut options = FineOptions::default();
    (options.seed, options.unseal, options.curve) = (args.inputs.seed, args.sealed, args.curve);
    let corpus = FineCorpus::open(&args.inputs.corpora)?;
    let evaluation = corpus.evaluate(&FineCorpus::open(&args.tests)?, options)?;
    drop(progress);
    if let Some(path) = &args.save {
        disk::write(path, &evaluation.model.to_bytes()?, args.force)?;
    }
    match args.inputs.json {
        true => output::json(&evaluation)?,
        false => output::print(&fine::text(&evaluation)?)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn study(
    args: &Args,
    dataset: &Dataset,
    coverage: &Coverage,
    tests: &Dataset,
    folder: &Path,
) -> anyhow::Result<()> {
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
    let mut options = Options::default();
    (options.seed, options.unseal, options.meter) =
        (args.inputs.seed, args.sealed, args.meter.clone());
    options.learners.retain(|learner| args.learners.is_empty() || args.learners.contains(learner));
    let progress = output::spinner("Checking the runs, and scoring the detector");
    let tell = |done, all| progress.set_message(format!("{done} of {all} trials are done"));
    let study = Study::run(dataset, coverage, tests, &options, tell)?;
    drop(progress);
    let contents = [serde_json::to_string(&output::versioned(&study))? + "\n", study.html()];
    for (path, content) in FILES.map(|name| folder.join(name)).iter().zip(contents) {
        disk::write(path, content.as_bytes(), args.force)?;
        output::note(format_args!("Wrote {}.", path.display()));
    }
    match args.inputs.json {
        true => Ok(output::json(&study)?),
        false => Ok(output::print(&(scores::text(&study.detector)? + &headlines(&study)?))?),
    }
}

fn headlines(study: &Study) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    if !study.headlines.is_empty() {
        writeln!(
            text,
            "\n{BOLD}Beside the published method, on the runs that both can read{BOLD:#}"
        )?;
        writeln!(
            text,
            "{DIM}SPLIT   METHOD     SIGNALS    TRAINING FOUND  FALSE POSITIVES  CANNOT TELL{DIM:#}"
        )?;
    }
    for row in &study.headlines {
        let rates = [row.training_recall, row.false_accusations, row.abstentions];
        let [found, flagged, unsure] =
            rates.map(|Proportion { count, total, .. }| format!("{count}/{total}"));
        let (split, method, signals) = (row.split, row.method, row.signals);
        writeln!(text, "{split:<8}{method:<11}{signals:<11}{found:>14}{flagged:>17}{unsure:>13}")?;
    }
    Ok(text)
}

/// A score on runs that the model has seen would be shown as one on runs that it has not.
fn check_apart(test: &Path, corpora: &[PathBuf]) -> anyhow::Result<()> {
    let overlaps = |corpus: &&PathBuf| match (test.canonicalize(), corpus.canonicalize()) {
        (Ok(test), Ok(corpus)) => test.starts_with(&corpus) || corpus.starts_with(&test),
        _ => false,
    };
    if let Some(corpus) = corpora.iter().find(overlaps) {
        bail!(
            "--test {} overlaps {}, which the model is fitted on. Keep the two in separate folders.",
            test.display(),
            corpus.display()
        );
    }
    Ok(())
}
