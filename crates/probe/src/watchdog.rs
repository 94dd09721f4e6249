//! Notices a card that is stuck in the driver, which its own thread can never report.

use std::ops::Range;
use std::time::Duration;

use crate::Problem;

const SECOND_NS: i64 = 1_000_000_000;
/// A card that has said nothing for this long, beyond its interval, is stuck.
const STUCK_NS: i64 = 3 * SECOND_NS;

pub(crate) fn stuck() -> Problem {
    Problem::new("a driver call has not returned").cure("Look for Xid errors in `dmesg`.")
}

#[derive(Clone, Copy)]
struct LastHeard {
    heard_ns: i64,
    reported_ns: i64,
}

#[derive(Default)]
pub(crate) struct Watchdog {
    cards: Vec<LastHeard>,
    timeout_ns: i64,
    /// Since when the checks have come on time.
    awake_ns: i64,
    next_check_ns: i64,
    stopped_ns: Option<i64>,
}

impl Watchdog {
    pub(crate) fn new(cards: usize, interval: Duration, now_ns: i64) -> Self {
        Self {
            cards: vec![LastHeard { heard_ns: now_ns, reported_ns: now_ns }; cards],
            timeout_ns: after(STUCK_NS, interval),
            awake_ns: now_ns,
            next_check_ns: now_ns,
            stopped_ns: None,
        }
    }

    pub(crate) fn heard(&mut self, card: usize, now_ns: i64) {
        if let Some(card) = self.cards.get_mut(card) {
            card.heard_ns = now_ns;
        }
    }

    /// From now on, silence is what was asked for.
    pub(crate) fn stop(&mut self, now_ns: i64) {
        self.stopped_ns.get_or_insert(now_ns);
    }

    /// A stuck card and its silence so far, once a second. The next check is due within `pause`.
    pub(crate) fn check(&mut self, now_ns: i64, pause: Duration) -> Option<(usize, Range<i64>)> {
        // A late check means that the whole process may have been suspended, cards' threads too.
        if now_ns.saturating_sub(self.next_check_ns) > SECOND_NS {
            self.awake_ns = now_ns;
        }
        self.next_check_ns = after(now_ns, pause);
        let end_ns = self.stopped_ns.unwrap_or(now_ns);
        let (number, card) = self.cards.iter_mut().enumerate().find(|(_, card)| {
            end_ns - card.heard_ns.max(self.awake_ns) > self.timeout_ns
                && end_ns - card.reported_ns >= SECOND_NS
        })?;
        card.reported_ns = end_ns;
        Some((number, card.heard_ns..end_ns))
    }
}

fn after(time_ns: i64, wait: Duration) -> i64 {
    time_ns.saturating_add(i64::try_from(wait.as_nanos()).unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Checks at each of these seconds, while only card 0 answers.
    fn silences(watchdog: &mut Watchdog, seconds: Range<i64>) -> Vec<(usize, Range<i64>)> {
        let check = |second| {
            watchdog.heard(0, second * SECOND_NS);
            let (card, silence) = watchdog.check(second * SECOND_NS, SECOND)?;
            Some((card, silence.start / SECOND_NS..silence.end / SECOND_NS))
        };
        seconds.filter_map(check).collect()
    }

    #[test]
    fn a_silent_card_has_one_growing_gap_until_it_answers() {
        let mut watchdog = Watchdog::new(2, SECOND, 0);
        assert_eq!(silences(&mut watchdog, 0..7), [(1, 0..5), (1, 0..6)]);
        assert_eq!(watchdog.check(6 * SECOND_NS + 1, SECOND), None);
        watchdog.heard(1, 7 * SECOND_NS);
        assert_eq!(silences(&mut watchdog, 7..12), []);
    }

    #[test]
    fn a_suspended_process_does_not_blame_the_driver() {
        let mut watchdog = Watchdog::new(2, SECOND, 0);
        assert_eq!(silences(&mut watchdog, 60..65), []);
        assert_eq!(silences(&mut watchdog, 65..66), [(1, 0..65)]);
    }

    #[test]
    fn a_stopped_card_is_not_stuck() {
        let mut watchdog = Watchdog::new(2, SECOND, 0);
        watchdog.stop(SECOND_NS);
        assert_eq!(silences(&mut watchdog, 0..10), []);
    }
}
