//! cuBLASLt. Only the first heuristic and the first multiplication of each shape wait for a reply.

use alloc::vec::Vec;
use core::ffi::c_char;

use crate::blas::{cublasCreate_v2, cublasDestroy_v2, cublasGetStatusName, finish, state};
use crate::c::{Host, In, Out, export, export_plain};
use crate::errors::unsupported;
use crate::gpu::descriptors::Kind;
use crate::gpu::{Gpu, Object, gpu};
use crate::wire::lt::{
    Attribute, Descriptor, LAST_ATTRIBUTE, MAX_RESULTS, MAX_VALUE_BYTES, Problem, RESULT_WORDS,
};
use crate::wire::status::INVALID_VALUE;
use crate::wire::{Call, Field, Outcome, Status};

/// Of `cublasLtMatmulDescAttributes_t`.
const SCALE_TYPE: i32 = 1;
/// Those that hold an address on the GPU: the bias, the epilogue's buffer, and scales.
const ADDRESSES: [i32; 10] = [8, 11, 17, 18, 19, 20, 21, 23, 24, 36];
/// No algorithm asks for more.
const FULL_ALIGNMENT: u64 = 256;

fn descriptor(gpu: &mut Gpu, handle: u64, kind: Kind) -> Outcome<&mut Descriptor> {
    match gpu.object(handle) {
        Ok(Object::Lt(own, descriptor)) if *own == kind => Ok(descriptor),
        _ => Err(INVALID_VALUE),
    }
}

fn create(created: Out<u64>, kind: Kind, arguments: [u64; 4]) -> Outcome {
    let object = Object::Lt(kind, Descriptor { arguments, attributes: Vec::new() });
    created.make(|| gpu(|gpu| Ok(gpu.keep_new(object))))
}

fn destroy(handle: u64, kind: Kind) -> Outcome {
    if handle == 0 {
        return Ok(());
    }
    gpu(|gpu| descriptor(gpu, handle, kind).map(drop).and_then(|()| gpu.discard(handle)))
}

fn set(handle: u64, kind: Kind, name: i32, value: Host, bytes: u64) -> Outcome {
    if kind == Kind::Operation && name > LAST_ATTRIBUTE {
        return Err(unsupported(format_args!("cublasLtMatmulDescSetAttribute of {name}")));
    }
    if !(1..=MAX_VALUE_BYTES as u64).contains(&bytes) {
        return Err(INVALID_VALUE);
    }
    // SAFETY: the program passed this as a value of this size.
    let value = unsafe { value.bytes(bytes) }?.to_vec();
    gpu(|gpu| {
        let attributes = &mut descriptor(gpu, handle, kind)?.attributes;
        attributes.retain(|attribute| attribute.name != name);
        attributes.push(Attribute { name, value });
        Ok(())
    })
}

fn problem(gpu: &mut Gpu, operation: u64, layouts: [u64; 4]) -> Outcome<Problem> {
    let [a, b, c, d] = layouts.map(|layout| descriptor(gpu, layout, Kind::Layout).cloned());
    let operation = descriptor(gpu, operation, Kind::Operation)?.clone();
    Ok(Problem { operation, layouts: [a?, b?, c?, d?] })
}

/// All that cuBLASLt can learn from an address without reading it. It is 0 for null.
fn alignment(address: u64) -> u64 {
    (address & address.wrapping_neg()).min(FULL_ALIGNMENT)
}

/// A problem without what changes from one step to the next.
fn shape(problem: &Problem) -> Problem {
    let mut shape = problem.clone();
    for Attribute { name, value } in &mut shape.operation.attributes {
        if let Some(address) = u64::decode(value).filter(|_| ADDRESSES.contains(name)) {
            *value = alignment(address).to_le_bytes().into();
        }
    }
    shape
}

/// Alpha and beta, each as its value if it is on the host, or else as its address.
fn factors(gpu: &mut Gpu, problem: &Problem, addresses: [u64; 2]) -> Outcome<[[u64; 2]; 2]> {
    let Problem { operation, .. } = problem;
    // By `cudaDataType`.
    let bytes = match operation.number(SCALE_TYPE).unwrap_or(operation.arguments[1] as i32) {
        2 | 14 => 2,
        0 | 10 => 4,
        1 | 4 => 8,
        5 => 16,
        other => return Err(unsupported(format_args!("cublasLtMatmul with scale type {other}"))),
    };
    let mut factors = addresses.map(|address| [address, 0]);
    for (factor, _) in factors.iter_mut().zip(problem.factors_on_host()).filter(|(_, is)| *is) {
        // SAFETY: the program passed this as a factor of the scale type.
        let value = unsafe { gpu.read_scalar(factor[0], bytes) }?;
        *factor = [value as u64, (value >> 64) as u64];
    }
    Ok(factors)
}

export! { finish;
    fn cublasLtMatmulDescCreate(created: Out<u64>, compute: i32, scale: i32) {
        create(created, Kind::Operation, [compute as u64, scale as u64, 0, 0])
    }

    fn cublasLtMatrixLayoutCreate(created: Out<u64>, data: i32, rows: u64, columns: u64, ld: u64) {
        create(created, Kind::Layout, [data as u64, rows, columns, ld])
    }

    fn cublasLtMatmulPreferenceCreate(created: Out<u64>) {
        create(created, Kind::Preference, [0; 4])
    }

    fn cublasLtMatmulDescDestroy(handle: u64) {
        destroy(handle, Kind::Operation)
    }

    fn cublasLtMatrixLayoutDestroy(handle: u64) {
        destroy(handle, Kind::Layout)
    }

    fn cublasLtMatmulPreferenceDestroy(handle: u64) {
        destroy(handle, Kind::Preference)
    }

    fn cublasLtMatmulDescSetAttribute(handle: u64, name: i32, value: Host, bytes: u64) {
        set(handle, Kind::Operation, name, value, bytes)
    }

    fn cublasLtMatrixLayoutSetAttribute(handle: u64, name: i32, value: Host, bytes: u64) {
        set(handle, Kind::Layout, name, value, bytes)
    }

    fn cublasLtMatmulPreferenceSetAttribute(handle: u64, name: i32, value: Host, bytes: u64) {
        set(handle, Kind::Preference, name, value, bytes)
    }

    fn cublasLtMatmulAlgoGetHeuristic(
        handle: u64, operation: u64, a: u64, b: u64, c: u64, d: u64, preference: u64, wanted: i32,
        results: Host, found: Out<i32>
    ) {
        if wanted < 1 {
            return Err(INVALID_VALUE);
        }
        let count = MAX_RESULTS.min(wanted as u32);
        let words = gpu(|gpu| {
            state(gpu, handle)?;
            let problem = problem(gpu, operation, [a, b, c, d])?;
            let preference = descriptor(gpu, preference, Kind::Preference)?.clone();
            let call = |handle, problem| {
                Call::MatmulHeuristic { handle, problem, preference: preference.clone(), count }
            };
            gpu.recall_as(call(0, shape(&problem)).frame(), call(handle, problem))
        });
        let listed = words.as_deref().unwrap_or_default().as_chunks::<RESULT_WORDS>().0;
        let listed = &listed[..listed.len().min(count as usize)];
        found.set(listed.len() as i32)?;
        let bytes = Vec::from_iter(listed.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
        // SAFETY: the program has room for `wanted` results.
        unsafe { results.write(&bytes) }?;
        words.map(drop)
    }

    fn cublasLtMatmul(
        handle: u64, operation: u64, alpha: u64, a: u64, a_layout: u64, b: u64, b_layout: u64,
        beta: u64, c: u64, c_layout: u64, d: u64, d_layout: u64, algorithm: In<[u64; 8]>,
        workspace: u64, workspace_bytes: u64, stream: u64
    ) {
        gpu(|gpu| {
            state(gpu, handle)?;
            let stream = gpu.stream(stream)?;
            let problem = problem(gpu, operation, [a_layout, b_layout, c_layout, d_layout])?;
            let factors = factors(gpu, &problem, [alpha, beta])?;
            let algorithm = Vec::from_iter(algorithm.get());
            let call = |[stream, handle]: [u64; 2], problem, factors, addresses| Call::Matmul {
                stream, handle, problem, factors, addresses, workspace_bytes,
                algorithm: algorithm.clone(),
            };
            let addresses = [a, b, c, d, workspace];
            let key = call([0, (c == d).into()], shape(&problem), [[0; 2]; 2], addresses.map(alignment));
            gpu.try_once(key.frame(), call([stream, handle], problem, factors, addresses))
        })
    }
}

export_plain! {
    /// Any handle of cuBLAS's serves as one of cuBLASLt's.
    fn cublasLtCreate(created: Out<u64>) -> Status {
        cublasCreate_v2(created)
    }

    fn cublasLtDestroy(handle: u64) -> Status {
        cublasDestroy_v2(handle)
    }

    fn cublasLtGetVersion() -> u64 {
        let words = gpu(|gpu| gpu.recall(Call::LtVersion {}));
        words.unwrap_or_default().first().copied().unwrap_or(0)
    }

    fn cublasLtGetStatusName(status: i32) -> *const c_char {
        cublasGetStatusName(status)
    }

    fn cublasLtGetStatusString(status: i32) -> *const c_char {
        cublasGetStatusName(status)
    }
}
