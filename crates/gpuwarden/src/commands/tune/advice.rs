//! The first answer, in words: what lower settings would probably save and cost.

use std::fmt::{self, Write};

use anstyle::Style;
use gpuwarden_tune::{Advice, Options, Spread};

use crate::output::{BOLD, DIM};
use crate::show::reports::paragraph;

pub(super) fn describe(text: &mut String, advice: &Advice) -> fmt::Result {
    let Advice { core_mhz, power_w, power_limit_w, core_clock, power_limit, .. } = advice;
    let limit = power_limit_w.map(|watts| format!(" of its {watts:.0} W")).unwrap_or_default();
    writeln!(
        text,
        "\nThe card ran at {core_mhz:.0} MHz, and drew {power_w:.0} W{limit}. A first guess:\n"
    )?;
    writeln!(text, "{BOLD}{:<22}{:>24}{:>24}{BOLD:#}", "with a", "energy saved", "time added")?;
    let cell =
        |Spread { low, likely, high, .. }: Spread| format!("{likely:.0}% ({low:.0} to {high:.0}%)");
    for (knob, unit, all) in [("core clock", "MHz", core_clock), ("power limit", "W", power_limit)]
    {
        for option in all.options.iter().filter(|option| option.forecast.saving_pct.likely > 0.0) {
            let (name, forecast) = (format!("{knob} of {} {unit}", option.value), option.forecast);
            writeln!(
                text,
                "{name:<22}{:>24}{:>24}",
                cell(forecast.saving_pct),
                cell(forecast.slowdown_pct)
            )?;
        }
    }
    let basis = |Options { basis, .. }: &Options| {
        format!("{} jobs ({})", basis.jobs, basis.cards.join(", "))
    };
    let limits = match (power_limit.options.is_empty(), power_limit_w) {
        (false, _) => format!("The power limits rest on {}.", basis(power_limit)),
        (true, Some(_)) => "This job draws too little for a power limit to act.".to_owned(),
        (true, None) => "The power limit was not read.".to_owned(),
    };
    let next = if power_limit.options.is_empty() { "--set-clocks" } else { "--set-power-limit" };
    writeln!(text)?;
    paragraph(
        text,
        &format!(
            "No lower setting was tried on this card or with this job. Each figure is the median of published measurements, and at least nine in ten lay in the brackets. The clocks rest on {}. {limits}",
            basis(core_clock)
        ),
        DIM,
    )?;
    let command = format!("sudo gpuwarden tune apply {next} --slowdown 5 -- COMMAND");
    paragraph(text, "To search for the best setting that adds at most 5% of time:", Style::new())?;
    writeln!(text, "    {command}")
}
