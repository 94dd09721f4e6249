//! A decision in words.

use std::fmt::{self, Write};

use anstyle::Style;
use gpuwarden_admit::{Answer, Decision};

use crate::output::{BOLD, DIM, plain};
use crate::show::{self, reports::paragraph};

/// `share GPU 1`, or only the answer.
pub(crate) fn headline(decision: &Decision) -> String {
    let place = decision.gpu.as_ref().map(|gpu| format!(" on GPU {}", show::number(gpu)));
    let slowdown = decision.expected_slowdown_pct.zip(decision.slowdown_bound_pct);
    let slowdown =
        slowdown.filter(|_| decision.decision == Answer::Share).map(|(pct, bound_pct)| {
            let bound =
                if bound_pct > pct { format!(" (at most {bound_pct}%)") } else { String::new() };
            format!(
                ", with an expected slowdown of {pct}%{bound} against a budget of {}%",
                decision.budget_pct
            )
        });
    format!("{}{}{}", decision.decision, place.unwrap_or_default(), slowdown.unwrap_or_default())
}

pub(super) fn describe(text: &mut String, decision: &Decision) -> fmt::Result {
    writeln!(text, "{BOLD}{}{BOLD:#}", headline(decision))?;
    let job = &decision.job;
    let intensity = job.arithmetic_intensity.map(|intensity| {
        let tensor = if job.tensor_ops == Some(true) { ", on tensor cores" } else { "" };
        format!("It does about {intensity:.2} operations for each byte{tensor}.")
    });
    for reason in intensity.iter().chain(&decision.reasons) {
        paragraph(text, &plain(reason), Style::new())?;
    }
    if decision.gpus.is_empty() {
        return Ok(());
    }
    let card_width = decision
        .gpus
        .iter()
        .map(|review| show::card(&review.gpu).chars().count())
        .fold(4, usize::max);
    writeln!(text, "\n{DIM}GPU  {:card_width$}  Free MiB  Busy  Jobs  Suits{DIM:#}", "Card")?;
    for review in &decision.gpus {
        let cell = |value: Option<String>| value.unwrap_or_else(|| "-".into());
        writeln!(
            text,
            "{:<3}  {:card_width$}  {:>8}  {:>4}  {:>4}  {}: {}",
            show::number(&review.gpu),
            show::card(&review.gpu),
            cell(review.free_mb.map(|mb| mb.to_string())),
            cell(review.busy_pct.map(|pct| format!("{pct:.0}%"))),
            cell(review.jobs.map(|jobs| jobs.to_string())),
            if review.suits { "yes" } else { "no" },
            plain(&review.reason),
        )?;
    }
    Ok(())
}
