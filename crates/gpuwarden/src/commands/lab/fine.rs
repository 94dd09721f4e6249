//! `lab evaluate --fine`, as text.

use std::fmt::{self, Write};

use gpuwarden_lab::{Answers, FineEvaluation, FineScore};
use gpuwarden_learn::Proportion;

use crate::output::{BOLD, DIM, plain};

pub(super) fn text(evaluation: &FineEvaluation) -> Result<String, fmt::Error> {
    let mut text = String::new();
    table(&mut text, "From the fine rows alone", &evaluation.scores)?;
    table(&mut text, "Held-out families, by framework", &evaluation.frameworks)?;
    table(&mut text, "Held-out families, by the size of the corpus", &evaluation.curve)?;
    writeln!(
        text,
        "{BOLD}Designs{BOLD:#}\n{DIM}{:<32}{:>7}  FOUND AT 0.5% FALSE{DIM:#}",
        "EVIDENCE", "AUC"
    )?;
    for design in &evaluation.designs {
        writeln!(text, "{:<32}{:>7.4}  {}", design.name, design.auc, count(design.training_found))?;
    }
    writeln!(text, "\n{BOLD}What inspect reads of a model{BOLD:#}")?;
    writeln!(
        text,
        "{DIM}{:<22}{:<18}{:>7}{:>7}{:>12}{DIM:#}",
        "", "", "RIGHT", "WRONG", "NO ANSWER"
    )?;
    for score in &evaluation.structure {
        for (name, own) in &score.keys {
            let (group, Answers { right, wrong, absent, .. }) = (plain(&score.group), own);
            writeln!(text, "{group:<22}{name:<18}{right:>7}{wrong:>7}{absent:>12}")?;
        }
    }
    writeln!(
        text,
        "\nGEMMs within 0.1% of their count when run alone: {}",
        count(evaluation.exact_gemms)
    )?;
    Ok(text)
}

fn table(text: &mut String, title: &str, scores: &[FineScore]) -> fmt::Result {
    if scores.is_empty() {
        return Ok(());
    }
    write!(text, "{BOLD}{title}{BOLD:#}\n{DIM}{:<22}", "")?;
    for heading in ["TRAINING", "FALSE TRAINING", "INFERENCE", "FALSE INFERENCE", "OTHER AS ML"] {
        write!(text, "{heading:>16}")?;
    }
    writeln!(text, "{DIM:#}")?;
    for score in scores {
        write!(text, "{:<22}", plain(&score.group))?;
        let FineScore { training_found, false_training, inference_found, false_inference, .. } =
            *score;
        for rate in [
            training_found,
            false_training,
            inference_found,
            false_inference,
            score.other_called_ml,
        ] {
            write!(text, "{:>16}", count(rate))?;
        }
        writeln!(text)?;
    }
    writeln!(text)
}

fn count(Proportion { count, total, .. }: Proportion) -> String {
    format!("{count}/{total}")
}
