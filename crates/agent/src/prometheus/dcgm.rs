//! Passes on the readings of dcgm-exporter and of Jobstats' exporter. Each page is read as a saved
//! copy of it would be, so a server and a file give the same signals and owners.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use gpuwarden_audit::Tenant;
use gpuwarden_trace::read::{Loss, Options, Source};
use gpuwarden_trace::{Gpu, GpuStream, Metadata, ProcessSpan, Sample};

use crate::SECOND_NS;

/// After `DCGM_FI_`: the names before dcgm-exporter 4.9, and those since.
const NAMES: [&str; 2] = [
    "DEV_GPU_UTIL DEV_MEM_COPY_UTIL DEV_ENC_UTIL DEV_DEC_UTIL DEV_FB_USED DEV_FB_FREE \
     DEV_FB_RESERVED DEV_FB_TOTAL DEV_POWER_USAGE DEV_POWER_MGMT_LIMIT DEV_ENFORCED_POWER_LIMIT \
     DEV_TOTAL_ENERGY_CONSUMPTION DEV_SM_CLOCK DEV_MEM_CLOCK DEV_GPU_TEMP PROF_GR_ENGINE_ACTIVE \
     PROF_SM_ACTIVE PROF_SM_OCCUPANCY PROF_PIPE_TENSOR_ACTIVE PROF_DRAM_ACTIVE \
     PROF_PIPE_FP64_ACTIVE PROF_PIPE_FP32_ACTIVE PROF_PIPE_FP16_ACTIVE PROF_PIPE_INT_ACTIVE \
     PROF_PCIE_TX_BYTES PROF_PCIE_RX_BYTES PROF_NVLINK_TX_BYTES PROF_NVLINK_RX_BYTES",
    "DEV_GPU_UTIL_RATIO DEV_MEMORY_UTIL_RATIO DEV_ENC_UTIL_RATIO DEV_DEC_UTIL_RATIO \
     DEV_FB_USED_BYTES DEV_FB_FREE_BYTES DEV_FB_RESERVED_BYTES DEV_FB_CAPACITY_BYTES \
     DEV_BOARD_POWER_WATTS DEV_GPU_ENERGY_JOULES_TOTAL DEV_SM_CLOCK_HERTZ DEV_MEMORY_CLOCK_HERTZ \
     DEV_GPU_TEMP_CELSIUS PROF_GR_ENGINE_UTIL_RATIO PROF_SM_UTIL_RATIO PROF_SM_OCCUPANCY_RATIO \
     PROF_TENSOR_UTIL_RATIO PROF_DRAM_UTIL_RATIO PROF_FP64_UTIL_RATIO PROF_FP32_UTIL_RATIO \
     PROF_FP16_UTIL_RATIO PROF_INT_UTIL_RATIO DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS \
     DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS",
];
/// After `nvidia_gpu_`.
const JOBSTATS_NAMES: &str = "duty_cycle memory_used_bytes memory_total_bytes power_usage_milliwatts \
     temperature_celsius sm_util_percent sm_occupancy_percent any_tensor_util_percent \
     dram_bw_util_percent fp64_util_percent fp32_util_percent fp16_util_percent integer_util \
     pcie_tx_per_sec pcie_rx_per_sec jobId jobUid";
/// A job that is unseen for longer between two pages has left the GPU.
const ABSENT_NS: i64 = 150 * SECOND_NS;

pub(super) fn names() -> Vec<String> {
    let all = NAMES.iter().flat_map(|names| names.split_whitespace());
    let jobstats = JOBSTATS_NAMES.split_whitespace().map(|name| format!("nvidia_gpu_{name}"));
    all.map(|name| format!("DCGM_FI_{name}")).chain(jobstats).collect()
}

pub(super) struct Exporters<'m> {
    source: &'m str,
    options: &'m Options,
    sink: &'m mut dyn FnMut(&GpuStream, &Sample),
    /// The UUIDs of the cards that agents speak for.
    watched: HashSet<String>,
    tracks: HashMap<Gpu, Followed>,
    stays: HashMap<Place, Vec<ProcessSpan>>,
    /// The first loss of each kind.
    losses: Vec<Loss>,
}

/// One GPU over all pages.
struct Followed {
    track: GpuStream,
    latest_ns: i64,
}

/// One job on one GPU.
#[derive(PartialEq, Eq, Hash)]
struct Place {
    gpu_uuid: Option<String>,
    mig_instance: Option<u32>,
    tenant: Tenant,
}

impl<'m> Exporters<'m> {
    pub(super) fn new(
        source: &'m str,
        options: &'m Options,
        sink: &'m mut dyn FnMut(&GpuStream, &Sample),
        watched: HashSet<String>,
    ) -> Self {
        let (tracks, stays) = Default::default();
        Self { source, options, sink, watched, tracks, stays, losses: Vec::new() }
    }

    pub(super) fn take_in(&mut self, page: &[u8]) -> Result<(), String> {
        let page = Source::from_bytes(self.source, page.to_vec());
        let read = page.read(self.options, &mut |track, sample| {
            if !track.gpu.uuid.as_ref().is_some_and(|uuid| self.watched.contains(uuid)) {
                let number = self.tracks.len();
                let first = || Followed {
                    track: GpuStream { number, ..track.clone() },
                    latest_ns: i64::MIN,
                };
                let own = self.tracks.entry(track.gpu.clone()).or_insert_with(first);
                if sample.time_ns > own.latest_ns {
                    own.latest_ns = sample.time_ns;
                    (self.sink)(&own.track, sample);
                }
            }
            ControlFlow::Continue(())
        });
        let summary = read.map_err(|error| error.message().to_owned())?;
        for loss in summary.losses {
            let uuid = loss.gpu.as_ref().and_then(|gpu| gpu.uuid.as_ref());
            let is_new = self.losses.iter().all(|own| own.kind != loss.kind);
            if is_new && !uuid.is_some_and(|uuid| self.watched.contains(uuid)) {
                self.losses.push(loss);
            }
        }
        summary.metadata.processes.into_iter().for_each(|stay| self.note_stay(stay));
        Ok(())
    }

    fn note_stay(&mut self, stay: ProcessSpan) {
        let place = Place {
            gpu_uuid: stay.gpu_uuid.clone(),
            mig_instance: stay.process.mig_instance,
            tenant: Tenant::of(&stay.process),
        };
        let stays = self.stays.entry(place).or_default();
        match stays.last_mut().filter(|last| stay.start_ns.saturating_sub(last.end_ns) <= ABSENT_NS)
        {
            Some(last) => last.end_ns = last.end_ns.max(stay.end_ns),
            None => stays.push(stay),
        }
    }

    /// `None` if no GPU had readings.
    pub(super) fn finish(self, last_scrape_ns: i64) -> Option<Exported> {
        let mut metadata = Metadata::default();
        metadata.processes.extend(self.stays.into_values().flatten());
        (!self.tracks.is_empty()).then_some(Exported {
            metadata,
            losses: self.losses,
            last_scrape_ns,
        })
    }
}

/// What a server has from exporters, beside their readings.
#[non_exhaustive]
pub struct Exported {
    /// The jobs and pods that the labels name.
    pub metadata: Metadata,
    /// The first loss of each kind.
    pub losses: Vec<Loss>,
    /// When the last scrape was.
    pub last_scrape_ns: i64,
}
