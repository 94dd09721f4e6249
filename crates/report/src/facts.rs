//! A burst's anatomy in words.

use std::collections::BTreeMap;

use gpuwarden_detect::{Bottleneck, BurstSummary, Fault, Sign, Step};

/// Each fact that could be told, after its heading.
pub fn facts(anatomy: &BurstSummary) -> Vec<(&'static str, String)> {
    let steps = anatomy.training_steps;
    let finding = match anatomy.sign {
        Sign::Training if anatomy.step.is_some() => {
            let passes = if steps == 1 { "pass that finds" } else { "passes that find" };
            format!("Training: {steps} backward {passes} the gradients of weights.")
        }
        Sign::InputGradient => {
            "A backward pass that finds the gradient of the input, and of no weights.".to_owned()
        }
        Sign::ForwardOnly if anatomy.step.is_some() => {
            "A whole iteration, with no backward pass.".to_owned()
        }
        Sign::Training => {
            format!("Training: {steps} steps, each a forward pass and then its mirror image.")
        }
        Sign::Glimpse => "One training step, which is too few to call it training.".to_owned(),
        Sign::Leaning => "Hints of a backward pass, too faint to call it training.".to_owned(),
        Sign::ForwardOnly => "No backward pass.".to_owned(),
        Sign::Idle => "Next to nothing ran.".to_owned(),
        _ => "No backward pass shows, and none is ruled out.".to_owned(),
    };
    // A diagnosis of waiting says better why the SMs are idle.
    let waits = anatomy.findings.iter().flatten().any(|own| own.kind != Fault::NoTensorCores);
    let bottleneck = anatomy.bottleneck.filter(|_| !waits).map(|bottleneck| match bottleneck {
        Bottleneck::Compute => "compute: the SMs' arithmetic is nearest to its peak",
        Bottleneck::Memory => "memory: DRAM is nearest to its peak",
        Bottleneck::Cache => "cache: L2 is nearest to its peak",
        _ => "launch: the SMs are idle much of the time, in the gaps between kernels",
    });
    let tensor = anatomy.tensor_tflops.zip(anatomy.tensor_tflops_assumes);
    let all = [
        ("Finding", Some(finding)),
        (
            "Steps",
            anatomy
                .steps_per_second
                .map(|rate| format!("{rate:.2} a second, {:.1} ms each", 1e3 / rate)),
        ),
        ("Time", shares(anatomy)),
        ("Kernels", anatomy.step.as_ref().map(kernels)),
        ("Mirror", anatomy.step.as_ref().and_then(mirror)),
        ("Layers", anatomy.layers.map(|layers| format!("{layers} alike"))),
        (
            "Tensor",
            tensor.map(|(tflops, assumed)| format!("{tflops:.0} TFLOP/s, assuming {assumed}")),
        ),
        ("Bottleneck", bottleneck.map(str::to_owned)),
        (
            "Model",
            anatomy.parameters.map(|count| {
                format!("about {:.0} million trained weights, from what Adam writes", count / 1e6)
            }),
        ),
    ];
    let diagnosis = anatomy.findings.iter().flatten().flat_map(|own| {
        [
            ("Diagnosis", format!("{}. {}", own.kind.name(), own.evidence)),
            ("Advice", own.advice.to_owned()),
        ]
    });
    all.into_iter().filter_map(|(heading, fact)| Some((heading, fact?))).chain(diagnosis).collect()
}

pub(crate) fn flops(count: f64) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M")];
    let (unit, prefix) =
        prefixes.into_iter().find(|&(unit, _)| count >= unit).unwrap_or((1e3, "k"));
    format!("{:.2} {prefix}FLOP", count / unit)
}

pub(crate) fn microseconds(time_us: f64) -> String {
    format!("{time_us:.0} µs")
}

fn kernels(step: &Step) -> String {
    let gemms = step.kernels.iter().filter(|kernel| kernel.gemm.is_some()).count();
    let within = if step.is_whole { "an iteration" } else { "the burst" };
    format!(
        "{} in {within}, of which {gemms} are GEMMs that do {}",
        step.kernels.len(),
        flops(step.flops)
    )
}

fn mirror(step: &Step) -> Option<String> {
    let twins = Some(step.twins.len()).filter(|&count| count > 0)?;
    let ratio =
        step.backward_ratio.map(|ratio| format!(", which does {ratio:.1} times the arithmetic"));
    Some(format!(
        "{twins} forward GEMMs have twins in the backward pass{}",
        ratio.unwrap_or_default()
    ))
}

/// Where an iteration's time goes. The card waits whenever no kernel runs.
fn step_shares(step: &Step) -> String {
    let mut times_us = BTreeMap::new();
    for kernel in &step.kernels {
        *times_us.entry(kernel.phase).or_insert(0.0) += kernel.duration_us;
    }
    let waits = ("between kernels", step.kernels.iter().map(|kernel| kernel.gap_us).sum());
    let parts = times_us.into_iter().map(|(kind, time_us)| (kind.name(), time_us)).chain([waits]);
    let share =
        |(name, time_us): (&str, f64)| format!("{name} {:.0}%", time_us / step.seconds / 1e4);
    Vec::from_iter(parts.map(share)).join(", ")
}

/// Where the time goes, from the first marked step to the last.
fn shares(anatomy: &BurstSummary) -> Option<String> {
    if let Some(step) = &anatomy.step {
        return Some(step_shares(step));
    }
    let phases = anatomy.phases.as_slice();
    let whole_s =
        phases.last().filter(|_| anatomy.training_steps > 0)?.end_s - phases.first()?.start_s;
    let mut seconds = BTreeMap::new();
    for phase in phases {
        *seconds.entry(phase.name).or_insert(0.0) += phase.end_s - phase.start_s;
    }
    let rest = (whole_s - seconds.values().sum::<f64>()).max(0.0);
    let parts =
        seconds.iter().map(|(kind, &time)| (kind.name(), time)).chain([("between steps", rest)]);
    Some(
        Vec::from_iter(parts.map(|(name, time)| format!("{name} {:.0}%", 100.0 * time / whole_s)))
            .join(", "),
    )
}
