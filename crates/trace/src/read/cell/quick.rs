//! Reads a short plain number that ends as the last one in its column did, eight bytes at a time.
//!
//! A loop over digits mispredicts on nearly every cell, since their number varies. Here the cell's
//! known length does that work, and anything out of the ordinary is left to [`super::number`].

use super::number::POWERS_OF_TEN;

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// A cell with the text before it, so that whole words can be loaded from its end.
#[derive(Clone, Copy)]
pub(in crate::read) struct Tail<'a> {
    pub(in crate::read) text: &'a [u8],
    pub(in crate::read) start: usize,
}

/// What follows the digits of a column's cells, such as ` MiB`.
#[derive(Clone, Copy)]
pub(in crate::read) struct Ending {
    length: usize,
    mask: u64,
    word: u64,
}

impl Ending {
    pub(in crate::read) fn of(cell: Tail) -> Option<Self> {
        let length = cell.text.iter().rev().take(8).position(u8::is_ascii_digit)?;
        let mask = !(u64::MAX >> (8 * length));
        Some(Self { length, mask, word: last_word(cell.text)? & mask })
    }

    /// The number, if the cell is at most one space, up to eight digits and points, and this ending.
    #[inline]
    pub(in crate::read) fn read(&self, Tail { text, start }: Tail) -> Option<f64> {
        if last_word(text)? & self.mask != self.word {
            return None;
        }
        let text = text.get(..text.len() - self.length)?;
        let length = text.len().wrapping_sub(start + usize::from(*text.get(start)? == b' '));
        if !(1..=8).contains(&length) {
            return None;
        }
        let digits =
            (last_word(text)? ^ (ONES * u64::from(b'0'))) & (u64::MAX << (64 - 8 * length));
        let others = (digits.wrapping_add(ONES * (0x80 - 10)) | digits) & (ONES * 0x80);
        if others == 0 {
            return Some(value(digits));
        }
        let point = others.trailing_zeros() - 7;
        if !others.is_power_of_two() || (digits >> point) as u8 != b'.' ^ b'0' || length == 1 {
            return None;
        }
        let whole = digits & ((1 << point) - 1);
        let fraction = digits & (u64::MAX << point << 8);
        Some(value(whole << 8 | fraction) / POWERS_OF_TEN[7 - point as usize / 8])
    }
}

/// The number that eight bytes start with, and its length: up to eight bytes of digits, with at most one point among them.
#[inline(always)]
pub(in crate::read) fn leading_number(word: u64) -> Option<(f64, usize)> {
    let digits = word ^ (ONES * u64::from(b'0'));
    let others = (digits.wrapping_add(ONES * (0x80 - 10)) | digits) & (ONES * 0x80);
    let whole_bits = others.trailing_zeros() & !7;
    if whole_bits == 0 {
        return None;
    }
    let whole = digits << (64 - whole_bits);
    // Eight digits wrap round to the first, which is no point.
    if digits.wrapping_shr(whole_bits) as u8 != b'.' ^ b'0' {
        return Some((value(whole), whole_bits as usize / 8));
    }
    let bits = (others & (others - 1)).trailing_zeros() & !7;
    let fraction_bits = bits - whole_bits - 8;
    if fraction_bits == 0 {
        return None;
    }
    let fraction = digits << (64 - bits) & u64::MAX << (64 - fraction_bits);
    let number =
        value(whole >> fraction_bits | fraction) / POWERS_OF_TEN[fraction_bits as usize / 8];
    Some((number, bits as usize / 8))
}

#[inline]
fn last_word(text: &[u8]) -> Option<u64> {
    text.last_chunk().copied().map(u64::from_le_bytes)
}

/// Eight digits, a byte each and the first lowest, summed in pairs, then fours, then all.
#[inline]
fn value(digits: u64) -> f64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    f64::from((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32)
}
