//! Chooses the next call. An upload waits for its data, and a later call may pass it unless CUDA
//! orders the two.

use std::collections::VecDeque;

use gpuwarden_remote_shim::wire::{Call, Request};

const MAX_WAITING: usize = 1024;
const MAX_DATA_BYTES: usize = 32 << 20;
/// How far past a waiting call to look.
const REACH: usize = 256;

#[derive(Default)]
pub(super) struct Queue {
    requests: VecDeque<Request>,
    data: VecDeque<Vec<u8>>,
    data_bytes: usize,
}

/// The stream and the other handle that a call keeps its order with, or nothing if it keeps its
/// order with every call, as those in the default stream do.
fn ties(call: &Call) -> Option<[u64; 2]> {
    let ties = match *call {
        Call::Upload { stream, .. }
        | Call::Download { stream, .. }
        | Call::Copy { stream, .. }
        | Call::Fill { stream, .. }
        | Call::Launch { stream, .. }
        | Call::CreateStream { stream, .. }
        | Call::SynchronizeStream { stream }
        | Call::QueryStream { stream } => [stream; 2],
        Call::CreateEvent { event, .. }
        | Call::SynchronizeEvent { event }
        | Call::QueryEvent { event } => [event; 2],
        Call::RecordEvent { stream, event } | Call::WaitEvent { stream, event } => [stream, event],
        Call::Blas { stream, handle, .. }
        | Call::Matmul { stream, handle, .. }
        | Call::Dnn { stream, handle, .. }
        | Call::Execute { stream, handle, .. } => [stream, handle],
        _ => return None,
    };
    Some(ties).filter(|ties| !ties.contains(&0))
}

impl Queue {
    pub(super) fn has_room(&self) -> bool {
        self.requests.len() < MAX_WAITING
    }

    pub(super) fn has_room_for_data(&self) -> bool {
        self.data.len() < MAX_WAITING && self.data_bytes < MAX_DATA_BYTES
    }

    pub(super) fn push(&mut self, request: Request) {
        self.requests.push_back(request);
    }

    pub(super) fn push_data(&mut self, data: Vec<u8>) {
        self.data_bytes += data.len();
        self.data.push_back(data);
    }

    /// The first call that can run, with its data.
    pub(super) fn next(&mut self) -> Option<(Request, Vec<u8>)> {
        let mut held = Vec::new();
        let mut has_data = !self.data.is_empty();
        for (index, request) in self.requests.iter().take(REACH).enumerate() {
            let needs_data = matches!(request.call, Call::Upload { .. } | Call::LoadModule { .. });
            let ties = ties(&request.call);
            let is_free =
                ties.map_or(index == 0, |ties| !ties.iter().any(|tie| held.contains(tie)));
            if is_free && (has_data || !needs_data) {
                let data = if needs_data { self.data.pop_front()? } else { Vec::new() };
                self.data_bytes -= data.len();
                return Some((self.requests.remove(index)?, data));
            }
            held.extend(ties?);
            // Data comes in the order of its calls, so the next frame is this one's.
            has_data &= !needs_data;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn queue(calls: impl IntoIterator<Item = Call>) -> Queue {
        let mut queue = Queue::default();
        calls.into_iter().zip(0..).for_each(|(call, ticket)| queue.push(Request { ticket, call }));
        queue
    }

    fn drain(queue: &mut Queue) -> Vec<u64> {
        std::iter::from_fn(|| queue.next()).map(|(request, _)| request.ticket).collect()
    }

    fn fill(stream: u64) -> Call {
        Call::Fill { stream, address: 1, value: 0, width: 1, count: 1 }
    }

    #[test]
    fn work_passes_an_upload_unless_a_stream_or_an_event_ties_it() {
        let mut queue = queue([
            Call::Upload { stream: 1, address: 1 },
            fill(1),
            Call::RecordEvent { stream: 1, event: 9 },
            fill(2),
            Call::WaitEvent { stream: 2, event: 9 },
            fill(2),
            fill(3),
            fill(0),
            fill(3),
        ]);
        assert_eq!(drain(&mut queue), [3, 6]);
        queue.push_data(vec![7]);
        assert_eq!(drain(&mut queue), [0, 1, 2, 4, 5, 7, 8]);
    }

    #[test]
    fn what_may_wait_is_bounded() {
        let mut queue = queue((0..MAX_WAITING).map(|_| Call::Upload { stream: 0, address: 1 }));
        queue.push_data(vec![0; MAX_DATA_BYTES]);
        assert!(!queue.has_room() && !queue.has_room_for_data());
        assert_eq!(drain(&mut queue), [0]);
        assert!(queue.has_room() && queue.has_room_for_data());
    }

    proptest! {
        #[test]
        fn every_call_runs_with_its_own_data_and_after_all_that_it_depends_on(
            program in prop::collection::vec((0..5u8, 0..4u64, 8..10u64), 1..60),
        ) {
            let calls = program.iter().map(|&(kind, stream, event)| match kind {
                0 | 1 => Call::Upload { stream, address: 1 },
                2 => Call::RecordEvent { stream, event },
                3 => Call::WaitEvent { stream, event },
                _ => fill(stream),
            });
            let (mut queue, mut order) = (queue(calls), Vec::new());
            let mut uploads = (0..program.len()).filter(|index| program[*index].0 < 2);
            while order.len() < program.len() {
                let Some((request, data)) = queue.next() else {
                    queue.push_data(vec![uploads.next().unwrap() as u8]);
                    continue;
                };
                prop_assert!(data.iter().all(|byte| u64::from(*byte) == request.ticket));
                order.push(request.ticket as usize);
            }
            for (place, &first) in order.iter().enumerate() {
                for &passed in order[place..].iter().filter(|later| **later < first) {
                    let (a, b) = (program[first], program[passed]);
                    let share_an_event = a.2 == b.2 && [a.0, b.0].iter().all(|k| matches!(k, 2 | 3));
                    prop_assert!(a.1 != b.1 && a.1 != 0 && b.1 != 0 && !share_an_event);
                }
            }
        }
    }
}
