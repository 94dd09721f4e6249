//! The classes of work, and how sure of one we must be to name it.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// The probability at which work is called ML, or not ML.
const COARSE: f64 = 0.8;
/// The probability at which a single class is named.
pub(crate) const FINE: f64 = 0.9;

/// What a GPU can be doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Class {
    /// Fitting a model.
    Training,
    /// Running a model.
    Inference,
    /// Simulation and numerical work.
    Hpc,
    /// Proof of work.
    Mining,
    /// Drawing images.
    Rendering,
    /// Encoding or decoding video.
    Video,
    /// Nothing.
    Idle,
}

/// The classes that a model tells apart come first. The rest follow from rules.
pub(crate) const LEARNED: usize = 5;

impl Class {
    /// Every class.
    pub const ALL: &[Self] = &[
        Self::Training,
        Self::Inference,
        Self::Hpc,
        Self::Mining,
        Self::Rendering,
        Self::Video,
        Self::Idle,
    ];

    /// The name used in labels, in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Training => "training",
            Self::Inference => "inference",
            Self::Hpc => "hpc",
            Self::Mining => "mining",
            Self::Rendering => "rendering",
            Self::Video => "video",
            Self::Idle => "idle",
        }
    }

    /// The class of this name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|class| class.name().eq_ignore_ascii_case(name.trim()))
    }

    /// Whether it is training or inference.
    pub fn is_ml(self) -> bool {
        matches!(self, Self::Training | Self::Inference)
    }
}

/// The finest thing that the signals can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// One class.
    Is(Class),
    /// Training or inference.
    Ml,
    /// Busy, and not ML.
    Other,
    /// Not idle.
    Busy,
    /// Nothing usable.
    Unknown,
}

impl Verdict {
    /// The name used in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Is(class) => class.name(),
            Self::Ml => "ml",
            Self::Other => "other",
            Self::Busy => "busy",
            Self::Unknown => "unknown",
        }
    }

    /// Whether the verdict is true of a GPU that does `class`.
    pub fn admits(self, class: Class) -> bool {
        match self {
            Self::Is(named) => named == class,
            Self::Ml => class.is_ml(),
            Self::Other => !class.is_ml() && class != Class::Idle,
            Self::Busy => class != Class::Idle,
            Self::Unknown => true,
        }
    }

    /// Whether the two cannot both be true.
    pub fn contradicts(self, other: Self) -> bool {
        !Class::ALL.iter().any(|&class| self.admits(class) && other.admits(class))
    }

    /// Whether it says that the work is training or inference.
    pub fn is_ml(self) -> bool {
        Class::ALL.iter().all(|&class| class.is_ml() || !self.admits(class))
    }

    /// Whether it says more than `busy` does.
    pub fn is_decided(self) -> bool {
        !matches!(self, Self::Busy | Self::Unknown)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

/// A probability for each class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probabilities(pub(crate) [f64; Class::ALL.len()]);

impl Probabilities {
    pub(crate) fn certain(class: Class) -> Self {
        Self(std::array::from_fn(|index| f64::from(index == class as usize)))
    }

    /// The probability that `verdict` is true.
    pub fn of(&self, verdict: Verdict) -> f64 {
        let admitted = Class::ALL.iter().zip(self.0).filter(|(class, _)| verdict.admits(**class));
        admitted.map(|(_, probability)| probability).sum::<f64>().min(1.0)
    }

    /// The likeliest class on the likelier side of the line between ML and the rest.
    pub(crate) fn best_guess(&self) -> Class {
        let ml = self.of(Verdict::Ml) >= 0.5;
        let side = Class::ALL.iter().copied().filter(|class| class.is_ml() == ml);
        // Of equals the last wins, so a tie never falls to training.
        side.max_by(|a, b| self.0[*a as usize].total_cmp(&self.0[*b as usize]))
            .unwrap_or(Class::Idle)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let finest_first = [
            (Verdict::Is(self.best_guess()), FINE),
            (Verdict::Ml, COARSE),
            (Verdict::Other, COARSE),
        ];
        let reached = finest_first.into_iter().find(|&(verdict, least)| self.of(verdict) >= least);
        reached.map_or(Verdict::Busy, |(verdict, _)| verdict)
    }

    /// Moves `share` of the way to `other`.
    pub(crate) fn blend(&mut self, other: &Self, share: f64) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += share * (other - *own));
    }

    /// The probability that would have to move to make the two equal.
    pub(crate) fn distance(&self, other: &Self) -> f64 {
        self.0.iter().zip(other.0).map(|(a, b)| (a - b).abs()).sum::<f64>() / 2.0
    }
}

/// The logistic function.
pub(crate) fn probability(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

pub(crate) fn rounded(probability: f64) -> f64 {
    (probability * 1e4).round() / 1e4
}

impl Serialize for Probabilities {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(Class::ALL.iter().zip(self.0.map(rounded)))
    }
}
