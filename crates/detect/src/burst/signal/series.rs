//! The fine grain of the work, on an axis by which a kernel looks the same each time that it runs.

use std::ops::Range;

use crate::burst::signal::cumulative::{Channel, CumulativeCounters};

const CHANNELS: [Channel; 6] = [
    Channel::Tensor,
    Channel::Read,
    Channel::Write,
    Channel::Instructions,
    Channel::Xu,
    Channel::SmActiveMs,
];
/// Cells are finer than samples, so that a period need not be a whole number of samples.
pub(in crate::burst) const CELLS_PER_SAMPLE: usize = 2;
/// Each point averages this many cells, which hides where the samples' edges happened to fall.
const BLUR: usize = 4;
/// Launches tell the time among small kernels, and busy SMs tell it within long ones.
const LAUNCH_SHARE: f64 = 0.35;
/// A channel that varies by less than this share of its level holds only noise.
const QUIET: f64 = 0.05;

pub(in crate::burst) type Point = [f32; CHANNELS.len()];

pub(in crate::burst) struct NormalisedSeries {
    pub(in crate::burst) grid: CumulativeCounters,
    /// For each cell, each channel's distance from its mean, in units of its deviation.
    pub(in crate::burst) points: Vec<Point>,
}

impl NormalisedSeries {
    pub(in crate::burst) fn new(samples: &CumulativeCounters) -> Self {
        let whole = samples.whole();
        let cells = CELLS_PER_SAMPLE * samples.active_cells().max(BLUR);
        let grid = samples.along(cells, |totals| {
            let share = |channel| totals[channel] / whole[channel].max(f64::MIN_POSITIVE);
            LAUNCH_SHARE * share(Channel::Launches)
                + (1.0 - LAUNCH_SHARE) * share(Channel::SmActiveMs)
        });
        let mut points = vec![Point::default(); cells - BLUR];
        for (column, channel) in
            CHANNELS.into_iter().enumerate().filter(|&(_, channel)| whole[channel].is_finite())
        {
            let values =
                Vec::from_iter((0..points.len()).map(|at| grid.sum(channel, at..at + BLUR)));
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let variance =
                values.iter().map(|v| (v - mean).powi(2)).sum::<f64>() / values.len() as f64;
            // Percentages are stored whole, so a channel that stays near zero is mostly rounding.
            let rounding = if channel == Channel::SmActiveMs {
                0.0
            } else {
                whole[Channel::SmActiveMs] * BLUR as f64 / cells as f64
            };
            let deviation = (variance + (QUIET * mean).powi(2) + rounding.powi(2))
                .sqrt()
                .max(f64::MIN_POSITIVE);
            for (point, value) in points.iter_mut().zip(values) {
                point[column] = ((value - mean) / deviation) as f32;
            }
        }
        Self { grid, points }
    }

    /// The points that ran in this time.
    pub(in crate::burst) fn during(&self, time_ms: &Range<f64>) -> Range<usize> {
        let cells = self.grid.during(time_ms);
        cells.start.min(self.points.len())..cells.end.min(self.points.len())
    }
}

pub(in crate::burst) fn distance(a: &Point, b: &Point) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}
