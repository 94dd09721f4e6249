//! Sequential minimal optimisation, with pairs chosen as by Fan, Chen and Lin (2005).

use std::rc::Rc;

use crate::grow::Row;
use crate::vector::{dot, squared_distance};

const TOLERANCE: f32 = 1e-3;
const MAX_STEPS_A_ROW: usize = 100;
/// 256 MiB of kernel values.
const MAX_KEPT: usize = 1 << 26;

pub(super) fn similarity(gamma: f32, a: &[f32], b: &[f32]) -> f32 {
    (-(gamma * squared_distance(a, b)).min(30.0)).exp()
}

/// The rows' similarities, computed when first needed.
pub(super) struct Kernel<'a> {
    pub(super) rows: &'a [Row<'a>],
    pub(super) gamma: f32,
    kept: Vec<Option<Rc<[f32]>>>,
    kept_values: usize,
}

impl<'a> Kernel<'a> {
    pub(super) fn new(rows: &'a [Row<'a>]) -> Self {
        let squares: f32 = rows.iter().map(|row| dot(row.values, row.values)).sum();
        let gamma = (squares / rows.len() as f32).max(1.0).recip();
        Self { rows, gamma, kept: vec![None; rows.len()], kept_values: 0 }
    }

    pub(super) fn row(&mut self, at: usize) -> Rc<[f32]> {
        if let Some(row) = &self.kept[at] {
            return Rc::clone(row);
        }
        let near = |other: &Row| similarity(self.gamma, self.rows[at].values, other.values);
        let row: Rc<[f32]> = self.rows.iter().map(near).collect();
        if self.kept_values < MAX_KEPT {
            self.kept_values += row.len();
            self.kept[at] = Some(Rc::clone(&row));
        }
        row
    }
}

/// Rows with their signed weights, and an offset.
pub(super) struct Boundary {
    pub(super) support: Vec<(usize, f32)>,
    offset: f32,
}

/// A row's signed weight within its bounds, and how far its margin falls short of its side.
struct Member {
    row: usize,
    weight: f32,
    least: f32,
    most: f32,
    shortfall: f32,
}

impl Boundary {
    /// `sides` holds rows, each with 1 or -1. A row's weight is the price of its error.
    pub(super) fn fit(kernel: &mut Kernel, sides: &[(usize, f32)]) -> Self {
        let mut members = Vec::from_iter(sides.iter().map(|&(row, side)| {
            let bound = side * kernel.rows[row].weight;
            Member {
                row,
                weight: 0.0,
                least: bound.min(0.0),
                most: bound.max(0.0),
                shortfall: side,
            }
        }));
        for _ in 0..MAX_STEPS_A_ROW * members.len() {
            if improve(kernel, &mut members).is_none() {
                break;
            }
        }
        let rising = members.iter().filter(|m| m.weight < m.most).map(|m| m.shortfall);
        let falling = members.iter().filter(|m| m.weight > m.least).map(|m| m.shortfall);
        let offset = match (rising.reduce(f32::max), falling.reduce(f32::min)) {
            (Some(low), Some(high)) => low.midpoint(high),
            (low, high) => low.or(high).unwrap_or(0.0),
        };
        let support = members.iter().filter(|m| m.weight != 0.0).map(|m| (m.row, m.weight));
        Self { support: support.collect(), offset }
    }

    pub(super) fn margin(&self, similarities: &[f32]) -> f32 {
        let votes = self.support.iter().map(|&(row, weight)| weight * similarities[row]);
        self.offset + votes.sum::<f32>()
    }
}

/// Moves weight between the pair that gains most, unless no pair gains enough.
fn improve(kernel: &mut Kernel, members: &mut [Member]) -> Option<()> {
    let (mut up, mut top) = (None, f32::MIN);
    for (at, member) in members.iter().enumerate() {
        if member.shortfall > top && member.weight < member.most {
            (up, top) = (Some(at), member.shortfall);
        }
    }
    let up = up?;
    let near_up = kernel.row(members[up].row);
    let (mut best, mut most_gain) = (None, 0.0);
    for (at, member) in members.iter().enumerate() {
        let (gap, curve) = (top - member.shortfall, (2.0 - 2.0 * near_up[member.row]).max(1e-6));
        if (gap * gap > most_gain * curve) & (gap > TOLERANCE) & (member.weight > member.least) {
            (best, most_gain) = (Some((at, gap / curve)), gap * gap / curve);
        }
    }
    let (down, wanted) = best?;
    let (rise, fall) = (&members[up], &members[down]);
    let (headroom, legroom) = (rise.most - rise.weight, fall.weight - fall.least);
    let step = wanted.min(headroom).min(legroom);
    let raised = if step < headroom { rise.weight + step } else { rise.most };
    let lowered = if step < legroom { fall.weight - step } else { fall.least };
    let near_down = kernel.row(fall.row);
    (members[up].weight, members[down].weight) = (raised, lowered);
    members.iter_mut().for_each(|m| m.shortfall -= step * (near_up[m.row] - near_down[m.row]));
    Some(())
}
