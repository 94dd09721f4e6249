//! When a card is due a burst: soon after new work starts, and then rarely, always at random so
//! that a job cannot time them.

use std::ops::Range;
use std::time::{Duration, Instant};

use gpuwarden_detect::{Class, Verdict};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SHORT: Duration = Duration::from_secs(2);
/// A second look is longer, since the first may have been shorter than two steps.
const LONG: Duration = Duration::from_secs(5);
const FIRST_WAIT_S: Range<f64> = 0.0..0.8;
const SECOND_WAIT_S: Range<f64> = 1.0..4.0;
/// After that, bursts hold the counters for 2% of the time.
const MEAN_WAIT_S: f64 = 100.0;
/// Work that starts and stops all the time gets no first look sooner than this after the last burst.
const REST: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Curiosity {
    /// Bursts of the present work, failed ones too.
    pub(super) looks: u32,
    next: Option<(Instant, Duration)>,
    last: Option<Instant>,
}

impl Curiosity {
    /// Since when a burst has been due, and how long it should be.
    pub(super) fn due(&self) -> Option<(Instant, Duration)> {
        self.next.filter(|&(time, _)| time <= Instant::now())
    }

    pub(super) fn looked(&mut self) {
        (self.looks, self.next, self.last) =
            (self.looks.saturating_add(1), None, Some(Instant::now()));
    }

    pub(super) fn forget(&mut self) {
        (self.looks, self.next) = (0, None);
    }

    /// Plans the next burst, if one could sharpen or renew this verdict.
    pub(super) fn consider(&mut self, verdict: Verdict, has_failed: bool) {
        if verdict == Verdict::Unknown
            || !verdict.admits(Class::Training) && !verdict.admits(Class::Inference)
        {
            self.next = None;
        } else if self.next.is_none() {
            let mut rng = ChaCha8Rng::from_os_rng();
            let (wait_s, length) = match self.looks {
                0 => (rng.random_range(FIRST_WAIT_S), SHORT),
                1 if !has_failed && !matches!(verdict, Verdict::Is(_)) => {
                    (rng.random_range(SECOND_WAIT_S), LONG)
                }
                _ => (-MEAN_WAIT_S * (1.0 - rng.random::<f64>()).ln(), SHORT),
            };
            let rested = self.last.filter(|_| self.looks == 0).map(|last| last + REST);
            let from = rested.map_or(Instant::now(), |rested| rested.max(Instant::now()));
            self.next = Some((from + Duration::from_secs_f64(wait_s), length));
        }
    }
}
