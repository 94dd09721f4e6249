//! A burst's counters as running totals, laid out along an axis that ticks with the work.
//!
//! Sleeps and launch gaps take no time on such an axis, so a slow host does not change a shape.

use std::ops::{Index, IndexMut, Range, Sub};

use gpuwarden_trace::{Sample, Signal};

/// What is totalled. A percentage is totalled over milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::burst) enum Channel {
    Tensor,
    Read,
    Write,
    Instructions,
    /// Square roots, exponentials and the like. This and the next four are NaN if they were not read.
    Xu,
    Integer,
    Fp32,
    Fp64,
    Cache,
    Launches,
    /// Milliseconds for which the SMs were active.
    SmActiveMs,
    /// Milliseconds of samples in which anything ran.
    NonIdleMs,
    /// Milliseconds.
    Time,
}

const CHANNELS: usize = Channel::Time as usize + 1;
/// Tensor activity below this, over the busy time, is no measure of the work.
const FAINT_TENSOR_PCT: f64 = 1.0;

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::burst) struct Totals([f64; CHANNELS]);

impl Index<Channel> for Totals {
    type Output = f64;

    fn index(&self, channel: Channel) -> &f64 {
        &self.0[channel as usize]
    }
}

impl IndexMut<Channel> for Totals {
    fn index_mut(&mut self, channel: Channel) -> &mut f64 {
        &mut self.0[channel as usize]
    }
}

impl Sub for Totals {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|channel| self.0[channel] - other.0[channel]))
    }
}

impl Totals {
    /// The first channels, by their position in [`Channel`].
    #[inline]
    pub(in crate::burst) fn channels<const N: usize>(&self) -> [f32; N] {
        std::array::from_fn(|channel| self.0[channel] as f32)
    }

    /// Multiplies each channel by the gain for its position.
    pub(in crate::burst) fn scale(&mut self, gains: &[f64]) {
        self.0.iter_mut().zip(gains).for_each(|(total, gain)| *total *= gain);
    }

    #[inline]
    fn toward(&self, other: &Self, share: f64) -> Self {
        Self(std::array::from_fn(|c| self.0[c] + share * (other.0[c] - self.0[c])))
    }

    /// Tensor cores do far more at their peak than the FP32 pipes do.
    fn arithmetic(&self) -> f64 {
        4.0 * self[Channel::Tensor] + self[Channel::Fp32].max(0.0)
    }
}

/// An axis that gives these shares to launches and to arithmetic, and the rest to busy time.
#[derive(Clone, Copy)]
pub(in crate::burst) struct WorkAxis {
    pub(in crate::burst) launches: f64,
    pub(in crate::burst) arithmetic: f64,
}

/// Running totals at the edges of cells.
#[derive(Clone, Debug)]
pub(in crate::burst) struct CumulativeCounters {
    edges: Vec<Totals>,
}

impl CumulativeCounters {
    /// A cell for each sample. `None` if a counter that every shape depends on is missing.
    pub(in crate::burst) fn new(samples: &[Sample], interval_ms: f64) -> Option<Self> {
        let start_ns = samples.first()?.time_ns;
        let sum = |signal| samples.iter().filter_map(|sample| sample.get(signal)).sum::<f64>();
        // Percentages are stored whole, so cycles show light tensor work better.
        let pct_per_cycle = sum(Signal::HwTensor) / sum(Signal::HwTensorCycles);
        let mut edges = vec![Totals::default()];
        let mut total = Totals::default();
        for sample in samples {
            let cycles = sample.get(Signal::HwTensorCycles).filter(|_| pct_per_cycle.is_normal());
            let percentages = [
                cycles.map(|cycles| cycles * pct_per_cycle).or(sample.get(Signal::HwTensor))?,
                sample.get(Signal::HwDramRead)?,
                sample.get(Signal::HwDramWrite)?,
                sample.get(Signal::HwInst)?,
                sample.get(Signal::HwXu).unwrap_or(f64::NAN),
                sample.get(Signal::HwAlu).unwrap_or(f64::NAN),
                sample.get(Signal::HwFma).unwrap_or(f64::NAN),
                sample.get(Signal::HwFp64).unwrap_or(f64::NAN),
                sample.get(Signal::HwL2).unwrap_or(f64::NAN),
            ];
            total.0.iter_mut().zip(percentages).for_each(|(sum, pct)| *sum += pct * interval_ms);
            total[Channel::Launches] += sample.get(Signal::HwLaunches)?;
            let active_pct = sample.get(Signal::HwSmActive)?;
            total[Channel::SmActiveMs] += active_pct / 100.0 * interval_ms;
            total[Channel::NonIdleMs] += f64::from(active_pct > 0.0) * interval_ms;
            total[Channel::Time] = sample.time_ns.abs_diff(start_ns) as f64 / 1e6 + interval_ms;
            edges.push(total);
        }
        Some(Self { edges })
    }

    /// The same totals in `cells` equal steps of `axis`, which must never run backwards.
    pub(in crate::burst) fn along(&self, cells: usize, axis: impl Fn(&Totals) -> f64) -> Self {
        let tick = axis(&self.whole()) / cells as f64;
        let mut after = 1;
        let edge = |cell: usize| {
            let wanted = tick * cell as f64;
            while after < self.cells() && axis(&self.edges[after]) <= wanted {
                after += 1;
            }
            let (low, high) = (&self.edges[after - 1], &self.edges[after]);
            let share = (wanted - axis(low)) / (axis(high) - axis(low));
            let share = if share.is_finite() { share.clamp(0.0, 1.0) } else { 0.0 };
            low.toward(high, share)
        };
        Self { edges: (0..=cells).map(edge).collect() }
    }

    /// Cells laid end to end, each of which takes a millisecond.
    pub(in crate::burst) fn of_cells(cells: impl IntoIterator<Item = Totals>) -> Self {
        let mut total = Totals::default();
        let add = |mut cell: Totals| {
            cell[Channel::Time] = 1.0;
            total.0.iter_mut().zip(cell.0).for_each(|(sum, more)| *sum += more);
            total
        };
        Self {
            edges: std::iter::once(Totals::default()).chain(cells.into_iter().map(add)).collect(),
        }
    }

    /// The same cells, each after an edit.
    pub(in crate::burst) fn edited(&self, edit: impl Fn(&mut Totals)) -> Self {
        let mut edges = vec![Totals::default()];
        for at in 0..self.cells() {
            let mut cell = self.within(at..at + 1);
            edit(&mut cell);
            edges.push(Totals(std::array::from_fn(|c| edges[at].0[c] + cell.0[c])));
        }
        Self { edges }
    }

    /// The same totals in `cells` equal steps of effort.
    pub(in crate::burst) fn resampled(&self, cells: usize, axis: WorkAxis) -> Self {
        let parts = |of: &Totals| [of[Channel::Launches], of.arithmetic(), of[Channel::SmActiveMs]];
        let shares = [axis.launches, axis.arithmetic, 1.0 - axis.launches - axis.arithmetic];
        let whole = parts(&self.whole()).map(|whole| whole.max(1e-9));
        self.along(cells, |totals| {
            (0..3).map(|at| shares[at] * parts(totals)[at] / whole[at]).sum()
        })
    }

    /// The running totals at a position, which need not be a cell's edge.
    #[inline]
    pub(in crate::burst) fn at(&self, position: f64) -> Totals {
        let cell = (position as usize).min(self.cells() - 1);
        self.edges[cell].toward(&self.edges[cell + 1], (position - cell as f64).clamp(0.0, 1.0))
    }

    /// The totals between two positions.
    #[inline]
    pub(in crate::burst) fn between(&self, positions: &Range<f64>) -> Totals {
        self.at(positions.end) - self.at(positions.start)
    }

    /// The position that was reached at this time.
    pub(in crate::burst) fn position_at(&self, time_ms: f64) -> f64 {
        let cell = self.during(&(time_ms..time_ms)).start.max(1) - 1;
        let time = self.when(cell..cell + 1);
        cell as f64 + ((time_ms - time.start) / (time.end - time.start).max(1e-9)).clamp(0.0, 1.0)
    }

    /// What lies between two positions, in at most `most` cells.
    pub(in crate::burst) fn cut(&self, positions: &Range<f64>, most: usize) -> Vec<Totals> {
        let length = positions.end - positions.start;
        let cells = (length.ceil() as usize).min(most);
        let edge = |cell: usize| self.at(positions.start + length * cell as f64 / cells as f64);
        let mut last = edge(0);
        let next = |cell: usize| {
            let start = std::mem::replace(&mut last, edge(cell));
            last - start
        };
        (1..=cells).map(next).collect()
    }

    pub(in crate::burst) fn truncate(&mut self, cells: usize) {
        self.edges.truncate(cells + 1);
        self.edges.shrink_to_fit();
    }

    /// The cells in which anything ran.
    pub(in crate::burst) fn active_cells(&self) -> usize {
        (0..self.cells())
            .filter(|&cell| self.sum(Channel::SmActiveMs, cell..cell + 1) > 0.0)
            .count()
    }

    pub(in crate::burst) fn uses_tensor_cores(&self) -> bool {
        self.whole()[Channel::Tensor] >= FAINT_TENSOR_PCT * self.whole()[Channel::SmActiveMs]
    }

    /// What best measures a pass's length.
    pub(in crate::burst) fn work_channel(&self) -> Channel {
        if self.uses_tensor_cores() { Channel::Tensor } else { Channel::SmActiveMs }
    }

    /// The time by which `share` of the work in `time_ms` was done.
    pub(in crate::burst) fn divide(&self, time_ms: &Range<f64>, share: f64) -> f64 {
        let (cells, axis) = (self.during(time_ms), self.work_channel());
        let wanted = self.edges[cells.start][axis] + share * self.sum(axis, cells.clone());
        let within = self.edges.get(cells.clone()).unwrap_or_default();
        self.edges[cells.start + within.partition_point(|edge| edge[axis] < wanted)][Channel::Time]
    }

    /// The first moment in this time at which no SM was active.
    pub(in crate::burst) fn wait_in(&self, time_ms: &Range<f64>) -> Option<f64> {
        let is_idle = |&cell: &usize| self.sum(Channel::SmActiveMs, cell..cell + 1) == 0.0;
        self.during(time_ms).find(is_idle).map(|cell| self.edges[cell + 1][Channel::Time])
    }

    /// When the SMs were next active, from this time on.
    pub(in crate::burst) fn first_work(&self, time_ms: f64) -> f64 {
        let busy = self.edges[self.during(&(time_ms..time_ms)).start][Channel::SmActiveMs];
        self.edges[self.edges.partition_point(|edge| edge[Channel::SmActiveMs] <= busy) - 1]
            [Channel::Time]
    }

    /// When the SMs were last active, up to this time.
    pub(in crate::burst) fn last_work(&self, time_ms: f64) -> f64 {
        let busy = self.edges[self.during(&(time_ms..time_ms)).start.saturating_sub(1)]
            [Channel::SmActiveMs];
        self.edges[self.edges.partition_point(|edge| edge[Channel::SmActiveMs] < busy)]
            [Channel::Time]
    }

    pub(in crate::burst) fn cells(&self) -> usize {
        self.edges.len() - 1
    }

    pub(in crate::burst) fn whole(&self) -> Totals {
        self.edges[self.cells()]
    }

    pub(in crate::burst) fn sum(&self, channel: Channel, cells: Range<usize>) -> f64 {
        self.edges[cells.end][channel] - self.edges[cells.start][channel]
    }

    #[inline]
    pub(in crate::burst) fn within(&self, cells: Range<usize>) -> Totals {
        self.edges[cells.end] - self.edges[cells.start]
    }

    /// When the cells ran, in milliseconds from the burst's start.
    pub(in crate::burst) fn when(&self, cells: Range<usize>) -> Range<f64> {
        self.edges[cells.start][Channel::Time]..self.edges[cells.end][Channel::Time]
    }

    /// The cells that ran in this time.
    pub(in crate::burst) fn during(&self, time_ms: &Range<f64>) -> Range<usize> {
        let at = |ms| self.edges.partition_point(|edge| edge[Channel::Time] < ms).min(self.cells());
        at(time_ms.start)..at(time_ms.end)
    }
}
