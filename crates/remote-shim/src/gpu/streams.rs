//! Streams and events. Only waiting for them, and asking about a stream, cost a round trip.

use super::{Gpu, Object, context, gpu};
use crate::errors::unsupported;
use crate::wire::status::{INVALID_VALUE, NOT_READY};
use crate::wire::{Call, Outcome};

const NON_BLOCKING: u32 = 1;
/// Blocking waits, and no timing.
const PLAIN_EVENT_FLAGS: u32 = 1 | 2;
/// A waiting thread looks this often whether another has taken in its reply.
const RECHECK_MS: i32 = 2;

/// Makes a call that may take long, if `call` gives one, and lets other threads go on meanwhile.
fn wait(call: impl FnOnce(&mut Gpu) -> Outcome<Option<Call>>) -> Outcome {
    let started = gpu(|gpu| call(gpu)?.map(|call| gpu.link.start(call)).transpose())?;
    let Some(ticket) = started else { return Ok(()) };
    while let Some(socket) = gpu(|gpu| Ok(gpu.link.pending(ticket)))? {
        socket.is_readable(RECHECK_MS);
    }
    gpu(|gpu| gpu.link.collect(ticket).map(drop))
}

pub(crate) fn synchronize() -> Outcome {
    wait(|_| Ok(Some(Call::Synchronize {})))
}

/// Frameworks call this after every copy. An upload has read its source already, so if nothing else
/// is under way, it is enough that the server holds later calls back until the uploads are over.
pub(crate) fn synchronize_stream(stream: u64) -> Outcome {
    wait(|gpu| {
        let stream = gpu.stream(stream)?;
        if gpu.link.progress.is_idle() {
            return gpu.link.post(Call::Synchronize {}).map(|()| None);
        }
        Ok(Some(Call::SynchronizeStream { stream }))
    })
}

pub(crate) fn synchronize_event(event: u64) -> Outcome {
    wait(|gpu| match gpu.query_event(event) {
        Err(NOT_READY) => Ok(Some(Call::SynchronizeEvent { event })),
        known => known.map(|()| None),
    })
}

impl Gpu {
    /// A stream's number on the wire. The legacy and per-thread default streams are both the
    /// legacy one, which keeps every order that the other would.
    pub(crate) fn stream(&mut self, handle: u64) -> Outcome<u64> {
        if handle <= 2 { Ok(0) } else { self.check(handle, &Object::STREAM) }
    }

    fn event(&mut self, handle: u64) -> Outcome<u64> {
        self.check(handle, &Object::Event)
    }

    pub(crate) fn create_stream(&mut self, flags: u32, priority: i32) -> Outcome<u64> {
        if flags > NON_BLOCKING {
            return Err(INVALID_VALUE);
        }
        let stream = self.fresh();
        self.link.post(Call::CreateStream { stream, flags, priority })?;
        Ok(self.keep(stream, Object::Stream { flags, priority }, context()))
    }

    /// The least priority and the greatest, which is the lower number.
    pub(crate) fn stream_priorities(&mut self) -> Outcome<[i32; 2]> {
        let words: Result<[u64; 2], _> = self.recall(Call::StreamPriorities {})?.try_into();
        Ok(words.map_err(|_| self.link.lose())?.map(|priority| priority as i32))
    }

    /// A stream's flags, and the priority that was asked for.
    pub(crate) fn stream_settings(&mut self, handle: u64) -> Outcome<(u32, i32)> {
        let stream = self.stream(handle)?;
        match self.object(stream) {
            Ok(&mut Object::Stream { flags, priority }) => Ok((flags, priority)),
            _ => Ok((0, 0)),
        }
    }

    pub(crate) fn query_stream(&mut self, stream: u64) -> Outcome {
        let stream = self.stream(stream)?;
        self.link.ask(Call::QueryStream { stream }).map(drop)
    }

    pub(crate) fn create_event(&mut self, flags: u32) -> Outcome<u64> {
        if flags & !PLAIN_EVENT_FLAGS != 0 {
            return Err(unsupported("an event for other processes"));
        }
        let event = self.fresh();
        self.link.post(Call::CreateEvent { event, flags })?;
        Ok(self.keep(event, Object::Event, context()))
    }

    pub(crate) fn record_event(&mut self, event: u64, stream: u64) -> Outcome {
        let call = Call::RecordEvent { stream: self.stream(stream)?, event: self.event(event)? };
        // Or notices would pile up in a program that never waits.
        self.link.catch_up()?;
        self.link.post(call)
    }

    pub(crate) fn wait_event(&mut self, stream: u64, event: u64, flags: u32) -> Outcome {
        if flags != 0 {
            return Err(unsupported("waiting for a graph's external event"));
        }
        let call = Call::WaitEvent { stream: self.stream(stream)?, event: self.event(event)? };
        self.link.post(call)
    }

    /// The server tells of each event as it ends, so this need not ask.
    pub(crate) fn query_event(&mut self, event: u64) -> Outcome {
        let event = self.event(event)?;
        self.link.catch_up()?;
        match self.link.progress.has_finished(event) {
            Some(has_finished) => has_finished.then_some(()).ok_or(NOT_READY),
            None => self.link.ask(Call::QueryEvent { event }).map(drop),
        }
    }

    pub(crate) fn elapsed_ms(&mut self, start: u64, end: u64) -> Outcome<f32> {
        let call = Call::Elapsed { start: self.event(start)?, end: self.event(end)? };
        self.link.ask_for(call).map(|[bits]| f32::from_bits(bits as u32))
    }
}
