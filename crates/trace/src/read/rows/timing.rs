//! Finds a row's time, which can lie in one column or in two.

use super::Cells;
use super::survey::Preview;
use crate::read::DateOrder;
use crate::read::cell::is_missing;
use crate::read::cell::time::Times;
use crate::read::columns::{Column, Role};

#[derive(Clone)]
pub(super) struct Timing {
    pub(super) column: usize,
    date_column: Option<usize>,
    pub(super) times: Times,
    joined: Vec<u8>,
}

impl Timing {
    /// The best-named column whose first cells are times. Where none is, the best-named one that
    /// has cells, so that its rows are dropped with a reason and not given made-up times.
    pub(super) fn choose(
        columns: &[Column],
        preview: &Preview,
        order: Option<DateOrder>,
    ) -> Option<Self> {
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
        // pandas leaves the index column without a name.
        if columns.first().is_some_and(|first| first.name.is_empty())
            && preview.cells(0).any(|cell| cell.contains(&b':'))
        {
            candidates.push((0, None));
        }

        let new = |(column, date_column): (usize, _)| Self {
            column,
            date_column,
            times: Times::new(columns[column].unit, preview.mark, order),
            joined: Vec::new(),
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

    #[inline]
    pub(super) fn read(&mut self, cells: &(impl Cells + ?Sized)) -> Option<i64> {
        let Some(date) = self.date_column else { return self.times.read(cells.cell(self.column)) };
        self.joined.clear();
        self.joined.extend_from_slice(cells.cell(date));
        self.joined.push(b' ');
        self.joined.extend_from_slice(cells.cell(self.column));
        self.times.read(&self.joined)
    }
}
