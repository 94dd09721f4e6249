//! Calls cuBLASLt, which cuBLAS brings along. Descriptors are built for each call from their contents.

use std::ptr;

use gpuwarden_remote_shim::wire::Outcome;
use gpuwarden_remote_shim::wire::lt::{
    Attribute, Descriptor, LAST_ATTRIBUTE, MAX_RESULTS, MAX_VALUE_BYTES, Problem, RESULT_WORDS,
};
use gpuwarden_remote_shim::wire::status::INVALID_VALUE;

use super::handles::out;
use super::library::{Library, Temporary, call};

/// What a multiplication works on.
pub(super) struct Operands<'a> {
    pub(super) factors: [[u64; 2]; 2],
    pub(super) addresses: [u64; 5],
    pub(super) workspace_bytes: u64,
    pub(super) algorithm: &'a [[u64; 8]],
}

/// # Safety
/// `setter` must name the `SetAttribute` of this kind of descriptor.
unsafe fn fill(
    library: &Library,
    real: Temporary,
    setter: &str,
    own: &Descriptor,
) -> Outcome<Temporary> {
    type Setter = unsafe extern "C" fn(u64, i32, &u64, usize) -> i32;
    // SAFETY: the caller's promise, and all three have this type in `cublasLt.h`.
    let set = unsafe { library.symbol::<Setter>(setter) }?;
    for Attribute { name, value } in &own.attributes {
        if *name > LAST_ATTRIBUTE || value.len() > MAX_VALUE_BYTES {
            return Err(INVALID_VALUE);
        }
        let word = value.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
        // SAFETY: the word holds the bytes that are claimed, and none of these attributes is an
        // address on the host.
        library.outcome(unsafe { set(real.handle, *name, &word, value.len()) })?;
    }
    Ok(real)
}

/// The multiplication's descriptor, and then the four layouts.
fn build(library: &Library, problem: &Problem) -> Outcome<[Temporary; 5]> {
    let layout = |layout: &Descriptor| {
        let [data, rows, columns, ld] = layout.arguments;
        let data = data as i32;
        // SAFETY: these are the types in `cublasLt.h`, and the names are of one kind of descriptor.
        unsafe {
            let real = Temporary::new(
                library,
                "cublasLtMatrixLayoutDestroy\0",
                |new| call!(library, cublasLtMatrixLayoutCreate(new: &mut u64, data: i32, rows: u64, columns: u64, ld: u64)),
            )?;
            fill(library, real, "cublasLtMatrixLayoutSetAttribute\0", layout)
        }
    };
    let [compute, scale, ..] = problem.operation.arguments.map(|argument| argument as i32);
    // SAFETY: as above.
    let operation = unsafe {
        let real = Temporary::new(
            library,
            "cublasLtMatmulDescDestroy\0",
            |new| call!(library, cublasLtMatmulDescCreate(new: &mut u64, compute: i32, scale: i32)),
        )?;
        fill(library, real, "cublasLtMatmulDescSetAttribute\0", &problem.operation)?
    };
    let [a, b, c, d] = problem.layouts.each_ref().map(layout);
    Ok([operation, a?, b?, c?, d?])
}

pub(super) fn version(library: &Library) -> Outcome<u64> {
    // SAFETY: this is the type in `cublasLt.h`.
    unsafe { call!(library, cublasLtGetVersion() -> u64) }
}

/// `handle` is a real one.
pub(super) fn heuristic(
    library: &Library,
    handle: u64,
    problem: &Problem,
    preference: &Descriptor,
    count: u32,
) -> Outcome<Vec<u64>> {
    if count > MAX_RESULTS {
        return Err(INVALID_VALUE);
    }
    let built = build(library, problem)?;
    let [operation, a, b, c, d] = built.each_ref().map(|real| real.handle);
    let mut results = vec![[0; RESULT_WORDS]; count as usize];
    // SAFETY: these are the types in `cublasLt.h`, all handles are live, and there is room for
    // `count` results.
    let found = unsafe {
        let real = Temporary::new(
            library,
            "cublasLtMatmulPreferenceDestroy\0",
            |new| call!(library, cublasLtMatmulPreferenceCreate(new: &mut u64)),
        )?;
        let real = fill(library, real, "cublasLtMatmulPreferenceSetAttribute\0", preference)?;
        let (preference, array) = (real.handle, results.as_mut_ptr().cast());
        out(|found| {
            call!(library, cublasLtMatmulAlgoGetHeuristic(
                handle: u64, operation: u64, a: u64, b: u64, c: u64, d: u64, preference: u64,
                count: u32, array: *mut u64, found: &mut i32
            ))
        })?
    };
    results.truncate(found.max(0) as usize);
    Ok(results.into_flattened())
}

/// `handle` and `stream` are real ones.
pub(super) fn matmul(
    library: &Library,
    [handle, stream]: [u64; 2],
    problem: &Problem,
    Operands { factors, addresses, workspace_bytes, algorithm }: Operands,
) -> Outcome {
    let algorithm = match algorithm {
        [] => ptr::null(),
        [algorithm] => algorithm.as_ptr(),
        _ => return Err(INVALID_VALUE),
    };
    let built = build(library, problem)?;
    let [operation, a_layout, b_layout, c_layout, d_layout] =
        built.each_ref().map(|real| real.handle);
    let values = factors.map(|[low, high]| u128::from(high) << 64 | u128::from(low));
    let [alpha, beta] = [0, 1].map(|index| match problem.factors_on_host()[index] {
        true => ptr::from_ref(&values[index]) as u64,
        false => factors[index][0],
    });
    let [a, b, c, d, workspace] = addresses;
    // SAFETY: these are the types in `cublasLt.h`, all handles are live, and a factor of any type
    // fits its value. Device addresses are as sound as the client, which is trusted to run code there.
    unsafe {
        call!(library, cublasLtMatmul(
            handle: u64, operation: u64, alpha: u64, a: u64, a_layout: u64, b: u64, b_layout: u64,
            beta: u64, c: u64, c_layout: u64, d: u64, d_layout: u64, algorithm: *const u64,
            workspace: u64, workspace_bytes: u64, stream: u64
        ))
    }
}
