//! `lab redteam`.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpuwarden_lab::redteam::{self, BlindScore, Long, Options, Results, Round};

use super::{corpus, rounds};
use crate::disk;
use crate::flags::ModelFlags;
use crate::output::{self, BOLD, count, plain, span};

const FILES: [&str; 2] = ["redteam.json", "redteam.svg"];

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the list of a round's disguises, twins and baselines
    Plan(PlanArgs),
    /// Record a round's remaining runs on this machine's GPU
    Record(RecordArgs),
    /// Score a round blind, once. Until then `lab train` cannot learn from it
    Score(ScoreArgs),
    /// Put scored rounds together: detection, false alarms and each disguise's cost
    Report(ReportArgs),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Length {
    /// Every run is little more than its burst
    None,
    /// One run of each strategy
    Some,
    /// Every run, which takes three times as long
    All,
}

#[derive(clap::Args)]
pub(crate) struct PlanArgs {
    /// The round
    #[arg(value_parser = round())]
    round: Round,
    /// The round's folder, which gets plan.json
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// Decides the order, and each run's own seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Which runs last long enough for the basic and profiling tiers
    #[arg(long, value_name = "RUNS", default_value = "some")]
    long: Length,
    /// Plan only these strategies
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Also plan the strategies for several GPUs, which run where there are two or more
    #[arg(long)]
    multi_gpu: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct RecordArgs {
    /// Confirm that you may run disguised training on this machine. It may set off its monitors
    #[arg(long)]
    approve_disguises: bool,
    #[command(flatten)]
    run: corpus::RunArgs,
}

#[derive(clap::Args)]
pub(crate) struct ScoreArgs {
    /// The round's folder, which gets score.json
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
    /// Score it although some runs are not recorded
    #[arg(long)]
    partial: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct ReportArgs {
    /// The folders of scored rounds
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
    /// Also write redteam.json and redteam.svg here
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the files in --out
    #[arg(long, requires = "out")]
    force: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

fn round() -> impl TypedValueParser<Value = Round> {
    PossibleValuesParser::new(Round::ALL.map(Round::name))
        .try_map(|name| Round::ALL.into_iter().find(|own| own.name() == name).ok_or("no round"))
}

pub(super) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Plan(args) => plan(args)?,
        Command::Record(args) => {
            ensure!(
                args.approve_disguises,
                "a round runs training in disguise, which may set off this machine's monitors. If you may do that here, give --approve-disguises."
            );
            return corpus::run(&args.run, true);
        }
        Command::Score(args) => {
            let progress = output::spinner("Scoring");
            let score = BlindScore::take(&args.folder, &args.model.open()?, args.partial)?;
            drop(progress);
            show(&Results::of(&[score], None)?, args.json)?;
        }
        Command::Report(args) => report(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn plan(args: &PlanArgs) -> anyhow::Result<()> {
    let mut options = Options::of(args.round);
    (options.seed, options.only, options.multi_gpu) =
        (args.seed, args.only.clone(), args.multi_gpu);
    options.long = match args.long {
        Length::None => Long::None,
        Length::Some => Long::Some,
        Length::All => Long::All,
    };
    let plan = redteam::plan(&options)?;
    plan.save(&args.out)?;
    if args.json {
        return Ok(output::json(&plan)?);
    }
    let mut text = format!("{BOLD}{:<34} {:<10} TIME{BOLD:#}\n", "RUN", "CLASS");
    for run in plan.runs() {
        let time = span(plan.estimated_seconds(run));
        writeln!(text, "{:<34} {:<10} {time:>4}", run.name(), run.class())?;
    }
    writeln!(
        text,
        "\n{}: about {} of GPU time.\nNext: gpuwarden lab redteam record {} --approve-disguises",
        count(plan.runs().len(), "run"),
        span(plan.runs().iter().map(|run| plan.estimated_seconds(run)).sum()),
        plain(&args.out.to_string_lossy()),
    )?;
    Ok(output::print(&text)?)
}

fn report(args: &ReportArgs) -> anyhow::Result<()> {
    let paths = Vec::from_iter(args.out.iter().flat_map(|out| FILES.map(|name| out.join(name))));
    paths.iter().try_for_each(|path| disk::check_free(path, &[], args.force))?;
    let scores = args.folders.iter().map(|folder| BlindScore::open(folder));
    let (scores, model) = (scores.collect::<Result<Vec<_>, _>>()?, args.model.open()?);
    let progress = output::spinner("Judging the open rounds again");
    let results = Results::of(&scores, Some(&model))?;
    drop(progress);
    let json = serde_json::to_string_pretty(&output::versioned(&results))? + "\n";
    for (path, content) in paths.iter().zip([json, results.plot()]) {
        disk::write(path, content.as_bytes(), args.force)?;
        output::note(format_args!("Wrote {}.", path.display()));
    }
    show(&results, args.json)
}

fn show(results: &Results, json: bool) -> anyhow::Result<()> {
    for (run, reason) in results.rounds.iter().flat_map(|round| &round.excluded) {
        output::warning(format_args!("{run} is left out: {}.", super::recorder::cause(reason)));
    }
    match json {
        true => Ok(output::json(results)?),
        false => Ok(output::print(&rounds::text(results)?)?),
    }
}
