//! Reads a row in one pass, where it differs from its GPU's last row only in its numbers.
//!
//! Nearly every row of a long log does. A [`Template`] is made from a row that the general reader
//! took whole: its time, its numbers and its unread cells are holes, and all between them is text
//! that must recur to the byte. A row that does not fit is left untouched for the general reader,
//! so a template changes how fast a log is read, and nothing else.

use std::ops::Range;

use super::readings::Readings;
use crate::Signal;
use crate::read::cell::quick;
use crate::read::cell::unit::Unit;
use crate::read::columns::Quantity;

/// Making a template costs as much as reading a few rows. So where rows seldom fit, one is made
/// only for every so many of them.
const ROWS_PER_TEMPLATE: u32 = 64;
const MAX_CREDIT: u32 = ROWS_PER_TEMPLATE << 14;

/// A longer line is left to the general reader.
const MAX_LINE_BYTES: usize = 1 << 10;

/// A copy of a line, from which eight bytes can be loaded anywhere with no check of bounds.
struct Padded(Box<[u8; MAX_LINE_BYTES + 8]>);

impl Padded {
    #[inline]
    fn fill(&mut self, line: &[u8]) -> Option<()> {
        (line.len() < MAX_LINE_BYTES).then(|| {
            self.0[..line.len()].copy_from_slice(line);
            // No number or literal holds a line end, so none runs past this.
            self.0[line.len()] = b'\n';
        })
    }

    #[inline(always)]
    fn word(&self, at: usize) -> u64 {
        self.0[at % MAX_LINE_BYTES..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
    }
}

/// The first eight bytes of a text, with zeros after a shorter one.
pub(super) fn first_word(text: &[u8]) -> u64 {
    text.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// What a hole holds.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Content {
    /// A number in our unit, which is the usual case.
    Signal(Signal),
    Number(Quantity, Option<Unit>),
    Time,
    Unread,
}

/// Text that must recur.
struct Literal {
    /// Its first eight bytes, which are mostly all of it, and the bits of those.
    word: u64,
    mask: u64,
    text: Box<[u8]>,
}

struct Hole {
    content: Content,
    after: Literal,
}

/// One GPU's row.
pub(super) struct Template {
    start: Literal,
    holes: Vec<Hole>,
    separator: u8,
    time_bytes: usize,
    /// The track whose row followed last time.
    next: usize,
}

/// A table's templates, by track.
pub(super) struct Templates {
    all: Vec<Option<Template>>,
    last: usize,
    credit: u32,
    padded: Padded,
}

impl Literal {
    fn new(text: &[u8]) -> Self {
        let mask = u64::MAX.unbounded_shr(64 - 8 * text.len().min(8) as u32);
        Self { word: first_word(text), mask, text: text.into() }
    }

    /// Where it ends, if it stands at `at`.
    #[inline(always)]
    fn skip(&self, line: &Padded, at: usize) -> Option<usize> {
        let end = at + self.text.len();
        let fits = line.word(at) & self.mask == self.word
            && (self.text.len() <= 8 || line.0.get(at..end) == Some(&self.text[..]));
        fits.then_some(end)
    }
}

impl Template {
    /// `holes` are in the order of the line, and one of them is the time.
    pub(super) fn new(
        line: &[u8],
        separator: u8,
        holes: &[(Content, Range<usize>)],
    ) -> Option<Self> {
        let (_, time) = holes.iter().find(|(content, _)| matches!(content, Content::Time))?;
        let starts = || holes.iter().map(|(_, span)| span.start).chain([line.len()]);
        let hole = |((content, span), end): (&(Content, Range<usize>), usize)| Hole {
            content: *content,
            after: Literal::new(&line[span.end..end]),
        };
        Some(Self {
            start: Literal::new(&line[..starts().next()?]),
            holes: holes.iter().zip(starts().skip(1)).map(hole).collect(),
            separator,
            time_bytes: time.len(),
            next: 0,
        })
    }

    /// Puts the line's numbers in `readings` and returns its time's text, if it fits.
    #[inline(never)]
    fn read<'a>(
        &self,
        line: &'a [u8],
        padded: &Padded,
        readings: &mut Readings,
    ) -> Option<&'a [u8]> {
        let (mut at, mut time) = (self.start.skip(padded, 0)?, &line[..0]);
        for Hole { content, after } in &self.holes {
            at += match *content {
                Content::Signal(signal) => {
                    let (value, bytes) = quick::leading_number(padded.word(at))?;
                    readings.set(Quantity::Signal(signal), value).then_some(bytes)?
                }
                Content::Number(quantity, unit) => {
                    let (value, bytes) = quick::leading_number(padded.word(at))?;
                    let value = unit.map_or(value, |unit| unit.convert(value));
                    readings.set(quantity, value).then_some(bytes)?
                }
                Content::Time => {
                    time = line.get(at..at + self.time_bytes)?;
                    self.time_bytes
                }
                Content::Unread => {
                    let rest = line.get(at..)?;
                    // A quote or a comment's mark ends the hole early, and so fits no template.
                    memchr::memchr3(self.separator, b'"', b'#', rest).unwrap_or(rest.len())
                }
            };
            at = after.skip(padded, at)?;
        }
        (at == line.len()).then_some(time)
    }
}

impl Default for Templates {
    fn default() -> Self {
        Self { all: Vec::new(), last: 0, credit: MAX_CREDIT, padded: Padded(Box::new([0; _])) }
    }
}

impl Templates {
    /// Reads a row of the GPU whose turn it is, and gives its track and its time's text.
    #[inline]
    pub(super) fn read<'a>(
        &mut self,
        line: &'a [u8],
        readings: &mut Readings,
    ) -> Option<(usize, &'a [u8])> {
        self.credit = MAX_CREDIT.min(self.credit + 1);
        let track = self.all.get(self.last)?.as_ref()?.next;
        self.padded.fill(line)?;
        let time = self.all.get(track)?.as_ref()?.read(line, &self.padded, readings)?;
        self.last = track;
        Some((track, time))
    }

    /// Notes a row of `track` that fitted no template, and may have `make` make one of it.
    pub(super) fn learn(&mut self, track: usize, make: impl FnOnce() -> Option<Template>) {
        self.all.resize_with(self.all.len().max(track + 1), || None);
        if let Some(credit) = self.credit.checked_sub(ROWS_PER_TEMPLATE) {
            let next = self.all[track].as_ref().map_or(track, |old| old.next);
            (self.all[track], self.credit) = (make().map(|new| Template { next, ..new }), credit);
        }
        if let Some(Some(last)) = self.all.get_mut(std::mem::replace(&mut self.last, track)) {
            last.next = track;
        }
    }
}
