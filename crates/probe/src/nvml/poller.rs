//! The sampling loop of one card. Each card has a thread, so a stuck one holds up no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuwarden_trace::{Gap, Gpu, GpuStream, Process, Sample, Signal, now_ns};

use super::{Card, Driver, explain};
use crate::outlet::Outlet;
use crate::{Event, Problem};

const SECOND: Duration = Duration::from_secs(1);
const LATE_TICKS_WORTH_A_WARNING: u32 = 10;

pub(crate) struct Poller {
    driver: Arc<Driver>,
    outlet: Outlet,
    track: Arc<GpuStream>,
    interval: Duration,
    use_gpm: bool,
    instances: BTreeMap<u32, Arc<GpuStream>>,
    batch: BTreeMap<Option<u32>, Vec<Sample>>,
    processes: Vec<Process>,
    last_good_ns: i64,
    late_ticks: u32,
}

impl Poller {
    pub(crate) fn new(
        driver: Arc<Driver>,
        outlet: Outlet,
        track: Arc<GpuStream>,
        interval: Duration,
        use_gpm: bool,
    ) -> Self {
        Self {
            driver,
            outlet,
            track,
            interval,
            use_gpm,
            instances: BTreeMap::new(),
            batch: BTreeMap::new(),
            processes: Vec::new(),
            last_good_ns: now_ns(),
            late_ticks: 0,
        }
    }

    /// Polls until told to stop. After an outage it takes a fresh handle every second.
    pub(crate) fn run(mut self) {
        let driver = Arc::clone(&self.driver);
        loop {
            let outcome = match driver.device(&self.track.gpu) {
                Ok(device) => self.poll(&mut Card::new(device, self.use_gpm)),
                Err(error) => Err(explain(&error)),
            };
            let Err(problem) = outcome else { return };
            let gap = Gap {
                gpu_uuid: self.track.gpu.uuid.clone(),
                start_ns: self.last_good_ns,
                end_ns: now_ns(),
                cause: problem.to_string(),
            };
            self.outlet.send(Event::Gap { track: Arc::clone(&self.track), gap });
            if !self.outlet.wait_until(Instant::now() + SECOND) {
                return;
            }
        }
    }

    fn poll(&mut self, card: &mut Card<'_>) -> Result<(), Problem> {
        let mut tick = Instant::now();
        let mut next_delivery = tick;
        loop {
            let deliver = tick >= next_delivery;
            let mut sample = card.read(deliver).inspect_err(|_| self.deliver(card))?;
            self.last_good_ns = sample.time_ns;
            // A burst's own records cross the bus.
            if self.outlet.burst_since(&self.track, sample.time_ns - 2 * self.interval_ns()) {
                sample.remove(Signal::PcieTx);
                sample.remove(Signal::PcieRx);
            }
            self.batch.entry(None).or_default().push(sample);
            for (id, sample) in card.read_instances() {
                self.batch.entry(Some(id)).or_default().push(sample);
            }
            if deliver {
                self.deliver(card);
                self.report_processes(card);
                next_delivery = tick + SECOND;
            }
            tick = self.next_tick(tick);
            while card.pcie_due().is_some_and(|due| due < tick && self.outlet.wait_until(due)) {
                // The next sample reports a failure.
                _ = card.count_pcie();
            }
            if !self.outlet.wait_until(tick) {
                self.deliver(card);
                return Ok(());
            }
        }
    }

    fn interval_ns(&self) -> i64 {
        i64::try_from(self.interval.as_nanos()).unwrap_or(i64::MAX / 4)
    }

    /// Ticks keep to an absolute schedule. Missed ones are skipped, not made up in a rush.
    fn next_tick(&mut self, last: Instant) -> Instant {
        let mut tick = last + self.interval;
        while tick < Instant::now() {
            tick += self.interval;
            self.late_ticks += 1;
            if self.late_ticks == LATE_TICKS_WORTH_A_WARNING {
                self.outlet.send(Event::Warning(format!(
                    "GPU {} was not read every {:?}: the driver or this machine fell behind.",
                    self.track.gpu.index.unwrap_or_default(),
                    self.interval,
                )));
            }
        }
        tick
    }

    fn deliver(&mut self, card: &mut Card<'_>) {
        self.batch.entry(None).or_default().extend(card.drain_power());
        for (instance, mut samples) in std::mem::take(&mut self.batch) {
            samples.sort_by_key(|sample| sample.time_ns);
            let track = match instance {
                None => &self.track,
                Some(id) => self.instances.entry(id).or_insert_with(|| {
                    self.outlet.new_track(Gpu { mig_instance: Some(id), ..self.track.gpu.clone() })
                }),
            };
            if !samples.is_empty() {
                self.outlet.send(Event::Samples { track: Arc::clone(track), samples });
            }
        }
    }

    fn report_processes(&mut self, card: &Card<'_>) {
        let Ok(mut processes) = card.processes() else { return };
        for process in &mut processes {
            let Process { pid, mig_instance, mem_used_mb, graphics, .. } = *process;
            match self.processes.iter().find(|known| known.pid == pid) {
                Some(known) => {
                    *process = Process { mig_instance, mem_used_mb, graphics, ..known.clone() }
                }
                None => self.driver.host.identify(process),
            }
        }
        self.processes.clone_from(&processes);
        let track = Arc::clone(&self.track);
        self.outlet.send(Event::Processes { track, time_ns: self.last_good_ns, processes });
    }
}
