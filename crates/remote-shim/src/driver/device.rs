//! The device and its contexts.

use crate::c::{Host, In, Out, export, status};
use crate::errors::unsupported;
use crate::gpu::{Gpu, Object, PRIMARY, device, gpu, synchronize};
use crate::thread;
use crate::wire::Outcome;
use crate::wire::status::{INVALID_CONTEXT, INVALID_VALUE};

fn current() -> Option<u64> {
    thread::with(|thread| thread.contexts.last().copied())
}

fn live(gpu: &mut Gpu, context: u64) -> Outcome<u64> {
    gpu.check(context, &Object::Context).map_err(|_| INVALID_CONTEXT)
}

fn create(context: Out<u64>, number: i32) -> Outcome {
    context.make(|| {
        device(number, |gpu| {
            let handle = gpu.fresh();
            thread::with(|thread| thread.contexts.push(handle));
            Ok(gpu.keep(handle, Object::Context, handle))
        })
    })
}

export! { status;
    fn cuInit(flags: u32) {
        if flags == 0 { gpu(|_| Ok(())) } else { Err(INVALID_VALUE) }
    }

    fn cuDriverGetVersion(version: Out<i32>) {
        version.make(|| gpu(|gpu| Ok(gpu.driver_version)))
    }

    fn cuDeviceGetCount(count: Out<i32>) {
        count.make(|| gpu(|_| Ok(1)))
    }

    fn cuDeviceGet(handle: Out<i32>, number: i32) {
        handle.make(|| device(number, |_| Ok(0)))
    }

    fn cuDeviceGetName(name: Host, room: i32, number: i32) {
        let text = device(number, |gpu| Ok(gpu.name.clone()))?;
        // SAFETY: the caller has room for `room` bytes.
        unsafe { name.write_text(&text, room.max(0) as u64) }
    }

    fn cuDeviceGetUuid_v2(uuid: Out<[u64; 2]>, number: i32) {
        uuid.make(|| device(number, |gpu| Ok(gpu.uuid)))
    }

    fn cuDeviceTotalMem_v2(bytes: Out<u64>, number: i32) {
        bytes.make(|| device(number, |gpu| Ok(gpu.memory_bytes)))
    }

    fn cuDeviceGetAttribute(value: Out<i32>, attribute: i32, number: i32) {
        value.make(|| device(number, |gpu| gpu.attribute(attribute)))
    }

    fn cuDevicePrimaryCtxRetain(context: Out<u64>, number: i32) {
        context.make(|| device(number, |gpu| {
            gpu.retained = gpu.retained.saturating_add(1);
            Ok(PRIMARY)
        }))
    }

    /// The runtime may be using the context too, so its memory lasts until a reset or the end.
    fn cuDevicePrimaryCtxRelease_v2(number: i32) {
        device(number, |gpu| {
            gpu.retained = gpu.retained.checked_sub(1).ok_or(INVALID_CONTEXT)?;
            Ok(())
        })
    }

    /// The server's is active from the first call.
    fn cuDevicePrimaryCtxGetState(number: i32, flags: Out<u32>, is_active: Out<i32>) {
        device(number, |_| Ok(()))?;
        flags.set_if_wanted(0);
        is_active.set(1)
    }

    fn cuDevicePrimaryCtxReset_v2(number: i32) {
        device(number, |gpu| gpu.reset(PRIMARY))
    }

    fn cuCtxCreate_v2(context: Out<u64>, _flags: u32, number: i32) {
        create(context, number)
    }

    fn cuCtxCreate_v4(context: Out<u64>, parameters: In<[u64; 3]>, _flags: u32, number: i32) {
        match parameters.get() {
            Ok([0, _, 0]) | Err(_) => create(context, number),
            Ok(_) => Err(unsupported("cuCtxCreate with parameters")),
        }
    }

    fn cuCtxDestroy_v2(context: u64) {
        gpu(|gpu| {
            if live(gpu, context)? == PRIMARY {
                return Err(INVALID_CONTEXT);
            }
            thread::with(|thread| thread.contexts.pop_if(|top| *top == context));
            gpu.reset(context)
        })
    }

    fn cuCtxSetCurrent(context: u64) {
        let context = (context != 0).then(|| gpu(|gpu| live(gpu, context))).transpose()?;
        thread::with(|thread| {
            thread.contexts.pop();
            thread.contexts.extend(context);
        });
        Ok(())
    }

    fn cuCtxGetCurrent(context: Out<u64>) {
        context.set(current().unwrap_or(0))
    }

    fn cuCtxPushCurrent_v2(context: u64) {
        gpu(|gpu| live(gpu, context))?;
        thread::with(|thread| thread.contexts.push(context));
        Ok(())
    }

    fn cuCtxPopCurrent_v2(context: Out<u64>) {
        context.set_if_wanted(thread::with(|thread| thread.contexts.pop()).ok_or(INVALID_CONTEXT)?);
        Ok(())
    }

    fn cuCtxGetDevice(number: Out<i32>) {
        number.make(|| current().map(|_| 0).ok_or(INVALID_CONTEXT))
    }

    fn cuCtxGetDevice_v2(number: Out<i32>, context: u64) {
        let context = if context == 0 { current().unwrap_or(0) } else { context };
        number.make(|| gpu(|gpu| live(gpu, context)).map(|_| 0))
    }

    fn cuCtxSynchronize() {
        synchronize()
    }

    fn cuCtxSynchronize_v2(_context: u64) {
        synchronize()
    }
}
