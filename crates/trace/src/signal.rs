//! The signals that a recording can hold, with their column names and plausible ranges.

use serde::{Deserialize, Serialize};

/// Where a signal comes from, which also says what it costs to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Tier {
    /// NVML on any card.
    Basic,
    /// NVML's GPM or DCGM's profiling fields.
    Profiling,
    /// Hardware counters at kHz rates.
    Burst,
    /// Hardware counters every few microseconds, which tell the kernels apart.
    Fine,
    /// An external power meter.
    Wall,
    /// Throttling and memory errors.
    Health,
}

impl Tier {
    /// The name used in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Basic => "basic",
            Self::Profiling => "profiling",
            Self::Burst => "burst",
            Self::Fine => "fine",
            Self::Wall => "wall",
            Self::Health => "health",
        }
    }

    /// Whether it is read only for moments at a time.
    pub const fn is_burst(self) -> bool {
        matches!(self, Self::Burst | Self::Fine)
    }
}

macro_rules! signals {
    ($($variant:ident $name:literal $tier:ident $range:expr;)*) => {
        /// One column of a recording. The unit ends the name; `mb` is MiB and `mbps` is MiB/s.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Signal {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Signal {
            /// Every signal, in column order.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The column name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The tier that provides it.
            pub const fn tier(self) -> Tier {
                match self { $(Self::$variant => Tier::$tier,)* }
            }

            /// Whether a card could have reported `value`. Drivers and DCGM mark blanks with
            /// huge numbers that rounding disturbs, so only a range catches them all.
            #[inline]
            pub fn is_plausible(self, value: f64) -> bool {
                static RANGES: [std::ops::RangeInclusive<f64>; Signal::ALL.len()] = [$($range,)*];
                RANGES[self as usize].contains(&value)
            }
        }
    };
}

const PERCENT: std::ops::RangeInclusive<f64> = 0.0..=100.0;
const MIB: std::ops::RangeInclusive<f64> = 0.0..=1e7;
const WATTS: std::ops::RangeInclusive<f64> = 0.0..=1e4;
const MHZ: std::ops::RangeInclusive<f64> = 0.0..=5e4;
const COUNT: std::ops::RangeInclusive<f64> = 0.0..=1e13;

signals! {
    GpuUtilization "gpu_utilization_pct" Basic PERCENT;
    MemUtilization "mem_utilization_pct" Basic PERCENT;
    MemUsed "mem_used_mb" Basic MIB;
    MemTotal "mem_total_mb" Basic MIB;
    PowerDraw "power_draw_w" Basic WATTS;
    PowerInstant "power_instant_w" Basic WATTS;
    PowerLimit "power_limit_w" Basic WATTS;
    Energy "energy_j" Basic COUNT;
    Temperature "temperature_c" Basic 0.0..=150.0;
    SmClock "sm_clock_mhz" Basic MHZ;
    MemClock "mem_clock_mhz" Basic MHZ;
    PcieTx "pcie_tx_mbps" Basic 0.0..=1e6;
    PcieRx "pcie_rx_mbps" Basic 0.0..=1e6;
    EncoderUtil "encoder_util_pct" Basic PERCENT;
    DecoderUtil "decoder_util_pct" Basic PERCENT;
    FanSpeed "fan_speed_pct" Basic 0.0..=200.0;
    SmActive "sm_active_pct" Profiling PERCENT;
    SmOccupancy "sm_occupancy_pct" Profiling PERCENT;
    TensorActive "tensor_active_pct" Profiling PERCENT;
    DramActive "dram_active_pct" Profiling PERCENT;
    Fp64Active "fp64_active_pct" Profiling PERCENT;
    Fp32Active "fp32_active_pct" Profiling PERCENT;
    Fp16Active "fp16_active_pct" Profiling PERCENT;
    IntActive "int_active_pct" Profiling PERCENT;
    NvlinkTx "nvlink_tx_mbps" Profiling MIB;
    NvlinkRx "nvlink_rx_mbps" Profiling MIB;
    HwTensor "hw_tensor_pct" Burst PERCENT;
    HwDramRead "hw_dram_read_pct" Burst PERCENT;
    HwDramWrite "hw_dram_write_pct" Burst PERCENT;
    HwSmActive "hw_sm_active_pct" Burst PERCENT;
    HwInst "hw_inst_pct" Burst PERCENT;
    HwAlu "hw_alu_pct" Burst PERCENT;
    HwFma "hw_fma_pct" Burst PERCENT;
    HwFp64 "hw_fp64_pct" Burst PERCENT;
    HwXu "hw_xu_pct" Burst PERCENT;
    HwL2 "hw_l2_pct" Burst PERCENT;
    HwPcieRead "hw_pcie_read_bytes" Burst COUNT;
    HwPcieWrite "hw_pcie_write_bytes" Burst COUNT;
    HwLaunches "hw_launches" Burst COUNT;
    HwTensorCycles "hw_tensor_cycles" Burst COUNT;
    HwSmCycles "hw_sm_cycles" Burst COUNT;
    WallPower "wall_power_w" Wall 0.0..=1e6;
    ThrottleReasons "throttle_reasons" Health 0.0..=1e9;
    EccErrors "ecc_errors" Health 0.0..=1e9;
    HwTensorHmma "hw_tensor_hmma_pct" Burst PERCENT;
    HwTensorInt8 "hw_tensor_int8_pct" Burst PERCENT;
    HwPixelWarps "hw_pixel_warps" Burst COUNT;
    FineNs "fine_ns" Fine COUNT;
    FineTensorCycles "fine_tensor_cycles" Fine COUNT;
    FineLaunches "fine_launches" Fine COUNT;
    FineFmaInst "fine_fma_inst" Fine COUNT;
    FineBlocks "fine_blocks" Fine COUNT;
    MemUsedShare "mem_used_pct" Basic PERCENT;
}

impl Signal {
    /// Its place in a set of signals that is held as one number.
    pub const fn bit(self) -> u64 {
        1 << self as usize
    }

    /// The signal with exactly this column name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|signal| signal.name() == name)
    }
}
