//! The upper bound on a slowdown, which is what must keep the budget.
//!
//! The bound is the expected slowdown times a factor. Each kind of card has its own in each sharing
//! mode, fitted on measured pairs of jobs. Anything that was never measured gets the largest.

use crate::{Card, Mode};

/// The share of measured pairs whose slowdown a bound must cover.
const COVERAGE: f64 = 0.9;
const HOPPER: &[&str] = &["h100", "h200", "h800", "gh200"];

/// How far the expected slowdown can fall short on one chip, in one mode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BoundFactor {
    /// The model numbers of the cards with that chip, in lower case.
    pub models: &'static [&'static str],
    /// How the pairs shared the card.
    pub mode: Mode,
    /// What an expected slowdown is multiplied by.
    pub factor: f64,
}

impl BoundFactor {
    /// As the `campaign` example fits them: on `benchmarks/measured`, and on the pairs of
    /// stanford-futuredata/gavel (MIT).
    pub const SHIPPED: [Self; 5] = [
        Self { models: HOPPER, mode: Mode::TimeSlicing, factor: 1.4 },
        Self { models: HOPPER, mode: Mode::Mps, factor: 1.4 },
        Self { models: &["v100", "v100s"], mode: Mode::Mps, factor: 7.2 },
        Self { models: &["p100"], mode: Mode::Mps, factor: 2.8 },
        Self { models: &["k80"], mode: Mode::Mps, factor: 2.8 },
    ];

    /// The factor that covers most pairs, rounded up to a tenth, from each one's real slowdown over
    /// its expected one. It is a split-conformal quantile, so too few pairs give none.
    pub fn fit(ratios: impl IntoIterator<Item = f64>) -> Option<f64> {
        let mut ratios = Vec::from_iter(ratios);
        ratios.sort_by(f64::total_cmp);
        let rank = (COVERAGE * (ratios.len() + 1) as f64).ceil() as usize;
        ratios.get(rank - 1).map(|ratio| (10.0 * ratio.max(1.0)).ceil() / 10.0)
    }

    /// Whether it was measured on a card of this product name, in this mode.
    pub fn is_for(&self, name: &str, mode: Mode) -> bool {
        let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
        self.mode == mode
            && words.any(|word| self.models.iter().any(|model| model.eq_ignore_ascii_case(word)))
    }
}

/// The card's own factor, if it was measured.
pub(crate) fn measured(factors: &[BoundFactor], card: &Card) -> Option<f64> {
    let name = card.gpu.name.as_deref()?;
    factors.iter().find(|own| own.is_for(name, card.mode)).map(|own| own.factor)
}

pub(crate) fn factor(factors: &[BoundFactor], card: &Card) -> f64 {
    measured(factors, card)
        .unwrap_or_else(|| factors.iter().map(|own| own.factor).fold(1.0, f64::max))
}
