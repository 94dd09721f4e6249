//! A client's events, and which of their recordings it has yet to be told the end of.

use std::collections::{HashMap, VecDeque};

use gpuwarden_remote_shim::wire::Outcome;
use gpuwarden_remote_shim::wire::status::{INVALID_HANDLE, NOT_READY};

struct Event {
    real: u64,
    recordings: u64,
}

#[derive(Default)]
pub(super) struct Events {
    events: HashMap<u64, Event>,
    /// For each stream, in its order, each event's number and which recording of it this was.
    watched: HashMap<u64, VecDeque<[u64; 2]>>,
}

impl Events {
    pub(super) fn add(&mut self, number: u64, real: u64) {
        self.events.insert(number, Event { real, recordings: 0 });
    }

    pub(super) fn get(&self, number: u64) -> Outcome<u64> {
        self.events.get(&number).map(|event| event.real).ok_or(INVALID_HANDLE)
    }

    pub(super) fn take(&mut self, number: u64) -> Outcome<u64> {
        self.events.remove(&number).map(|event| event.real).ok_or(INVALID_HANDLE)
    }

    pub(super) fn note_recording(&mut self, number: u64, stream: u64) {
        if let Some(event) = self.events.get_mut(&number) {
            event.recordings += 1;
            self.watched.entry(stream).or_default().push_back([number, event.recordings]);
        }
    }

    pub(super) fn is_watching(&self) -> bool {
        !self.watched.is_empty()
    }

    /// The recordings that have ended since the last call. `query` is given a real event.
    pub(super) fn finished(&mut self, query: impl Fn(u64) -> Outcome) -> Outcome<Vec<[u64; 2]>> {
        let mut finished = Vec::new();
        for queue in self.watched.values_mut() {
            while let Some(&[number, recording]) = queue.front() {
                // The driver knows only of an event's last recording.
                let current =
                    self.events.get(&number).filter(|event| event.recordings == recording);
                match current.map(|event| query(event.real)) {
                    Some(Err(NOT_READY)) => break,
                    Some(outcome) => finished.push(outcome.map(|()| [number, recording])?),
                    None => {}
                }
                queue.pop_front();
            }
        }
        self.watched.retain(|_, queue| !queue.is_empty());
        Ok(finished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_recording_of_a_live_event_is_reported_and_only_once() {
        let mut events = Events::default();
        (1..=4).for_each(|number| events.add(number, 100 + number));
        for (number, stream) in [(1, 7), (2, 7), (3, 7), (4, 8), (1, 8)] {
            events.note_recording(number, stream);
        }
        events.take(2).unwrap();
        let busy = |real| if real == 104 { Err(NOT_READY) } else { Ok(()) };
        assert_eq!(events.finished(busy), Ok(vec![[3, 1]]));
        assert_eq!(events.finished(|_| Err(700)), Err(700));
        assert_eq!(events.finished(|_| Ok(())), Ok(vec![[4, 1], [1, 2]]));
        assert!(!events.is_watching());
    }
}
