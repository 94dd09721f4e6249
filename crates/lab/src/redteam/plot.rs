//! Detection against cost.

use gpuwarden_report::chart::{Axis, Chart, Mark, Series};

use super::results::{Results, RoundResult, Row};

/// A disguise that is faster than its baseline is drawn no further left than this.
const MIN_COST_PCT: f64 = -25.0;

impl Results {
    /// An SVG file with a point for each strategy that has a price.
    pub fn plot(&self) -> String {
        let mark = |row: &Row| {
            let (found, cost) = (row.tiers.burst.found, row.throughput_lost_pct?);
            let (name, count, total) = (&row.strategy, found.count, found.total);
            Some(Mark {
                at: [cost.max(MIN_COST_PCT), found.pct?],
                interval: None,
                note: format!("{name}: {count} of {total} found, for {cost:.0}% of its throughput"),
            })
        };
        let series = |round: &RoundResult| Series {
            name: format!("Round {}", round.round.name()),
            marks: round.rows.iter().filter_map(mark).collect(),
        };
        let series = Vec::from_iter(self.rounds.iter().map(series));
        let costs = series.iter().flat_map(|series| &series.marks).map(|mark| mark.at[0]);
        let axes = [
            Axis::spanning("Throughput lost, %", costs.chain([100.0])),
            Axis::spanning("Runs found blind, %", [100.0]),
        ];
        Chart { axes, series, is_joined: false, has_diagonal: false }.file()
    }
}
