//! cuDNN's backend API, which convolutions and fused attention use.
//!
//! Choosing an engine takes hundreds of small queries. The server reads their answers ahead, so
//! that a new plan costs four round trips, and running it again costs none.

use alloc::vec::Vec;

use super::{finish, wire_stream};
use crate::c::{Host, Out, export};
use crate::errors::unsupported;
use crate::gpu::descriptors::Descriptor;
use crate::gpu::{Gpu, Object, gpu};
use crate::thread;
use crate::wire::dnn::attribute::{
    EXECUTION_PLAN_JSON_REPRESENTATION, VARIANT_PACK_DATA_POINTERS, VARIANT_PACK_UNIQUE_IDS,
    VARIANT_PACK_WORKSPACE,
};
use crate::wire::dnn::descriptor::{EXECUTION_PLAN, VARIANT_PACK};
use crate::wire::dnn::element::{BACKEND_DESCRIPTOR, HANDLE, INT64, VOID_PTR};
use crate::wire::dnn::status::NOT_FINALIZED;
use crate::wire::dnn::{Answer, MAX_ARRAY_BYTES, Pack, Reading, element_bytes, is_awaited};
use crate::wire::status::{DNN, INVALID_HANDLE, INVALID_VALUE};
use crate::wire::{Call, Field, Outcome};

fn descriptor(gpu: &mut Gpu, handle: u64) -> Outcome<&mut Descriptor> {
    match gpu.object(handle)? {
        Object::Backend(descriptor) => Ok(descriptor),
        _ => Err(INVALID_HANDLE),
    }
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect()
}

/// The size of an array.
fn array_bytes(kind: i32, count: i64) -> Outcome<u64> {
    let count = u64::try_from(count).map_err(|_| INVALID_VALUE)?;
    let bytes = element_bytes(kind).map(|each| each.saturating_mul(count));
    bytes.filter(|bytes| *bytes <= MAX_ARRAY_BYTES).ok_or_else(|| {
        unsupported(format_args!("a cuDNN attribute of {count} elements of type {kind}"))
    })
}

fn ask(gpu: &mut Gpu, call: Call) -> Outcome<Answer> {
    let answer = Answer::decode(&gpu.link.ask(call)?.text).ok_or_else(|| gpu.link.lose())?;
    if answer.status == 0 {
        return Ok(answer);
    }
    thread::with(|thread| thread.dnn_error = answer.message);
    Err(DNN.saturating_add(answer.status))
}

fn set_in_pack(pack: &mut Pack, name: i32, kind: i32, values: Vec<u64>) -> Outcome {
    match (name, kind, &values[..]) {
        (VARIANT_PACK_UNIQUE_IDS, INT64, _) => pack.ids = values,
        (VARIANT_PACK_DATA_POINTERS, VOID_PTR, _) => pack.words = values,
        (VARIANT_PACK_WORKSPACE, VOID_PTR, &[address]) => pack.workspace = address,
        _ => return Err(unsupported(format_args!("attribute {name} of a cuDNN variant pack"))),
    }
    Ok(())
}

/// Reads up to `room` elements, into the descriptors `targets` if that is what they are.
fn read(
    gpu: &mut Gpu,
    handle: u64,
    [name, kind]: [i32; 2],
    room: u64,
    targets: Vec<u64>,
) -> Outcome<Reading> {
    targets.iter().try_for_each(|target| descriptor(gpu, *target).map(drop))?;
    let serves = |known: &&Reading| {
        let is_whole = known.count == 0 || !known.values.is_empty() || !known.children.is_empty();
        (known.name, known.kind) == (name, kind) && (room == 0 || is_whole && known.count <= room)
    };
    let known = descriptor(gpu, handle)?.readings.iter().find(serves).cloned();
    let call =
        Call::GetDescriptor { descriptor: handle, name, kind, room, targets: targets.clone() };
    let mut reading = match known {
        // The real descriptors still have to be filled.
        Some(known) if !targets.is_empty() => gpu.link.post(call).map(|()| known)?,
        Some(known) => known,
        None => ask(gpu, call)?.readings.pop().ok_or_else(|| gpu.link.lose())?,
    };
    for (target, readings) in targets.into_iter().zip(reading.children.drain(..)) {
        descriptor(gpu, target)?.readings = readings;
    }
    Ok(reading)
}

export! { finish;
    fn cudnnBackendCreateDescriptor(kind: i32, created: Out<u64>) {
        created.make(|| gpu(|gpu| {
            if kind == VARIANT_PACK {
                return Ok(gpu.keep_new(Object::Pack(Pack::default())));
            }
            let descriptor = gpu.keep_new(Object::Backend(Descriptor { kind, ..Descriptor::default() }));
            gpu.link.post(Call::CreateDescriptor { descriptor, kind }).map(|()| descriptor)
        }))
    }

    fn cudnnBackendDestroyDescriptor(handle: u64) {
        if handle == 0 {
            return Ok(());
        }
        gpu(|gpu| match gpu.object(handle)? {
            Object::Backend(_) | Object::Pack(_) => gpu.discard(handle),
            _ => Err(INVALID_HANDLE),
        })
    }

    fn cudnnBackendSetAttribute(handle: u64, name: i32, kind: i32, count: i64, array: Host) {
        // SAFETY: the program passed this as `count` elements of this type.
        let values = unsafe { array.bytes(array_bytes(kind, count)?) }?;
        gpu(|gpu| {
            if let Object::Pack(pack) = gpu.object(handle)? {
                return set_in_pack(pack, name, kind, words(values));
            }
            // A plan from JSON would not say which of its tensors lie on the host.
            if kind == VOID_PTR || name == EXECUTION_PLAN_JSON_REPRESENTATION {
                return Err(unsupported(format_args!("cudnnBackendSetAttribute of {name}")));
            }
            let like = match kind {
                HANDLE => Some(Object::Dnn { stream: 0 }),
                BACKEND_DESCRIPTOR => Some(Object::Backend(Descriptor::default())),
                _ => None,
            };
            if let Some(like) = like {
                words(values).into_iter().try_for_each(|word| gpu.check(word, &like).map(drop))?;
            }
            descriptor(gpu, handle)?.readings.clear();
            gpu.link.post(Call::SetDescriptor { descriptor: handle, name, kind, values: values.into() })
        })
    }

    fn cudnnBackendFinalize(handle: u64) {
        gpu(|gpu| {
            if let Object::Pack(pack) = gpu.object(handle)? {
                return (pack.ids.len() == pack.words.len()).then_some(()).ok_or(INVALID_VALUE);
            }
            let call = Call::FinalizeDescriptor { descriptor: handle };
            if !is_awaited(descriptor(gpu, handle)?.kind) {
                return gpu.link.post(call);
            }
            let Answer { readings, scalars, .. } = ask(gpu, call)?;
            let descriptor = descriptor(gpu, handle)?;
            (descriptor.readings, descriptor.scalars) = (readings, Some(scalars));
            Ok(())
        })
    }

    fn cudnnBackendGetAttribute(
        handle: u64, name: i32, kind: i32, room: i64, count: Out<i64>, array: Host
    ) {
        let room = if array.address() == 0 { 0 } else { room };
        let bytes = array_bytes(kind, room)?;
        let targets = match kind {
            // SAFETY: the program passed this as `room` descriptors.
            BACKEND_DESCRIPTOR => words(unsafe { array.bytes(bytes) }?),
            _ => Vec::new(),
        };
        let reading = gpu(|gpu| {
            if matches!(kind, HANDLE | VOID_PTR) || matches!(gpu.object(handle)?, Object::Pack(_)) {
                return Err(unsupported(format_args!("cudnnBackendGetAttribute of {name}")));
            }
            read(gpu, handle, [name, kind], room as u64, targets)
        })?;
        count.set_if_wanted(reading.count as i64);
        // SAFETY: the program has room for `bytes`.
        unsafe { array.write(&reading.values[..reading.values.len().min(bytes as usize)]) }
    }

    /// A plan's first run waits, since programs try the next plan if it is refused.
    fn cudnnBackendExecute(handle: u64, plan: u64, pack: u64) {
        gpu(|gpu| {
            let stream = wire_stream(gpu, handle)?;
            let Object::Pack(pack) = gpu.object(pack)? else { return Err(INVALID_HANDLE) };
            let mut pack = pack.clone();
            let known = descriptor(gpu, plan)?;
            if known.kind != EXECUTION_PLAN || pack.ids.len() != pack.words.len() {
                return Err(INVALID_VALUE);
            }
            let (has_run, scalars) = (known.has_run, known.scalars.clone().ok_or(DNN + NOT_FINALIZED)?);
            for (id, word) in pack.ids.iter().zip(&mut pack.words) {
                if let Some([_, bytes]) = scalars.iter().find(|[scalar, _]| scalar == id) {
                    // SAFETY: the program declared this tensor as a scalar of this size on the host.
                    *word = unsafe { gpu.read_scalar(*word, *bytes) }? as u64;
                }
            }
            let call = Call::Execute { stream, handle, plan, pack };
            if has_run {
                return gpu.link.post(call);
            }
            gpu.link.ask(call)?;
            descriptor(gpu, plan).map(|plan| plan.has_run = true)
        })
    }
}
