//! Finds a forward pass followed by its mirror image.
//!
//! A backward pass visits the same layers in reverse. For each it does about twice the arithmetic,
//! and reads back what the forward pass wrote. So two stretches are cut into bins and paired in
//! mirror order, and a small net scores their ratios and how well the pairs agree.

mod fit;
mod halves;

use std::collections::BTreeMap;
use std::ops::Range;

use gpuwarden_learn::MilMlp;
use serde::{Deserialize, Serialize};

use self::halves::{Halves, INPUTS, NARROWEST};
use super::grid::{Channel, Effort, Grid};
use super::padding;
use super::texture::CELLS_PER_SAMPLE;

const CLOCK: Effort = Effort { launches: 0.25, arithmetic: 0.5 };
/// The first scan's widths, pivots in a width, and stretches. Its best matches are then refined.
const WIDER: f64 = 1.3;
const PIVOTS: f64 = 5.0;
const STRETCHES: [f64; 4] = [1.1, 1.55, 2.05, 2.75];
/// A width under a 300th of the work has more pivots than this. The rest are tried only if one of
/// these is promising, which bounds the time.
const FIRST_PIVOTS: usize = 1500;
const PROMISING: f32 = 0.5;
/// Of each width, this many matches are refined, and any others that are promising.
const REFINED: usize = 8;
/// A part of a step can score better than the whole, and the whole is what is wanted.
const WIDTH_MERIT: f32 = 0.5;

/// A forward pass and a backward pass, in milliseconds from the burst's start.
#[derive(Clone, Debug)]
pub(super) struct Mirror {
    pub(super) forward: Range<f64>,
    pub(super) backward: Range<f64>,
    /// Both, in the grid that they were found in.
    pub(super) places: Range<f64>,
    /// The log of the odds that they are a training step.
    pub(super) score: f32,
    pub(super) launches: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Matcher(MilMlp<INPUTS>);

type Scored = (f32, Halves);

/// The samples on the clock that mirrors are looked for on.
pub(super) fn grid_for(samples: &Grid) -> Grid {
    padding::discounted(samples)
        .by_effort((CELLS_PER_SAMPLE * samples.active_cells()).max(1), CLOCK)
}

impl Matcher {
    pub(super) fn is_valid(&self) -> bool {
        self.0.is_valid()
    }

    /// Matches that do not overlap, the best first.
    pub(super) fn find(&self, grid: &Grid) -> Vec<Mirror> {
        let widths = std::iter::successors(Some(NARROWEST), |width| Some(width * WIDER));
        let mut found = Vec::new();
        for width in widths.take_while(|width| 2.0 * width < grid.cells() as f64) {
            let ranked = apart(self.scan(grid, width)).into_iter().enumerate();
            let best =
                ranked.take_while(|(rank, (score, _))| *rank < REFINED || *score >= PROMISING);
            found.extend(best.map(|(_, start)| self.refined(grid, start)));
        }
        let when = |places: Range<f64>| {
            grid.at(places.start)[Channel::Time]..grid.at(places.end)[Channel::Time]
        };
        let mirror = |(score, halves): Scored| Mirror {
            forward: when(halves.forward()),
            backward: when(halves.backward()),
            places: halves.whole(),
            score,
            launches: grid.between(&halves.whole())[Channel::Launches],
        };
        apart(found).into_iter().map(mirror).collect()
    }

    fn scored(&self, grid: &Grid, halves: Halves) -> Option<Scored> {
        Some((self.0.score(&halves.inputs(grid)?), halves))
    }

    /// For each pivot, the best backward half that follows.
    fn scan(&self, grid: &Grid, width: f64) -> Vec<Scored> {
        let best = |number: usize| {
            let pivot = width + number as f64 * width / PIVOTS;
            let tried = STRETCHES.map(|stretch| Halves { pivot, width, pause: 0.0, stretch });
            let scored = tried.into_iter().filter_map(|halves| self.scored(grid, halves));
            scored.max_by(|a, b| a.0.total_cmp(&b.0))
        };
        let pivots = (PIVOTS * (grid.cells() as f64 / width - 1.0)) as usize;
        let mut found = Vec::from_iter((0..pivots.min(FIRST_PIVOTS)).filter_map(best));
        if found.iter().any(|(score, _)| *score >= PROMISING) {
            found.extend((FIRST_PIVOTS..pivots).filter_map(best));
        }
        found
    }

    fn refined(&self, grid: &Grid, mut best: Scored) -> Scored {
        for (size, which) in [1.0, 0.5].into_iter().flat_map(|size| (0..4).map(move |w| (size, w)))
        {
            let tried = [size, -size].map(|size| self.scored(grid, best.1.nudged(which, size)));
            best = tried.into_iter().flatten().fold(best, |a, b| if b.0 > a.0 { b } else { a });
        }
        best
    }
}

/// The best matches that do not overlap by more than a bin, the best first.
fn apart(mut found: Vec<Scored>) -> Vec<Scored> {
    let merit = |(score, halves): &Scored| score + WIDTH_MERIT * halves.width.ln() as f32;
    found.sort_by_cached_key(|scored| (-1e4 * merit(scored)) as i64);
    // By their ends, the starts of those that are kept.
    let mut taken = BTreeMap::new();
    found.retain(|(_, halves)| {
        let (whole, margin) = (halves.whole(), halves.width / 6.0);
        let (start, end) = ((whole.start + margin) as usize, (whole.end - margin) as usize);
        let is_free = taken.range(start + 1..).next().is_none_or(|(_, &other)| other >= end);
        is_free && taken.insert(end, start).is_none()
    });
    found
}
