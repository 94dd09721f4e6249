//! An evaluation as tables for a terminal.

use std::fmt::Write as _;

use gpuwarden_lab::{Ablation, AlertScore, Evaluation, Score, Split};
use gpuwarden_learn::Proportion;

use crate::output::{BOLD, DIM, plain};

pub(super) fn text(evaluation: &Evaluation) -> Result<String, std::fmt::Error> {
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
    evaluation.alerts.iter().try_for_each(|score| alerts(&mut text, score))?;
    writeln!(
        text,
        "{DIM}Brackets hold Wilson's 95% interval. --json has every interval and verdict.{DIM:#}"
    )?;
    Ok(text)
}

fn alerts(text: &mut String, score: &AlertScore) -> std::fmt::Result {
    let [low, high] = score.per_gpu_hour_interval.unwrap_or([0.0, f64::INFINITY]);
    writeln!(text, "{BOLD}{}: benign work, in looks of a second{BOLD:#}", plain(&score.set))?;
    writeln!(text, "  Looks that show a step   {}", with_interval(score.looks))?;
    writeln!(text, "  Runs flagged             {}", with_interval(score.runs))?;
    writeln!(
        text,
        "  False alerts a GPU-hour  {:.2} [{low:.2}-{high:.2}], in {:.1} hours at 2% duty",
        score.per_gpu_hour, score.gpu_hours
    )?;
    writeln!(
        text,
        "  Worst family             {}\n",
        plain(score.worst_family.as_deref().unwrap_or("-"))
    )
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
    writeln!(text, "{:<20}     FOUND   FLAGGED        ML     GUESS   FLIPPED{DIM:#}", "VIEW")?;
    for score in scores {
        write!(text, "{:<20}", score.view.name())?;
        let rest = [score.training_recall, score.false_accusations, score.other_called_ml];
        for rate in rest.into_iter().chain([score.best_guess, score.flipped]) {
            write!(text, "{:>10}", format!("{}/{}", rate.count, rate.total))?;
        }
        writeln!(text)?;
    }
    let detailed = [Ablation::Recorded, Ablation::Profiling, Ablation::Basic];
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

fn with_interval(rate: Proportion) -> String {
    let Proportion { count, total, .. } = rate;
    match rate.pct.zip(rate.interval_pct) {
        Some((pct, [low, high])) => format!("{count}/{total} {pct:.0}% [{low:.0}-{high:.0}]"),
        None => "-".to_owned(),
    }
}
