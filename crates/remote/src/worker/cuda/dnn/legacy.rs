//! The routines of cuDNN's older API.

use gpuwarden_remote_shim::wire::Outcome;
use gpuwarden_remote_shim::wire::dnn::{MAX_DIMENSIONS, Tensor};
use gpuwarden_remote_shim::wire::status::{INVALID_VALUE, NOT_SUPPORTED};

use super::super::library::{Library, Temporary, call};

/// An argument, made from its word.
trait Argument: Sized {
    fn from(word: &mut u64, tensors: &[Temporary]) -> Option<Self>;
}

/// The address of the word that holds a factor or takes a result.
#[repr(transparent)]
struct Factor(*mut u64);
#[repr(transparent)]
struct TensorHandle(u64);
#[repr(transparent)]
struct NoActivation(u64);
type Size = Factor;
type Device = u64;

macro_rules! arguments {
    ($($kind:ty: |$word:ident, $tensors:pat_param| $argument:expr;)*) => {$(
        impl Argument for $kind {
            fn from($word: &mut u64, $tensors: &[Temporary]) -> Option<Self> {
                $argument
            }
        }
    )*};
}

arguments! {
    i32: |word, _| Some(*word as i32);
    u64: |word, _| Some(*word);
    f64: |word, _| Some(f64::from_bits(*word));
    Factor: |word, _| Some(Self(word));
    NoActivation: |word, _| (*word == 0).then_some(Self(0));
    TensorHandle: |word, tensors| match word.checked_sub(1) {
        Some(index) => tensors.get(index as usize).map(|tensor| Self(tensor.handle)),
        None => Some(Self(0)),
    };
}

fn build(library: &Library, Tensor { data_type, dimensions }: &Tensor) -> Outcome<Temporary> {
    if dimensions.len() > MAX_DIMENSIONS {
        return Err(INVALID_VALUE);
    }
    let (sizes, strides): (Vec<i32>, Vec<i32>) =
        dimensions.iter().map(|pair| (*pair).into()).unzip();
    let (data_type, rank) = (*data_type, dimensions.len() as i32);
    let (sizes, strides) = (sizes.as_ptr(), strides.as_ptr());
    // SAFETY: these are the types in `cudnn_ops.h`, and both arrays have `rank` numbers.
    unsafe {
        let tensor = Temporary::new(
            library,
            "cudnnDestroyTensorDescriptor\0",
            |new| call!(library, cudnnCreateTensorDescriptor(new: &mut u64)),
        )?;
        let real = tensor.handle;
        call!(library, cudnnSetTensorNdDescriptor(real: u64, data_type: i32, rank: i32, sizes: *const i32, strides: *const i32))?;
        Ok(tensor)
    }
}

macro_rules! routines {
    ($(fn $name:ident($($argument:ident: $kind:ty),*);)*) => {
        /// `real` is a real handle.
        pub(super) fn run(
            library: &Library, real: u64, routine: &[u8], words: &mut [u64], tensors: &[Tensor],
        ) -> Outcome {
            let tensors = tensors.iter().map(|tensor| build(library, tensor)).collect::<Outcome<Vec<_>>>()?;
            $(if routine == stringify!($name).as_bytes() {
                let [$($argument),*] = words else { return Err(INVALID_VALUE) };
                $(let $argument: $kind = Argument::from($argument, &tensors).ok_or(INVALID_VALUE)?;)*
                // SAFETY: these are the types in `cudnn_ops.h`, and a factor or a size fits its word.
                // Device addresses are as sound as the client, which is trusted to run code there.
                return unsafe { call!(library, $name(real: u64, $($argument: $kind),*)) };
            })*
            Err(NOT_SUPPORTED)
        }
    };
}
gpuwarden_remote_shim::dnn_routines!(routines);
