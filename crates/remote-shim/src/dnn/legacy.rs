//! Batch normalisation, from cuDNN's older API. Tensor descriptors travel whole with each call.

use alloc::vec::Vec;

use super::{finish, wire_stream};
use crate::c::{Host, Out, export};
use crate::errors::unsupported;
use crate::gpu::{Gpu, Object, gpu};
use crate::wire::dnn::{MAX_DIMENSIONS, Tensor};
use crate::wire::status::{INVALID_HANDLE, INVALID_VALUE};
use crate::wire::{Call, Field, Outcome};

/// `CUDNN_DATA_DOUBLE`. Tensors of any other type take factors in single precision.
const DOUBLE: i32 = 1;

/// An argument, by what has to be done with it.
enum Argument {
    Word(u64),
    Factor(u64),
    Tensor(u64),
    Activation(u64),
    Size(Out<u64>),
}

type Device = u64;
type Size = Out<u64>;
#[repr(transparent)]
pub(crate) struct Factor(u64);
#[repr(transparent)]
pub(crate) struct TensorHandle(u64);
#[repr(transparent)]
pub(crate) struct NoActivation(u64);

crate::blas::arguments! {
    [] number: i32 => Self::Word(number as u64);
    [] number: u64 => Self::Word(number);
    [] number: f64 => Self::Word(number.to_bits());
    [] factor: Factor => Self::Factor(factor.0);
    [] tensor: TensorHandle => Self::Tensor(tensor.0);
    [] activation: NoActivation => Self::Activation(activation.0);
    [] size: Size => Self::Size(size);
}

fn tensor(gpu: &mut Gpu, handle: u64) -> Outcome<&mut Tensor> {
    match gpu.object(handle)? {
        Object::Tensor(tensor) => Ok(tensor),
        _ => Err(INVALID_HANDLE),
    }
}

fn run(routine: &str, handle: u64, arguments: Vec<Argument>) -> Outcome {
    gpu(|gpu| {
        let stream = wire_stream(gpu, handle)?;
        let first = arguments.iter().find_map(|argument| match argument {
            Argument::Tensor(handle) => Some(*handle),
            _ => None,
        });
        let is_double = tensor(gpu, first.unwrap_or(0))?.data_type == DOUBLE;
        let (mut words, mut tensors, mut result) = (Vec::new(), Vec::new(), None);
        for argument in arguments {
            words.push(match argument {
                Argument::Word(word) => word,
                Argument::Factor(address) => {
                    // SAFETY: the program passed this as a factor for tensors of this type.
                    (unsafe { gpu.read_scalar(address, if is_double { 8 } else { 4 }) })? as u64
                }
                Argument::Tensor(0) | Argument::Activation(0) => 0,
                Argument::Tensor(handle) => {
                    tensors.push(tensor(gpu, handle)?.clone());
                    tensors.len() as u64
                }
                Argument::Activation(_) => {
                    return Err(unsupported(format_args!("{routine} with an activation")));
                }
                Argument::Size(size) => {
                    result = Some(size);
                    0
                }
            });
        }
        let call = |stream, handle, words, tensors| Call::Dnn {
            stream,
            handle,
            routine: routine.into(),
            words,
            tensors,
        };
        let Some(result) = result else {
            return gpu.link.post(call(stream, handle, words, tensors));
        };
        let key = call(0, 0, words.clone(), tensors.clone()).frame();
        let size = gpu.recall_as(key, call(stream, handle, words, tensors))?.pop();
        result.set(size.ok_or_else(|| gpu.link.lose())?)
    })
}

macro_rules! routines {
    ($(fn $name:ident($($argument:ident: $kind:ty),*);)*) => {
        export! { finish; $(
            fn $name(handle: u64, $($argument: $kind),*) {
                run(stringify!($name), handle, alloc::vec![$($argument.into()),*])
            }
        )*}
    };
}
crate::dnn_routines!(routines);

export! { finish;
    fn cudnnCreateTensorDescriptor(created: Out<u64>) {
        created.make(|| gpu(|gpu| Ok(gpu.keep_new(Object::Tensor(Tensor::default())))))
    }

    fn cudnnDestroyTensorDescriptor(handle: u64) {
        if handle == 0 {
            return Ok(());
        }
        gpu(|gpu| gpu.destroy(handle, &Object::Tensor(Tensor::default())))
    }

    fn cudnnSetTensorNdDescriptor(handle: u64, data_type: i32, rank: i32, sizes: Host, strides: Host) {
        if !(1..=MAX_DIMENSIONS as i32).contains(&rank) {
            return Err(INVALID_VALUE);
        }
        let numbers = |array: Host| {
            // SAFETY: the program passed this as `rank` numbers.
            let bytes = unsafe { array.bytes(4 * rank as u64) }?;
            Outcome::Ok(bytes.as_chunks().0.iter().map(|bytes| i32::from_ne_bytes(*bytes)))
        };
        let dimensions = numbers(sizes)?.zip(numbers(strides)?).map(Into::into).collect();
        gpu(|gpu| tensor(gpu, handle).map(|tensor| *tensor = Tensor { data_type, dimensions }))
    }
}
