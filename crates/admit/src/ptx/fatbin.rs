//! The containers in which nvcc embeds device code. NVIDIA does not document their layout, so
//! every length is checked, and the tests read what nvcc wrote.

use crate::Error;

/// The magic number, version 1, and a header of 16 bytes.
const START: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
const PTX: usize = 1;
const MIN_HEADER_BYTES: usize = 64;
const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;
pub(super) const MAX_MODULE_BYTES: usize = 256 << 20;
/// How many times its own size a file may unpack to. PTX packs about tenfold.
const MAX_EXPANSION: usize = 256;

/// Why a container was not read to its end.
enum Stop {
    Malformed,
    Refused(Error),
}

/// Hands each PTX module to `sink`, and says how many containers there were.
pub(super) fn for_each_ptx(
    file: &[u8],
    sink: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
) -> Result<usize, Error> {
    let mut budget_bytes = file.len().saturating_mul(MAX_EXPANSION);
    let (mut found, mut whole, mut next) = (0, 0, 0);
    while let Some(start) = memchr::memmem::find(&file[next..], &START) {
        let (container, mut used_bytes) = (&file[next + start..], START.len());
        found += 1;
        match entries(container, &mut used_bytes, &mut budget_bytes, sink) {
            Ok(()) => whole += 1,
            Err(Stop::Malformed) => {}
            Err(Stop::Refused(error)) => return Err(error),
        }
        next += start + used_bytes;
    }
    // The magic number can also stand in code that looks for it.
    if whole == 0 && found > 0 {
        return Err(Error::new("its device code is cut short, or packed in an unknown way"));
    }
    Ok(whole)
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    Some(bytes.get(at..at + width)?.iter().rev().fold(0, |all, &byte| all << 8 | usize::from(byte)))
}

/// `used_bytes` moves past each entry that is read, so that no byte is read twice.
fn entries(
    container: &[u8],
    used_bytes: &mut usize,
    budget_bytes: &mut usize,
    sink: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Stop> {
    let all = number(container, 8, 8).and_then(|bytes| container.get(16..)?.get(..bytes));
    let all = all.ok_or(Stop::Malformed)?;
    let mut rest = all;
    while !rest.is_empty() {
        let entry = Entry::take(&mut rest).ok_or(Stop::Malformed)?;
        *used_bytes = 16 + all.len() - rest.len();
        if entry.is_ptx {
            let left = budget_bytes.checked_sub(entry.unpacked_bytes);
            *budget_bytes =
                left.filter(|_| entry.unpacked_bytes <= MAX_MODULE_BYTES).ok_or_else(|| {
                    let limit = format!(
                        "{MAX_EXPANSION} times its size, or {} MiB in one module",
                        MAX_MODULE_BYTES >> 20
                    );
                    Stop::Refused(Error::new(format!(
                        "its PTX unpacks to over the limit of {limit}"
                    )))
                })?;
            sink(&entry.unpack().ok_or(Stop::Malformed)?).map_err(Stop::Refused)?;
        }
    }
    Ok(())
}

/// One module, for one architecture.
struct Entry<'a> {
    is_ptx: bool,
    flags: usize,
    payload: &'a [u8],
    unpacked_bytes: usize,
}

impl<'a> Entry<'a> {
    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let header =
            rest.split_off(..number(rest, 4, 4).filter(|&bytes| bytes >= MIN_HEADER_BYTES)?)?;
        let payload = rest.split_off(..number(header, 8, 8)?)?;
        let (is_ptx, flags) = (number(header, 0, 2)? == PTX, number(header, 40, 8)?);
        let (payload, unpacked_bytes) = match is_ptx && flags & (LZ4 | ZSTD) != 0 {
            true => (payload.get(..number(header, 16, 4)?)?, number(header, 56, 8)?),
            false => (payload, payload.len()),
        };
        Some(Self { is_ptx, flags, payload, unpacked_bytes })
    }

    fn unpack(&self) -> Option<Vec<u8>> {
        match self.flags & (LZ4 | ZSTD) {
            0 => Some(self.payload.to_vec()),
            LZ4 => lz4_flex::block::decompress(self.payload, self.unpacked_bytes).ok(),
            _ => zstd::bulk::decompress(self.payload, self.unpacked_bytes).ok(),
        }
    }
}
