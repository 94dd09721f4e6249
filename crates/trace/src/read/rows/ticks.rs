//! Spreads out rows that share a time, because it was written to the second or, after a trip
//! through a spreadsheet, to the minute.

use crate::read::output::Output;

const SECOND_NS: i64 = 1_000_000_000;
const MINUTE_NS: i64 = 60 * SECOND_NS;

pub(super) struct Ticks {
    tick_ns: i64,
    step_ns: i64,
    /// A log begins part of the way through its first tick.
    first_offset_ns: i64,
    /// Each track's last written time, and how far past it its last row was put.
    last: Vec<Option<(i64, i64)>>,
}

impl Ticks {
    /// Looks at one GPU's first times.
    pub(super) fn detect(times_ns: &[i64], output: &mut Output) -> Option<Self> {
        let is_tick =
            |&(tick_ns, _): &(i64, _)| times_ns.iter().all(|time_ns| time_ns % tick_ns == 0);
        let (tick_ns, unit) =
            [(MINUTE_NS, "minute"), (SECOND_NS, "second")].into_iter().find(is_tick)?;
        let counts: Vec<_> = times_ns.chunk_by(|a, b| a == b).map(|run| run.len() as i64).collect();
        if times_ns.len() < 5 || counts.len() * 4 > times_ns.len() * 3 {
            return None;
        }
        let even_ns = tick_ns / counts.iter().max()?;
        let step_ns = match output.options.interval {
            Some(interval) => {
                i64::try_from(interval.as_nanos()).map_or(tick_ns, |ns| ns.min(tick_ns))
            }
            None => {
                output.warn(format!(
                    "its times are whole {unit}s that several rows share, so those rows were spaced evenly. Give the true spacing with --interval."
                ));
                // Without one whole tick to count, the usual pace is the best guess.
                if counts.len() < 3 { even_ns.min(SECOND_NS) } else { even_ns }
            }
        };
        let first_offset_ns =
            if counts.len() > 1 { (tick_ns - counts[0] * step_ns).max(0) } else { 0 };
        Some(Self { tick_ns, step_ns, first_offset_ns, last: Vec::new() })
    }

    pub(super) fn place(&mut self, track: usize, written_ns: i64) -> i64 {
        self.last.resize(self.last.len().max(track + 1), None);
        let offset_ns = match self.last[track] {
            None => self.first_offset_ns,
            // Rows beyond the expected number close in on the next tick, and never pass it.
            Some((last_ns, offset_ns)) if last_ns == written_ns => {
                let room_ns = self.tick_ns - offset_ns;
                offset_ns + if self.step_ns < room_ns { self.step_ns } else { room_ns / 2 }
            }
            Some(_) => 0,
        };
        self.last[track] = Some((written_ns, offset_ns));
        written_ns.saturating_add(offset_ns)
    }
}
