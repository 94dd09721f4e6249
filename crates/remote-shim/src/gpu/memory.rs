//! Memory on the GPU, pinned memory here, and copies.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::{Gpu, context};
use crate::c::bytes_at;
use crate::errors::unsupported;
use crate::sys;
use crate::wire::status::{INVALID_VALUE, OUT_OF_MEMORY};
use crate::wire::{Call, Outcome, PIECE};

/// The flag for pinned memory that kernels can reach.
const MAPPED: u32 = 2;
const PAGE: usize = 4096;

/// Allocations by their start, each with its end and its context.
#[derive(Default)]
pub(super) struct Blocks(BTreeMap<u64, (u64, u64)>);

impl Blocks {
    pub(super) fn add(&mut self, start: u64, bytes: u64, context: u64) {
        self.0.insert(start, (start.saturating_add(bytes), context));
    }

    fn around(&self, address: u64) -> Option<Range<u64>> {
        let (start, (end, _)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some(*start..*end)
    }

    pub(super) fn of(&self, context: u64) -> Vec<u64> {
        self.0.iter().filter(|(_, (_, owner))| *owner == context).map(|(start, _)| *start).collect()
    }
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Host(u64),
    Device(u64),
}

impl Gpu {
    pub(crate) fn allocate(&mut self, bytes: u64) -> Outcome<u64> {
        let [address] = self.link.ask_for(Call::Allocate { bytes })?;
        self.blocks.add(address, bytes, context());
        Ok(address)
    }

    /// Like CUDA's own, it ends all earlier work, so downloads have landed when it returns.
    pub(crate) fn free(&mut self, address: u64) -> Outcome {
        if address == 0 {
            return Ok(());
        }
        let is_allocation = self.blocks.0.get(&address).is_some_and(|(_, context)| *context != 0);
        if !is_allocation {
            return Err(INVALID_VALUE);
        }
        self.blocks.0.remove(&address);
        self.link.post(Call::Free { address })?;
        self.link.settle(&(0..u64::MAX))
    }

    pub(crate) fn memory_info(&mut self) -> Outcome<[u64; 2]> {
        self.link.ask_for(Call::MemoryInfo {})
    }

    pub(crate) fn block_around(&self, address: u64) -> Option<Range<u64>> {
        self.blocks.around(address)
    }

    /// Ordinary memory, marked as fit to be the target of a download that nobody waits for.
    pub(crate) fn allocate_pinned(&mut self, bytes: u64, flags: u32) -> Outcome<u64> {
        if flags & MAPPED != 0 {
            return Err(unsupported("host memory that is mapped for kernels"));
        }
        let address = sys::memalign(PAGE, bytes as usize) as u64;
        if address == 0 {
            return Err(OUT_OF_MEMORY);
        }
        self.pinned.add(address, bytes, context());
        Ok(address)
    }

    pub(crate) fn free_pinned(&mut self, address: u64) -> Outcome {
        if address == 0 {
            return Ok(());
        }
        let (end, _) = self.pinned.0.remove(&address).ok_or(INVALID_VALUE)?;
        let settled = self.link.settle(&(address..end));
        // SAFETY: the block came from `memalign`, and either no download still points into it or
        // the link will never read another.
        unsafe { sys::free(address as *mut u8) };
        settled
    }

    pub(crate) fn is_pinned(&self, address: u64) -> bool {
        self.pinned.around(address).is_some()
    }

    /// Tells where an address lies. The server chose the GPU's, so one could be in use here too.
    pub(crate) fn place(&self, address: u64) -> Outcome<Place> {
        match self.blocks.around(address) {
            None => Ok(Place::Host(address)),
            Some(_) if !sys::is_mapped(address) => Ok(Place::Device(address)),
            Some(_) => Err(unsupported("guessing the side of an address that is in use on both")),
        }
    }

    /// Fails unless these bytes lie in one block of the GPU's.
    fn check_span(&self, address: u64, bytes: u64) -> Outcome {
        let room = self.blocks.around(address).map(|block| block.end - address);
        room.filter(|room| bytes <= *room).map(drop).ok_or(INVALID_VALUE)
    }

    /// Copies in `stream`, or without one, as CUDA's synchronous calls do.
    ///
    /// # Safety
    /// Each end that is on the host must be good for `bytes`.
    pub(crate) unsafe fn copy(
        &mut self,
        to: Place,
        from: Place,
        bytes: u64,
        stream: Option<u64>,
    ) -> Outcome {
        let (waits, stream) = (stream.is_none(), self.stream(stream.unwrap_or(0))?);
        if bytes == 0 {
            return Ok(());
        }
        for place in [to, from] {
            match place {
                Place::Device(address) => self.check_span(address, bytes)?,
                Place::Host(start) if start != 0 && start.checked_add(bytes).is_some() => {}
                Place::Host(_) => return Err(INVALID_VALUE),
            }
        }
        match (to, from) {
            (Place::Device(to), Place::Device(from)) => {
                self.link.post(Call::Copy { stream, to, from, bytes })
            }
            (Place::Device(to), Place::Host(from)) => {
                // The source is read now, so whatever was to land in it first must have done so.
                self.link.settle(&(from..from + bytes))?;
                // SAFETY: the caller's promise.
                let pieces = unsafe { bytes_at(from, bytes) }?.chunks(PIECE);
                (to..).step_by(PIECE).zip(pieces).try_for_each(|(address, piece)| {
                    self.link.post(Call::Upload { stream, address })?;
                    self.link.attach(piece)
                })
            }
            (Place::Host(to), Place::Device(from)) => {
                let is_pinned = self.pinned.around(to).is_some_and(|block| to + bytes <= block.end);
                // SAFETY: pinned memory is settled before it is freed, and any other just below.
                unsafe { self.link.download(stream, from, to..to + bytes) }?;
                if waits || !is_pinned { self.link.settle(&(to..to + bytes)) } else { Ok(()) }
            }
            (Place::Host(to), Place::Host(from)) => {
                self.link.ask(Call::SynchronizeStream { stream })?;
                // SAFETY: the caller's promise.
                unsafe { core::ptr::copy(from as *const u8, to as *mut u8, bytes as usize) };
                Ok(())
            }
        }
    }

    /// Reads a number of up to 16 bytes from the program's memory, once any download has landed there.
    ///
    /// # Safety
    /// The program must have vouched for `bytes` at `address`.
    pub(crate) unsafe fn read_scalar(&mut self, address: u64, bytes: u64) -> Outcome<u128> {
        self.link.settle(&(address..address.saturating_add(bytes)))?;
        // SAFETY: the caller's promise.
        let value = unsafe { bytes_at(address, bytes) }?;
        Ok(value.iter().rev().fold(0, |number, byte| number << 8 | u128::from(*byte)))
    }

    /// Sets `count` values of `width` bytes.
    pub(crate) fn fill(
        &mut self,
        address: u64,
        value: u32,
        width: u8,
        count: u64,
        stream: u64,
    ) -> Outcome {
        let stream = self.stream(stream)?;
        if count == 0 {
            return Ok(());
        }
        self.check_span(address, count.saturating_mul(width.into()))?;
        self.link.post(Call::Fill { stream, address, value, width, count })
    }
}
