//! `cuGetProcAddress` and the runtime's forms of it: a call's name, without its version, to this
//! library's function.

use alloc::format;
use core::ffi::{c_char, c_int, c_void};

use crate::c::{Out, Text, export, status};
use crate::gpu::VERSION;
use crate::runtime::finish;
use crate::wire::Outcome;
use crate::wire::status::{INVALID_VALUE, NOT_FOUND};

const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
const SYMBOL_NOT_FOUND: i32 = 1;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> u64;
}

/// The suffixes to try, in order. Most calls that have a second version got it before CUDA 11.3
/// brought this one, or kept their arguments.
fn suffixes(name: &str, version: i32) -> &'static [&'static str] {
    match (name, version) {
        ("cuCtxCreate", 13_000..) => &["_v4"],
        ("cuCtxCreate", 11_040..) => &["_v3"],
        ("cuCtxGetDevice" | "cuCtxSynchronize", ..13_000) | ("cuGetProcAddress", ..12_000) => &[""],
        ("cuStreamGetCaptureInfo", 13_000..) => &["_v3"],
        _ => &["_v2", ""],
    }
}

fn resolve(name: &Text, version: i32) -> Outcome<Option<u64>> {
    let name = name.get()?.to_str().map_err(|_| INVALID_VALUE)?;
    let find = |suffix: &&str| {
        let symbol = format!("{name}{suffix}\0");
        // SAFETY: both are C strings, and the library that is asked for is this one.
        unsafe { dlsym(dlopen(c"libcuda.so.1".as_ptr(), RTLD_LAZY_NOLOAD), symbol.as_ptr().cast()) }
    };
    let found = suffixes(name, version).iter().map(find).find(|address| *address != 0);
    Ok(found.filter(|_| name.starts_with("cu")))
}

fn look_up(name: &Text, function: Out<u64>, version: i32, why: Out<i32>) -> Outcome {
    let found = resolve(name, version)?;
    why.set_if_wanted(found.map_or(SYMBOL_NOT_FOUND, |_| 0));
    function.set(found.unwrap_or(0))
}

export! { finish;
    fn cudaGetDriverEntryPoint(name: Text, function: Out<u64>, _flags: u64, why: Out<i32>) {
        look_up(&name, function, VERSION, why)
    }

    fn cudaGetDriverEntryPointByVersion(
        name: Text, function: Out<u64>, version: i32, _flags: u64, why: Out<i32>
    ) {
        look_up(&name, function, version, why)
    }
}

export! { status;
    fn cuGetProcAddress(name: Text, function: Out<u64>, version: i32, _flags: u64) {
        let found = resolve(&name, version)?;
        function.set(found.unwrap_or(0))?;
        found.map(drop).ok_or(NOT_FOUND)
    }

    fn cuGetProcAddress_v2(name: Text, function: Out<u64>, version: i32, _flags: u64, why: Out<i32>) {
        look_up(&name, function, version, why)
    }
}
