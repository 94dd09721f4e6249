//! Finds a row's time, which can lie in one column or in two.

use super::survey::Preview;
use crate::read::cell::row::Cells;
use crate::read::cell::text::{is_missing, trim};
use crate::read::cell::time::Times;
use crate::read::cell::unit::squash;
use crate::read::columns::{Column, Role};
use crate::read::options::Options;

const YEAR_NS: u64 = 365 * 86_400 * 1_000_000_000;

#[derive(Clone)]
pub(super) struct Timing {
    pub(super) column: usize,
    date_column: Option<usize>,
    pub(super) times: Times,
    joined: Vec<u8>,
    last_cell: Vec<u8>,
    last_ns: Option<i64>,
}

impl Timing {
    /// The best-named column whose first cells are times. Where none is, the best-named one that
    /// has cells, so that its rows are dropped with a reason and not given made-up times.
    pub(super) fn choose(columns: &[Column], preview: &Preview, options: &Options) -> Option<Self> {
        let with_role = |role| (0..columns.len()).filter(move |&at| columns[at].role == role);
        let has_cells = |&at: &usize| preview.rows.is_empty() || !preview.cells(at).all(is_missing);
        let mut named: Vec<_> = with_role(Role::Time).filter(has_cells).collect();
        named.sort_by_key(|&at| columns[at].rank);
        let date = with_role(Role::Date).find(has_cells);

        let mut candidates = Vec::new();
        for &column in &named {
            if date.is_some() && preview.cells(column).any(|cell| cell.contains(&b':')) {
                candidates.push((column, date));
            }
            candidates.push((column, None));
        }
        // A date without a time of day would put a whole day's rows on one instant.
        let has_clock =
            |&at: &usize| preview.cells(at).all(|cell| cell.len() > 10 || is_missing(cell));
        candidates.extend(date.filter(has_clock).map(|column| (column, None)));
        // Any name will do for times that move on. pandas gives its index column none at all.
        let holds_times = |&at: &usize| {
            let mut times = Times::new(None, preview.mark, options);
            let read: Option<Vec<_>> =
                preview.cells(at).map(|cell| times.read_line(cell)).collect();

            let is_brief = |first: i64, last: i64| (1..YEAR_NS).contains(&last.abs_diff(first));
            let is_counter = ["byte", "energy", "count", "total", "token"]
                .iter()
                .any(|word| squash(&columns[at].name).contains(word));
            !is_counter
                && read.is_some_and(|read| {
                    read.is_sorted()
                        && matches!(read[..], [first, .., last] if is_brief(first, last))
                })
        };
        candidates
            .extend(with_role(Role::Ignored).filter(holds_times).map(|column| (column, None)));

        // Seconds on a steady clock, under a name such as `t_receipt_s`.
        let counts_seconds = |&at: &usize| {
            let name = columns[at].name.to_ascii_lowercase();
            let mut words = name.split(['_', ' ', '.']);
            let seconds: Vec<_> = preview.numbers(at).collect();
            matches!(words.next(), Some("t" | "ts" | "time" | "timestamp" | "elapsed"))
                && matches!(words.next_back(), Some("s" | "sec" | "seconds"))
                && seconds.len() == preview.rows.len()
                && seconds.is_sorted()
                && matches!(seconds[..], [first, _, _, _, .., last] if first < last)
        };
        candidates
            .extend(with_role(Role::Ignored).filter(counts_seconds).map(|column| (column, None)));

        let new = |(column, date_column): (usize, _)| Self {
            column,
            date_column,
            times: Times::new(columns[column].unit, preview.mark, options),
            joined: Vec::new(),
            last_cell: Vec::new(),
            last_ns: None,
        };
        let readable = candidates
            .into_iter()
            .map(new)
            .find_map(|mut timing| timing.prime(preview).then_some(timing));
        readable.or_else(|| named.first().map(|&column| new((column, None))))
    }

    fn prime(&mut self, preview: &Preview) -> bool {
        let text = |row: &Vec<Vec<u8>>| match self.date_column {
            Some(date) => [&row[date][..], &row[self.column]].join(&b' '),
            None => row[self.column].clone(),
        };
        let cells: Vec<_> = preview.rows.iter().map(text).collect();
        self.times.prime(&cells) * 2 >= cells.len()
    }

    /// Whether a row's time lies in one cell.
    pub(super) fn is_one_cell(&self) -> bool {
        self.date_column.is_none()
    }

    /// Reads such a cell, whose ends a template has only assumed. The GPUs of one round often share it.
    #[inline]
    pub(super) fn read_cell(&mut self, cell: &[u8], separator: u8) -> Option<i64> {
        if self.last_ns.is_none() || self.last_cell != cell {
            let is_whole = trim(cell).len() == cell.len()
                && memchr::memchr3(separator, b'"', b'#', cell).is_none();
            self.last_ns = is_whole.then(|| self.times.read(cell)).flatten();
            cell.clone_into(&mut self.last_cell);
        }
        self.last_ns
    }

    #[inline]
    pub(super) fn read(&mut self, cells: &(impl Cells + ?Sized)) -> Option<i64> {
        self.last_ns = None;
        let Some(date) = self.date_column else { return self.times.read(cells.cell(self.column)) };
        self.joined.clear();
        self.joined.extend_from_slice(cells.cell(date));
        self.joined.push(b' ');
        self.joined.extend_from_slice(cells.cell(self.column));
        self.times.read(&self.joined)
    }
}
