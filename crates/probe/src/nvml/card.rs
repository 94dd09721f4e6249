//! Reads one card, field by field, so that a failure costs only its own signal.

use std::collections::BTreeMap;
use std::time::Instant;

use gpuwarden_trace::{Process, Sample, Signal, Tier, now_ns};
use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, MemoryError, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::sys_exports::field_id::{
    NVML_FI_DEV_PCIE_COUNT_RX_BYTES, NVML_FI_DEV_PCIE_COUNT_TX_BYTES,
};

use super::gpm::Gpm;
use super::mig::{self, Instance};
use super::pcie::{PcieMeter, Traffic};
use super::power::PowerBuffer;
use super::values::{MIB, fields, memory_mb, rounded, watts};
use super::{explain, is_outage, processes};
use crate::Problem;

type Reading = Result<f64, NvmlError>;
type Field = (Signal, fn(&Device<'_>) -> Reading);

const EVERY_TICK: &[Field] = &[
    (Signal::PowerDraw, |d| d.power_usage().map(watts)),
    (Signal::Temperature, |d| d.temperature(TemperatureSensor::Gpu).map(f64::from)),
    (Signal::SmClock, |d| d.clock_info(Clock::SM).map(f64::from)),
    (Signal::MemClock, |d| d.clock_info(Clock::Memory).map(f64::from)),
];
const EVERY_SECOND: &[Field] = &[
    (Signal::PowerLimit, |d| d.enforced_power_limit().map(watts)),
    (Signal::EncoderUtil, |d| d.encoder_utilization().map(|u| u.utilization.into())),
    (Signal::DecoderUtil, |d| d.decoder_utilization().map(|u| u.utilization.into())),
    (Signal::FanSpeed, |d| match d.fan_speed(0) {
        // A card without fans has no fan 0.
        Err(NvmlError::InvalidArg) => Err(NvmlError::NotSupported),
        speed => speed.map(f64::from),
    }),
    (Signal::ThrottleReasons, |d| d.current_throttle_reasons().map(|r| r.bits() as f64)),
];
/// The energy counter alone takes 3.5 ms.
const EVERY_TEN_SECONDS: &[Field] = &[
    (Signal::Energy, |d| d.total_energy_consumption().map(|mj| mj as f64 / 1e3)),
    (Signal::EccErrors, |d| {
        d.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile).map(|n| n as f64)
    }),
];

pub(crate) struct Card<'nvml> {
    device: Device<'nvml>,
    gpm: Option<Gpm<'nvml>>,
    use_gpm: bool,
    instances: Vec<Instance<'nvml>>,
    power: PowerBuffer,
    pcie: PcieMeter,
    seconds: u64,
    /// Why each absent signal was absent when it was last tried.
    pub(crate) missing: BTreeMap<Signal, Problem>,
    outage: Option<Problem>,
}

impl<'nvml> Card<'nvml> {
    pub(crate) fn new(device: Device<'nvml>, use_gpm: bool) -> Self {
        // The fastest link of a data-centre card without GPM.
        let generation = device.max_pcie_link_gen().unwrap_or(4);
        let pcie = PcieMeter::new(generation, device.max_pcie_link_width().unwrap_or(16));
        let mut card = Self {
            device,
            gpm: None,
            use_gpm,
            instances: Vec::new(),
            power: PowerBuffer::new(),
            pcie,
            seconds: 0,
            missing: BTreeMap::new(),
            outage: None,
        };
        match card.gpm_support() {
            Ok(()) => card.gpm = Some(Gpm::new(None)),
            Err(problem) => card.lose_profiling(&problem),
        }
        card
    }

    /// Reads the card. `full` adds the slow fields, and should be set once a second.
    /// The error is an outage: nothing answered.
    pub(crate) fn read(&mut self, full: bool) -> Result<Sample, Problem> {
        let mut sample = Sample::new(now_ns());
        self.outage = None;
        let rates = self.device.utilization_rates().map(|u| [u.gpu, u.memory].map(f64::from));
        self.store(&mut sample, [Signal::GpuUtilization, Signal::MemUtilization], rates);
        let memory = memory_mb(&self.device);
        self.store(&mut sample, [Signal::MemUsed, Signal::MemTotal], memory);
        self.read_fields(&mut sample, EVERY_TICK);
        if let Some(problem) = self.outage.take().filter(|_| sample.is_empty()) {
            return Err(problem);
        }
        if full {
            self.read_fields(&mut sample, EVERY_SECOND);
            if self.seconds.is_multiple_of(10) {
                self.read_fields(&mut sample, EVERY_TEN_SECONDS);
                self.instances = mig::instances(
                    &self.device,
                    self.gpm_support().is_ok(),
                    std::mem::take(&mut self.instances),
                );
            }
            self.seconds += 1;
        }
        if let Some(instant) = self.power.unbuffered(&self.device) {
            self.store(&mut sample, [Signal::PowerInstant], instant.map(|w| [w]));
        }
        self.read_profiling(&mut sample);
        Ok(sample)
    }

    /// One sample for each MIG instance, with its id.
    pub(crate) fn read_instances(&mut self) -> Vec<(u32, Sample)> {
        self.instances.iter_mut().map(|instance| instance.read(&self.device)).collect()
    }

    /// The driver's 50 Hz power readings since the last call.
    pub(crate) fn drain_power(&mut self) -> Vec<Sample> {
        self.power.drain(&self.device)
    }

    pub(crate) fn processes(&self) -> Result<Vec<Process>, Problem> {
        processes::list(&self.device).map_err(|error| explain(&error))
    }

    fn gpm_support(&self) -> Result<(), Problem> {
        if !self.use_gpm {
            return Err(Problem::new("turned off").cure("Leave out --no-gpm."));
        }
        match self.device.gpm_support() {
            Ok(true) => Ok(()),
            Ok(false) | Err(NvmlError::NotSupported) => {
                Err(Problem::new("this card has no GPM, which came with Hopper")
                    .cure("Log DCGM's profiling fields with `dcgmi dmon` and classify that file."))
            }
            Err(error) => Err(explain(&error)),
        }
    }

    fn read_profiling(&mut self, sample: &mut Sample) {
        let mut answered = false;
        match self.gpm.as_mut().map(|gpm| gpm.read(&self.device)) {
            Some(Ok(readings)) => {
                answered = true;
                for (signal, reading) in readings {
                    self.store(sample, [signal], reading.map(|value| [value]));
                }
            }
            Some(Err(error)) => self.lose_profiling(&explain(&error)),
            None => {}
        }
        match answered {
            true => self.pcie.count(Instant::now(), None),
            false => self.read_pcie_counters(sample),
        }
    }

    /// When [`Self::count_pcie`] must next be called, if that is needed between samples.
    pub(crate) fn pcie_due(&self) -> Option<Instant> {
        self.pcie.due()
    }

    pub(crate) fn count_pcie(&mut self) -> Result<(), NvmlError> {
        let ids = [NVML_FI_DEV_PCIE_COUNT_TX_BYTES, NVML_FI_DEV_PCIE_COUNT_RX_BYTES];
        let counters = fields(&self.device, ids).map(|[tx, rx]| Traffic { tx, rx });
        self.pcie.count(Instant::now(), counters.as_ref().ok().copied());
        counters.map(drop)
    }

    fn read_pcie_counters(&mut self, sample: &mut Sample) {
        let rates = self.count_pcie().map(|()| self.pcie.take_rates()).transpose();
        let mbps = |Traffic { tx, rx }| [tx, rx].map(|rate| rounded(rate / MIB, 10.0));
        if let Some(rates) = rates {
            self.store(sample, [Signal::PcieTx, Signal::PcieRx], rates.map(mbps));
        }
    }

    fn lose_profiling(&mut self, problem: &Problem) {
        let profiling = Signal::ALL.iter().filter(|signal| signal.tier() == Tier::Profiling);
        self.missing.extend(profiling.map(|&signal| (signal, problem.clone())));
    }

    fn read_fields(&mut self, sample: &mut Sample, fields: &[Field]) {
        for &(signal, read) in fields {
            self.store(sample, [signal], read(&self.device).map(|value| [value]));
        }
    }

    fn store<const N: usize>(
        &mut self,
        sample: &mut Sample,
        signals: [Signal; N],
        readings: Result<[f64; N], NvmlError>,
    ) {
        for (position, signal) in signals.into_iter().enumerate() {
            let problem = match &readings {
                Ok(values) if sample.set(signal, values[position]) => {
                    self.missing.remove(&signal);
                    continue;
                }
                Ok(values) => {
                    Problem::new(format!("the driver gave an impossible {}", values[position]))
                }
                Err(error) if is_outage(error) => self.outage.insert(explain(error)).clone(),
                Err(error) => explain(error),
            };
            self.missing.insert(signal, problem);
        }
    }
}
