//! Draws what GPUs did over time, at a size that does not grow with the length of their logs.

use std::collections::BTreeMap;

use gpuwarden_audit::{Card, Slice};
use gpuwarden_detect::{Class, Verdict};
use maud::{Markup, html};

const CELLS: usize = 288;
const STRIP_HEIGHT: f64 = 4.0;
const STACK_HEIGHT: f64 = 100.0;

/// What a cell shows, with waste apart from other idle time. A gap is left unpainted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Paint {
    Work(Verdict),
    Waste,
    Idle,
}

impl Paint {
    pub(super) fn of(slice: &Slice) -> Self {
        match slice.verdict {
            Verdict::Is(Class::Idle) if slice.is_waste() == Some(true) => Self::Waste,
            Verdict::Is(Class::Idle) => Self::Idle,
            verdict => Self::Work(verdict),
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Work(verdict) => verdict.name(),
            Self::Waste => "allocated but idle",
            Self::Idle => "idle",
        }
    }

    /// Classes are strong, and the coarse verdicts above them pale.
    pub(super) fn colour(self) -> &'static str {
        match self {
            Self::Work(Verdict::Is(Class::Training)) => "#c8331f",
            Self::Work(Verdict::Is(Class::Inference)) => "#009e73",
            Self::Work(Verdict::Is(Class::Hpc)) => "#0072b2",
            Self::Work(Verdict::Is(Class::Mining)) => "#6b3d00",
            Self::Work(Verdict::Is(Class::Rendering)) => "#5b3fa8",
            Self::Work(Verdict::Is(_)) => "#17495a",
            Self::Work(Verdict::Ml) => "#dba3c6",
            Self::Work(Verdict::Other) => "#93cdee",
            Self::Work(Verdict::Busy) => "#9aa3ad",
            Self::Work(_) => "#4a4f55",
            Self::Waste => "#f0b429",
            Self::Idle => "#e3e7eb",
        }
    }
}

/// For each paint, how much of each cell it fills, summed over the cards.
fn fill<'a>(cards: impl IntoIterator<Item = &'a Card>) -> BTreeMap<Paint, [f64; CELLS]> {
    let mut paints = BTreeMap::new();
    for card in cards {
        let place = |time_ns: i64| time_ns.abs_diff(card.start_ns) as f64 / 1e9 / card.seconds();
        for slice in &card.slices {
            let [from, to] = [slice.start_ns, slice.end_ns].map(|ns| place(ns) * CELLS as f64);
            let cells = paints.entry(Paint::of(slice)).or_insert([0.0; CELLS]);
            for (cell, filled) in (0..).zip(cells).take(to.ceil() as usize).skip(from as usize) {
                let left = f64::from(cell);
                *filled += slice.share * (to.min(left + 1.0) - from.max(left));
            }
        }
    }
    paints
}

/// One card. A cell shows what fills most of it, but any training or mining outranks the rest, so
/// that a short job shows in a long audit. A cell that is mostly gap is drawn at half height.
pub(super) fn strip(card: &Card) -> Markup {
    let paints = fill([card]);
    let is_notable =
        |paint| matches!(paint, Paint::Work(Verdict::Is(Class::Training | Class::Mining)));
    let cell = |at: usize| {
        let present =
            || paints.iter().map(|(&paint, cells)| (paint, cells[at])).filter(|p| p.1 > 1e-6);
        let claim = |&(paint, filled): &(Paint, f64)| (is_notable(paint), (filled * 1e6) as u64);
        Some((present().max_by_key(claim)?.0, present().map(|p| p.1).sum::<f64>() < 0.5))
    };
    let cells = Vec::from_iter((0..CELLS).map(cell));
    let (mut paths, mut left) = (BTreeMap::<_, String>::new(), 0);
    for run in cells.chunk_by(|a, b| a == b) {
        if let Some((paint, is_thin)) = run[0] {
            let height = if is_thin { STRIP_HEIGHT / 2.0 } else { STRIP_HEIGHT };
            *paths.entry(paint).or_default() += &block(left, run.len(), STRIP_HEIGHT, height);
        }
        left += run.len();
    }
    picture("strip", STRIP_HEIGHT, paths)
}

/// Many cards, as the share of them that does each thing.
pub(super) fn stack(class: &str, cards: &[&Card]) -> Markup {
    let (mut paths, mut tops) = (BTreeMap::<_, String>::new(), [0.0; CELLS]);
    let level = |top: f64| (top / cards.len() as f64 * STACK_HEIGHT).round();
    for (paint, cells) in fill(cards.iter().copied()) {
        let raise = |(top, filled): (&mut f64, f64)| {
            let bottom = level(*top);
            *top += filled;
            (bottom, level(*top) - bottom)
        };
        let (bars, mut left) = (Vec::from_iter(tops.iter_mut().zip(cells).map(raise)), 0);
        for run in bars.chunk_by(|a, b| a == b) {
            if let (bottom, height @ 1.0..) = run[0] {
                let bar = block(left, run.len(), STACK_HEIGHT - bottom, height);
                *paths.entry(paint).or_default() += &bar;
            }
            left += run.len();
        }
    }
    picture(class, STACK_HEIGHT, paths)
}

fn block(left: usize, width: usize, bottom: f64, height: f64) -> String {
    format!("M{left} {bottom}h{width}v-{height}H{left}")
}

fn picture(class: &str, height: f64, paths: BTreeMap<Paint, String>) -> Markup {
    html! {
        svg class=(class) viewBox=(format!("0 0 {CELLS} {height}")) preserveAspectRatio="none" {
            @for (paint, path) in paths {
                path fill=(paint.colour()) d=(path) { title { (paint.name()) } }
            }
        }
    }
}
