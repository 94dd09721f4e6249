//! The names that tools use, where their words do not tell the meaning or the unit.

use crate::read::cell::unit::squash;

/// The tool that wrote a log. `mem` is utilisation to `nvidia-smi dmon`, and heat to `amd-smi`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::read) enum Dialect {
    #[default]
    Plain,
    NvidiaSmi,
    Dmon,
    Dcgmi,
    Amd,
    Rocm,
    Wandb,
    Xpu,
    Nvtop,
}

/// Each line is a name that we understand, then a tool's squashed names for it, best first.
type Names = &'static [(&'static str, &'static str)];

const ANY_TOOL: Names = &[
    // The short names of `dcgmi dmon`, which scripts carry into their own tables.
    ("gpu_utilization_pct", "gputl"),
    ("mem_utilization_pct", "mcutl"),
    ("mem_used_mb", "fbusd"),
    ("mem_total_mb", "fbttl"),
    ("fb_free_mib", "fbfre"),
    ("fb_reserved_mib", "fbrsv"),
    ("power_instant_w", "powinst powin"),
    ("power_limit_w", "eplmt pmlmt"),
    ("energy_mj", "totec"),
    ("temperature_c", "tmptr"),
    ("sm_clock_mhz", "smclk"),
    ("mem_clock_mhz", "mmclk"),
    ("encoder_util_pct", "ecutl"),
    ("decoder_util_pct", "dcutl"),
    ("fan_speed_pct", "fansp"),
    ("sm_active_ratio", "smact"),
    ("sm_occupancy_ratio", "smocc"),
    ("tensor_active_ratio", "tenso"),
    ("dram_active_ratio", "drama"),
    ("fp64_active_ratio", "fp64a"),
    ("fp32_active_ratio", "fp32a"),
    ("fp16_active_ratio", "fp16a"),
    ("int_active_ratio", "intac"),
    ("pcie_tx_bytes", "pcitx"),
    ("pcie_rx_bytes", "pcirx"),
    ("pcie_tx_kb", "txtpt"),
    ("pcie_rx_kb", "rxtpt"),
    ("nvlink_tx_bytes", "nvltx"),
    ("nvlink_rx_bytes", "nvlrx"),
    ("throttle_reasons", "dvcctr"),
    (
        "ecc_errors",
        "edvtl eccerrorsuncorrectedvolatiletotal nvidiasmieccerrorsuncorrectedvolatiletotal",
    ),
    // HAMi, whose "ratios" run from 0 to 100.
    ("gpu_utilization_pct", "hamihostgpuutilizationratio hostcoreutilization"),
    ("mem_utilization_pct", "hamihostgpumemorycontrollerutilizationratio"),
    ("gpu_memory_used_bytes", "hamihostgpumemoryusedbytes hostgpumemoryusage"),
    ("gpu_memory_total_bytes", "hamihostgpumemorytotalbytes"),
    ("power_draw_w", "hamihostgpupowerusagewatts"),
    ("temperature_c", "hamihostgputemperaturecelsius"),
    // all-smi.
    ("gpu_utilization_pct", "allsmigpuutilization"),
    ("gpu_memory_used_bytes", "allsmigpumemoryusedbytes"),
    ("gpu_memory_total_bytes", "allsmigpumemorytotalbytes"),
    ("power_draw_w", "allsmigpupowerconsumptionwatts"),
    ("temperature_c", "allsmigputemperaturecelsius"),
    ("sm_clock_mhz", "allsmigpufrequencymhz"),
    // AIPowerMeter, whose "percent" runs from 0 to 1.
    ("gpu_util_ratio", "metricsgpupergpuabsolutepercentusage"),
    ("power_draw_w", "metricsgpupergpupowerdraw"),
];

/// DCGM's fields, after `DCGM_FI_`.
const DCGM_FIELDS: Names = &[
    ("gpu_utilization_pct", "devgpuutil"),
    ("mem_utilization_pct", "devmemcopyutil"),
    ("mem_used_mb", "devfbused"),
    ("mem_total_mb", "devfbtotal"),
    ("fb_free_mib", "devfbfree"),
    ("fb_reserved_mib", "devfbreserved"),
    ("power_draw_w", "devpowerusage devboardpowerwatts"),
    ("power_instant_w", "devpowerusageinstant"),
    (
        "power_limit_w",
        "devenforcedpowerlimit devboardpowerlimitenforcedwatts devpowermgmtlimit devboardpowerlimitrequestedwatts",
    ),
    ("energy_mj", "devtotalenergyconsumption devtotalenergyconsumptiontotal"),
    ("temperature_c", "devgputemp devgputempcelsius"),
    ("sm_clock_mhz", "devsmclock"),
    ("mem_clock_mhz", "devmemclock"),
    ("encoder_util_pct", "devencutil"),
    ("decoder_util_pct", "devdecutil"),
    ("fan_speed_pct", "devfanspeed"),
    ("pcie_tx_kb", "devpcietxthroughput"),
    ("pcie_rx_kb", "devpcierxthroughput"),
    ("throttle_reasons", "devclockseventreasons devclockthrottlereasons"),
    ("ecc_errors", "deveccdbevoltotal"),
    ("sm_active_ratio", "profsmactive profsmutilratio"),
    ("sm_occupancy_ratio", "profsmoccupancy profsmoccupancyratio"),
    ("tensor_active_ratio", "profpipetensoractive proftensorutilratio"),
    ("dram_active_ratio", "profdramactive profdramutilratio"),
    ("fp64_active_ratio", "profpipefp64active proffp64utilratio"),
    ("fp32_active_ratio", "profpipefp32active proffp32utilratio"),
    ("fp16_active_ratio", "profpipefp16active proffp16utilratio"),
    ("int_active_ratio", "profpipeintactive profintutilratio"),
    ("pcie_tx_bytes", "profpcietxbytes"),
    ("pcie_rx_bytes", "profpcierxbytes"),
    ("nvlink_tx_bytes", "profnvlinktxbytes"),
    ("nvlink_rx_bytes", "profnvlinkrxbytes"),
    // The names from dcgm-exporter 4.9 on. DCGM 4.6 has these four "ratios" as percentages, so
    // their values decide.
    ("gpu_util", "devgpuutilratio"),
    ("gpu_mem_util", "devmemoryutilratio"),
    ("gpu_encoder_util", "devencutilratio"),
    ("gpu_decoder_util", "devdecutilratio"),
    ("fb_used_bytes", "devfbusedbytes"),
    ("fb_total_bytes", "devfbcapacitybytes"),
    ("fb_free_bytes", "devfbfreebytes"),
    ("fb_reserved_bytes", "devfbreservedbytes"),
    ("sm_clock_hz", "devsmclockhertz"),
    ("gpu_mem_clock_hz", "devmemoryclockhertz"),
    ("energy_j", "devgpuenergyjoulestotal"),
];

/// The exporter of Jobstats, after `nvidia_gpu_`. Sites report its "percents" of GPM both from 0 to
/// 100 and from 0 to 1, so their values decide.
const JOBSTATS: Names = &[
    ("gpu_utilization_pct", "dutycycle"),
    ("gpu_memory_used_bytes", "memoryusedbytes"),
    ("gpu_memory_total_bytes", "memorytotalbytes"),
    ("power_mw", "powerusagemilliwatts"),
    ("temperature_c", "temperaturecelsius"),
    ("fan_speed_pct", "fanspeedpercent"),
    ("sm_active", "smutilpercent"),
    ("sm_occupancy", "smoccupancypercent"),
    ("tensor_active", "anytensorutilpercent"),
    ("dram_active", "drambwutilpercent"),
    ("fp64_active", "fp64utilpercent"),
    ("fp32_active", "fp32utilpercent"),
    ("fp16_active", "fp16utilpercent"),
    ("int_active", "integerutil"),
    ("pcie_tx_bytes", "pcietxpersec"),
    ("pcie_rx_bytes", "pcierxpersec"),
    ("nvlink_tx_bytes", "nvlinktotaltxpersec"),
    ("nvlink_rx_bytes", "nvlinktotalrxpersec"),
    // Its labels hold four counts, of which only one is of uncorrected errors since the last boot.
    ("ignored", "eccerrors"),
];

/// The graphics engine's busy share stands in for utilisation, which MIG does not report.
const ENGINE_ACTIVE: [&str; 4] =
    ["gract", "dcgmfiprofgrengineutilratio", "dcgmfiprofgrengineactive", "grengineactive"];

const NVIDIA_SMI: Names = &[
    ("mem_used_mb", "memoryused memoryusedmib"),
    ("mem_total_mb", "memorytotal memorytotalmib"),
    ("fb_free_mib", "memoryfree memoryfreemib"),
    ("fb_reserved_mib", "memoryreserved memoryreservedmib"),
    ("mem_utilization_pct", "utilizationmemory utilizationmemorypct"),
    ("gpu_index", "index"),
];

const DMON: Names = &[
    ("gpu_index", "gpu"),
    ("power_draw_w", "pwr"),
    ("temperature_c", "gtemp temp"),
    ("gpu_utilization_pct", "sm smpct"),
    ("mem_utilization_pct", "mem mempct"),
    ("encoder_util_pct", "enc"),
    ("decoder_util_pct", "dec"),
    ("mem_clock_mhz", "mclk"),
    ("sm_clock_mhz", "pclk"),
    ("mem_used_mb", "fb"),
    ("pcie_rx_mbps", "rxpci pcirx"),
    ("pcie_tx_mbps", "txpci pcitx"),
    ("nvlink_rx_mbps", "nvlrx"),
    ("nvlink_tx_mbps", "nvltx"),
    ("ecc_errors", "dbecc"),
    ("sm_active_pct", "smutil"),
    ("sm_occupancy_pct", "smocc"),
    ("int_active_pct", "intutil"),
    ("tensor_active_pct", "mmaact"),
    ("dram_active_pct", "dram"),
    ("fp64_active_pct", "fp64"),
    ("fp32_active_pct", "fp32"),
    ("fp16_active_pct", "fp16"),
];

const DCGMI: Names = &[("power_draw_w", "power"), ("gpu_name", "dvnam")];

/// `amd-smi` and `rocm-smi`: CSV and table headings, and JSON paths.
const AMD: Names = &[
    (
        "gpu_utilization_pct",
        "gfxactivity usagegfxactivity gfxusage usagegfxusage gfxutil gfx gfxpct",
    ),
    (
        "mem_utilization_pct",
        "umcactivity usageumcactivity memusage usagememusage mempct gpugpumemoryreadwriteactivitypct gpumemoryreadwriteactivitypct gpugpumemoryusepct gpumemoryusepct",
    ),
    ("mem_used_mb", "usedvram memusageusedvram"),
    ("mem_total_mb", "totalvram memusagetotalvram"),
    ("power_limit_w", "powercap pwrcap maxpower"),
    ("energy_j", "totalenergyconsumption energytotalenergyconsumption"),
    ("temperature_c", "edge temperatureedge hotspot temperaturehotspot"),
    ("sm_clock_mhz", "gfx0clk clockgfx0clk gfxcurclk clockgfxcurclk clockgfxclk"),
    ("mem_clock_mhz", "mem0clk clockmem0clk memcurclk clockmemcurclk clockmemclk"),
    ("gpu_name", "asicmarketname"),
    ("gpu_index", "gpu"),
    // A temperature, a fan's duty, a NUMA node and a PCI product code.
    ("ignored", "mem usage node nodeid gpunodeid deviceid gpudeviceid gpuid gpugpuid"),
];

/// To `rocm-smi`, "GFX Activity" is a running total and no percentage.
const ROCM: Names = &[("ignored", "gfxactivity gpugfxactivity")];

const WANDB: Names = &[
    ("gpu_utilization_pct", "gpugpu"),
    ("mem_utilization_pct", "gpumemory"),
    ("gpu_memory_used_pct", "gpumemoryallocated"),
    ("gpu_memory_total_bytes", "gpumemorytotal"),
    ("ecc_errors", "gpuuncorrectedmemoryerrors"),
    ("sm_active_pct", "gpusmactive"),
    ("sm_occupancy_pct", "gpusmoccupancy"),
    ("tensor_active_pct", "gpupipetensoractive"),
    ("dram_active_pct", "gpudramactive"),
    ("fp64_active_pct", "gpupipefp64active"),
    ("fp32_active_pct", "gpupipefp32active"),
    ("fp16_active_pct", "gpupipefp16active"),
    // W&B passes on NVML's MiB/s under names that end in "Bytes".
    ("pcie_tx_mbps", "gpupcietxbytes"),
    ("pcie_rx_mbps", "gpupcierxbytes"),
    ("nvlink_tx_mbps", "gpunvlinktxbytes"),
    ("nvlink_rx_mbps", "gpunvlinkrxbytes"),
];

/// `xpu-smi dump`. Its "memory utilization" is how full the memory is.
const XPU: Names = &[
    ("gpu_memory_used_pct", "gpumemoryutilizationpct"),
    ("temperature_c", "gpucoretemperaturecelsiusdegree"),
    ("energy_j", "gpuenergyconsumedj"),
];

/// `nvtop --snapshot`. Its `mem_util` is how full the memory is, and its fan can be in RPM.
const NVTOP: Names = &[
    ("gpu_memory_used_pct", "memutil"),
    ("gpu_memory_used_bytes", "memused"),
    ("gpu_memory_total_bytes", "memtotal"),
    ("power_limit_w", "powerdrawmax"),
    ("ignored", "fanspeed memfree"),
];

/// Our name for a tool's `key`, and its rank among the tool's names for the same thing.
pub(super) fn translate(key: &str, dialect: Dialect) -> Option<(String, u8)> {
    let find = |table: Names, key: &str| {
        table.iter().find_map(|(ours, theirs)| {
            let rank = theirs.split(' ').position(|name| name == key)?;
            Some((squash(ours), rank as u8))
        })
    };
    if ENGINE_ACTIVE.contains(&key) {
        let ours = if dialect == Dialect::Dmon { "gpu_util_pct" } else { "gpu_util_ratio" };
        return Some((squash(ours), 64));
    }
    if let Some(field) = key.strip_prefix("dcgmfi") {
        return find(DCGM_FIELDS, field);
    }
    if let Some(found) = key.strip_prefix("nvidiagpu").and_then(|name| find(JOBSTATS, name)) {
        return Some(found);
    }
    match dialect {
        Dialect::Plain => None,
        Dialect::NvidiaSmi => find(NVIDIA_SMI, key),
        Dialect::Dmon => find(DMON, key),
        Dialect::Dcgmi => find(DCGMI, key),
        Dialect::Amd => find(AMD, key),
        Dialect::Rocm => find(ROCM, key).or_else(|| find(AMD, key)),
        Dialect::Xpu => find(XPU, key),
        Dialect::Nvtop => find(NVTOP, key),
        Dialect::Wandb => find(WANDB, key.trim_start_matches("system")),
    }
    .or_else(|| find(ANY_TOOL, key))
}

impl Dialect {
    /// The tool that one name gives away.
    pub(super) fn of_key(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let key = name.trim_start_matches("system").trim_start_matches(['.', '/', '_']);
        let numbered =
            key.strip_prefix("gpu.").is_some_and(|rest| rest.starts_with(char::is_numeric));
        numbered.then_some(Self::Wandb)
    }

    pub(in crate::read) fn of_header(names: &[String]) -> Self {
        let keys: Vec<_> = names.iter().map(|name| squash(name)).collect();
        let has = |list: &str| keys.iter().any(|key| list.split(' ').any(|name| name == key));
        let has_part =
            |list: &str| keys.iter().any(|key| list.split(' ').any(|part| key.contains(part)));
        let is_query_field = |name: &String| {
            let name = name.trim().to_ascii_lowercase();
            ["utilization.", "memory.", "power.", "temperature.gpu", "clocks."]
                .iter()
                .any(|stem| name.starts_with(stem))
        };
        if has("gtemp pclk bar1 rxpci mmaact") || (has("sm smpct") && has("mem mempct")) {
            Self::Dmon
        } else if has("entity gputl gract smact tenso drama") {
            Self::Dcgmi
        } else if has_part("packagepower sensoredge vramtotalmemory gpuusepct") {
            Self::Rocm
        } else if has("gfx gfxpct gfxutil gfxclock gfxclk pwrcap")
            || has_part("gfxactivity gfxusage socketpower usedvram")
        {
            Self::Amd
        } else if names
            .iter()
            .any(|name| name.contains("system/gpu") || Self::of_key(name).is_some())
        {
            Self::Wandb
        } else if has("devicename") && has("gpuclock") && has("memutil") {
            Self::Nvtop
        } else if names.iter().any(|name| name == "DeviceId")
            && names.iter().any(|name| name.starts_with("GPU ") && name.ends_with(')'))
        {
            Self::Xpu
        } else if names.iter().any(is_query_field) {
            Self::NvidiaSmi
        } else {
            Self::Plain
        }
    }

    /// The format's name, or `plain` where no tool is recognised.
    pub(in crate::read) fn format(self, plain: &'static str) -> &'static str {
        match self {
            Self::NvidiaSmi if plain == "csv" => "nvidia-smi-csv",
            Self::Plain | Self::NvidiaSmi => plain,
            Self::Dmon => "nvidia-smi-dmon",
            Self::Dcgmi => "dcgmi-dmon",
            Self::Amd | Self::Rocm => "amd-smi",
            Self::Wandb => "wandb",
            Self::Xpu => "xpu-smi",
            Self::Nvtop => "nvtop",
        }
    }
}
