//! Streams and events, whose calls are the same in the driver and the runtime but for their names.

use crate::c::{InOut, Out, export, status};
use crate::errors::unsupported;
use crate::gpu::{Object, gpu, synchronize_event, synchronize_stream};
use crate::runtime::finish;
use crate::thread;

macro_rules! both {
    ($($driver:ident $runtime:ident $arguments:tt $body:block)*) => {
        export! { status; $(fn $driver $arguments $body)* }
        export! { finish; $(fn $runtime $arguments $body)* }
    };
}

both! {
    cuStreamCreateWithPriority cudaStreamCreateWithPriority(
        stream: Out<u64>, flags: u32, priority: i32
    ) {
        stream.make(|| gpu(|gpu| gpu.create_stream(flags, priority)))
    }

    cuStreamDestroy_v2 cudaStreamDestroy(stream: u64) {
        gpu(|gpu| gpu.destroy(stream, &Object::STREAM))
    }

    cuStreamSynchronize cudaStreamSynchronize(stream: u64) {
        synchronize_stream(stream)
    }

    cuStreamQuery cudaStreamQuery(stream: u64) {
        gpu(|gpu| gpu.query_stream(stream))
    }

    cuStreamWaitEvent cudaStreamWaitEvent(stream: u64, event: u64, flags: u32) {
        gpu(|gpu| gpu.wait_event(stream, event, flags))
    }

    cuStreamCreate cudaStreamCreateWithFlags(stream: Out<u64>, flags: u32) {
        stream.make(|| gpu(|gpu| gpu.create_stream(flags, 0)))
    }

    cuEventCreate cudaEventCreateWithFlags(event: Out<u64>, flags: u32) {
        event.make(|| gpu(|gpu| gpu.create_event(flags)))
    }

    cuEventDestroy_v2 cudaEventDestroy(event: u64) {
        gpu(|gpu| gpu.destroy(event, &Object::Event))
    }

    cuEventRecord cudaEventRecord(event: u64, stream: u64) {
        gpu(|gpu| gpu.record_event(event, stream))
    }

    cuEventRecordWithFlags cudaEventRecordWithFlags(event: u64, stream: u64, flags: u32) {
        if flags != 0 {
            return Err(unsupported("recording a graph's external event"));
        }
        gpu(|gpu| gpu.record_event(event, stream))
    }

    cuCtxGetStreamPriorityRange cudaDeviceGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        let range = gpu(|gpu| gpu.stream_priorities())?;
        least.set_if_wanted(range[0]);
        greatest.set_if_wanted(range[1]);
        Ok(())
    }

    cuStreamGetPriority cudaStreamGetPriority(stream: u64, priority: Out<i32>) {
        priority.make(|| gpu(|gpu| {
            let [least, greatest] = gpu.stream_priorities()?;
            Ok(gpu.stream_settings(stream)?.1.min(least).max(greatest))
        }))
    }

    cuStreamGetFlags cudaStreamGetFlags(stream: u64, flags: Out<u32>) {
        flags.make(|| gpu(|gpu| Ok(gpu.stream_settings(stream)?.0)))
    }

    cuStreamGetCaptureInfo_v3 cudaStreamGetCaptureInfo(
        stream: u64, capture: Out<i32>, _id: u64, _graph: u64, _nodes: u64, _edges: u64, _count: u64
    ) {
        capture.make(|| gpu(|gpu| gpu.stream(stream)).map(|_| 0))
    }

    cuThreadExchangeStreamCaptureMode cudaThreadExchangeStreamCaptureMode(mode: InOut<i32>) {
        thread::with(|thread| mode.swap(&mut thread.capture_mode))
    }

    cuEventSynchronize cudaEventSynchronize(event: u64) {
        synchronize_event(event)
    }

    cuEventQuery cudaEventQuery(event: u64) {
        gpu(|gpu| gpu.query_event(event))
    }

    cuEventElapsedTime_v2 cudaEventElapsedTime(ms: Out<f32>, start: u64, end: u64) {
        ms.make(|| gpu(|gpu| gpu.elapsed_ms(start, end)))
    }

    cuStreamIsCapturing cudaStreamIsCapturing(stream: u64, capture: Out<i32>) {
        capture.make(|| gpu(|gpu| gpu.stream(stream)).map(|_| 0))
    }
}

export! { finish;
    fn cudaStreamCreate(stream: Out<u64>) {
        stream.make(|| gpu(|gpu| gpu.create_stream(0, 0)))
    }

    fn cudaEventCreate(event: Out<u64>) {
        event.make(|| gpu(|gpu| gpu.create_event(0)))
    }
}
