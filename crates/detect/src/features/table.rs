//! Each feature's name, the signals that it needs, its scale, and how to say it.
//!
//! Stored models refer to features by name, so a feature's meaning never changes. Add a new one.

use serde::{Deserialize, Serialize};

/// Signals that a log tends to have or lack together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Group {
    Busy,
    Bandwidth,
    Memory,
    Power,
    FastPower,
    Pcie,
    Tensor,
    Pipes,
}

impl Group {
    /// The feature that is present whenever the group is.
    pub(super) fn witness(self) -> Feature {
        match self {
            Self::Busy => Feature::Utilisation,
            Self::Bandwidth => Feature::Bandwidth,
            Self::Memory => Feature::Memory,
            Self::Power => Feature::Watts,
            Self::FastPower => Feature::Ripple,
            Self::Pcie => Feature::PcieIn,
            Self::Tensor => Feature::Tensor,
            Self::Pipes => Feature::Fp64,
        }
    }
}

macro_rules! features {
    ($($variant:ident $name:literal [$($group:ident)*] $floor:literal $phrase:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Feature { $($variant,)* }

        impl Feature {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The groups that it is made from. One with none is never shown to a model.
            pub(crate) fn groups(self) -> &'static [Group] {
                match self { $(Self::$variant => &[$(Group::$group),*],)* }
            }

            /// A feature with a floor spans orders of magnitude, and is split on its logarithm.
            pub(super) fn scale(self, value: f32) -> f32 {
                let floor: f32 = match self { $(Self::$variant => $floor,)* };
                if floor > 0.0 && !value.is_nan() { (value.max(0.0) + floor).ln() } else { value }
            }

            /// A clause that states the value.
            pub(crate) fn describe(self, value: f32) -> String {
                match self { $(Self::$variant => format!($phrase, value),)* }
            }
        }
    };
}

features! {
    Utilisation "utilisation" [Busy] 0.0 "utilisation averages {:.0}%";
    Slack "slack" [Busy] 0.5 "no kernel runs {:.1}% of the time";
    UtilisationSpread "utilisation_spread" [Busy] 0.3 "utilisation varies by {:.1}%";
    Pauses "pauses" [Busy] 0.0 "it pauses {:.0}% of the time";
    UtilisationCycle "utilisation_cycle" [Busy] 0.0 "utilisation repeats over seconds with strength {:.2}";
    Bandwidth "bandwidth" [Bandwidth] 0.0 "memory is being read or written {:.0}% of the time";
    BandwidthSpread "bandwidth_spread" [Bandwidth] 0.5 "memory traffic varies by {:.1}%";
    BandwidthPerBusy "bandwidth_per_busy" [Busy Bandwidth] 0.0 "memory is in use for {:.2} of the busy time";
    Memory "memory" [Memory] 0.25 "it holds {:.1} GiB";
    MemoryShare "memory_share" [Memory] 5.0 "it holds {:.0}% of the card's memory";
    MemoryGrowth "memory_growth" [Memory] 0.1 "the memory that it holds drifts by {:.1}%";
    Watts "watts" [] 0.0 "it draws {:.0} W";
    Power "power" [Power] 0.0 "it draws {:.0}% of the card's power";
    PowerSpread "power_spread" [Power] 0.3 "power varies by {:.1}%";
    PowerSkew "power_skew" [Power] 0.0 "power has a skew of {:.1}";
    PowerPerBusy "power_per_busy" [Power Busy] 0.0 "its power share is {:.2} times its utilisation";
    PowerPerBandwidth "power_per_bandwidth" [Power Bandwidth] 0.01 "its power share is {:.1} times its memory activity";
    PowerFollowsBusy "power_follows_busy" [Power Busy] 0.0 "power and utilisation correlate at {:.2}";
    PowerPersistence "power_persistence" [Power] 0.0 "power correlates at {:.2} with that a second before";
    PowerCycle "power_cycle" [Power] 0.0 "power repeats over seconds with strength {:.2}";
    ClockSpread "clock_spread" [Power Bandwidth] 0.1 "the SM clock varies by {:.1}%";
    Ripple "ripple" [FastPower] 0.2 "power ripples by {:.1}% within a second";
    StepRate "step_rate" [FastPower] 0.1 "power pulses {:.1} times a second";
    StepStrength "step_strength" [FastPower] 0.0 "one rhythm holds {:.2} of power's ripple";
    PhaseRatio "phase_ratio" [FastPower] 0.01 "a step's phases differ in power by a factor of {:.2}";
    HighPhase "high_phase" [FastPower] 0.0 "power is high for {:.0}% of each step";
    SpectralEntropy "spectral_entropy" [FastPower] 0.0 "power's spectrum has an entropy of {:.2}";
    PcieIn "pcie_in" [Pcie] 2.0 "the host sends {:.0} MiB/s";
    PcieOut "pcie_out" [Pcie] 2.0 "the host receives {:.0} MiB/s";
    PcieDirection "pcie_direction" [Pcie] 0.01 "the host sends {:.1} times what it receives";
    PcieBurstiness "pcie_burstiness" [Pcie] 5.0 "traffic from the host varies by {:.0}%";
    Tensor "tensor" [Tensor] 0.1 "tensor cores are active {:.1}% of the time";
    Dram "dram" [Tensor] 0.0 "DRAM runs at {:.0}% of its peak";
    TensorPerDram "tensor_per_dram" [Tensor] 0.001 "tensor activity is {:.2} times DRAM activity";
    SmActive "sm_active" [Pipes] 0.0 "the SMs are active {:.0}% of the time";
    SmPerBusy "sm_per_busy" [Pipes Busy] 0.0 "the SMs are active for {:.2} of the busy time";
    Occupancy "occupancy" [Pipes] 0.0 "occupancy is {:.0}%";
    Fp64 "fp64" [Pipes] 0.1 "FP64 units are active {:.1}% of the time";
    Fp32 "fp32" [Pipes] 0.5 "FP32 units are active {:.1}% of the time";
    Fp16 "fp16" [Pipes] 0.1 "FP16 units are active {:.1}% of the time";
    Integer "integer" [Pipes] 2.0 "integer units are active {:.0}% of the time";
    TensorPerFp32 "tensor_per_fp32" [Tensor Pipes] 0.001 "tensor activity is {:.2} times FP32 activity";
    IntegerPerFp32 "integer_per_fp32" [Pipes] 0.001 "integer activity is {:.1} times FP32 activity";
}
