//! The parts of libc that the library uses.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::fmt::Arguments;

const AF_UNIX: u16 = 1;
const SOCK_STREAM_CLOEXEC: c_int = 1 | 0o2000000;
const MSG_NOSIGNAL: c_int = 0x4000;
const EINTR: c_int = 4;
const MS_ASYNC: c_int = 1;
const POLLIN: i16 = 1;

#[repr(C)]
struct Address {
    family: u16,
    path: [u8; 108],
}

#[repr(C)]
struct Poll {
    fd: c_int,
    wanted: i16,
    found: i16,
}

unsafe extern "C" {
    pub(crate) safe fn abort() -> !;
    pub(crate) safe fn getpid() -> c_int;
    pub(crate) safe fn memalign(alignment: usize, size: usize) -> *mut u8;
    pub(crate) fn free(block: *mut u8);
    safe fn getpagesize() -> c_int;
    safe fn msync(page: usize, length: usize, flags: c_int) -> c_int;
    safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    fn close(fd: c_int) -> c_int;
    fn connect(fd: c_int, address: &Address, length: u32) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn poll(watched: &mut Poll, count: u64, timeout_ms: c_int) -> c_int;
    fn read(fd: c_int, bytes: *mut u8, length: usize) -> isize;
    fn send(fd: c_int, bytes: *const u8, length: usize, flags: c_int) -> isize;
    fn write(fd: c_int, bytes: *const u8, length: usize) -> isize;
    fn pthread_mutex_lock(mutex: *mut c_void) -> c_int;
    fn pthread_mutex_unlock(mutex: *mut c_void) -> c_int;
}

pub(crate) fn say(line: &str) {
    // SAFETY: the text is readable for its length.
    unsafe { write(2, line.as_ptr(), line.len()) };
}

pub(crate) fn warn(message: Arguments) {
    say(&alloc::format!("gpuwarden: {message}\n"));
}

pub(crate) fn variable(name: &CStr) -> Option<alloc::vec::Vec<u8>> {
    // SAFETY: `getenv` gives null or a C string, which is copied at once.
    unsafe { getenv(name.as_ptr()).as_ref().map(|text| CStr::from_ptr(text).to_bytes().into()) }
}

/// Whether this process has memory at an address.
pub(crate) fn is_mapped(address: u64) -> bool {
    msync(address as usize & !(getpagesize() as usize - 1), 1, MS_ASYNC) == 0
}

/// Repeats a transfer until it has moved `length` bytes. `step` is told how many have gone.
fn whole(length: usize, mut step: impl FnMut(usize) -> isize) -> Option<()> {
    let mut done = 0;
    while done < length {
        match step(done) {
            moved @ 1.. => done += moved as usize,
            // SAFETY: `errno` is this thread's own.
            -1 if unsafe { *__errno_location() } == EINTR => {}
            _ => return None,
        }
    }
    Some(())
}

/// A socket's number, for waiting on it without holding it.
#[derive(Clone, Copy)]
pub(crate) struct Watch(c_int);

impl Watch {
    /// Whether the socket has bytes or has ended, or does so within this time.
    pub(crate) fn is_readable(self, timeout_ms: c_int) -> bool {
        // SAFETY: there is one entry, as claimed.
        unsafe { poll(&mut Poll { fd: self.0, wanted: POLLIN, found: 0 }, 1, timeout_ms) > 0 }
    }
}

/// A connected Unix socket.
pub(crate) struct Socket(c_int);

impl Socket {
    pub(crate) fn connect(path: &[u8]) -> Option<Self> {
        let mut address = Address { family: AF_UNIX, path: [0; 108] };
        address.path[..107].get_mut(..path.len())?.copy_from_slice(path);
        let socket = Self(socket(AF_UNIX.into(), SOCK_STREAM_CLOEXEC, 0));
        // SAFETY: the length is the address's own.
        (unsafe { connect(socket.0, &address, size_of::<Address>() as u32) } == 0).then_some(socket)
    }

    pub(crate) fn watch(&self) -> Watch {
        Watch(self.0)
    }

    pub(crate) fn send(&self, bytes: &[u8]) -> Option<()> {
        // SAFETY: `done` is less than the slice's length.
        whole(bytes.len(), |done| unsafe {
            send(self.0, bytes.as_ptr().add(done), bytes.len() - done, MSG_NOSIGNAL)
        })
    }

    /// Sends bytes after their count.
    pub(crate) fn send_frame(&self, bytes: &[u8]) -> Option<()> {
        self.send(&(bytes.len() as u32).to_le_bytes())?;
        self.send(bytes)
    }

    pub(crate) fn receive(&self, bytes: &mut [u8]) -> Option<()> {
        // SAFETY: the slice is writable for its length.
        unsafe { self.receive_at(bytes.as_mut_ptr(), bytes.len()) }
    }

    /// # Safety
    /// `length` bytes at `to` must be writable.
    pub(crate) unsafe fn receive_at(&self, to: *mut u8, length: usize) -> Option<()> {
        // SAFETY: the caller's promise, and `done` is less than `length`.
        whole(length, |done| unsafe { read(self.0, to.add(done), length - done) })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours alone.
        unsafe { close(self.0) };
    }
}

/// A value behind a `pthread_mutex_t`, which is unlocked when all zeros.
pub(crate) struct Lock<T> {
    mutex: UnsafeCell<[u64; 8]>,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only under the mutex.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { mutex: UnsafeCell::new([0; 8]), value: UnsafeCell::new(value) }
    }

    pub(crate) fn with<R>(&'static self, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the mutex never moves, and makes this borrow the only one.
        unsafe {
            pthread_mutex_lock(self.mutex.get().cast());
            let result = work(&mut *self.value.get());
            pthread_mutex_unlock(self.mutex.get().cast());
            result
        }
    }
}
