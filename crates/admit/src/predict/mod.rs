//! Predicts what bounds one kernel.
//!
//! There is a `head` for each question. It adds the logits of a forest on the kernel's `features`
//! and of a ridge regression on its name (`names`).

mod example;
mod features;
mod head;
mod names;

use serde::{Deserialize, Serialize};

pub use self::example::Example;
pub(crate) use self::features::bare_name;
use self::head::Head;
use crate::{Bound, Error, Kernel, Work};

const FORMAT: &str = "gpuwarden-kernel-predictor";
const VERSION: u32 = 1;
const SHIPPED: &[u8] = include_bytes!("../../predictor.json.zst");
/// The log-odds of compute that each factor of e in a kernel's static pressure adds.
const STATIC_WEIGHT: f64 = 1.5;
/// A kernel that reads each value and writes it back misses L1 this often. One that misses less
/// reuses values in a way that its PTX does not show.
const PLAIN_MISS_PCT: f64 = 50.0;

/// Two probabilities, under which both answers were equally likely beforehand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probabilities {
    /// That it lies on the compute side of the roofline.
    pub compute: f64,
    /// That it stays far from both peaks.
    pub latency: f64,
}

impl Probabilities {
    pub(crate) fn bound(self) -> Bound {
        match self {
            Self { latency: 0.5.., .. } => Bound::Latency,
            Self { compute: 0.5.., .. } => Bound::Compute,
            _ => Bound::Memory,
        }
    }
}

/// Models of a kernel's name, signature and shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Predictor {
    compute: Head,
    latency: Head,
}

impl Predictor {
    /// The one that is built in.
    pub fn shipped() -> Result<Self, Error> {
        let json = zstd::decode_all(SHIPPED).map_err(Error::new)?;
        let predictor: Self = serde_json::from_slice(&json).map_err(Error::new)?;
        let is_valid = predictor.compute.is_valid() && predictor.latency.is_valid();
        is_valid.then_some(predictor).ok_or_else(|| Error::new("the kernel predictor is damaged"))
    }

    /// The same examples give the same predictor.
    pub fn fit(examples: &[&Example]) -> Self {
        let compute = |example: &Example| {
            // From a thousandth of the ridge to ten times it.
            let grade =
                example.pressure.map(|ratio| ((ratio.log10() + 3.0) / 4.0).clamp(0.0, 1.0) as f32);
            example.is_compute.map(|is_yes| (is_yes, grade.unwrap_or(is_yes.into())))
        };
        Self {
            compute: Head::fit(examples, compute),
            latency: Head::fit(examples, |e| e.is_latency.map(|is_yes| (is_yes, is_yes.into()))),
        }
    }

    /// The form in which it is built in.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut file = serde_json::to_value(self).map_err(Error::new)?;
        (file["format"], file["version"]) = (FORMAT.into(), VERSION.into());
        zstd::encode_all(file.to_string().as_bytes(), 19).map_err(Error::new)
    }

    /// What the models say, moved by the kernel's static work and cache hits where those are known.
    pub fn predict(&self, kernel: &Kernel, work: Option<&Work>) -> Probabilities {
        let reuse = kernel.l1_hit_pct.map_or(1.0, |hit_pct| PLAIN_MISS_PCT / (100.0 - hit_pct));
        let pressure = work.map_or(1.0, Work::pressure) * reuse.clamp(1.0, 100.0);
        let static_score = STATIC_WEIGHT * pressure.clamp(0.01, 100.0).ln();
        let probability = |score: f64| 1.0 / (1.0 + (-score).exp());
        // Nothing but a shape or a time can show that a kernel leaves the card empty.
        let has_size = kernel.thread_count().is_some() || kernel.time_us.is_some();
        Probabilities {
            compute: probability(self.compute.score(kernel) + static_score),
            latency: if has_size { probability(self.latency.score(kernel)) } else { 0.0 },
        }
    }
}
