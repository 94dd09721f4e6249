//! When a recording takes its bursts: at random, so that a job cannot time them.

use std::time::{Duration, Instant};

use gpuwarden_probe::Feed;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Every card has had a burst by about now, so that a short recording holds one too.
const FIRST_WITHIN: Duration = Duration::from_secs(20);
/// Loading CUPTI and taking the counters, which a burst must leave time for.
const SET_UP: Duration = Duration::from_secs(2);

pub(super) struct BurstSchedule {
    length: Duration,
    every: Duration,
    due: Vec<Instant>,
    in_flight: bool,
    rng: ChaCha8Rng,
}

impl BurstSchedule {
    pub(super) fn new(
        feed: &Feed,
        length: Duration,
        every: Duration,
        total: Option<Duration>,
    ) -> Self {
        let mut rng = ChaCha8Rng::from_os_rng();
        let all_cards = (length + SET_UP) * u32::try_from(feed.cards().len()).unwrap_or(1);
        let latest = total.map_or(FIRST_WITHIN, |total| total.saturating_sub(all_cards));
        let latest = latest.min(FIRST_WITHIN).min(every);
        // Late rather than early, since a job's first seconds are its start-up.
        let first = |_| Instant::now() + latest.mul_f64(rng.random_range(0.5..1.0));
        let due = feed.cards().iter().map(first).collect();
        Self { length, every, due, in_flight: false, rng }
    }

    /// Asks for the most overdue card's burst, unless one is under way.
    pub(super) fn request_due(&mut self, feed: &Feed) {
        let next = feed.cards().iter().zip(&mut self.due).min_by_key(|(_, due)| **due);
        if let Some((card, due)) =
            next.filter(|(_, due)| !self.in_flight && **due <= Instant::now())
        {
            self.in_flight = feed.request_burst(card, self.length);
            // An exponential wait has no moment at which a burst is less likely than at another.
            let wait = -(1.0 - self.rng.random::<f64>()).ln();
            *due =
                Instant::now() + self.length + self.every.saturating_sub(self.length).mul_f64(wait);
        }
    }

    pub(super) fn answered(&mut self) {
        self.in_flight = false;
    }
}
