//! Leads `dlsym` and `cuGetProcAddress` to the wrappers that symbol binding reaches by itself.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;

use crate::dlsym::{Dlsym, NEXT, real_dlsym};
use crate::driver::{SUCCESS, Status, imports};
use crate::hook::{Hook, Pointer, hooks};
use crate::sys;

const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;

/// Asks [`route`] where to go, and jumps there. glibc resolves `RTLD_NEXT` from the return address,
/// which a call would replace with ours.
#[cfg(all(preload, target_arch = "x86_64"))]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    core::arch::naked_asm!(
        "push rdi", "push rsi", "push rax", "mov rdi, rsi", "call {route}",
        "pop rsi", "pop rsi", "pop rdi", "jmp rax",
        route = sym route,
    )
}

#[cfg(all(preload, target_arch = "aarch64"))]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    core::arch::naked_asm!(
        "stp x29, x30, [sp, #-32]!", "stp x0, x1, [sp, #16]", "mov x0, x1", "bl {route}",
        "mov x16, x0", "ldp x0, x1, [sp, #16]", "ldp x29, x30, [sp], #32", "br x16",
        route = sym route,
    )
}

unsafe extern "C" fn route(name: *const c_char) -> Dlsym {
    // SAFETY: the name is the one that `dlsym` was given.
    if unsafe { hook_named(name) }.is_some() { look_up_wrapped } else { real_dlsym() }
}

/// # Safety
/// `name` is null, or ends in a zero.
unsafe fn text<'a>(name: *const c_char) -> Option<&'a str> {
    // SAFETY: the caller's promise.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?.to_str().ok()
}

/// # Safety
/// As for [`text`].
unsafe fn hook_named(name: *const c_char) -> Option<&'static Hook> {
    // SAFETY: the caller's promise.
    let name = unsafe { text(name) }.filter(|n| n.starts_with("cu") || n.starts_with("nvml"))?;
    crate::hooks().find(|hook| hook.real.name() == name)
}

/// Swaps only an answer that is the driver's function. So a name that the driver lacks stays
/// absent, and a library that forwards to the driver under the same names is left alone.
unsafe extern "C" fn look_up_wrapped(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the name is the one that `dlsym` was given.
    let Some(hook) = (unsafe { hook_named(name) }) else { return null_mut() };
    let real = hook.real.address();
    let is_search = handle.is_null() || handle == NEXT;
    if is_search && real.is_some() {
        return hook.wrapper;
    }
    // SAFETY: the arguments are the program's own. A search starts past our own export.
    let found = unsafe { real_dlsym()(if is_search { NEXT } else { handle }, name) };
    if Some(found) == real { hook.wrapper } else { found }
}

imports! {
    fn cuGetProcAddress(name: *const c_char, out: &mut *mut c_void, version: c_int, flags: u64);
}

hooks! {
    [cuGetProcAddress 11030]
    (name: *const c_char, out: Pointer<*mut c_void>, version: c_int, flags: u64)
    |call| swap(call.run(), name, out, version);

    [cuGetProcAddress_v2 12000]
    (name: *const c_char, out: Pointer<*mut c_void>, version: c_int, flags: u64, how: usize)
    |call| swap(call.run(), name, out, version);
}

/// The driver has chosen a version and a stream variant. This finds the wrapper of that very one.
fn swap(status: Status, name: *const c_char, out: Pointer<*mut c_void>, version: c_int) -> Status {
    let answer = (status == SUCCESS).then(|| out.get()).flatten().filter(|found| !found.is_null());
    // SAFETY: the name is the one that `cuGetProcAddress` was given.
    let (Some(answer), Some(name)) = (answer, unsafe { text(name) }) else { return status };
    let related = || crate::hooks().filter(|hook| hook.real.name().starts_with(name));
    let versions = || related().filter(|hook| base_name(hook) == name);
    let chosen = related()
        .find(|hook| hook.wrapper == answer || hook.real.address() == Some(answer))
        .or_else(|| versions().find(|hook| resolved(hook) == answer));
    match chosen {
        Some(hook) if hook.wrapper == answer => {}
        Some(hook) => {
            hook.real.fall_back_on(answer);
            out.set(hook.wrapper);
        }
        None if versions().map(|hook| hook.since).max().is_some_and(|newest| newest < version) => {
            sys::warn(
                &["this driver's ", name, " is newer than the quota, and bypasses it"].concat(),
            );
        }
        None => {}
    }
    status
}

fn base_name(hook: &Hook) -> &'static str {
    hook.real.name().split('_').next().unwrap_or_default()
}

/// What the resolver gives for exactly this hook's signature, which need not be the exported symbol.
fn resolved(hook: &Hook) -> *mut c_void {
    let is_per_thread = hook.real.name().ends_with("_ptsz");
    let flags = if is_per_thread { PER_THREAD_STREAM } else { LEGACY_STREAM };
    let (name, mut address) = ([base_name(hook), "\0"].concat(), null_mut());
    cuGetProcAddress(name.as_ptr().cast(), &mut address, hook.since, flags);
    address
}
