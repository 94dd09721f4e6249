//! `tune evaluate`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use gpuwarden_tune::{Evaluation, LimitTrace, Relearning, Replay, Split, Trial};
use serde::Serialize;

use super::files;
use super::flags::{self, DesignFlags, Policy};
use crate::output::{self, BOLD, DIM, plain};
use crate::show::fit_ends;

const SHOWN_APPLICATIONS: usize = 3;
const BASIS: &str = "Savings are replayed from the sweeps' measurements. No clock was changed.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Measured sweeps, one for each card; several are also pooled
    #[arg(required = true, value_name = "SWEEP")]
    sweeps: Vec<PathBuf>,
    #[command(flatten)]
    design: DesignFlags,
    /// Fit on only this many of each sweep's applications, as on a new card [default: all but one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    known: Option<u16>,
    /// The files hold jobs by power limit. Replay the search for a limit on them
    #[arg(long, conflicts_with_all = ["known", "policy", "learner", "features", "counters", "pool"])]
    power_limits: bool,
    /// How far to trust the model
    #[arg(long, value_enum, default_value = "conservative")]
    policy: Policy,
    /// The budget of every plan
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = flags::percent)]
    slowdown: f64,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Report {
        basis: &'static str,
        #[serde(flatten)]
        evaluation: Evaluation,
    }
    if args.power_limits {
        return run_limits(args);
    }
    let (mut sweeps, mut seen) = (BTreeMap::new(), BTreeSet::new());
    for path in &args.sweeps {
        let name = path.display().to_string();
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        ensure!(seen.insert(real), "{name} is given twice");
        sweeps.insert(name, args.design.sweep(path)?);
    }
    let (design, policy) = (args.design.design(), args.policy.into());
    let trial = Trial { design, policy, slowdown_pct: args.slowdown };
    let pool = args.design.pool(&Vec::from_iter(sweeps.values()))?;
    let split = Split { pool, known_applications: args.known.map(usize::from) };
    let progress = output::spinner("Fitting a model for each application that is held out");
    let evaluation = gpuwarden_tune::evaluate_split(&sweeps, &split, &trial)?;
    drop(progress);
    if args.json {
        output::json(&Report { basis: BASIS, evaluation })?;
    } else {
        output::print(&describe(&evaluation)?)?;
    }
    Ok(())
}

fn run_limits(args: &Args) -> anyhow::Result<()> {
    const BASIS: &str = "Savings are replayed from the traces' measurements. No limit was changed.";
    let traces = args.sweeps.iter().map(|path| files::read(path, LimitTrace::parse));
    let traces = traces.collect::<anyhow::Result<Vec<_>>>()?;
    let searches =
        gpuwarden_tune::evaluate_limits(&traces, args.slowdown, args.design.design().seed);
    if args.json {
        let report = serde_json::json!({"basis": BASIS, "slowdown_pct": args.slowdown, "searches": searches});
        return Ok(output::json(&report)?);
    }
    let mut text = format!(
        "{BOLD}   job  noise  saving  best limit's  share  over budget  worst slowdown{BOLD:#}\n"
    );
    for search in &searches {
        let own = &search.searched;
        writeln!(
            text,
            "{:>2} min{:>6}%{:>8}{:>14}{:>7}{:>13}{:>16}",
            search.job_s / 60.0,
            search.noise_pct,
            percent(own.saving_pct),
            percent(search.oracle.saving_pct),
            percent(own.oracle_share_pct),
            format!("{} of {}", own.over_budget.count, own.over_budget.total),
            percent(own.worst_slowdown_pct),
        )?;
    }
    writeln!(
        text,
        "\n{DIM}Trials are included, and a job over its {}% budget counts as no saving.\n{BASIS}{DIM:#}",
        args.slowdown
    )?;
    Ok(output::print(&text)?)
}

fn percent(value: impl Into<Option<f64>>) -> String {
    value.into().map_or_else(|| "-".to_owned(), |value| format!("{value:.1}%"))
}

fn describe(evaluation: &Evaluation) -> Result<String, fmt::Error> {
    let (pooled, sets) = (&evaluation.pooled, &evaluation.data_sets);
    let mut text = String::new();
    let mut table = |title: &str, heads: [&str; 4], rows: Vec<(String, [String; 4])>| {
        let line = |name: &str, cells: [&str; 4]| {
            let name = fit_ends(&plain(name), 28);
            let gap = 28_usize.saturating_sub(unicode_width::UnicodeWidthStr::width(&name[..]));
            format!("{name}{:gap$}{}", "", cells.map(|cell| format!("{cell:>13}")).concat())
        };
        writeln!(text, "{BOLD}{}{BOLD:#}", line(title, heads))?;
        for (name, cells) in &rows {
            writeln!(text, "{}", line(name, cells.each_ref().map(String::as_str)))?;
        }
        writeln!(text)
    };
    let named = sets.iter().map(|(name, score)| (name.as_str(), score));
    let scores = named.chain((sets.len() > 1).then_some(("pooled", pooled))).map(|(name, s)| {
        let figures = [s.time_error_pct, s.power_error_pct, s.oracle_share_pct, s.over_budget_pct];
        (name.to_owned(), figures.map(percent))
    });
    let heads = ["time error", "power error", "of oracle", "over budget"];
    table("Applications held out", heads, scores.collect())?;
    let mut worst = Vec::from_iter(&evaluation.held_out);
    worst.sort_by(|a, b| {
        b.time_error_pct.unwrap_or(0.0).total_cmp(&a.time_error_pct.unwrap_or(0.0))
    });
    let worst = worst.iter().take(SHOWN_APPLICATIONS).map(|held| {
        let sweep = Path::new(&held.data_set).file_stem().unwrap_or_default().display();
        let (model, oracle) = (held.model, held.oracle);
        let figures = [model.slowdown_pct, model.saving_pct, oracle.saving_pct].map(percent);
        let [slowdown, saving, attainable] = figures;
        let name = format!("{sweep} {}", held.application);
        (name, [percent(held.time_error_pct), slowdown, saving, attainable])
    });
    table("Worst predicted", ["time error", "slowdown", "saving", "oracle's"], worst.collect())?;
    let row = |(name, replay): (&str, &Replay)| {
        let over = format!("{} of {}", replay.over_budget.count, replay.over_budget.total);
        let (saving, slowdown) = (percent(replay.saving_pct), percent(replay.slowdown_pct));
        (name.to_owned(), [saving, slowdown, percent(replay.oracle_share_pct), over])
    };
    let heads = ["saving", "slowdown", "of oracle", "over budget"];
    let ways = [
        ("default (highest) clocks", &pooled.default_clocks),
        ("best single clock", &pooled.best_single_clock),
        ("model", &pooled.model),
        ("oracle", &pooled.oracle),
    ];
    table(&format!("At a {}% budget", evaluation.trial.slowdown_pct), heads, ways.map(row).into())?;
    for at in &evaluation.switching {
        let ways = [
            ("model, kernel by kernel", &at.kernel_by_kernel),
            ("model, joint", &at.joint),
            ("measured, kernel by kernel", &at.measured_kernel_by_kernel),
            ("measured, best single clock", &at.best_single_clock),
            ("measured, joint (oracle)", &at.oracle),
        ];
        table(&format!("Sequences, {} ms a switch", at.switch_ms), heads, ways.map(row).into())?;
    }
    let Relearning { observations, most_observations, outcome, .. } = &evaluation.relearning;
    table("Each kernel as new work", heads, vec![row(("searched, with no model", outcome))])?;
    writeln!(
        text,
        "That search observes {observations:.1} settings, and at most {most_observations}."
    )?;
    writeln!(text, "{DIM}A plan over budget counts as no saving.\n{BASIS}{DIM:#}")?;
    Ok(text)
}
