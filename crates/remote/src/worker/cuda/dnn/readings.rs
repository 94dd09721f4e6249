//! Reads descriptors' attributes, and reads ahead those that programs go on to ask for.

use std::ptr;

use gpuwarden_remote_shim::wire::Outcome;
use gpuwarden_remote_shim::wire::dnn::attribute::*;
use gpuwarden_remote_shim::wire::dnn::descriptor::*;
use gpuwarden_remote_shim::wire::dnn::element::*;
use gpuwarden_remote_shim::wire::dnn::{MAX_ARRAY_BYTES, Reading, element_bytes};
use gpuwarden_remote_shim::wire::status::INVALID_VALUE;

use super::super::library::{Library, Temporary, call};

/// `CUDNN_KNOB_TYPE_COUNTS`, `CUDNN_NUMERICAL_NOTE_TYPE_COUNT` and `CUDNN_BEHAVIOR_NOTE_TYPE_COUNT`,
/// which are the room that NVIDIA's own frontend gives.
const KNOBS: u64 = 44;
const NUMERICAL_NOTES: u64 = 10;
const BEHAVIOR_NOTES: u64 = 5;

/// What is read ahead: the kind of descriptor, the attribute, its type, the room for its elements,
/// and their kind if they are descriptors. With no room, only the count is read.
const AHEAD: [(i32, i32, i32, u64, Option<i32>); 9] = [
    (ENGINEHEUR, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 0, None),
    (ENGINECFG, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, Some(ENGINE)),
    (ENGINECFG, ENGINECFG_KNOB_CHOICES, BACKEND_DESCRIPTOR, KNOBS, Some(KNOB_CHOICE)),
    (ENGINE, ENGINE_GLOBAL_INDEX, INT64, 1, None),
    (ENGINE, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, NUMERICAL_NOTES, None),
    (ENGINE, ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE, BEHAVIOR_NOTES, None),
    (KNOB_CHOICE, KNOB_CHOICE_KNOB_TYPE, KNOB_TYPE, 1, None),
    (KNOB_CHOICE, KNOB_CHOICE_KNOB_VALUE, INT64, 1, None),
    (EXECUTION_PLAN, EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, None),
];

/// The size of the array that a reading fills, if it is one that may be made.
pub(super) fn array_bytes(kind: i32, room: u64, targets: &[u64]) -> Outcome<u64> {
    let each = element_bytes(kind).filter(|_| !matches!(kind, HANDLE | VOID_PTR));
    let has_targets = targets.len() as u64 == if kind == BACKEND_DESCRIPTOR { room } else { 0 };
    let bytes = each.map(|each| each.saturating_mul(room));
    bytes.filter(|bytes| has_targets && *bytes <= MAX_ARRAY_BYTES).ok_or(INVALID_VALUE)
}

/// Reads up to `room` elements from a real descriptor. If they are descriptors, `targets` must be
/// that many real ones.
pub(super) fn read(
    library: &Library,
    real: u64,
    [name, kind]: [i32; 2],
    room: u64,
    targets: &[u64],
) -> Outcome<Reading> {
    let bytes = array_bytes(kind, room, targets)?;
    let mut buffer = targets.to_vec();
    buffer.resize(bytes.div_ceil(8) as usize, 0);
    let array = if room == 0 { ptr::null_mut() } else { buffer.as_mut_ptr() };
    // In case cuDNN leaves the count of a single element alone.
    let mut found = i64::from(room == 1);
    let count = &mut found;
    // SAFETY: this is the type in `cudnn_graph.h`, the descriptors are live, and the array has room.
    unsafe {
        call!(library, cudnnBackendGetAttribute(real: u64, name: i32, kind: i32, room: u64, count: &mut i64, array: *mut u64))
    }?;
    let count = found.max(0) as u64;
    let length =
        if kind == BACKEND_DESCRIPTOR { 0 } else { array_bytes(kind, count.min(room), &[])? };
    let values = buffer.iter().flat_map(|word| word.to_ne_bytes()).take(length as usize).collect();
    Ok(Reading { name, kind, count, values, children: Vec::new() })
}

/// Leaves out whatever cuDNN refuses, so that a program which asks for it gets cuDNN's own answer.
pub(super) fn read_ahead(library: &Library, real: u64, descriptor: i32) -> Vec<Reading> {
    let one = |&(_, name, kind, room, child): &(i32, i32, i32, u64, Option<i32>)| {
        let Some(child) = child else { return read(library, real, [name, kind], room, &[]) };
        let children = (0..room).map(|_| create(library, child)).collect::<Outcome<Vec<_>>>()?;
        let targets = Vec::from_iter(children.iter().map(|child| child.handle));
        let reading = read(library, real, [name, kind], room, &targets)?;
        let filled = targets.iter().take(reading.count as usize);
        let children = filled.map(|target| read_ahead(library, *target, child)).collect();
        Ok(Reading { children, ..reading })
    };
    let rows = AHEAD.iter().filter(|row| row.0 == descriptor);
    rows.filter_map(|row| one(row).ok().filter(|reading| row.3 == 0 || reading.count <= row.3))
        .collect()
}

pub(super) fn create(library: &Library, kind: i32) -> Outcome<Temporary> {
    // SAFETY: this is the type in `cudnn_graph.h`, and that is its destructor.
    unsafe {
        Temporary::new(
            library,
            "cudnnBackendDestroyDescriptor\0",
            |new| call!(library, cudnnBackendCreateDescriptor(kind: i32, new: &mut u64)),
        )
    }
}
