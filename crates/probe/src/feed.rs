//! The stream of events that live GPUs and replayed logs both produce.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use gpuwarden_trace::read::{self, Source};
use gpuwarden_trace::{Gap, GpuStream, Metadata, now_ns};

use crate::nvml::{Driver, Poller};
use crate::outlet::{Outlet, Shared};
use crate::watchdog::{self, Watchdog};
use crate::{Event, Extent, Options, Problem, burst, replay};

/// How long a stopped feed waits for its threads' last events. A stuck one is left behind.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
const QUEUED_EVENTS: usize = 1024;

/// The result of waiting on a [`Feed`].
#[derive(Debug)]
pub enum Next {
    /// Something happened.
    Event(Event),
    /// Nothing happened in time.
    Quiet,
    /// Nothing more will happen.
    End,
}

/// Events from this machine's GPUs, or from a log at the pace that it was recorded.
pub struct Feed {
    events: Receiver<Event>,
    shared: Arc<Shared>,
    cards: Vec<Arc<GpuStream>>,
    watchdog: Watchdog,
    bursts: Option<Sender<burst::Request>>,
    header: Metadata,
    give_up: Option<Instant>,
}

impl Feed {
    /// Starts to poll the GPUs. CUPTI is not loaded until a burst is asked for.
    pub fn live(options: &Options) -> Result<Self, Problem> {
        let driver = Arc::new(Driver::open(options)?);
        let (mut feed, outlet) = Self::new();
        feed.header.driver = driver.nvml.sys_driver_version().ok();
        feed.header.host = driver.host.name();
        feed.cards = driver.gpus.iter().map(|gpu| outlet.new_track(gpu.clone())).collect();
        feed.watchdog = Watchdog::new(feed.cards.len(), options.interval, now_ns());
        for track in &feed.cards {
            let (driver, outlet, track) = (Arc::clone(&driver), outlet.clone(), Arc::clone(track));
            let poller = Poller::new(driver, outlet, track, options.interval, options.gpm);
            spawn("poller", move || poller.run())?;
        }
        let (requests, queue) = mpsc::channel();
        let (cupti, dcgm) = (options.cupti.clone(), options.pause_dcgm.clone());
        spawn("bursts", move || burst::serve(&queue, &outlet, cupti.as_deref(), dcgm.as_deref()))?;
        feed.bursts = Some(requests);
        Ok(feed)
    }

    /// Plays a log `speed` times as fast as it was recorded, with its own timestamps.
    pub fn replay(source: Source, options: read::Options, speed: f64) -> Result<Self, Problem> {
        let (mut feed, outlet) = Self::new();
        let stored = source.metadata(&options);
        feed.header.replay = true;
        feed.header.driver.clone_from(&stored.driver);
        feed.header.host.clone_from(&stored.host);
        feed.header.label.clone_from(&stored.label);
        feed.header.family.clone_from(&stored.family);
        spawn("replay", move || replay::play(&source, &options, stored, speed, &outlet))?;
        Ok(feed)
    }

    fn new() -> (Self, Outlet) {
        let (sender, events) = mpsc::sync_channel(QUEUED_EVENTS);
        let shared = Arc::<Shared>::default();
        let outlet = Outlet { events: sender, shared: Arc::clone(&shared) };
        let feed = Self {
            events,
            shared,
            cards: Vec::new(),
            watchdog: Watchdog::default(),
            bursts: None,
            header: Metadata::default(),
            give_up: None,
        };
        (feed, outlet)
    }

    /// The physical cards being polled. A replay has none: its tracks come with its events.
    pub fn cards(&self) -> &[Arc<GpuStream>] {
        &self.cards
    }

    /// The metadata that a recording of this feed starts with.
    pub fn header(&self) -> Metadata {
        let mut header = self.header.clone();
        header.software.insert("gpuwarden".into(), env!("CARGO_PKG_VERSION").into());
        header
    }

    /// Queues a counter burst, which ends as an [`Event::Burst`]. Bursts run one at a time, and
    /// one of no length only loads the libraries. Returns `false` if this feed takes none.
    pub fn request_burst(&self, track: &Arc<GpuStream>, extent: impl Into<Extent>) -> bool {
        let request = burst::Request { track: Arc::clone(track), extent: extent.into() };
        self.bursts.as_ref().is_some_and(|queue| queue.send(request).is_ok())
    }

    /// Waits up to `timeout` for the next event.
    pub fn next(&mut self, timeout: Duration) -> Next {
        let event = match self.events.try_recv() {
            Ok(event) => Ok(event),
            // Only an empty queue shows that the silence is the card's, and not the caller's.
            Err(_) => match self.stuck_card(timeout) {
                Some(gap) => return Next::Event(gap),
                None => self.events.recv_timeout(timeout),
            },
        };
        match event {
            Ok(event) => {
                if let Event::Samples { track, .. } | Event::Gap { track, .. } = &event {
                    self.watchdog.heard(track.number, now_ns());
                }
                Next::Event(event)
            }
            Err(RecvTimeoutError::Timeout) if self.give_up.is_none_or(|t| Instant::now() < t) => {
                Next::Quiet
            }
            Err(_) => Next::End,
        }
    }

    /// Asks the producers to deliver what they hold and end. Go on reading until [`Next::End`].
    pub fn stop(&mut self) {
        self.shared.stop();
        self.bursts = None;
        self.watchdog.stop(now_ns());
        self.give_up.get_or_insert(Instant::now() + STOP_TIMEOUT);
    }

    fn stuck_card(&mut self, pause: Duration) -> Option<Event> {
        let (card, silence) = self.watchdog.check(now_ns(), pause)?;
        let track = self.cards.get(card)?;
        let gap = Gap {
            gpu_uuid: track.gpu.uuid.clone(),
            start_ns: silence.start,
            end_ns: silence.end,
            cause: watchdog::stuck().to_string(),
        };
        Some(Event::Gap { track: Arc::clone(track), gap })
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.stop();
    }
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Problem> {
    match thread::Builder::new().name(name.to_owned()).spawn(work) {
        Ok(_) => Ok(()),
        Err(error) => Err(Problem::new(format!("cannot start a thread: {error}"))),
    }
}
