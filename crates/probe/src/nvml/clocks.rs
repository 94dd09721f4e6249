//! A card's clocks and power limit. This is the only code that can change a card, and only through a [`Lease`].

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use gpuwarden_trace::Gpu;
use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::enums::device::GpuLockedClocksSetting;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};

use super::{Driver, explain};
use crate::{Options, Problem};

/// Like locked clocks, this folder does not outlast a reboot.
const MARKS: &str = "run/gpuwarden";
const SWITCH_TIMEOUT: Duration = Duration::from_secs(1);
/// The mark of a changed power limit, followed by the card's own in milliwatts.
const LIMIT_MARK: &str = "power-limit ";
const ROOT: &str =
    "Changing clocks or the power limit needs root, or CAP_SYS_ADMIN in a container.";

/// One card's clocks, in MHz, the core's first. Nothing here changes them.
pub struct Clocks {
    driver: Driver,
    gpu: Gpu,
    /// While the card is changed this file is not empty, and its holder has a lock on it.
    mark: PathBuf,
    top: [u32; 2],
}

impl Clocks {
    /// Those of the one GPU that `options` picks.
    pub fn open(options: &Options) -> Result<Self, Problem> {
        let driver = Driver::open(options)?;
        let [gpu] = &driver.gpus[..] else {
            return Err(Problem::new(format!("there are {} GPUs", driver.gpus.len()))
                .cure("Choose one with --gpu."));
        };
        let highest = |clock| driver.device(gpu)?.max_clock_info(clock);
        let top = highest(Clock::SM)
            .and_then(|core| Ok([core, highest(Clock::Memory)?]))
            .map_err(unreadable)?;
        let id = gpu.uuid.clone().unwrap_or(gpu.index.unwrap_or_default().to_string());
        let mark = options.root.join(MARKS).join(format!("clocks-{}", id.replace('/', "-")));
        Ok(Self { gpu: gpu.clone(), driver, mark, top })
    }

    /// The highest.
    pub fn top(&self) -> [u32; 2] {
        self.top
    }

    /// Every pair that the card offers, rising.
    pub fn supported(&self) -> Result<Vec<[u32; 2]>, Problem> {
        let (device, mut pairs) = (self.device().map_err(unreadable)?, Vec::new());
        for memory in device.supported_memory_clocks().map_err(unreadable)? {
            let cores = core_clocks(&device, memory).map_err(unreadable)?;
            pairs.extend(cores.into_iter().map(|core| [core, memory]));
        }
        pairs.sort_unstable();
        Ok(pairs)
    }

    /// The present power limit, and the lowest that can be set, in watts.
    pub fn power_limits_w(&self) -> Result<[u32; 2], Problem> {
        let read = || {
            let device = self.device()?;
            Ok([
                device.power_management_limit()?,
                device.power_management_limit_constraints()?.min_limit,
            ])
        };
        let [own_mw, least_mw] = read().map_err(|error| refused("read the power limit", &error))?;
        Ok([own_mw / 1000, least_mw.div_ceil(1000)])
    }

    /// Whether a lease was killed while it had the clocks locked or the power limit lowered.
    pub fn were_left_locked(&self) -> bool {
        File::open(&self.mark).is_ok_and(|mark| mark.try_lock_shared().is_ok() && is_marked(&mark))
    }

    /// Takes charge of the clocks. It first gives them back to the card, which shows that they may
    /// be changed, and undoes what a killed lease left.
    pub fn lease(&self) -> Result<Lease<'_>, Problem> {
        let mut lease = self.take()?;
        lease.holds_core = true;
        lease.release()?;
        Ok(lease)
    }

    /// Takes charge of the power limit, and leaves alone any clocks that someone else has locked. It
    /// undoes what a killed lease left, and then sets the limit as it is, which shows that it may.
    pub fn lease_power_limit(&self) -> Result<Lease<'_>, Problem> {
        let mut lease = self.take()?;
        lease.release()?;
        lease.holds_core = false;
        self.set_limit_mw(self.limit_mw()?)?;
        Ok(lease)
    }

    fn limit_mw(&self) -> Result<u32, Problem> {
        let read = self.device().and_then(|device| device.power_management_limit());
        read.map_err(|error| refused("read the power limit", &error))
    }

    fn set_limit_mw(&self, limit_mw: u32) -> Result<(), Problem> {
        let set = self.device().and_then(|mut device| device.set_power_management_limit(limit_mw));
        set.map_err(|error| {
            refused(&format!("set the power limit to {} W", limit_mw / 1000), &error)
        })
    }

    fn take(&self) -> Result<Lease<'_>, Problem> {
        let opened = self.mark.parent().map_or(Ok(()), fs::create_dir_all);
        let opened =
            opened.and_then(|()| File::options().create(true).append(true).open(&self.mark));
        let mark = opened.map_err(|error| self.unwritable(&error))?;
        mark.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Problem::new("another gpuwarden is setting this GPU's clocks")
            }
            TryLockError::Error(error) => self.unwritable(&error),
        })?;
        let left = fs::read_to_string(&self.mark).map_err(|error| self.unwritable(&error))?;
        let own_limit_mw = left.strip_prefix(LIMIT_MARK).and_then(|mw| mw.trim().parse().ok());
        let is_locked = is_marked(&mark) && own_limit_mw.is_none();
        Ok(Lease {
            clocks: self,
            mark,
            holds_core: is_locked,
            holds_memory: is_locked,
            own_limit_mw,
        })
    }

    fn device(&self) -> Result<Device<'_>, NvmlError> {
        self.driver.device(&self.gpu)
    }

    fn unwritable(&self, error: &io::Error) -> Problem {
        Problem::new(format!("cannot write {}: {error}", self.mark.display())).cure(ROOT)
    }
}

/// The right to lock a card's clocks, or else to lower its power limit. Dropping it undoes that.
pub struct Lease<'a> {
    clocks: &'a Clocks,
    mark: File,
    /// Whether each clock may be locked.
    holds_core: bool,
    holds_memory: bool,
    /// The power limit to put back.
    own_limit_mw: Option<u32>,
}

impl Lease<'_> {
    /// Locks both clocks. The highest memory clock needs no lock, which many cards could not give.
    pub fn lock(&mut self, [core_mhz, mem_mhz]: [u32; 2]) -> Result<(), Problem> {
        if !is_marked(&self.mark) {
            self.mark.write_all(b"locked\n").map_err(|error| self.clocks.unwritable(&error))?;
        }
        self.holds_core = true;
        let mut device = self.clocks.device().map_err(|error| explain(&error))?;
        if mem_mhz == self.clocks.top[1] {
            self.release_memory()?;
        } else {
            self.holds_memory = true;
            let locked = device.set_mem_locked_clocks(mem_mhz, mem_mhz);
            locked
                .map_err(|error| refused(&format!("lock the memory at {mem_mhz} MHz"), &error))?;
        }
        let range =
            GpuLockedClocksSetting::Numeric { min_clock_mhz: core_mhz, max_clock_mhz: core_mhz };
        device
            .set_gpu_locked_clocks(range)
            .map_err(|error| refused(&format!("lock the core at {core_mhz} MHz"), &error))
    }

    /// Locks both clocks, and gives the time until the card reported them. That is `None` if it
    /// had not within a second, as when it is held back by its power limit.
    pub fn lock_timed(&mut self, pair: [u32; 2]) -> Result<Option<Duration>, Problem> {
        let started = Instant::now();
        self.lock(pair)?;
        let device = self.clocks.device().map_err(|error| explain(&error))?;
        while started.elapsed() < SWITCH_TIMEOUT {
            if [Clock::SM, Clock::Memory].map(|clock| device.clock_info(clock).ok())
                == pair.map(Some)
            {
                return Ok(Some(started.elapsed()));
            }
            thread::sleep(Duration::from_millis(1));
        }
        Ok(None)
    }

    /// Sets the power limit.
    pub fn limit_power(&mut self, limit_w: u32) -> Result<(), Problem> {
        if self.own_limit_mw.is_none() {
            let own_mw = self.clocks.limit_mw()?;
            let marked = self.mark.write_all(format!("{LIMIT_MARK}{own_mw}\n").as_bytes());
            marked.map_err(|error| self.clocks.unwritable(&error))?;
            self.own_limit_mw = Some(own_mw);
        }
        self.clocks.set_limit_mw(limit_w.saturating_mul(1000))
    }

    /// Gives the card its own clocks and power limit back.
    pub fn release(&mut self) -> Result<(), Problem> {
        let limit = self.own_limit_mw.map_or(Ok(()), |own_mw| self.clocks.set_limit_mw(own_mw));
        let core = match self.holds_core {
            true => self.clocks.device().and_then(|mut device| device.reset_gpu_locked_clocks()),
            false => Ok(()),
        };
        let memory = self.release_memory();
        core.map_err(|error| refused("unlock the core clock", &error)).and(memory).and(limit)?;
        self.own_limit_mw = None;
        self.mark.set_len(0).map_err(|error| self.clocks.unwritable(&error))
    }

    fn release_memory(&mut self) -> Result<(), Problem> {
        if self.holds_memory {
            match self.clocks.device().and_then(|mut device| device.reset_mem_locked_clocks()) {
                // A card that cannot lock its memory has nothing to undo.
                Ok(()) | Err(NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_)) => {}
                Err(error) => return Err(refused("unlock the memory clock", &error)),
            }
        }
        self.holds_memory = false;
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // If this fails the mark stays, so the next lease tries again.
        if is_marked(&self.mark) {
            let _ = self.release();
        }
    }
}

#[allow(unsafe_code, reason = "nvml-wrapper has room for 128, and a V100 offers more")]
fn core_clocks(device: &Device<'_>, mem_mhz: u32) -> Result<Vec<u32>, NvmlError> {
    const ROOM: u32 = 2048;
    let get = nvml_sym(device.nvml().lib().nvmlDeviceGetSupportedGraphicsClocks.as_ref())?;
    let (mut clocks, mut count) = (vec![0; ROOM as usize], ROOM);
    // SAFETY: the handle belongs to this library, which `device` keeps alive, and the count is the
    // buffer's.
    nvml_try(unsafe { get(device.handle(), mem_mhz, &mut count, clocks.as_mut_ptr()) })?;
    clocks.truncate(count as usize);
    Ok(clocks)
}

fn is_marked(mark: &File) -> bool {
    mark.metadata().is_ok_and(|metadata| metadata.len() > 0)
}

fn unreadable(error: NvmlError) -> Problem {
    let Problem { cause, cure } = explain(&error);
    Problem { cause: format!("cannot read the card's clocks: {cause}"), cure }
}

fn refused(what: &str, error: &NvmlError) -> Problem {
    let Problem { cause, cure } = match error {
        NvmlError::NoPermission => Problem::new("the driver denied permission").cure(ROOT),
        NvmlError::NotSupported => Problem::new("this card or driver does not allow it"),
        other => explain(other),
    };
    Problem { cause: format!("cannot {what}: {cause}"), cure }
}
