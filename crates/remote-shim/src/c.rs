//! Arguments that come from C, and the macro that exports a call.
//!
//! Nothing in Rust can make one of these pointers. Each is null or as valid as CUDA's reference asks
//! of the caller, which is what makes their methods safe.

use core::ffi::{CStr, c_char};

use crate::wire::status::INVALID_VALUE;
use crate::wire::{Outcome, Status};

/// Where a result goes.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

impl<T> Out<T> {
    pub(crate) fn set(self, value: T) -> Outcome {
        self.make(|| Ok(value))
    }

    /// Makes nothing unless there is somewhere to put it.
    pub(crate) fn make(self, make: impl FnOnce() -> Outcome<T>) -> Outcome {
        if self.0.is_null() {
            return Err(INVALID_VALUE);
        }
        let value = make()?;
        // SAFETY: see the module's note.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    pub(crate) fn set_if_wanted(self, value: T) {
        let _ = self.set(value);
    }
}

/// A value passed by its address.
#[repr(transparent)]
pub(crate) struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub(crate) fn get(&self) -> Outcome<T> {
        // SAFETY: see the module's note.
        (!self.0.is_null()).then(|| unsafe { self.0.read_unaligned() }).ok_or(INVALID_VALUE)
    }
}

/// A value that is read and then replaced.
#[repr(transparent)]
pub(crate) struct InOut<T>(*mut T);

impl<T: Copy> InOut<T> {
    pub(crate) fn swap(self, other: &mut T) -> Outcome {
        let value = In(self.0).get()?;
        Out(self.0).set(core::mem::replace(other, value))
    }
}

/// A C string.
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

impl Text {
    pub(crate) fn get(&self) -> Outcome<&CStr> {
        // SAFETY: see the module's note.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }).ok_or(INVALID_VALUE)
    }
}

/// An address in the program's memory, good for the length that came with it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Host(u64);

impl Host {
    pub(crate) fn address(self) -> u64 {
        self.0
    }

    /// # Safety
    /// The call must have vouched for `length` bytes here, for as long as the slice is used.
    pub(crate) unsafe fn bytes<'a>(self, length: u64) -> Outcome<&'a [u8]> {
        // SAFETY: the caller's promise.
        unsafe { bytes_at(self.0, length) }
    }

    /// # Safety
    /// The call must have vouched for room for these bytes here.
    pub(crate) unsafe fn write(self, bytes: &[u8]) -> Outcome {
        if bytes.is_empty() {
            return Ok(());
        }
        if self.0 == 0 {
            return Err(INVALID_VALUE);
        }
        // SAFETY: the caller's promise.
        unsafe { bytes.as_ptr().copy_to(self.0 as *mut u8, bytes.len()) };
        Ok(())
    }

    /// Writes as much of the text as fits, and a terminator.
    ///
    /// # Safety
    /// The call must have vouched for `room` bytes here.
    pub(crate) unsafe fn write_text(self, text: &[u8], room: u64) -> Outcome {
        let length = text.len().min(room.checked_sub(1).ok_or(INVALID_VALUE)? as usize);
        // SAFETY: the caller's promise.
        unsafe { self.write(&[&text[..length], &[0]].concat()) }
    }
}

/// # Safety
/// The program must have vouched for `length` bytes at `address`, for as long as the slice is used.
pub(crate) unsafe fn bytes_at<'a>(address: u64, length: u64) -> Outcome<&'a [u8]> {
    if length == 0 {
        return Ok(&[]);
    }
    if address == 0 || length > isize::MAX as u64 {
        return Err(INVALID_VALUE);
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { core::slice::from_raw_parts(address as *const u8, length as usize) })
}

/// Defines C functions. Each body gives an [`Outcome`], which `$finish` turns into a status.
macro_rules! export {
    ($finish:path; $($(#[$note:meta])* fn $name:ident($($arg:ident: $kind:ty),* $(,)?) $body:block)*) => {$(
        $(#[$note])*
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "CUDA chose these")]
        #[cfg_attr(preload, unsafe(no_mangle))]
        pub(crate) extern "C" fn $name($($arg: $kind),*) -> $crate::wire::Status {
            let body = || -> $crate::wire::Outcome { $body };
            $finish(body())
        }
    )*};
}
pub(crate) use export;

/// Defines C functions that return something other than a status.
macro_rules! export_plain {
    ($($(#[$note:meta])* fn $name:ident($($arg:ident: $kind:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$note])*
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "CUDA chose these")]
        #[cfg_attr(preload, unsafe(no_mangle))]
        pub(crate) extern "C" fn $name($($arg: $kind),*) $(-> $result)? $body
    )*};
}
pub(crate) use export_plain;

pub(crate) fn status(outcome: Outcome) -> Status {
    outcome.err().unwrap_or(0)
}
