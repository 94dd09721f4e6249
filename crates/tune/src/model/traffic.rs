//! Finds the counter that measures memory traffic, on which most of a prediction rests.
//!
//! Profilers name it in many ways, split it into reads and writes, and give it as a count or as a
//! rate. So each reading of the columns is tried, and the one that explains the sweep best is kept.

use super::Features;
use super::inputs::{Example, Input};
use super::roofline::Roofline;
use crate::sweep::{Kernel, Setting};

/// Reads or writes alone can explain a sweep poorly, so this many of the best are tried in sums.
const SUMMED: usize = 8;

/// Its place among `inputs`, to which it is added if it is a new reading of the columns.
pub(super) fn choose(
    names: &[String],
    kernels: &[&Kernel],
    settings: &[Setting],
    features: Features,
    inputs: &mut Vec<Input>,
) -> Option<usize> {
    if let Some(place) = inputs.iter().position(|input| input.is_dram() && input.is_share()) {
        return Some(place);
    }
    let error = |input: &Input| {
        let alone = std::slice::from_ref(input);
        let examples = Vec::from_iter(kernels.iter().map(|k| Example::new(names, k, alone)));
        Roofline::rough_error(&examples, settings)
    };
    let ranked = |candidates: Vec<Input>| {
        let mut scored = Vec::from_iter(candidates.into_iter().map(|input| (error(&input), input)));
        scored.sort_by(|a, b| a.0.total_cmp(&b.0));
        Vec::from_iter(scored.into_iter().map(|(_, input)| input))
    };
    let is_named = inputs.iter().any(Input::is_dram);
    let mut candidates =
        Vec::from_iter(inputs.iter().filter(|i| !is_named || i.is_dram()).cloned());
    if features == Features::Counters {
        let others = Vec::from_iter(candidates.iter().filter_map(|i| i.other_form(names, kernels)));
        candidates.extend(others);
    }
    let singles = ranked(candidates);
    let sums = singles.iter().enumerate().take(SUMMED).flat_map(|(at, one)| {
        singles[at + 1..].iter().filter_map(|other| one.plus(other, names, kernels))
    });
    let chosen =
        ranked(singles.first().cloned().into_iter().chain(sums).collect()).into_iter().next()?;
    inputs.iter().position(|input| *input == chosen).or_else(|| {
        inputs.push(chosen);
        Some(inputs.len() - 1)
    })
}
