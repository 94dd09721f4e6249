//! Counter bursts: a few seconds of hardware counters at 5 kHz, through CUPTI's PM sampling.
//!
//! Sampling covers every process on the card, creates no CUDA context and replays nothing. A card
//! has one set of counters, so they are held only while a burst lasts.

#![allow(unsafe_code, reason = "this module is the boundary with CUPTI's C interface")]

mod cupti;
mod locate;
mod metrics;
mod session;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use gpuwarden_trace::{Gpu, Sample, Track, now_ns};

use self::cupti::Cupti;
use self::metrics::Config;
use crate::feed::Outlet;
use crate::{Event, Problem};

pub(crate) struct Request {
    pub(crate) track: Arc<Track>,
    pub(crate) length: Duration,
}

/// Takes bursts on request, until the feed is stopped.
pub(crate) fn serve(requests: &Receiver<Request>, outlet: &Outlet, library: Option<&Path>) {
    let mut counters = None;
    let running = || outlet.wait_until(Instant::now());
    for Request { track, length } in requests.iter().take_while(|_| running()) {
        let samples = match counters.get_or_insert_with(|| Counters::load(library)) {
            Ok(counters) => {
                outlet.set_burst_end(&track, i64::MAX);
                let samples = counters.sample(&track.gpu, length, &running);
                outlet.set_burst_end(&track, now_ns());
                samples
            }
            Err(problem) => Err(problem.clone()),
        };
        outlet.send(Event::Burst { track, samples });
    }
}

/// The loaded libraries, and the counter configuration worked out for each card so far.
pub(crate) struct Counters {
    cupti: &'static Cupti,
    configs: BTreeMap<usize, Config>,
}

impl Counters {
    pub(crate) fn load(library: Option<&Path>) -> Result<Self, Problem> {
        Ok(Self { cupti: Cupti::load(library)?, configs: BTreeMap::new() })
    }

    pub(crate) fn library(&self) -> String {
        self.cupti.path.display().to_string()
    }

    /// Samples a card for `length`, or until `running` says otherwise.
    pub(crate) fn sample(
        &mut self,
        gpu: &Gpu,
        length: Duration,
        running: &dyn Fn() -> bool,
    ) -> Result<Vec<Sample>, Problem> {
        let device = self.cupti.device_index(gpu)?;
        let config = match self.configs.entry(device) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Config::resolve(self.cupti, device)?),
        };
        if length.is_zero() {
            return Ok(Vec::new());
        }
        session::sample(self.cupti, device, config, length, running)
    }
}
