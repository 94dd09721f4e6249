//! What the network sees, and what the lanes deliver.

use std::time::Duration;

use proptest::prelude::*;

use super::{End, Exchange, INSTANT, STEP, converse, pass};
use crate::profile::RECORD_BYTES;
use crate::protocol::lanes::WINDOW;
use crate::{Direction, Profile};

fn view(profile: Profile, program: &[Exchange]) -> Vec<(Duration, Direction, usize)> {
    converse(profile, program).iter().map(|seen| (seen.time, seen.direction, seen.bytes)).collect()
}

fn kernel(ms: u64) -> [Exchange; 1] {
    [Exchange {
        start: Duration::ZERO,
        request_bytes: 1,
        kernel: Duration::from_millis(ms),
        reply_bytes: 1,
    }]
}

/// Any program that ends within one step.
fn secret() -> impl Strategy<Value = Vec<Exchange>> {
    let exchange = (0..10u64, 1..30_000usize, 0..10u64, 1..30_000usize);
    let exchange = exchange.prop_map(|(start, request_bytes, kernel, reply_bytes)| {
        let [start, kernel] = [start, kernel].map(Duration::from_millis);
        Exchange { start, request_bytes, kernel, reply_bytes }
    });
    prop::collection::vec(exchange, 0..3)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn different_secrets_give_identical_sizes_counts_and_times(
        secret in secret(),
        profile in prop::sample::select(&[Profile::Light, Profile::Standard, Profile::Fast, Profile::TenGigabit][..]),
    ) {
        prop_assert_eq!(view(profile, &secret), view(profile, &[]));
    }

    #[test]
    fn each_lane_delivers_its_bytes_in_order(
        writes in prop::collection::vec((0..2usize, 0..40_000usize, any::<u8>()), 0..20),
        profile in prop::sample::select(&Profile::ALL[..]),
    ) {
        let (mut ends, mut written) = (End::pair(profile), [vec![], vec![]]);
        for instant in 0..1000 {
            if let Some(&(lane, length, salt)) = writes.get(instant as usize) {
                let bytes = Vec::from_iter((0..length).map(|index| (index % 251) as u8 ^ salt));
                written[lane].extend(&bytes);
                ends[0].lanes.lanes[lane].write(bytes);
            }
            pass(&mut ends, INSTANT * instant);
        }
        prop_assert!([ends[1].read(0), ends[1].read(1)] == written);
    }
}

#[test]
fn without_pacing_a_kernels_time_shows() {
    assert_ne!(view(Profile::Unpaced, &kernel(1)), view(Profile::Unpaced, &kernel(2)));
}

#[test]
fn a_connection_lasts_whole_steps_at_its_profiles_rate() {
    for (ms, steps) in [(1, 1), (90, 1), (110, 2), (250, 3)] {
        let view = view(Profile::Standard, &kernel(ms));
        for (way, length) in
            [(Direction::Up, STEP * steps), (Direction::Down, STEP * steps + STEP / 2)]
        {
            let ticks = 1..=length.as_millis() as u64;
            let expected = ticks.map(|tick| (Duration::from_millis(tick), way, 4 * RECORD_BYTES));
            assert!(view.iter().copied().filter(|seen| seen.1 == way).eq(expected), "{ms} ms");
        }
    }
}

#[test]
fn a_command_passes_a_long_upload_and_cannot_starve_it() {
    let mut ends = End::pair(Profile::Light);
    ends[0].lanes.lanes[1].write(vec![1; 1 << 20]);
    ends[0].lanes.lanes[0].write(vec![2; 100]);
    pass(&mut ends, STEP);
    assert_eq!(ends[1].read(0).len(), 100);
    ends[1].read(1);
    ends[0].lanes.lanes[0].write(vec![2; 1 << 20]);
    pass(&mut ends, STEP);
    assert!(ends[1].read(1).len() > RECORD_BYTES / 3);
}

#[test]
fn a_slow_reader_stops_the_data_and_not_the_records() {
    let mut ends = End::pair(Profile::Fast);
    ends[0].lanes.lanes[1].write(vec![0; WINDOW + 5]);
    assert!(ends[0].lanes.lanes[1].is_full());
    for _ in 0..200 {
        let sizes = pass(&mut ends, STEP * 10).into_iter().map(|seen| seen.bytes);
        assert!(sizes.eq([16 * RECORD_BYTES; 2]));
    }
    assert_eq!(ends[1].read(1).len(), WINDOW);
    (0..2).for_each(|_| drop(pass(&mut ends, STEP * 10)));
    assert_eq!(ends[1].read(1).len(), 5);
}

#[test]
fn a_lanes_end_comes_after_its_bytes_and_leaves_the_connection_open() {
    let mut ends = End::pair(Profile::Light);
    ends[1].lanes.lanes[0].write(vec![0; RECORD_BYTES]);
    ends[1].lanes.lanes[0].end();
    for has_ended in [false, true, true] {
        pass(&mut ends, STEP);
        ends[0].read(0);
        assert_eq!(ends[0].lanes.lanes[0].is_readable(), has_ended);
    }
    assert!(!ends[0].lanes.is_closing);
}
