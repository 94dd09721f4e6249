//! A burst as features, and as slices for the nets. Idle time is squeezed out of both.

use gpuwarden_detect::{Bottleneck, Inspector};
use gpuwarden_trace::Signal::{self, *};
use gpuwarden_trace::{GpuStream, Sample};

use super::moments::{autocorrelation, mean, percentile, standardised};
use super::{Feature, Origin, features};

const LEVELS: [Signal; 10] =
    [HwTensor, HwDramRead, HwDramWrite, HwSmActive, HwInst, HwAlu, HwFma, HwFp64, HwXu, HwL2];
/// These are sums over a sample, and are taken as the logarithm of their rate.
const COUNTS: [Signal; 3] = [HwLaunches, HwPcieRead, HwPcieWrite];
pub(crate) const SLICE_CHANNELS: [Signal; 6] =
    [HwTensor, HwDramRead, HwDramWrite, HwSmActive, HwInst, HwLaunches];
const BUSY_ABOVE_PCT: f64 = 5.0;
const BIN_MS: f64 = 2.0;
const SLICES: usize = 8;
/// A step of a slice is 1 ms.
const SLICE_STEPS: usize = 128;

pub(crate) struct Burst {
    pub(crate) features: Vec<Feature>,
    /// Each holds [`SLICE_CHANNELS`], step by step.
    pub(crate) slices: Vec<Vec<f32>>,
    pub(crate) bottleneck: Option<Bottleneck>,
}

/// The samples in which the card worked, or all if those are too few for a slice.
struct Busy<'a> {
    samples: Vec<&'a Sample>,
    interval_ms: f64,
}

impl Burst {
    /// A run's busiest burst.
    pub(crate) fn of(track: &GpuStream, samples: &[Sample]) -> Option<Self> {
        let mut inspector = Inspector::new(None);
        samples.iter().for_each(|sample| inspector.push(track, sample));
        // The nets are left out, since they have learnt from these runs.
        let found = inspector.finish(None).pop()?;
        let (anatomy, all) = (found.anatomy?, found.samples);
        let interval_ms = 1e3 * anatomy.seconds / all.len() as f64;
        let is_busy = |sample: &&Sample| sample.get(HwSmActive).is_some_and(|v| v > BUSY_ABOVE_PCT);
        let mut busy = Busy { samples: all.iter().filter(is_busy).collect(), interval_ms };
        let busy_share = busy.samples.len() as f64 / all.len() as f64;
        if busy.bins(HwSmActive, 1.0).len() < SLICE_STEPS {
            busy.samples = all.iter().collect();
        }
        let counter = |signal| {
            let bins = busy.bins(signal, BIN_MS);
            features(Origin::Signal(signal), [("mean", mean(&bins)), ("iqr", iqr(&bins))])
        };
        let ratios = busy.ratios().into_iter().chain([("busy_share", busy_share)]);
        let features = (LEVELS.into_iter().chain(COUNTS).flat_map(counter))
            .chain(features(Origin::BurstRatios, ratios));
        let (features, bottleneck) = (features.collect(), anatomy.bottleneck);
        Some(Self { features, slices: busy.slices()?, bottleneck })
    }
}

impl Busy<'_> {
    fn bins(&self, signal: Signal, bin_ms: f64) -> Vec<f64> {
        let level = |bin: &[&Sample]| {
            let sum = bin.iter().map(|sample| sample.get(signal)).sum::<Option<f64>>();
            let level = sum.unwrap_or(f64::NAN) / bin.len() as f64;
            if COUNTS.contains(&signal) { (level / self.interval_ms).ln_1p() } else { level }
        };
        let width = (bin_ms / self.interval_ms).round().max(1.0) as usize;
        self.samples.chunks_exact(width).map(level).collect()
    }

    fn ratios(&self) -> Vec<(&'static str, f64)> {
        let [tensor, read, write, inst, special] =
            [HwTensor, HwDramRead, HwDramWrite, HwInst, HwXu].map(|s| self.bins(s, BIN_MS));
        let each = |of: &dyn Fn(usize) -> f64| Vec::from_iter((0..tensor.len()).map(of));
        let written = each(&|at| (write[at] + 0.5) / (read[at] + write[at] + 1.0));
        let intensity = each(&|at| ((tensor[at] + 1.0) / (read[at] + write[at] + 1.0)).ln());
        let special = each(&|at| ((special[at] + 0.1) / (inst[at] + 1.0)).ln());
        let streaming = each(&|at| f64::from(tensor[at] < 1.0 && read[at] + write[at] > 40.0));
        let (tensor_scores, written_scores) = (standardised(&tensor), standardised(&written));
        vec![
            ("write_share_p50", percentile(&written, 50)),
            ("write_share_iqr", iqr(&written)),
            ("write_share_persistence", autocorrelation(&written, 2)),
            (
                "write_share_follows_tensor",
                mean(&each(&|at| tensor_scores[at] * written_scores[at])),
            ),
            ("tensor_per_dram_p50", percentile(&intensity, 50)),
            ("tensor_per_dram_iqr", iqr(&intensity)),
            ("special_per_inst_p50", percentile(&special, 50)),
            ("special_per_inst_iqr", iqr(&special)),
            ("streaming_share", mean(&streaming)),
        ]
    }

    fn slices(&self) -> Option<Vec<Vec<f32>>> {
        let channels = SLICE_CHANNELS.map(|signal| self.bins(signal, 1.0));
        let slack = channels[0].len().checked_sub(SLICE_STEPS)?;
        let slice = |number: usize| {
            let steps = (slack * number / (SLICES - 1)..).take(SLICE_STEPS);
            steps
                .flat_map(|step| channels.iter().map(move |channel| channel[step] as f32))
                .collect()
        };
        Some((0..SLICES).map(slice).collect())
    }
}

fn iqr(values: &[f64]) -> f64 {
    percentile(values, 75) - percentile(values, 25)
}
