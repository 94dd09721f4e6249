//! The basic, profiling and health tiers, through NVML.
//!
//! A [`Driver`] opens the library. Each [`Poller`] reads one [`Card`] on a schedule, and the card leaves
//! whatever needs state between readings to `gpm`, `pcie`, `power` and `mig`. Only `clocks` changes a setting.

mod card;
pub(crate) mod clocks;
pub(crate) mod energy;
mod gpm;
mod mig;
mod pcie;
mod poller;
mod power;
mod processes;
mod values;

use std::ffi::{CStr, OsStr};
use std::path::{Path, PathBuf};

use gpuwarden_trace::Gpu;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

pub(crate) use self::card::Card;
pub(crate) use self::poller::Poller;
use crate::host::{Host, is_version};
use crate::{Options, Problem};

const LIBRARY: &str = "libnvidia-ml.so.1";

/// The open library, and the cards that it listed.
pub(crate) struct Driver {
    pub(crate) nvml: Nvml,
    pub(crate) host: Host,
    pub(crate) gpus: Vec<Gpu>,
}

impl Driver {
    pub(crate) fn open(options: &Options) -> Result<Self, Problem> {
        let host = Host::new(&options.root);
        let library = options.nvml.as_deref().map_or(OsStr::new(LIBRARY), Path::as_os_str);
        let nvml = Nvml::builder().lib_path(library).init().map_err(|error| match error {
            NvmlError::LibRmVersionMismatch => version_mismatch(&host, options),
            other => explain(&other),
        })?;
        let count = nvml.device_count().map_err(|error| explain(&error))?;
        if count == 0 {
            return Err(Problem::new("the NVIDIA driver lists no GPU")
                .cure("In a container, pass the GPUs in (docker run --gpus all)."));
        }
        let wanted = |gpu: &Gpu, id: &String| {
            gpu.uuid.as_ref() == Some(id) || gpu.index.is_some_and(|i| i.to_string() == *id)
        };
        let mut gpus: Vec<Gpu> = (0..count).map(|index| identify(&nvml, &host, index)).collect();
        if let Some(id) = options.gpus.iter().find(|id| !gpus.iter().any(|gpu| wanted(gpu, id))) {
            return Err(Problem::new(format!("there is no GPU {id}"))
                .cure(format!("Give a UUID, or an index from 0 to {}.", count - 1)));
        }
        gpus.retain(|gpu| options.gpus.is_empty() || options.gpus.iter().any(|id| wanted(gpu, id)));
        Ok(Self { nvml, host, gpus })
    }

    /// A fresh handle. Indices shift when a card drops off the bus, so the UUID comes first.
    pub(crate) fn device(&self, gpu: &Gpu) -> Result<Device<'_>, NvmlError> {
        match &gpu.uuid {
            Some(uuid) => self.nvml.device_by_uuid(uuid.as_str()),
            None => self.nvml.device_by_index(gpu.index.unwrap_or_default()),
        }
    }
}

fn identify(nvml: &Nvml, host: &Host, index: u32) -> Gpu {
    let device = nvml.device_by_index(index).ok();
    Gpu {
        host: host.name(),
        index: Some(index),
        uuid: device.as_ref().and_then(|device| device.uuid().ok()),
        name: device.as_ref().and_then(name),
        mig_instance: None,
    }
}

/// Some drivers put bytes that are not UTF-8 in the name, and the wrapper then gives none of it.
#[allow(unsafe_code, reason = "nvml-wrapper has no lossy form of this call")]
fn name(device: &Device<'_>) -> Option<String> {
    const ROOM: u32 = 96;
    let get = device.nvml().lib().nvmlDeviceGetName.as_ref().ok()?;
    let mut bytes = [0_u8; ROOM as usize];
    // SAFETY: the handle belongs to this library, which `device` keeps alive, and the size is the
    // buffer's.
    let status = unsafe { get(device.handle(), bytes.as_mut_ptr().cast(), ROOM) };
    let name = CStr::from_bytes_until_nul(&bytes).ok().filter(|_| status == 0)?;
    Some(name.to_string_lossy().into_owned())
}

/// NVML cannot be asked for its version before it starts, but its file is named after it.
fn version_mismatch(host: &Host, options: &Options) -> Problem {
    let folders = ["usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu", "usr/lib64", "usr/lib"];
    let usual = folders.iter().map(|folder| options.root.join(folder).join(LIBRARY));
    let library = options.nvml.clone().into_iter().chain(usual).find_map(|path: PathBuf| {
        let real = path.canonicalize().ok()?;
        let version = real.to_str()?.rsplit_once(".so.")?.1;
        is_version(version).then(|| version.to_owned())
    });
    let unknown = || "of an unknown version".to_owned();
    Problem::new(format!(
        "the NVML library is {} but the loaded kernel module is {}",
        library.unwrap_or_else(unknown),
        host.kernel_module_version().unwrap_or_else(unknown),
    ))
    .cure("The driver was upgraded while loaded: reboot, or reload the nvidia kernel modules.")
}

pub(crate) fn explain(error: &NvmlError) -> Problem {
    match error {
        NvmlError::LibloadingError(detail) => {
            Problem::new(format!("cannot load NVIDIA's management library: {detail}")).cure(
                "Install the NVIDIA driver, pass the GPUs into the container, or give --nvml PATH. \
                 Reading logs needs none of these: try `gpuwarden demo`.",
            )
        }
        NvmlError::DriverNotLoaded => Problem::new("the NVIDIA kernel module is not loaded")
            .cure("Run `modprobe nvidia` as root, or reboot after installing the driver."),
        NvmlError::NotSupported => Problem::new("this card or driver does not report it"),
        NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound => {
            Problem::new("this driver is too old to report it").cure("Upgrade the NVIDIA driver.")
        }
        NvmlError::NoPermission => Problem::new("the driver denied permission")
            .cure("Run as root, or give this user or container access to /dev/nvidia*."),
        NvmlError::GpuLost | NvmlError::ResetRequired => {
            Problem::new("the GPU has fallen off the bus or needs a reset")
                .cure("Look for Xid errors in `dmesg`, and reset the card or reboot.")
        }
        NvmlError::Unknown | NvmlError::OperatingSystem => Problem::new(
            "the driver gave an unknown error",
        )
        .cure("A container loses its GPUs this way when the host's systemd reloads: restart it."),
        other => Problem::new(format!("NVML: {other}")),
    }
}

/// Whether an error means that the card is out of reach, and not just that a field is absent.
fn is_outage(error: &NvmlError) -> bool {
    use NvmlError::{
        DriverNotLoaded, GpuLost, OperatingSystem, ResetRequired, Timeout, Uninitialized, Unknown,
    };
    matches!(
        error,
        GpuLost
            | ResetRequired
            | Unknown
            | OperatingSystem
            | DriverNotLoaded
            | Uninitialized
            | Timeout
    )
}
