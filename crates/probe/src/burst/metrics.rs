//! Picks the counters that a chip has and that fit in one pass, and turns raw records into samples.

use std::ffi::{CStr, CString, c_char};

use cudarc::cupti::sys::{
    CUpti_Device_GetChipName_Params, CUpti_MetricType,
    CUpti_PmSampling_GetCounterAvailability_Params, CUpti_Profiler_Host_ConfigAddMetrics_Params,
    CUpti_Profiler_Host_Deinitialize_Params, CUpti_Profiler_Host_EvaluateToGpuValues_Params,
    CUpti_Profiler_Host_GetBaseMetrics_Params, CUpti_Profiler_Host_GetConfigImage_Params,
    CUpti_Profiler_Host_GetConfigImageSize_Params, CUpti_Profiler_Host_GetNumOfPasses_Params,
    CUpti_Profiler_Host_Initialize_Params, CUpti_Profiler_Host_Object, CUpti_ProfilerType,
};
use gpuwarden_trace::{Sample, Signal};

use super::cupti::{Cupti, call};
use crate::Problem;

const PERCENT: &str = "avg.pct_of_peak_sustained_elapsed";

/// Each signal's counter, under the names that chips give it, and how to roll it up. Where a pass
/// cannot hold them all, the earlier ones win.
const WANTED: [(Signal, &[&str], &str); 15] = [
    (Signal::HwTensor, &["sm__pipe_tensor_cycles_active_realtime"], PERCENT),
    (Signal::HwDramRead, &["dram__read_throughput", "dramc__read_throughput"], PERCENT),
    (Signal::HwDramWrite, &["dram__write_throughput", "dramc__write_throughput"], PERCENT),
    (Signal::HwSmActive, &["sm__cycles_active"], PERCENT),
    (Signal::HwLaunches, &["gr__dispatch_count"], "sum"),
    (Signal::HwInst, &["sm__inst_executed_realtime"], PERCENT),
    (Signal::HwTensorCycles, &["sm__pipe_tensor_cycles_active_realtime"], "sum"),
    (Signal::HwSmCycles, &["sm__cycles_elapsed"], "avg"),
    (Signal::HwXu, &["sm__inst_executed_pipe_xu_realtime"], PERCENT),
    (Signal::HwAlu, &["sm__inst_executed_pipe_alu_realtime"], PERCENT),
    (Signal::HwFma, &["sm__inst_executed_pipe_fma_realtime"], PERCENT),
    (Signal::HwFp64, &["sm__pipe_fp64_cycles_active_realtime"], PERCENT),
    (Signal::HwL2, &["lts__t_sectors"], PERCENT),
    (Signal::HwPcieRead, &["pcie__read_bytes"], "sum"),
    (Signal::HwPcieWrite, &["pcie__write_bytes"], "sum"),
];

type Metric = (Signal, CString);

/// What a chip needs to be told before its counters can be named.
struct Chip {
    cupti: &'static Cupti,
    name: *const c_char,
    availability: Vec<u8>,
}

/// CUPTI's host-side object, which schedules metrics and evaluates them.
struct Evaluator {
    cupti: &'static Cupti,
    object: *mut CUpti_Profiler_Host_Object,
}

/// The counters to sample on one card.
pub(super) struct Config {
    pub(super) image: Vec<u8>,
    metrics: Vec<Metric>,
    evaluator: Evaluator,
    _chip: Chip,
}

impl Config {
    pub(super) fn resolve(cupti: &'static Cupti, device: usize) -> Result<Self, Problem> {
        let chip = Chip::query(cupti, device)?;
        let offered = chip.evaluator()?.base_metrics()?;
        let options: Vec<Vec<Metric>> =
            WANTED.iter().map(|want| spellings(want, &offered)).collect();
        let mut metrics: Vec<Metric> = options.iter().filter_map(|o| o.first().cloned()).collect();
        if chip.schedule(&metrics).is_err() {
            metrics.clear();
            for spellings in options {
                let fits = |metric: &Metric| {
                    chip.schedule(&[&metrics[..], std::slice::from_ref(metric)].concat()).is_ok()
                };
                let fitting = spellings.into_iter().find(fits);
                metrics.extend(fitting);
            }
        }
        if metrics.is_empty() {
            return Err(Problem::new("this chip offers none of the counters that a burst reads"));
        }
        let (evaluator, image) = chip.schedule(&metrics)?;
        Ok(Self { image, metrics, evaluator, _chip: chip })
    }

    /// The metrics' names, which live as long as `self`.
    pub(super) fn names(&self) -> Vec<*const c_char> {
        pointers(&self.metrics)
    }

    /// Evaluates one record of a counter data image that was set up for these metrics.
    pub(super) fn evaluate(
        &self,
        data: &[u8],
        index: usize,
        time_ns: i64,
    ) -> Result<Sample, Problem> {
        let mut names = self.names();
        let mut values = vec![f64::NAN; names.len()];
        // SAFETY: the struct is this function's; `values` has room for one value a name.
        unsafe {
            call!(self.evaluator.cupti, "cuptiProfilerHostEvaluateToGpuValues",
                CUpti_Profiler_Host_EvaluateToGpuValues_Params up to pMetricValues {
                pHostObject: self.evaluator.object,
                pCounterDataImage: data.as_ptr(),
                counterDataImageSize: data.len(),
                rangeIndex: index,
                ppMetricNames: names.as_mut_ptr(),
                numMetrics: names.len(),
                pMetricValues: values.as_mut_ptr(),
            })?;
        }
        let mut sample = Sample::new(time_ns);
        for ((signal, _), value) in self.metrics.iter().zip(values) {
            sample.set(*signal, coarsened(*signal, value));
        }
        Ok(sample)
    }
}

/// The chip's names for a counter: the plain one first, then those with a group prefix.
fn spellings(
    &(signal, counters, rollup): &(Signal, &[&str], &str),
    offered: &[String],
) -> Vec<Metric> {
    let mut names: Vec<&String> = offered
        .iter()
        .filter(|name| name.rsplit('.').next().is_some_and(|last| counters.contains(&last)))
        .collect();
    names.sort_by_key(|name| name.len());
    let full = names.into_iter().filter_map(|name| CString::new(format!("{name}.{rollup}")).ok());
    full.map(|name| (signal, name)).collect()
}

/// Rounds away the noise that would triple a recording's size.
fn coarsened(signal: Signal, value: f64) -> f64 {
    let step = match signal {
        Signal::HwPcieRead | Signal::HwPcieWrite => 65536.0,
        // Seven significant bits are within 0.8% for one sample, and far closer over a step.
        Signal::HwTensorCycles => (value.log2().floor() - 6.0).max(14.0).exp2(),
        Signal::HwSmCycles => 2048.0,
        Signal::HwLaunches => 1.0,
        _ if value < 10.0 => return (value * 10.0).round() / 10.0,
        // Counters of different clock domains can put a saturated unit a little over its peak.
        _ if (100.0..102.0).contains(&value) => return 100.0,
        _ => 1.0,
    };
    (value / step).round() * step
}

fn pointers(metrics: &[Metric]) -> Vec<*const c_char> {
    metrics.iter().map(|(_, name)| name.as_ptr()).collect()
}

impl Chip {
    fn query(cupti: &'static Cupti, device: usize) -> Result<Self, Problem> {
        // SAFETY: each struct is its function's. The image is asked for its size with a null
        // pointer, and then filled at that size. The chip's name is a static string.
        unsafe {
            let name = call!(cupti, "cuptiDeviceGetChipName",
                CUpti_Device_GetChipName_Params up to pChipName { deviceIndex: device })?
            .pChipName;
            let ask = |image: *mut u8, size: usize| {
                call!(cupti, "cuptiPmSamplingGetCounterAvailability",
                    CUpti_PmSampling_GetCounterAvailability_Params up to pCounterAvailabilityImage {
                    deviceIndex: device,
                    counterAvailabilityImageSize: size,
                    pCounterAvailabilityImage: image,
                })
            };
            let mut availability =
                vec![0; ask(std::ptr::null_mut(), 0)?.counterAvailabilityImageSize];
            ask(availability.as_mut_ptr(), availability.len())?;
            Ok(Self { cupti, name, availability })
        }
    }

    fn evaluator(&self) -> Result<Evaluator, Problem> {
        // SAFETY: the struct is this function's, and its pointers came from `query`.
        let made = unsafe {
            call!(self.cupti, "cuptiProfilerHostInitialize",
                CUpti_Profiler_Host_Initialize_Params up to pHostObject {
                profilerType: CUpti_ProfilerType::CUPTI_PROFILER_TYPE_PM_SAMPLING,
                pChipName: self.name,
                pCounterAvailabilityImage: self.availability.as_ptr(),
            })?
        };
        Ok(Evaluator { cupti: self.cupti, object: made.pHostObject })
    }

    /// The configuration image for `metrics`, if they fit in one pass.
    fn schedule(&self, metrics: &[Metric]) -> Result<(Evaluator, Vec<u8>), Problem> {
        let evaluator = self.evaluator()?;
        let mut names = pointers(metrics);
        // SAFETY: each struct is its function's; the names outlive the calls, and the image has
        // the size that CUPTI asked for.
        unsafe {
            call!(self.cupti, "cuptiProfilerHostConfigAddMetrics",
                CUpti_Profiler_Host_ConfigAddMetrics_Params up to numMetrics {
                pHostObject: evaluator.object, ppMetricNames: names.as_mut_ptr(), numMetrics: names.len(),
            })?;
            let size = call!(self.cupti, "cuptiProfilerHostGetConfigImageSize",
                CUpti_Profiler_Host_GetConfigImageSize_Params up to configImageSize {
                pHostObject: evaluator.object,
            })?
            .configImageSize;
            let mut image = vec![0; size];
            call!(self.cupti, "cuptiProfilerHostGetConfigImage",
                CUpti_Profiler_Host_GetConfigImage_Params up to pConfigImage {
                pHostObject: evaluator.object, configImageSize: size, pConfigImage: image.as_mut_ptr(),
            })?;
            let passes = call!(self.cupti, "cuptiProfilerHostGetNumOfPasses",
                CUpti_Profiler_Host_GetNumOfPasses_Params up to numOfPasses {
                configImageSize: size, pConfigImage: image.as_mut_ptr(),
            })?
            .numOfPasses;
            match passes {
                1 => Ok((evaluator, image)),
                _ => Err(Problem::new(format!("the counters need {passes} passes"))),
            }
        }
    }
}

impl Evaluator {
    fn base_metrics(&self) -> Result<Vec<String>, Problem> {
        use CUpti_MetricType::{CUPTI_METRIC_TYPE_COUNTER, CUPTI_METRIC_TYPE_THROUGHPUT};
        let mut names = Vec::new();
        for kind in [CUPTI_METRIC_TYPE_COUNTER, CUPTI_METRIC_TYPE_THROUGHPUT] {
            // SAFETY: the struct is this function's, and CUPTI answers with `numMetrics` strings
            // that stay valid until the next call.
            unsafe {
                let list = call!(self.cupti, "cuptiProfilerHostGetBaseMetrics",
                    CUpti_Profiler_Host_GetBaseMetrics_Params up to numMetrics {
                    pHostObject: self.object, metricType: kind,
                })?;
                let name =
                    |i| CStr::from_ptr(*list.ppMetricNames.add(i)).to_string_lossy().into_owned();
                names.extend((0..list.numMetrics).map(name));
            }
        }
        Ok(names)
    }
}

impl Drop for Evaluator {
    fn drop(&mut self) {
        // SAFETY: the struct is this function's, and the object is not used again.
        let _ = unsafe {
            call!(self.cupti, "cuptiProfilerHostDeinitialize",
                CUpti_Profiler_Host_Deinitialize_Params up to pHostObject { pHostObject: self.object })
        };
    }
}
