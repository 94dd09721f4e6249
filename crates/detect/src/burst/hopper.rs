//! The peaks of Hopper cards, the only ones on which counters have been checked against known work.

/// Each tensor core does this much in a cycle of dense 16-bit work.
pub(crate) const FLOPS_PER_TENSOR_CYCLE: f64 = 1024.0;

/// How many tensor cores the card of this name has, if it is a whole Hopper card.
pub fn tensor_cores(name: &str) -> Option<f64> {
    Hopper::named(name).map(|card| card.tensor_cores)
}

#[derive(Clone, Copy)]
pub(super) struct Hopper {
    pub(super) tensor_cores: f64,
    pub(super) dram_bytes_per_s: Option<f64>,
}

impl Hopper {
    pub(super) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_uppercase();
        let has = |word| name.split([' ', '-']).any(|own| own == word);
        let (sms, dram_bytes_per_s) = match () {
            () if has("MIG") => return None,
            () if has("H200") => (132.0, Some(4.8e12)),
            () if has("H100") && has("PCIE") => (114.0, Some(2.0e12)),
            () if has("H100") && has("NVL") => (132.0, Some(3.9e12)),
            () if has("H100") => (132.0, Some(3.35e12)),
            () if has("GH200") => (132.0, None),
            () => return None,
        };
        Some(Self { tensor_cores: 4.0 * sms, dram_bytes_per_s })
    }
}
