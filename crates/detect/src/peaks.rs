//! What the tensor cores of common data-centre cards can do, without sparsity.

use crate::cards::words;

/// The rates of a card's slowest and fastest precisions, as multiples of its rate at 16 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Precisions {
    /// The slowest of all, which is FP64 where the tensor cores have it.
    pub slowest: f64,
    /// The slowest that ML uses, which is TF32 where they have it.
    pub slowest_ml: f64,
    /// At 8 bits, or on Blackwell at 4.
    pub fastest: f64,
}

const VOLTA: Precisions = Precisions { slowest: 1.0, slowest_ml: 1.0, fastest: 1.0 };
const TURING: Precisions = Precisions { fastest: 2.0, ..VOLTA };
/// Ampere and Ada without FP64 on the tensor cores.
const TF32: Precisions = Precisions { slowest: 0.5, slowest_ml: 0.5, fastest: 2.0 };
/// The A100, the A30 and Hopper.
const FP64: Precisions = Precisions { slowest: 1.0 / 16.0, ..TF32 };
/// Export models, whose FP64 is held to about 1 TFLOP/s.
const SLOW_FP64: Precisions = Precisions { slowest: 0.001, ..TF32 };
const BLACKWELL: Precisions = Precisions { slowest: 1.0 / 64.0, fastest: 4.0, ..TF32 };
const BLACKWELL_ULTRA: Precisions = Precisions { slowest: 0.0005, fastest: 6.0, ..TF32 };
const BLACKWELL_RTX: Precisions = Precisions { fastest: 4.0, ..TF32 };

/// One model of card.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorPeak {
    /// A name must hold all of these, and the entry with the most wins.
    words: &'static str,
    /// How many tensor cores it has.
    pub cores: f64,
    /// What each does in a cycle at 16 bits.
    pub flops_per_cycle: f64,
    /// The whole card's published rate at 16 bits.
    pub tflops: f64,
    /// Its other precisions.
    pub precisions: Precisions,
}

const fn card(
    words: &'static str,
    cores: u16,
    flops_per_cycle: u16,
    tflops: u16,
    precisions: Precisions,
) -> TensorPeak {
    let (cores, flops_per_cycle, tflops) = (cores as f64, flops_per_cycle as f64, tflops as f64);
    TensorPeak { words, cores, flops_per_cycle, tflops, precisions }
}

const CARDS: &[TensorPeak] = &[
    card("v100", 640, 128, 125, VOLTA),
    card("v100 pcie", 640, 128, 112, VOLTA),
    card("v100s", 640, 128, 130, VOLTA),
    card("t4", 320, 128, 65, TURING),
    card("a100", 432, 512, 312, FP64),
    card("a800", 432, 512, 312, FP64),
    card("a30", 224, 512, 165, FP64),
    card("a40", 336, 256, 150, TF32),
    card("a10", 288, 256, 125, TF32),
    card("a10g", 320, 128, 70, TF32),
    card("a16", 40, 256, 18, TF32),
    card("a2", 40, 256, 18, TF32),
    card("rtx a5000", 256, 256, 111, TF32),
    card("rtx a6000", 336, 256, 155, TF32),
    card("l4", 232, 256, 121, TF32),
    card("l20", 368, 128, 119, TF32),
    card("l40", 568, 128, 181, TF32),
    card("l40s", 568, 256, 362, TF32),
    card("rtx 6000 ada", 568, 256, 364, TF32),
    card("h100", 528, 1024, 989, FP64),
    card("h100 pcie", 456, 1024, 756, FP64),
    card("h100 nvl", 528, 1024, 835, FP64),
    card("h200", 528, 1024, 989, FP64),
    card("h200 nvl", 528, 1024, 835, FP64),
    card("gh200", 528, 1024, 989, FP64),
    card("h800", 528, 1024, 989, SLOW_FP64),
    card("h800 pcie", 456, 1024, 756, SLOW_FP64),
    card("h20", 312, 256, 148, SLOW_FP64),
    card("b200", 592, 2048, 2250, BLACKWELL),
    card("gb200", 608, 2048, 2500, BLACKWELL),
    card("b300", 592, 2048, 2250, BLACKWELL_ULTRA),
    card("gb300", 608, 2048, 2500, BLACKWELL_ULTRA),
    card("rtx pro 6000 server", 752, 256, 480, BLACKWELL_RTX),
];

impl TensorPeak {
    /// The peak of the card of this name, if it is a whole card of a known model.
    pub fn of(name: &str) -> Option<&'static Self> {
        let words = words(name);
        let has = |word: &str| words.iter().any(|own| own == word);
        let known = CARDS.iter().filter(|card| card.words.split(' ').all(has));
        known
            .max_by_key(|card| card.words.split(' ').count())
            .filter(|_| !has("mig") && !has("laptop"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cards_are_found_by_the_names_that_the_driver_gives() {
        for (name, tflops) in [
            ("Tesla V100-SXM2-32GB", Some(125.0)),
            ("Tesla V100S-PCIE-32GB", Some(130.0)),
            ("NVIDIA A100-PCIE-40GB", Some(312.0)),
            ("NVIDIA L40S", Some(362.0)),
            ("NVIDIA H100 PCIe", Some(756.0)),
            ("NVIDIA GH200 480GB", Some(989.0)),
            ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", None),
            ("NVIDIA RTX A1000", None),
        ] {
            assert_eq!(TensorPeak::of(name).map(|card| card.tflops), tflops, "{name}");
        }
    }

    /// A wrong rate for a cycle is out by a factor of two, and would imply a clock that no card has.
    #[test]
    fn each_published_peak_is_the_cores_at_a_boost_clock() {
        for card in CARDS {
            let mhz = 1e6 * card.tflops / (card.cores * card.flops_per_cycle);
            assert!((1350.0..2600.0).contains(&mhz), "{}: {mhz}", card.words);
        }
    }
}
