//! Finds the loop.
//!
//! A loop launches the same kernels in the same order, so it is a tandem repeat: a stretch in
//! which each kernel equals the one a fixed number of launches before it.

use std::ops::Range;

use super::bounds::Bounds;
use super::kernels::Kernel;
use super::layers;

/// What bounds the search's time, which grows with the square.
const MAX_LAUNCHES: usize = 12_000;
/// A row split wrongly spoils two neighbours, so a repeat ends only at this many unequal kernels.
/// An equal one makes up for a quarter of one.
const MAX_UNEQUAL: u32 = 6;
/// Reading a loss back takes no more launches than this.
const MAX_LOGGING_LAUNCHES: usize = 6;
/// No network is deeper than this, and no layer has more GEMMs than that. What repeats more often,
/// or has more, is therefore no layer.
const MAX_LAYERS: f64 = 130.0;
const MAX_LAYER_GEMMS: usize = 40;

/// A stretch of kernels that repeats.
#[derive(Clone, Debug)]
pub(crate) struct Repeat {
    pub(crate) kernels: Range<usize>,
    /// The launches in one repetition.
    pub(crate) period: usize,
    /// The kernels in all stretches that repeat at this period, of which this is the longest.
    covered: usize,
}

impl Repeat {
    pub(crate) fn first(&self) -> Range<usize> {
        self.kernels.start..self.kernels.start + self.period
    }

    /// The time that a repetition takes.
    pub(crate) fn period_us(&self, kernels: &[Kernel]) -> f64 {
        let whole = (self.kernels.len() - 1) / self.period;
        let own = &kernels[self.kernels.clone()];
        let spans =
            own.iter().zip(&own[whole * self.period..]).map(|(a, b)| b.start_us - a.start_us);
        spans.sum::<f64>() / (whole * (own.len() - whole * self.period)) as f64
    }

    /// Whether it is an iteration, and not the layers of a pass whose end was not seen. It must fill
    /// most of the burst at least twice over, and repeat more often than layers do, have more GEMMs than one, hold layers
    /// of its own, or wait for the host every time.
    pub(crate) fn is_whole(&self, kernels: &[Kernel]) -> bool {
        // A gap belongs to the kernel after it, so each repetition is taken with the next one's first.
        let mut repetitions =
            kernels[self.kernels.clone()].windows(self.period + 1).step_by(self.period);
        let seen = kernels.len().min(MAX_LAUNCHES);
        // Kernels that share their rows are known so loosely that any of them pass for equal.
        let crowded = kernels[self.kernels.clone()].iter().filter(|k| k.is_crowded).count();
        4 * self.covered >= 3 * seen
            && self.covered >= 2 * self.period
            && 2 * crowded < self.kernels.len()
            && (self.kernels.len() as f64 > MAX_LAYERS * self.period as f64
                || gemms(&kernels[self.first()]) > MAX_LAYER_GEMMS
                || has_layers(&kernels[self.first()])
                || (self.kernels.len() + 4 >= seen && repetitions.all(has_rest)))
    }
}

/// Whether most of a repetition's GEMMs are in a stack, so that it is no layer itself.
fn has_layers(kernels: &[Kernel]) -> bool {
    layers::vote(kernels, true).is_some_and(|vote| vote.depth > 2 && vote.share > 0.5)
}

/// Whether the card once waited for the host for longer than a layer's launches ever make it.
fn has_rest(kernels: &[Kernel]) -> bool {
    let mut gaps = Vec::from_iter(kernels.windows(2).map(|k| k[1].start_us - k[0].end_us()));
    gaps.sort_by(f64::total_cmp);
    gaps.last()
        .zip(gaps.get(gaps.len() * 3 / 4))
        .is_some_and(|(most, usual)| *most > 8.0 * (usual + 4.0))
}

fn gemms(kernels: &[Kernel]) -> usize {
    kernels.iter().filter(|kernel| kernel.unit().is_some()).count()
}

/// The longest stretch that repeats at this period.
fn longest(bounds: &[Bounds], period: usize, min_matched: usize) -> Option<Repeat> {
    let (mut best, mut covered, mut covered_to) = (0..0, 0, 0);
    let (mut run, mut debt) = (0..0, 0);
    let pairs = bounds.iter().zip(&bounds[period..]);
    let meet = pairs.map(|(a, b)| a.meets(b));
    let end = std::iter::repeat_n(false, MAX_UNEQUAL as usize);
    for (at, is_equal) in meet.chain(end).enumerate() {
        if is_equal {
            run.start = if run.is_empty() { at } else { run.start };
            debt = u32::saturating_sub(debt, 1);
            run.end = if debt <= 4 || run.is_empty() { at + 1 } else { run.end };
        } else if !run.is_empty() {
            debt += 4;
            if debt >= 4 * MAX_UNEQUAL {
                if run.len() >= min_matched {
                    covered += run.end + period - run.start.max(covered_to);
                    covered_to = run.end + period;
                    best = if run.len() > best.len() { run } else { best };
                }
                (run, debt) = (0..0, 0);
            }
        }
    }
    (!best.is_empty()).then(|| Repeat { kernels: best.start..best.end + period, period, covered })
}

/// The loop: the shortest period that explains as much of the burst as any does.
pub(crate) fn find(kernels: &[Kernel]) -> Option<Repeat> {
    let bounds = Vec::from_iter(kernels.iter().take(MAX_LAUNCHES).map(Bounds::of));
    let mut found = Vec::new();
    for period in 1..bounds.len() * 3 / 4 {
        if let Some(repeat) = longest(&bounds, period, (period / 3).max(8)) {
            let is_all = repeat.kernels.len() + 4 >= bounds.len();
            found.push(repeat);
            if is_all {
                break;
            }
        }
    }
    let most = found.iter().map(|repeat| repeat.kernels.len()).max()?;
    let exact = found.iter().position(|repeat| repeat.kernels.len() * 100 >= most * 97)?;
    // A loop that logs every few iterations repeats exactly only at a multiple of its period.
    let is_iteration = |repeat: &&Repeat| {
        found[exact].period % repeat.period <= MAX_LOGGING_LAUNCHES
            && found[exact].period >= 2 * repeat.period
            && repeat.covered * 10 >= most * 9
            && is_primitive(repeat, &found)
            && has_layers(&kernels[repeat.first()])
    };
    found[..exact].iter().find(is_iteration).or(found.get(exact)).cloned()
}

/// Whether no shorter period explains as much.
fn is_primitive(repeat: &Repeat, found: &[Repeat]) -> bool {
    let mut shorter = found.iter().take_while(|other| other.period < repeat.period);
    shorter.all(|other| other.covered * 10 < repeat.covered * 9)
}
