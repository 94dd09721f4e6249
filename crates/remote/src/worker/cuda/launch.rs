//! Launches a kernel.

use std::ptr;

use gpuwarden_remote_shim::wire::status::INVALID_VALUE;
use gpuwarden_remote_shim::wire::{LaunchAttribute, Outcome};

use super::api::{Attribute, Config, Driver};
use super::handles::Function;

impl Config {
    /// `stream` is a real one.
    pub(super) fn new(grid: [u32; 3], block: [u32; 3], shared_bytes: u32, stream: u64) -> Self {
        Self { grid, block, shared_bytes, stream, attributes: ptr::null(), count: 0 }
    }

    pub(super) fn launch(
        self,
        driver: &Driver,
        function: &Function,
        parameters: &[u8],
        attributes: &[LaunchAttribute],
    ) -> Outcome {
        let value = |&[offset, size]: &[u64; 2]| {
            parameters.get(offset as usize..(offset + size) as usize).map(<[u8]>::as_ptr)
        };
        let each: Vec<_> =
            function.layout.iter().map(value).collect::<Option<_>>().ok_or(INVALID_VALUE)?;
        let each = if each.is_empty() { ptr::null() } else { each.as_ptr() };
        let widen = |&LaunchAttribute { id, value }| {
            LaunchAttribute::length(id).map(|_| Attribute { id, padding: 0, value, rest: [0; _] })
        };
        let attributes: Vec<_> =
            attributes.iter().map(widen).collect::<Option<_>>().ok_or(INVALID_VALUE)?;
        let Self { grid: [x, y, z], block: [i, j, k], shared_bytes, stream, .. } = self;
        // SAFETY: the function and the stream are live, each parameter has its size, and the
        // attributes hold only numbers.
        unsafe {
            if attributes.is_empty() {
                return driver.cuLaunchKernel(
                    function.handle,
                    x,
                    y,
                    z,
                    i,
                    j,
                    k,
                    shared_bytes,
                    stream,
                    each,
                    0,
                );
            }
            let config =
                Self { attributes: attributes.as_ptr(), count: attributes.len() as u32, ..self };
            driver.cuLaunchKernelEx(&config, function.handle, each, 0)
        }
    }
}
