//! Tells a last line that merely lacks its line end from one that was cut inside its last cell.

use crate::read::cell::text::{is_missing, trim};
use crate::read::columns::{Column, Role};

/// What the cells of the last column have looked like.
pub(super) struct LastCells {
    matters: bool,
    seen: u64,
    has_been_empty: bool,
    shortest: usize,
    /// The last cell's final byte, which is the end of its unit if it has one.
    ending: u8,
}

impl LastCells {
    pub(super) fn new(columns: &[Column]) -> Self {
        let matters = columns.last().is_some_and(|column| column.role != Role::Ignored);
        Self { matters, seen: 0, has_been_empty: false, shortest: usize::MAX, ending: b'0' }
    }

    /// Takes in a whole row that was not split.
    #[inline]
    pub(super) fn note_line(&mut self, line: &[u8], separator: u8) {
        if self.matters {
            let cell = line.rsplit(|&byte| byte == separator).next().unwrap_or_default();
            self.is_torn(trim(cell), true);
        }
    }

    #[inline]
    pub(super) fn is_torn(&mut self, cell: &[u8], is_ended: bool) -> bool {
        let Some(&ending) = cell.last() else {
            self.has_been_empty |= is_ended;
            return self.matters && self.seen > 0 && !self.has_been_empty;
        };
        if is_ended {
            if cell.len() < self.shortest && !is_missing(cell) {
                self.shortest = cell.len();
            }
            (self.seen, self.ending) = (self.seen + 1, ending);
            return false;
        }
        let lost_unit = cell[0].is_ascii_digit()
            && matches!(self.ending, b'%' | b'W' | b'B' | b'z')
            && ending != self.ending;
        let lost_digits =
            self.seen >= 3 && self.ending.is_ascii_hexdigit() && cell.len() < self.shortest;
        self.matters && !is_missing(cell) && (lost_unit || lost_digits)
    }
}
