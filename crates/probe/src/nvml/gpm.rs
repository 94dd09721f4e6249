//! The profiling tier: rates that NVML computes between two GPM snapshots.

use std::time::{Duration, Instant};

use gpuwarden_trace::Signal;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::gpm::gpm_metrics_get;
use nvml_wrapper::{Device, GpmSample};

use super::values::rounded;

const METRICS: [(Signal, GpmMetricId); 12] = [
    (Signal::SmActive, GpmMetricId::SmUtil),
    (Signal::SmOccupancy, GpmMetricId::SmOccupancy),
    (Signal::TensorActive, GpmMetricId::AnyTensorUtil),
    (Signal::DramActive, GpmMetricId::DramBwUtil),
    (Signal::Fp64Active, GpmMetricId::Fp64Util),
    (Signal::Fp32Active, GpmMetricId::Fp32Util),
    (Signal::Fp16Active, GpmMetricId::Fp16Util),
    (Signal::IntActive, GpmMetricId::IntegerUtil),
    (Signal::PcieTx, GpmMetricId::PcieTxPerSec),
    (Signal::PcieRx, GpmMetricId::PcieRxPerSec),
    (Signal::NvlinkTx, GpmMetricId::NvlinkTotalTxPerSec),
    (Signal::NvlinkRx, GpmMetricId::NvlinkTotalRxPerSec),
];

/// GPM refreshes every 100 ms, and two snapshots within one refresh give all zeros and no error.
/// Snapshots this far apart surely span a refresh, so their zeros are true.
const SURELY_REFRESHED: Duration = Duration::from_millis(250);

type Readings = Vec<(Signal, Result<f64, NvmlError>)>;

pub(super) struct Gpm<'nvml> {
    mig_instance: Option<u32>,
    last: Option<(Instant, GpmSample<'nvml>)>,
}

impl<'nvml> Gpm<'nvml> {
    pub(super) fn new(mig_instance: Option<u32>) -> Self {
        Self { mig_instance, last: None }
    }

    /// The rates since the last answer; empty when there is nothing new to tell.
    pub(super) fn read(&mut self, device: &Device<'nvml>) -> Result<Readings, NvmlError> {
        // Taken out first, so that no rate ever spans a failure.
        let last = self.last.take();
        let snapshot = match self.mig_instance {
            Some(instance) => device.gpm_mig_sample(instance)?,
            None => device.gpm_sample()?,
        };
        let now = Instant::now();
        let mut readings = Readings::new();
        if let Some((then, earlier)) = last {
            let answers =
                gpm_metrics_get(device.nvml(), &earlier, &snapshot, &METRICS.map(|m| m.1))?;
            let all_zero = answers.iter().flatten().all(|answer| answer.value == 0.0);
            if all_zero && now - then < SURELY_REFRESHED {
                self.last = Some((then, earlier));
                return Ok(readings);
            }
            let values = answers.into_iter().map(|answer| Ok(rounded(answer?.value, 100.0)));
            readings = METRICS.iter().map(|metric| metric.0).zip(values).collect();
        }
        self.last = Some((now, snapshot));
        Ok(readings)
    }
}
