//! Modules and functions.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};

use crate::c::{Host, Out, Text, export, status};
use crate::errors::unsupported;
use crate::gpu::{Object, context, gpu, image_at};
use crate::wire::status::{FILE_NOT_FOUND, INVALID_IMAGE, INVALID_VALUE};
use crate::wire::{MAX_IMAGE, Outcome};

/// Of `CUjit_option`: the two logs' buffers, which their sizes follow.
const LOG_BUFFERS: [u32; 2] = [3, 5];
const LOG_SIZES: [u32; 2] = [4, 6];

unsafe extern "C" {
    fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void;
    fn fread(to: *mut u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fclose(file: *mut c_void) -> c_int;
}

fn read_image(path: &Text) -> Outcome<Vec<u8>> {
    // SAFETY: both are C strings.
    let file = unsafe { fopen(path.get()?.as_ptr(), c"rbe".as_ptr()) };
    if file.is_null() {
        return Err(FILE_NOT_FOUND);
    }
    let (mut image, mut piece) = (Vec::new(), [0; 4096]);
    while image.len() <= MAX_IMAGE {
        // SAFETY: the file is open, and the piece has this much room.
        match unsafe { fread(piece.as_mut_ptr(), 1, piece.len(), file) } {
            0 => break,
            count => image.extend(piece.iter().take(count)),
        }
    }
    // SAFETY: the file is open, and is not used again.
    unsafe { fclose(file) };
    if image.len() <= MAX_IMAGE { Ok(image) } else { Err(INVALID_IMAGE) }
}

fn load(module: Out<u64>, image: Host) -> Outcome {
    // SAFETY: the program passed this as an image.
    let image = unsafe { image_at(image.address()) }?;
    module.make(|| gpu(|gpu| gpu.load_module(image, context())))
}

export! { status;
    fn cuModuleLoad(module: Out<u64>, path: Text) {
        let image = read_image(&path)?;
        module.make(|| gpu(|gpu| gpu.load_module(&image, context())))
    }

    fn cuModuleLoadData(module: Out<u64>, image: Host) {
        load(module, image)
    }

    fn cuModuleLoadFatBinary(module: Out<u64>, image: Host) {
        load(module, image)
    }

    /// Logs come back empty. Any other option could change the code, so it is refused.
    fn cuModuleLoadDataEx(module: Out<u64>, image: Host, count: u32, options: Host, values: Host) {
        // SAFETY: there are `count` options.
        let options = unsafe { options.bytes(4 * u64::from(count)) }?.as_chunks().0;
        if count > 0 && values.address() == 0 {
            return Err(INVALID_VALUE);
        }
        for (index, option) in options.iter().map(|bytes| u32::from_ne_bytes(*bytes)).enumerate() {
            // SAFETY: there are `count` values, and a log's buffer is null or has room for a string.
            unsafe {
                let value = (values.address() as *mut *mut u8).add(index);
                if LOG_SIZES.contains(&option) {
                    *value = core::ptr::null_mut();
                } else if !LOG_BUFFERS.contains(&option) {
                    return Err(unsupported(format_args!("cuModuleLoadDataEx with option {option}")));
                } else if let Some(first) = (*value).as_mut() {
                    *first = 0;
                }
            }
        }
        load(module, image)
    }

    fn cuModuleUnload(module: u64) {
        gpu(|gpu| gpu.destroy(module, &Object::Module))
    }

    fn cuModuleGetFunction(function: Out<u64>, module: u64, name: Text) {
        function.make(|| gpu(|gpu| gpu.find_function(module, name.get()?.to_bytes())))
    }

    fn cuModuleGetGlobal_v2(address: Out<u64>, bytes: Out<u64>, module: u64, name: Text) {
        let global = gpu(|gpu| gpu.find_global(module, name.get()?.to_bytes()))?;
        address.set_if_wanted(global[0]);
        bytes.set_if_wanted(global[1]);
        Ok(())
    }

    fn cuFuncGetAttribute(value: Out<i32>, attribute: i32, function: u64) {
        value.make(|| gpu(|gpu| gpu.function(function)?.attribute(attribute)))
    }

    fn cuFuncSetAttribute(function: u64, attribute: i32, value: i32) {
        gpu(|gpu| gpu.set_function_attribute(function, attribute, value))
    }

    fn cuFuncGetParamInfo(function: u64, index: u64, offset: Out<u64>, size: Out<u64>) {
        let place = gpu(|gpu| gpu.function(function)?.layout.get(index as usize).copied().ok_or(INVALID_VALUE))?;
        size.set_if_wanted(place[1]);
        offset.set(place[0])
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: Out<i32>, function: u64, threads: i32, shared_bytes: u64) {
        blocks.make(|| gpu(|gpu| gpu.occupancy(function, threads, shared_bytes)))
    }

    fn cuFuncSetCacheConfig(function: u64, config: i32) {
        gpu(|gpu| gpu.set_cache_config(function, config))
    }
}
