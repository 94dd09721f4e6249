//! The library that `gpuwarden run` preloads. It stands between a program and NVIDIA's driver,
//! and charges each allocation to a ledger that all of the job's processes share.
//!
//! Built with `--cfg preload`, it exports its wrappers, and uses neither `std` nor any versioned
//! symbol, so one build loads on old and new glibc alike. Built as a dependency, it exports nothing
//! to C, and gives the launcher that first build, and the [`layout`] of the files that they share.
//!
//! `blocks`, `pools`, `graphs` and `contexts` each track one kind of memory, as a `charge`. They call
//! one another, as the driver's own kinds do: any free takes any kind, and a refusal first trims the pools.

#![no_std]
#![allow(unsafe_code, reason = "it is called from C and calls C")]
#![cfg_attr(not(preload), allow(dead_code, reason = "only the preload build has C callers"))]

extern crate alloc;

mod arrays;
mod blocks;
mod charge;
mod contexts;
mod dlsym;
mod driver;
mod graphs;
mod hook;
mod launches;
pub mod layout;
mod ledger;
mod pools;
mod queries;
mod resolve;
#[cfg(preload)]
mod runtime;
mod sys;
mod vmm;

/// The preload build of this crate.
#[cfg(not(preload))]
pub static PRELOAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// Every wrapper.
fn hooks() -> impl Iterator<Item = &'static hook::Hook> {
    let groups = [
        arrays::HOOKS,
        blocks::HOOKS,
        contexts::HOOKS,
        graphs::HOOKS,
        launches::HOOKS,
        pools::HOOKS,
        queries::HOOKS,
        resolve::HOOKS,
        vmm::HOOKS,
    ];
    groups.into_iter().flatten().flat_map(|versions| versions.iter())
}

/// A forked child owns none of its parent's GPU memory, and none of its locks.
///
/// # Safety
/// No other thread may run.
unsafe extern "C" fn after_fork() {
    // SAFETY: the caller's promise is what each of these asks for.
    unsafe {
        blocks::BLOCKS.forget();
        contexts::CONTEXTS.forget();
        graphs::GRAPHS.forget();
        launches::LOG.forget();
        ledger::LEDGER.forget();
        pools::POOLS.forget();
        vmm::HOLDS.forget();
    }
}
