//! The library that `gpuwarden remote run` puts in the place of CUDA's driver and runtime, cuBLAS,
//! cuBLASLt and cuDNN. It turns their documented calls into requests, and hands those to the
//! launcher over two sockets.
//!
//! Built with `--cfg preload`, it exports those calls, and uses neither `std` nor any versioned
//! symbol, so one build loads on old and new glibc alike. Built as a dependency, it exports nothing
//! to C, and gives the launcher that first build, and the server the [`wire`] format.

#![no_std]
#![allow(unsafe_code, reason = "it is called from C and calls C")]
#![cfg_attr(not(preload), allow(dead_code, reason = "only the preload build has C callers"))]

extern crate alloc;

#[cfg(preload)]
mod bare;
mod blas;
mod c;
mod dnn;
mod driver;
mod errors;
mod gpu;
mod link;
mod lt;
mod progress;
mod runtime;
mod streams;
mod stubs;
mod sys;
mod thread;
pub mod wire;

#[cfg(not(preload))]
macro_rules! built {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))),*] };
}

/// The preload build of this crate: each library's file name and bytes, the driver's first.
#[cfg(not(preload))]
pub static LIBRARIES: [(&str, &[u8]); 5] = built!(
    "libcuda.so.1",
    "libcudart.so.13",
    "libcublas.so.13",
    "libcublasLt.so.13",
    "libcudnn.so.9"
);
