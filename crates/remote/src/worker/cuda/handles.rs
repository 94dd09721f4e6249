//! What NVIDIA's libraries hand out, and the tables that hold it.

use std::collections::HashMap;

use gpuwarden_remote_shim::wire::Outcome;
use gpuwarden_remote_shim::wire::status::INVALID_HANDLE;

/// Real handles, by the client's numbers. Only what the driver gave is ever passed back to it.
pub(super) struct Handles<T>(pub(super) HashMap<u64, T>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Handles<T> {
    pub(super) fn get(&self, number: u64) -> Outcome<&T> {
        self.0.get(&number).ok_or(INVALID_HANDLE)
    }

    pub(super) fn take(&mut self, number: u64) -> Outcome<T> {
        self.0.remove(&number).ok_or(INVALID_HANDLE)
    }
}

pub(super) struct Function {
    pub(super) handle: u64,
    pub(super) module: u64,
    /// Each parameter's offset and size.
    pub(super) layout: Vec<[u64; 2]>,
}

/// The value that a call writes.
pub(super) fn out<T: Default>(call: impl FnOnce(&mut T) -> Outcome) -> Outcome<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}
