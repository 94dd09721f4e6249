//! Whether a GEMM's count among other kernels is what it reads alone.
//!
//! A wide plan has some networks twice: once as usual, and once with a wait after each operation.

use gpuwarden_detect::{BurstSummary, GemmSize, Inspector, Model, Step};
use gpuwarden_learn::Proportion;
use gpuwarden_trace::{GpuStream, Sample};

use super::FineRun;
use crate::dataset::read_tracks;
use crate::error::Error;

const MIN_DURATION_US: f64 = 20.0;
const TOLERANCE: f64 = 0.001;

pub(super) fn measure<'a>(
    runs: impl Iterator<Item = &'a FineRun>,
    model: &Model,
) -> Result<Proportion, Error> {
    let runs = Vec::from_iter(runs.filter_map(|run| Some((run, run.workload.as_ref()?))));
    let mut outcomes = Vec::new();
    for (serial, workload) in &runs {
        let Some((usual, _)) = runs.iter().find(|(_, other)| workload.is_serial_form_of(other))
        else {
            continue;
        };
        let (Some((alone, _)), Some((_, step))) = (inspect(serial, model)?, inspect(usual, model)?)
        else {
            continue;
        };
        let long = step
            .kernels
            .iter()
            .filter(|k| k.gemm == Some("tensor") && k.duration_us > MIN_DURATION_US);
        outcomes.extend(long.map(|kernel| {
            alone
                .iter()
                .any(|size| (kernel.tensor_cycles / size.tensor_cycles - 1.0).abs() <= TOLERANCE)
        }));
    }
    Ok(outcomes.into_iter().collect())
}

fn inspect(run: &FineRun, model: &Model) -> Result<Option<(Vec<GemmSize>, Step)>, Error> {
    let (track, samples) = read_tracks(&run.source)?.0.pop().unwrap_or_default();
    Ok(anatomy(&track, &samples, model).and_then(|anatomy| anatomy.gemms.zip(anatomy.step)))
}

pub(super) fn anatomy(
    track: &GpuStream,
    samples: &[Sample],
    model: &Model,
) -> Option<BurstSummary> {
    let mut inspector = Inspector::new(None);
    samples.iter().for_each(|sample| inspector.push(track, sample));
    inspector.finish(Some(model)).pop()?.anatomy
}
