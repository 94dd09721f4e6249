//! The descriptors of cuDNN's backend API, and running a plan.
//!
//! A tensor that is passed by value lies in the host's memory, and a variant pack gives its address.
//! So each descriptor keeps the ids of those beneath it, and their values travel instead.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ptr;

use gpuwarden_remote_shim::wire::dnn::attribute::*;
use gpuwarden_remote_shim::wire::dnn::descriptor::{EXECUTION_PLAN, TENSOR, VARIANT_PACK};
use gpuwarden_remote_shim::wire::dnn::element::*;
use gpuwarden_remote_shim::wire::dnn::status::{BAD_PARAM, NOT_SUPPORTED};
use gpuwarden_remote_shim::wire::dnn::{Answer, MAX_ARRAY_BYTES, Pack, element_bytes, is_awaited};
use gpuwarden_remote_shim::wire::status::{DNN, INVALID_HANDLE, INVALID_VALUE};
use gpuwarden_remote_shim::wire::{Field, Outcome, Status};

use super::super::library::{Library, call};
use super::readings::{array_bytes, create, read, read_ahead};
use super::{Descriptor, Dnn, TensorFacts};

/// Reading ahead stops at this many bytes, which leaves room in a reply for the rest.
const MAX_AHEAD_BYTES: usize = 80 << 10;
const MAX_SCALARS: usize = 256;
const MESSAGE_BYTES: usize = 1024;

impl TensorFacts {
    fn note(&mut self, name: i32, words: &[u64]) {
        let first = words.first().copied().unwrap_or(0);
        match name {
            TENSOR_UNIQUE_ID => self.id = first,
            TENSOR_DATA_TYPE => self.data_type = first,
            TENSOR_DIMENSIONS => self.is_scalar = words.iter().all(|size| *size == 1),
            TENSOR_IS_BY_VALUE => self.is_by_value = first != 0,
            _ => {}
        }
    }

    /// By `cudnnDataType_t`.
    fn scalar_bytes(&self) -> Option<u64> {
        match self.data_type {
            _ if !self.is_scalar => None,
            3 | 6 | 11..=13 | 15 => Some(1),
            2 | 9 => Some(2),
            0 | 4 | 19 => Some(4),
            1 | 10 => Some(8),
            _ => None,
        }
    }
}

impl Descriptor {
    fn real(&self) -> Result<u64, Answer> {
        match (&self.failure, &self.real) {
            (None, Some(real)) => Ok(real.handle),
            (failure, _) => Err(failure.clone().unwrap_or_else(|| refusal(BAD_PARAM, ""))),
        }
    }
}

fn refusal(status: Status, message: &str) -> Answer {
    Answer { status, message: message.into(), ..Answer::default() }
}

/// A failure of cuDNN's, with its own words for it.
fn explain(library: &Library, status: Status) -> Answer {
    let mut text = [0; MESSAGE_BYTES];
    let (message, room) = (text.as_mut_ptr(), MESSAGE_BYTES as u64);
    // SAFETY: this is the type in `cudnn_graph.h`, and the text has the room that is claimed.
    let _ = unsafe { call!(library, cudnnGetLastErrorString(message: *mut u8, room: u64) -> ()) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    refusal(if status > DNN { status - DNN } else { BAD_PARAM }, &text)
}

/// # Safety
/// `words` must hold `count` elements of this type, and any handles among them must be live.
unsafe fn set(
    library: &Library,
    real: u64,
    [name, kind]: [i32; 2],
    count: usize,
    words: &[u64],
) -> Outcome {
    let array = words.as_ptr();
    // SAFETY: the caller's promise, and this is the type in `cudnn_graph.h`.
    unsafe {
        call!(library, cudnnBackendSetAttribute(real: u64, name: i32, kind: i32, count: usize, array: *const u64))
    }
}

fn finalize(library: &Library, real: u64) -> Outcome {
    // SAFETY: this is the type in `cudnn_graph.h`, and every caller's descriptor is live.
    unsafe { call!(library, cudnnBackendFinalize(real: u64)) }
}

impl Dnn {
    fn descriptor(&mut self, number: u64) -> Outcome<&mut Descriptor> {
        self.descriptors.0.get_mut(&number).ok_or(INVALID_HANDLE)
    }

    pub(super) fn create(&mut self, number: u64, kind: i32) {
        let (real, failure) = match create(&self.library, kind) {
            Ok(real) => (Some(real), None),
            Err(status) => (None, Some(explain(&self.library, status))),
        };
        let (tensor, scalars) = Default::default();
        self.descriptors.0.insert(number, Descriptor { kind, real, failure, tensor, scalars });
    }

    pub(super) fn set(&mut self, number: u64, name: i32, kind: i32, values: &[u8]) -> Outcome {
        let bytes = values.len() as u64;
        let each = element_bytes(kind).filter(|each| bytes.is_multiple_of(*each));
        let is_allowed = kind != VOID_PTR && name != EXECUTION_PLAN_JSON_REPRESENTATION;
        let each = each.filter(|_| is_allowed && bytes <= MAX_ARRAY_BYTES).ok_or(INVALID_VALUE)?;
        let word =
            |part: &[u8]| part.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
        let mut words = Vec::from_iter(values.chunks(8).map(word));
        let (mut real, mut scalars) = (self.descriptor(number)?.real(), BTreeMap::new());
        for word in &mut words {
            if kind == HANDLE {
                *word = self.handles.get(*word)?.real;
            } else if kind == BACKEND_DESCRIPTOR {
                let part = self.descriptors.get(*word)?;
                scalars.extend(&part.scalars);
                // What is built on a failure fails with it.
                real = real.and_then(|real| part.real().map(|part| *word = part).map(|()| real));
            }
        }
        let outcome = real.and_then(|real| {
            // SAFETY: the words hold all the values, and each handle came from a table of live ones.
            unsafe { set(&self.library, real, [name, kind], (bytes / each) as usize, &words) }
                .map_err(|status| explain(&self.library, status))
        });
        let descriptor = self.descriptor(number)?;
        descriptor.failure = outcome.err();
        descriptor.tensor.note(name, &words);
        descriptor.scalars.append(&mut scalars);
        if descriptor.scalars.len() > MAX_SCALARS { Err(INVALID_VALUE) } else { Ok(()) }
    }

    pub(super) fn finalize(&mut self, number: u64) -> Outcome<Answer> {
        let (library, own) =
            (&self.library, self.descriptors.0.get_mut(&number).ok_or(INVALID_HANDLE)?);
        let outcome = own.real().and_then(|real| {
            if own.kind == TENSOR && own.tensor.is_by_value {
                let why =
                    "on a remote GPU, a tensor that is passed by value must be one real number";
                let bytes = own.tensor.scalar_bytes().ok_or_else(|| refusal(NOT_SUPPORTED, why))?;
                own.scalars.insert(own.tensor.id, bytes);
            }
            finalize(library, real).map_err(|status| explain(library, status))?;
            Ok(real)
        });
        own.failure = outcome.clone().err().filter(|_| !is_awaited(own.kind));
        Ok(match outcome {
            Ok(real) if is_awaited(own.kind) => Answer {
                readings: read_ahead(library, real, own.kind),
                scalars: own.scalars.iter().map(|(id, bytes)| [*id, *bytes]).collect(),
                ..Answer::default()
            },
            outcome => outcome.err().unwrap_or_default(),
        })
    }

    pub(super) fn get(
        &mut self,
        number: u64,
        attribute: [i32; 2],
        room: u64,
        targets: &[u64],
    ) -> Outcome<Answer> {
        let (library, own) = (&self.library, self.descriptors.get(number)?);
        array_bytes(attribute[1], room, targets)?;
        let parts = targets.iter().map(|target| self.descriptors.get(*target));
        let parts = parts.collect::<Outcome<Vec<_>>>()?;
        let outcome = own.real().and_then(|real| {
            let reals = parts.iter().map(|part| part.real()).collect::<Result<Vec<_>, _>>()?;
            let reading = read(library, real, attribute, room, &reals);
            let mut reading = reading.map_err(|status| explain(library, status))?;
            let mut bytes = Vec::new();
            for (real, part) in reals.into_iter().zip(&parts).take(reading.count as usize) {
                let has_room = bytes.len() < MAX_AHEAD_BYTES;
                let ahead =
                    if has_room { read_ahead(library, real, part.kind) } else { Vec::new() };
                ahead.put(&mut bytes);
                reading.children.push(ahead);
            }
            Ok(Answer { readings: vec![reading], ..Answer::default() })
        });
        let scalars = own.scalars.clone();
        for target in targets {
            self.descriptor(*target)?.scalars.clone_from(&scalars);
        }
        Ok(outcome.unwrap_or_else(|failure| failure))
    }

    /// `handle` is a real one.
    pub(super) fn execute(
        &self,
        handle: u64,
        plan: u64,
        Pack { ids, words, workspace }: Pack,
    ) -> Outcome {
        let (library, own) = (&self.library, self.descriptors.get(plan)?);
        if own.kind != EXECUTION_PLAN || ids.len() != words.len() {
            return Err(INVALID_VALUE);
        }
        let plan = own.real().map_err(|failure| DNN + failure.status)?;
        let address = |(id, word): (&u64, &u64)| match own.scalars.contains_key(id) {
            true => ptr::from_ref(word) as u64,
            false => *word,
        };
        let addresses = Vec::from_iter(ids.iter().zip(&words).map(address));
        let made = create(library, VARIANT_PACK)?;
        let pack = made.handle;
        // SAFETY: each array has the count that is claimed, all handles are live, and a scalar fits
        // its word, which outlasts the call. Device addresses are as sound as the client, which is
        // trusted to run code there.
        unsafe {
            set(library, pack, [VARIANT_PACK_DATA_POINTERS, VOID_PTR], ids.len(), &addresses)?;
            set(library, pack, [VARIANT_PACK_UNIQUE_IDS, INT64], ids.len(), &ids)?;
            set(library, pack, [VARIANT_PACK_WORKSPACE, VOID_PTR], 1, &[workspace])?;
            finalize(library, pack)?;
            call!(library, cudnnBackendExecute(handle: u64, plan: u64, pack: u64))
        }
    }
}
