//! `lab calibrate`.

use std::fmt::{self, Write};
use std::process::ExitCode;

use gpuwarden_lab::{Calibration, Check, Grade, Support};

use super::recorder::{RecorderArgs, cause};
use crate::output::{self, BOLD, plain};

pub(super) const BUSY: &str = "Calibrating, for about 20s once Python has started";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    recorder: RecorderArgs,
}

pub(super) fn run(Args { recorder }: &Args) -> anyhow::Result<ExitCode> {
    let spinner = output::spinner(BUSY);
    let calibration = gpuwarden_lab::calibrate(&recorder.corpus, &recorder.options())?;
    drop(spinner);
    match recorder.json {
        true => output::json(&calibration)?,
        false => output::print(&text(&calibration)?)?,
    }
    Ok(ExitCode::from(match calibration.result {
        Support::Supported | Support::PartiallySupported => 0,
        Support::NotSupported => 1,
        Support::Failed => crate::ERROR,
        Support::Inconclusive => 3,
    }))
}

/// A line for each check that did not pass, and one for the result.
pub(super) fn summary(calibration: &Calibration) -> Vec<String> {
    let shortfall = |check: &Check| Some(format!("{}: {}.", check.name, check.reason.as_ref()?));
    let why = calibration.cause.as_deref().map(|text| format!(" ({})", plain(cause(text))));
    let result = format!("Calibration: {}{}.", calibration.result.name(), why.unwrap_or_default());
    calibration.checks.iter().filter_map(shortfall).chain([result]).collect()
}

fn text(calibration: &Calibration) -> Result<String, fmt::Error> {
    let figure = |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.2}"));
    let mut text = format!("{BOLD}INTERVAL  READINGS  JITTER ms  WORST ms  CPU %{BOLD:#}\n");
    for pace in &calibration.sampler {
        let [jitter, worst] = [pace.jitter_ms, pace.worst_jitter_ms].map(figure);
        let (interval, readings, duty) = (pace.interval_ms, pace.readings, pace.duty_pct);
        writeln!(text, "{interval:>5} ms  {readings:>8}  {jitter:>9}  {worst:>8}  {duty:>5.1}")?;
    }
    if !calibration.checks.is_empty() {
        let headings = "CHECK       RESULT      BY RANK    SPREAD  ABOVE IDLE  READ/TRUE";
        writeln!(text, "\n{BOLD}{headings}{BOLD:#}")?;
    }
    for check in &calibration.checks {
        let grade = match check.grade {
            Grade::Passed => "passed",
            Grade::Failed => "failed",
            Grade::Unmeasured => "unmeasured",
        };
        let [rank, spread, above, scale] =
            [check.rank_correlation, check.spread, check.above_idle_share, check.scale].map(figure);
        let name = check.name;
        writeln!(text, "{name:<12}{grade:<12}{rank:>7}  {spread:>8}  {above:>10}  {scale:>9}")?;
    }
    writeln!(text, "\n{}", summary(calibration).join("\n"))?;
    Ok(text)
}
