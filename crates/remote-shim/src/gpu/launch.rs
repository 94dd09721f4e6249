//! Launches.

use alloc::vec;
use alloc::vec::Vec;

use super::Gpu;
use crate::c::bytes_at;
use crate::errors::unsupported;
use crate::thread::Shape;
use crate::wire::status::INVALID_VALUE;
use crate::wire::{Call, LaunchAttribute, Outcome};

/// Of `CUfunction_attribute`.
const MAX_THREADS: i32 = 0;
const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
/// The first of the six `CUdevice_attribute`s that bound a block's sides and a grid's.
const MAX_BLOCK_X: i32 = 2;
/// A `CUlaunchAttribute` is an id, four bytes of padding and a value.
const ATTRIBUTE_BYTES: usize = 72;
const VALUE_AT: usize = 8;
const IGNORE: u32 = 0;

/// A kernel's arguments.
pub(crate) enum Arguments<'a> {
    /// The address of an array, which holds the address of each.
    Each(u64),
    /// All of them, laid out already.
    Packed(&'a [u8]),
}

/// The attributes of a launch, which the driver and the runtime lay out and number alike.
///
/// # Safety
/// `count` of them must lie at `array`.
pub(crate) unsafe fn launch_attributes(array: u64, count: u32) -> Outcome<Vec<LaunchAttribute>> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { bytes_at(array, u64::from(count) * ATTRIBUTE_BYTES as u64) }?;
    let mut attributes = Vec::new();
    for attribute in bytes.as_chunks::<ATTRIBUTE_BYTES>().0 {
        let number = |index: usize| u32::from_ne_bytes(attribute.as_chunks().0[index]);
        let id = number(0);
        if id != IGNORE {
            let refuse = || unsupported(format_args!("a launch with attribute {id}"));
            let length = LaunchAttribute::length(id).ok_or_else(refuse)?;
            let value = [0, 1, 2].map(|at| if at < length { number(VALUE_AT / 4 + at) } else { 0 });
            attributes.push(LaunchAttribute { id, value });
        }
    }
    Ok(attributes)
}

impl Gpu {
    /// Refuses at once, as the driver would, a shape that the kernel cannot take.
    fn check_shape(&mut self, function: u64, shape: &Shape) -> Outcome {
        let within = |amount: u64, limit: Outcome<i32>| {
            limit.is_err() || limit.is_ok_and(|limit| amount <= limit as u64)
        };
        let mut sides = shape.block.iter().chain(&shape.grid).zip(MAX_BLOCK_X..);
        let sides_fit =
            sides.all(|(&side, limit)| side > 0 && within(side.into(), self.attribute(limit)));
        let threads = shape.block.iter().fold(1u64, |all, &side| all.saturating_mul(side.into()));
        let function = self.function(function)?;
        let fits = within(threads, function.attribute(MAX_THREADS))
            && within(shape.shared_bytes, function.attribute(MAX_DYNAMIC_SHARED_BYTES));
        if sides_fit && fits { Ok(()) } else { Err(INVALID_VALUE) }
    }

    /// # Safety
    /// [`Arguments::Each`] must point to one good pointer for each of the kernel's parameters.
    pub(crate) unsafe fn launch(
        &mut self,
        function: u64,
        shape: Shape,
        arguments: &Arguments,
    ) -> Outcome {
        self.check_shape(function, &shape)?;
        let stream = self.stream(shape.stream)?;
        let layout = &self.function(function)?.layout;
        let length = layout.iter().map(|[offset, size]| offset + size).max().unwrap_or(0) as usize;
        let mut parameters = vec![0; length];
        match *arguments {
            Arguments::Packed(bytes) => {
                parameters.copy_from_slice(bytes.get(..length).ok_or(INVALID_VALUE)?);
            }
            Arguments::Each(array) => {
                // SAFETY: the caller's promise.
                let pointers = unsafe { bytes_at(array, 8 * layout.len() as u64) }?.as_chunks().0;
                for (&[offset, size], pointer) in layout.iter().zip(pointers) {
                    // SAFETY: each points to a value of its parameter's size.
                    let value = unsafe { bytes_at(u64::from_ne_bytes(*pointer), size) }?;
                    parameters[offset as usize..][..value.len()].copy_from_slice(value);
                }
            }
        }
        let Shape { grid, block, shared_bytes, attributes, .. } = shape;
        let shared_bytes = shared_bytes.try_into().map_err(|_| INVALID_VALUE)?;
        self.link.post(Call::Launch {
            stream,
            function,
            grid,
            block,
            shared_bytes,
            parameters,
            attributes,
        })
    }
}
