//! A timeline in one line of text, such as `idle····ml━━━━━━━━━━hpc━━━`.

use gpuwarden_detect::{Class, Segment, Verdict};

/// The verdict that fills most of each of `width` equal parts of a recording. Work outranks rest,
/// and training outranks other work, so that a short job in a long log still shows.
pub(crate) fn cells(segments: &[Segment], width: usize) -> Vec<Verdict> {
    let cell_s = segments.last().map_or(0.0, |last| last.end_s) / width as f64;
    let rank = |verdict: Verdict| match verdict {
        Verdict::Is(Class::Training) => 2,
        Verdict::Is(Class::Idle) | Verdict::Unknown => 0,
        _ => 1,
    };
    let cell = |number: usize| {
        let (start_s, end_s) = (number as f64 * cell_s, (number + 1) as f64 * cell_s);
        let first = segments.partition_point(|segment| segment.end_s < start_s);
        let touching = segments[first..].iter().take_while(|segment| segment.start_s <= end_s);
        let claim = |segment: &&Segment| {
            let overlap_s = segment.end_s.min(end_s) - segment.start_s.max(start_s);
            let middle_s = (segment.start_s + segment.end_s) / 2.0;
            let is_centred_here = (start_s..end_s).contains(&middle_s);
            (if is_centred_here { rank(segment.class) } else { 0 }, (overlap_s * 1e3) as i64)
        };
        touching.max_by_key(claim).map_or(Verdict::Unknown, |segment| segment.class)
    };
    (0..width).map(cell).collect()
}

/// Each run of equal cells as text of the same width, with as much of its name as fits.
pub(crate) fn draw(cells: &[Verdict]) -> Vec<(Verdict, String)> {
    let run = |run: &[Verdict]| {
        let (name, fill) = match run[0] {
            Verdict::Unknown => ("", '?'),
            Verdict::Is(Class::Idle) if run.len() < 6 => ("", '·'),
            Verdict::Is(Class::Idle) => ("idle", '·'),
            work => (work.name(), '━'),
        };
        let room = if name.len() < run.len() { name.len() } else { (run.len() - 1).max(1) };
        (run[0], name.chars().take(room).chain(std::iter::repeat(fill)).take(run.len()).collect())
    };
    cells.chunk_by(|a, b| a == b).map(run).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_shows_as_much_of_its_name_as_fits() {
        let (idle, training) = (Verdict::Is(Class::Idle), Verdict::Is(Class::Training));
        let runs =
            [(idle, 7), (Verdict::Ml, 5), (training, 4), (Verdict::Unknown, 2), (Verdict::Busy, 1)];
        let cells: Vec<_> =
            runs.iter().flat_map(|&(verdict, length)| vec![verdict; length]).collect();
        let text: String = draw(&cells).into_iter().map(|(_, text)| text).collect();
        assert_eq!(text, "idle···ml━━━tra━??b");
    }
}
