//! Times that name no zone, across changes of the clock.

use chrono::TimeZone;
use gpuwarden_trace::read::{LossKind, Options, zone_conflicts};

use crate::support::{Log, fixture, read, try_read};

fn in_zone(text: impl AsRef<[u8]>, zone: &str) -> Log {
    try_read(text, &Options { timezone: zone.parse().ok(), ..Options::default() }).unwrap()
}

#[test]
fn an_hour_that_repeats_counts_twice() {
    let text = fixture("dst-fall-back.csv.zst");
    let (bare, zoned) = (read(&text), in_zone(&text, "america/new_york"));
    for log in [&bare, &zoned] {
        assert!(log.offsets_ms().into_iter().eq((0..3 * 3_600_000).step_by(5000)));
        assert_eq!(log.summary.losses, []);
    }
    bare.assert_warns("--timezone");
    assert_eq!((zoned.start().as_str(), zoned.summary.warnings), ("2026-11-01T04:30:00Z", vec![]));
}

#[test]
fn a_year_of_local_times_comes_back_as_it_was() {
    const NEW_YEAR_S: i64 = 1_767_225_600;
    for zone in
        [chrono_tz::Europe::Berlin, chrono_tz::Australia::Sydney, chrono_tz::America::Santiago]
    {
        let times_s = (NEW_YEAR_S..NEW_YEAR_S + 365 * 86_400).step_by(1200);
        let row = |s| format!("{},5\n", zone.timestamp_opt(s, 0).unwrap().naive_local());
        let rows: String = times_s.clone().map(row).collect();
        let log = in_zone(format!("time,gpu_util\n{rows}"), zone.name());
        assert!(
            log.samples[0].iter().map(|sample| sample.time_ns / 1_000_000_000).eq(times_s),
            "{zone}"
        );
    }
}

#[test]
fn a_written_zone_wins_and_any_other_step_back_is_a_loss() {
    for time in ["2026-07-01T12:00:00Z", "2026-07-01 14:00:00+02:00", "1782907200"] {
        assert_eq!(
            in_zone(format!("time,gpu_util\n{time},5\n"), "Asia/Tokyo").start(),
            "2026-07-01T12:00:00Z"
        );
    }
    let log = read(
        "time,gpu_util\n2026-07-01 00:59:00,5\n2026-07-01 01:59:00,5\n2026-07-01 01:00:00,5\n",
    );
    assert_eq!(log.summary.losses[0].kind, LossKind::AmbiguousTime);
}

#[test]
fn a_local_log_beside_a_utc_log_of_the_card_needs_its_zone() {
    let log = |hour, zone| format!("time,uuid,gpu_util\n2026-07-01 {hour}:00:00{zone},GPU-a,5\n");
    let utc = read(log(12, "Z"));
    let conflicts = |other: Log| zone_conflicts(&[&utc.summary, &other.summary]).len();
    assert_eq!(conflicts(read(log(14, ""))), 1);
    assert_eq!(conflicts(read(log(12, ""))), 0);
    assert_eq!(conflicts(in_zone(log(14, ""), "Europe/Berlin")), 0);
}

#[test]
fn parquet_times_are_local_unless_they_name_a_zone() {
    use std::sync::Arc;

    use arrow_array::{Float64Array, TimestampMicrosecondArray};
    let local = TimestampMicrosecondArray::from(vec![1_767_225_600_000_000, 1_767_225_601_000_000]);
    let zoned = local.clone().with_timezone("UTC");
    for (times, start) in [(local, "2025-12-31T23:00:00Z"), (zoned, "2026-01-01T00:00:00Z")] {
        for name in ["gpu_utilization_pct", "GPU util"] {
            let file = crate::support::parquet_of([
                ("timestamp", Arc::new(times.clone()) as _),
                (name, Arc::new(Float64Array::from(vec![40.0, 50.0])) as _),
            ]);
            assert_eq!(in_zone(&file, "Europe/Berlin").start(), start, "{name}");
            assert_eq!(read(&file).start(), "2026-01-01T00:00:00Z");
        }
    }
}
