//! The learners and statistics, on seeded data whose truth is known.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod calibration;
mod forest;
mod rate;
mod regression;
mod soundness;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[track_caller]
fn assert_near(found: impl Into<f64>, expected: f64, tolerance: f64) {
    let found = found.into();
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected} ± {tolerance}");
}
