//! One hold on a card's counters: starts them, drains their records, and lets go.

use std::time::Duration;

use cudarc::cupti::sys::{
    CUpti_PmSampling_CounterData_GetSampleInfo_Params,
    CUpti_PmSampling_CounterDataImage_Initialize_Params, CUpti_PmSampling_DecodeData_Params,
    CUpti_PmSampling_Disable_Params, CUpti_PmSampling_Enable_Params,
    CUpti_PmSampling_GetCounterDataInfo_Params, CUpti_PmSampling_GetCounterDataSize_Params,
    CUpti_PmSampling_Object, CUpti_PmSampling_SetConfig_Params, CUpti_PmSampling_Start_Params,
    CUpti_PmSampling_Stop_Params, CUpti_PmSampling_TriggerMode,
};

use super::cupti::{Cupti, call};
use super::metrics::Config;
use crate::Problem;

/// Roughly how fast the system clock runs, where it has to time the samples.
const SYSCLK_GHZ: f64 = 1.5;
/// The shortest interval that Turing and the A100 allow.
const MIN_SYSCLK_CYCLES: f64 = 20_000.0;

/// One card, as CUPTI knows it.
#[derive(Clone, Copy)]
pub(super) struct Device {
    pub(super) cupti: &'static Cupti,
    pub(super) index: usize,
    pub(super) has_time_trigger: bool,
}

impl Device {
    /// The interval nearest to this that the card can keep.
    pub(super) fn possible(self, interval: Duration) -> Duration {
        match self.has_time_trigger {
            true => interval,
            false => interval.max(Duration::from_secs_f64(MIN_SYSCLK_CYCLES / SYSCLK_GHZ / 1e9)),
        }
    }
}

/// How the card is to sample, and how much room its records get.
pub(super) struct Settings {
    pub(super) interval: Duration,
    /// Where the card's raw records wait. Once it overflows, none of them can be read.
    pub(super) buffer_bytes: usize,
    /// The records that one drain can take. Any more that are waiting are lost.
    pub(super) image_records: u32,
}

/// One interval's counts, in the order of the configuration's signals.
pub(super) struct Record {
    pub(super) start_ns: i64,
    pub(super) end_ns: i64,
    pub(super) values: Vec<f64>,
}

/// The card's counters, held until this is dropped.
pub(super) struct Session {
    cupti: &'static Cupti,
    object: *mut CUpti_PmSampling_Object,
}

impl Session {
    /// Starts sampling, and returns the counter data image that [`Self::drain`] needs.
    pub(super) fn open(
        device: Device,
        config: &Config,
        settings: &Settings,
    ) -> Result<(Self, Vec<u8>), Problem> {
        // SAFETY: the struct is this function's, and holds no input pointers.
        let enabled = unsafe {
            call!(device.cupti, "cuptiPmSamplingEnable",
                CUpti_PmSampling_Enable_Params up to pPmSamplingObject { deviceIndex: device.index })?
        };
        let session = Self { cupti: device.cupti, object: enabled.pPmSamplingObject };
        session.configure(device, config, settings)?;
        let mut data = session.data_image(config, settings.image_records)?;
        session.reset(&mut data)?;
        session.start()?;
        Ok((session, data))
    }

    /// Takes the records that are waiting. [`Self::reset`] must come before the next drain.
    pub(super) fn drain(&self, config: &Config, data: &mut [u8]) -> Result<Vec<Record>, Problem> {
        let records = self.decode(data)?;
        let record = |index| {
            let (start_ns, end_ns) = self.times(data, index)?;
            Ok(Record { start_ns, end_ns, values: config.evaluate(data, index)? })
        };
        (0..records).map(record).collect()
    }

    fn configure(&self, device: Device, config: &Config, asked: &Settings) -> Result<(), Problem> {
        use CUpti_PmSampling_TriggerMode::{
            CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL as SYSCLK,
            CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL as TIME,
        };
        let interval_ns = asked.interval.as_nanos() as f64;
        let (trigger, interval) = match device.has_time_trigger {
            true => (TIME, interval_ns),
            false => (SYSCLK, (interval_ns * SYSCLK_GHZ).max(MIN_SYSCLK_CYCLES)),
        };
        // SAFETY: the struct is this function's, and the image outlives the session. CUPTI 12.6
        // refuses a struct that goes on after the trigger.
        unsafe {
            call!(self.cupti, "cuptiPmSamplingSetConfig",
                CUpti_PmSampling_SetConfig_Params up to triggerMode {
                pPmSamplingObject: self.object,
                configSize: config.image.len(),
                pConfig: config.image.as_ptr(),
                hardwareBufferSize: asked.buffer_bytes,
                samplingInterval: interval as u64,
                triggerMode: trigger,
            })
        }
        .map(drop)
    }

    fn data_image(&self, config: &Config, records: u32) -> Result<Vec<u8>, Problem> {
        let mut names = config.names();
        // SAFETY: the struct is this function's, and the names outlive the call.
        let sized = unsafe {
            call!(self.cupti, "cuptiPmSamplingGetCounterDataSize",
                CUpti_PmSampling_GetCounterDataSize_Params up to counterDataSize {
                pPmSamplingObject: self.object,
                pMetricNames: names.as_mut_ptr(),
                numMetrics: names.len(),
                maxSamples: records,
            })?
        };
        Ok(vec![0; sized.counterDataSize])
    }

    /// Empties the image.
    pub(super) fn reset(&self, data: &mut [u8]) -> Result<(), Problem> {
        // SAFETY: the struct is this function's, and the size is the buffer's.
        unsafe {
            call!(self.cupti, "cuptiPmSamplingCounterDataImageInitialize",
                CUpti_PmSampling_CounterDataImage_Initialize_Params up to pCounterData {
                pPmSamplingObject: self.object, counterDataSize: data.len(), pCounterData: data.as_mut_ptr(),
            })
        }
        .map(drop)
    }

    fn start(&self) -> Result<(), Problem> {
        // SAFETY: the struct is this function's, and the object is live.
        unsafe {
            call!(self.cupti, "cuptiPmSamplingStart",
                CUpti_PmSampling_Start_Params up to pPmSamplingObject { pPmSamplingObject: self.object })
        }
        .map(drop)
    }

    /// Ends the sampling. What is waiting can still be drained, once.
    pub(super) fn stop(&self) {
        // SAFETY: the struct is this function's. Stopping twice only returns an error.
        let _ = unsafe {
            call!(self.cupti, "cuptiPmSamplingStop",
                CUpti_PmSampling_Stop_Params up to pPmSamplingObject { pPmSamplingObject: self.object })
        };
    }

    /// Moves waiting records from the card into `data`, and counts them.
    fn decode(&self, data: &mut [u8]) -> Result<usize, Problem> {
        // SAFETY: each struct is its function's, and the size is the buffer's.
        unsafe {
            call!(self.cupti, "cuptiPmSamplingDecodeData",
                CUpti_PmSampling_DecodeData_Params up to overflow {
                pPmSamplingObject: self.object,
                pCounterDataImage: data.as_mut_ptr(),
                counterDataImageSize: data.len(),
            })?;
            let info = call!(self.cupti, "cuptiPmSamplingGetCounterDataInfo",
                CUpti_PmSampling_GetCounterDataInfo_Params up to numCompletedSamples {
                pCounterDataImage: data.as_ptr(), counterDataImageSize: data.len(),
            })?;
            Ok(info.numCompletedSamples)
        }
    }

    /// When a record began and ended, in Unix nanoseconds.
    fn times(&self, data: &[u8], index: usize) -> Result<(i64, i64), Problem> {
        // SAFETY: the struct is this function's, and the size is the buffer's.
        let info = unsafe {
            call!(self.cupti, "cuptiPmSamplingCounterDataGetSampleInfo",
                CUpti_PmSampling_CounterData_GetSampleInfo_Params up to endTimestamp {
                pPmSamplingObject: self.object,
                pCounterDataImage: data.as_ptr(),
                counterDataImageSize: data.len(),
                sampleIndex: index,
            })?
        };
        Ok((info.startTimestamp.cast_signed(), info.endTimestamp.cast_signed()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop();
        // SAFETY: the struct is this function's, and the object is not used again.
        let _ = unsafe {
            call!(self.cupti, "cuptiPmSamplingDisable",
                CUpti_PmSampling_Disable_Params up to pPmSamplingObject { pPmSamplingObject: self.object })
        };
    }
}

pub(super) fn silent() -> Problem {
    Problem::new("the card's counters started but delivered nothing")
}
