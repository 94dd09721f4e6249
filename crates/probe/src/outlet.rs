//! How the polling, burst and replay threads send to their feed, and learn that it has stopped.

use std::collections::BTreeMap;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use gpuwarden_trace::{Clock, Gpu, GpuStream};

use crate::Event;

#[derive(Default)]
struct State {
    stopped: bool,
    tracks: usize,
    /// By track, when its latest burst ended; `i64::MAX` while one runs.
    burst_end_ns: BTreeMap<usize, i64>,
}

/// What a feed and its threads both hold.
#[derive(Default)]
pub(crate) struct Shared {
    state: Mutex<State>,
    stopping: Condvar,
}

impl Shared {
    /// Wakes every thread that waits, and tells it to end.
    pub(crate) fn stop(&self) {
        self.state().stopped = true;
        self.stopping.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A producing thread's end of a feed.
#[derive(Clone)]
pub(crate) struct Outlet {
    pub(crate) events: SyncSender<Event>,
    pub(crate) shared: Arc<Shared>,
}

impl Outlet {
    pub(crate) fn send(&self, event: Event) {
        // A dropped feed has set `stopped`, which every producer sees at its next wait.
        let _ = self.events.send(event);
    }

    /// Sleeps until `deadline`. Returns `false`, at once, if the feed is stopped.
    pub(crate) fn wait_until(&self, deadline: Instant) -> bool {
        let time = deadline.saturating_duration_since(Instant::now());
        let waited =
            self.shared.stopping.wait_timeout_while(self.shared.state(), time, |s| !s.stopped);
        !waited.unwrap_or_else(PoisonError::into_inner).0.stopped
    }

    pub(crate) fn new_track(&self, gpu: Gpu) -> Arc<GpuStream> {
        let mut state = self.shared.state();
        state.tracks += 1;
        Arc::new(GpuStream { number: state.tracks - 1, gpu, clock: Clock::Utc })
    }

    pub(crate) fn set_burst_end(&self, track: &GpuStream, end_ns: i64) {
        self.shared.state().burst_end_ns.insert(track.number, end_ns);
    }

    pub(crate) fn burst_since(&self, track: &GpuStream, time_ns: i64) -> bool {
        self.shared.state().burst_end_ns.get(&track.number).is_some_and(|&end| end >= time_ns)
    }
}
