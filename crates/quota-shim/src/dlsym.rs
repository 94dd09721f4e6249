//! Finds the C library's `dlsym`, which this library's own hides.

use core::ffi::{c_char, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};

pub(crate) type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

pub(crate) const NEXT: *mut c_void = core::ptr::without_provenance_mut(usize::MAX);

unsafe extern "C" {
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> Option<Dlsym>;
}

/// The C library's own. Threads that race here store the same value, so it needs no lock.
pub(crate) fn real_dlsym() -> Dlsym {
    unsafe extern "C" fn nothing(_: *mut c_void, _: *const c_char) -> *mut c_void {
        null_mut()
    }
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    let known = REAL.load(Ordering::Acquire);
    if !known.is_null() {
        // SAFETY: only a `Dlsym` is ever stored.
        return unsafe { core::mem::transmute::<*mut c_void, Dlsym>(known) };
    }
    // The first version on each architecture, which every later glibc keeps.
    let version = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    // SAFETY: both names end in a zero.
    let found = unsafe { dlvsym(NEXT, c"dlsym".as_ptr(), version.as_ptr()) }.unwrap_or(nothing);
    REAL.store(found as *mut c_void, Ordering::Release);
    found
}
