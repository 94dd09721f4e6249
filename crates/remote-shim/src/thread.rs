//! What CUDA keeps for each thread.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering};

use crate::wire::{LaunchAttribute, Status};

/// How a kernel is launched.
#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u64,
    pub(crate) stream: u64,
    pub(crate) attributes: Vec<LaunchAttribute>,
}

#[derive(Default)]
pub(crate) struct Thread {
    /// The runtime's last error.
    pub(crate) error: Status,
    /// cuDNN's words for its last failure.
    pub(crate) dnn_error: Vec<u8>,
    /// The driver's stack of contexts.
    pub(crate) contexts: Vec<u64>,
    /// Kept only to be given back, since no stream is ever captured.
    pub(crate) capture_mode: i32,
    /// What lies between `<<<` and `>>>`, for launches whose arguments are being worked out.
    pub(crate) shapes: Vec<Shape>,
}

type Slot = *mut RefCell<Thread>;

#[allow(improper_ctypes, reason = "C only stores the pointer")]
unsafe extern "C" {
    safe fn pthread_key_create(key: &mut u32, destructor: unsafe extern "C" fn(Slot)) -> c_int;
    fn pthread_getspecific(key: u32) -> Slot;
    fn pthread_setspecific(key: u32, value: Slot) -> c_int;
}

unsafe extern "C" fn release(slot: Slot) {
    // SAFETY: the thread is ending, and the slot is the box that `with` made.
    drop(unsafe { Box::from_raw(slot) });
}

/// It takes no lock, which a forked child could find held. A thread that loses the race to make the
/// key leaves its own unused.
fn key() -> Option<u32> {
    const NONE: u32 = u32::MAX;
    static KEY: AtomicU32 = AtomicU32::new(NONE);
    let mut key = 0;
    if KEY.load(Ordering::Acquire) == NONE && pthread_key_create(&mut key, release) == 0 {
        let _ = KEY.compare_exchange(NONE, key, Ordering::AcqRel, Ordering::Acquire);
    }
    Some(KEY.load(Ordering::Acquire)).filter(|key| *key != NONE)
}

/// Reaches this thread's state. `work` must not call this again.
pub(crate) fn with<R>(work: impl FnOnce(&mut Thread) -> R) -> R {
    let Some(key) = key() else { return work(&mut Thread::default()) };
    // SAFETY: the key is live, and holds null or a box that only this thread can reach.
    let slot = unsafe {
        let mut slot = pthread_getspecific(key);
        if slot.is_null() {
            slot = Box::into_raw(Box::default());
            pthread_setspecific(key, slot);
        }
        &*slot
    };
    work(&mut slot.borrow_mut())
}
