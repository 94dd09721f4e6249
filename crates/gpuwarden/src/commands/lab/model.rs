//! `lab train` and `lab evaluate`.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use gpuwarden_lab::{Dataset, Score, Split, View};
use gpuwarden_learn::Rate;
use gpuwarden_trace::read::Source;
use serde_json::json;

use crate::builtin::RECORDINGS;
use crate::disk;
use crate::output::{self, BOLD, DIM, count, plain};

#[derive(clap::Args)]
struct Inputs {
    /// Labelled recordings, or folders of them
    #[arg(required = true, value_name = "CORPUS")]
    corpora: Vec<PathBuf>,
    /// The same recordings and seed give the same model
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct TrainArgs {
    /// The model file to write, for --model
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(clap::Args)]
pub(crate) struct EvaluateArgs {
    /// Also judge this folder, which nothing is fitted on
    #[arg(long = "test", value_name = "DIR")]
    tests: Vec<PathBuf>,
    /// Also judge the plan's sealed families. Do this once, when the model is final
    #[arg(long)]
    sealed: bool,
    #[command(flatten)]
    inputs: Inputs,
}

fn open(paths: &[PathBuf]) -> anyhow::Result<Dataset> {
    let progress = output::spinner("Reading recordings");
    let dataset = Dataset::open(paths)?;
    drop(progress);
    dataset.warnings().iter().for_each(output::warning);
    Ok(dataset)
}

pub(super) fn train(args: &TrainArgs) -> anyhow::Result<ExitCode> {
    let out = args.out.display();
    if args.out.exists() && !args.force {
        bail!("{out} exists. Choose another name, or give --force.");
    }
    let mut dataset = open(&args.inputs.corpora)?;
    let spares =
        Vec::from_iter(RECORDINGS.iter().map(|(name, bytes)| Source::from_bytes(name, bytes)));
    if let added @ 1.. = dataset.top_up(&spares)? {
        output::warning(format_args!(
            "a model needs families of both ML and other work, so {} made up the lack. Record your own for a better one.",
            count(added, "built-in run")
        ));
    }
    let progress = output::spinner("Fitting");
    let model = dataset.fit(args.inputs.seed)?;
    disk::replace(&args.out, &model.to_bytes()?).with_context(|| format!("cannot write {out}"))?;
    drop(progress);
    let runs = dataset.fitted_runs();
    let (sealed, unlicensed) = dataset.withheld_runs();
    if sealed + unlicensed > 0 {
        let sealed = count(sealed, "sealed run");
        output::note(format_args!(
            "Left out {sealed}, and {unlicensed} not under MIT, BSD or Apache."
        ));
    }
    if args.inputs.json {
        output::json(&json!({"model": model.id(), "out": out.to_string(), "runs": runs}))?;
    } else {
        let each = runs.iter().map(|(class, runs)| format!("{runs} {}", class.name()));
        output::print(&format!(
            "Fitted on {}: {}.\nWrote {}, {}.\n",
            count(runs.values().sum::<usize>(), "run"),
            Vec::from_iter(each).join(", "),
            plain(&out.to_string()),
            model.id(),
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn evaluate(args: &EvaluateArgs) -> anyhow::Result<ExitCode> {
    args.tests.iter().try_for_each(|test| check_apart(test, &args.inputs.corpora))?;
    let (dataset, tests) = (open(&args.inputs.corpora)?, open(&args.tests)?);
    let progress = output::spinner("Fitting a model for each family and run that is held out");
    let evaluation = gpuwarden_lab::evaluate(&dataset, &tests, args.sealed, args.inputs.seed)?;
    drop(progress);
    if args.inputs.json {
        output::json(&evaluation)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut text = String::new();
    for scores in evaluation.scores.chunk_by(|a, b| (&a.set, a.split) == (&b.set, b.split)) {
        table(&mut text, scores)?;
    }
    for score in &evaluation.anatomy {
        writeln!(text, "{BOLD}{}: bursts{BOLD:#}", plain(&score.set))?;
        writeln!(text, "  Step rate within 3%    {}", with_interval(score.steps_per_second))?;
        writeln!(text, "  Layers exact           {}", with_interval(score.layers))?;
        writeln!(text, "  Tensor rate within 5%  {}\n", with_interval(score.tensor_tflops))?;
    }
    writeln!(
        text,
        "{DIM}Brackets hold Wilson's 95% interval. --json has every interval and verdict.{DIM:#}"
    )?;
    output::print(&text)?;
    Ok(ExitCode::SUCCESS)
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

fn table(text: &mut String, scores: &[Score]) -> std::fmt::Result {
    let Some(first) = scores.first() else { return Ok(()) };
    let split = match first.split {
        Split::Family => "families or sources held out",
        Split::Run => "runs held out, with their families known",
        Split::Sealed => "sealed families",
        _ => "never fitted on",
    };
    writeln!(text, "{BOLD}{}: {split}{BOLD:#}", plain(&first.set))?;
    writeln!(text, "{DIM}{:<20}{:>24}{:>24}{DIM:#}", "VIEW", "FINER THAN BUSY", "TRUE, OF THOSE")?;
    for score in scores {
        let (decided, correct) = (with_interval(score.decided), with_interval(score.correct));
        writeln!(text, "{:<20}{decided:>24}{correct:>24}", score.view.name())?;
    }
    writeln!(text, "{DIM}{:<20}  TRAINING   FALSELY  OTHER AS      BEST", "")?;
    writeln!(text, "{:<20}     FOUND   ACCUSED        ML     GUESS   FLIPPED{DIM:#}", "VIEW")?;
    for score in scores {
        write!(text, "{:<20}", score.view.name())?;
        let rest = [score.training_recall, score.false_accusations, score.other_called_ml];
        for rate in rest.into_iter().chain([score.best_guess, score.flipped]) {
            write!(text, "{:>10}", format!("{}/{}", rate.count, rate.total))?;
        }
        writeln!(text)?;
    }
    let detailed = [View::Recorded, View::Profiling, View::Basic];
    let mut shown = Vec::new();
    for score in scores.iter().filter(|score| detailed.contains(&score.view)) {
        if shown.contains(&&score.by_class) {
            continue;
        }
        shown.push(&score.by_class);
        writeln!(text, "  {DIM}By class, {}:{DIM:#}", score.view.name())?;
        for (class, verdicts) in &score.by_class {
            let each = verdicts.iter().map(|(verdict, runs)| format!("{runs} {verdict}"));
            writeln!(text, "    {:<10} {}", class.name(), Vec::from_iter(each).join(", "))?;
        }
    }
    writeln!(text)
}

fn with_interval(rate: Rate) -> String {
    let Rate { count, total, .. } = rate;
    match rate.pct.zip(rate.interval_pct) {
        Some((pct, [low, high])) => format!("{count}/{total} {pct:.0}% [{low:.0}-{high:.0}]"),
        None => "-".to_owned(),
    }
}
