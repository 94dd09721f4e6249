//! What the GPU is known to have finished, which lets some calls answer without asking it.

use alloc::collections::BTreeMap;

use crate::wire::{Call, Reply, Request};

/// Stands for the streams that were destroyed with work in them.
const DESTROYED: u64 = u64::MAX;

#[derive(Default)]
struct Event {
    recorded: u64,
    finished: u64,
}

#[derive(Default)]
pub(crate) struct Progress {
    events: BTreeMap<u64, Event>,
    /// The streams that may hold work other than uploads, each with the first ticket that follows it.
    busy: BTreeMap<u64, u64>,
    /// The tickets whose replies will show that a stream is empty, or that all are.
    fences: BTreeMap<u64, Option<u64>>,
    next_ticket: u64,
    has_failed: bool,
}

impl Progress {
    pub(crate) fn note_request(&mut self, Request { ticket, call }: &Request) {
        self.next_ticket = self.next_ticket.max(ticket + 1);
        match *call {
            Call::Upload { .. } | Call::CreateStream { .. } | Call::QueryStream { .. } => {}
            Call::Synchronize {} if *ticket != 0 => drop(self.fences.insert(*ticket, None)),
            Call::SynchronizeStream { stream } | Call::Download { stream, .. } => {
                self.busy.insert(stream, *ticket);
                self.fences.insert(*ticket, Some(stream));
            }
            Call::DestroyStream { stream } => {
                if self.busy.remove(&stream).is_some() {
                    self.busy.insert(DESTROYED, self.next_ticket);
                }
            }
            Call::DestroyEvent { event } => drop(self.events.remove(&event)),
            _ => self.busy.extend(call.stream().map(|stream| (stream, self.next_ticket))),
        }
        if let Call::RecordEvent { event, .. } = *call {
            self.events.entry(event).or_default().recorded += 1;
        }
    }

    pub(crate) fn note_reply(&mut self, reply: &Reply) {
        if reply.ticket == 0 {
            self.has_failed |= reply.status != 0;
            for [event, count] in reply.words.as_chunks().0 {
                self.events.entry(*event).and_modify(|event| event.finished = *count);
            }
        } else if let Some(fenced) = self.fences.remove(&reply.ticket).filter(|_| reply.status == 0)
        {
            let is_covered = |stream| fenced.is_none_or(|fenced| fenced == stream);
            self.busy.retain(|stream, after| !is_covered(*stream) || *after > reply.ticket);
        }
    }

    /// Whether the server has said that the event's last recording is over. After a failure it says
    /// no more, and has to be asked.
    pub(crate) fn has_finished(&self, event: u64) -> Option<bool> {
        let has_finished = |event: &Event| event.finished == event.recorded;
        (!self.has_failed).then(|| self.events.get(&event).is_none_or(has_finished))
    }

    /// Whether all that the GPU was given is over, apart from uploads.
    pub(crate) fn is_idle(&self) -> bool {
        !self.has_failed && self.busy.is_empty()
    }
}
