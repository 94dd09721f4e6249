//! Votes become as sure as they have proved to be.

use gpuwarden_learn::{Prediction, fit_inverse_temperature, scale_by_temperature};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{assert_near, seeded};

/// What a vote of `share` is worth, once it has been `right` that often in `cases`.
fn calibrated(share: f64, right: f64, cases: usize) -> f64 {
    let mut shares = vec![share, 1.0 - share];
    let outcome = |(class, weight)| Prediction { shares: shares.clone(), class, weight };
    let inverse_temperature =
        fit_inverse_temperature(&[(0, right), (1, 1.0 - right)].map(outcome), cases);
    scale_by_temperature(&mut shares, inverse_temperature);
    shares[0]
}

#[test]
fn bold_votes_are_softened_and_timid_ones_sharpened() {
    assert_near(calibrated(0.95, 0.7, 10_000), 0.7, 0.02);
    assert_near(calibrated(0.7, 0.9, 10_000), 0.9, 0.02);
}

#[test]
fn votes_that_are_no_better_than_chance_count_for_nothing() {
    assert_eq!(calibrated(0.9, 0.5, 10_000), 0.5);
    assert_eq!(calibrated(0.9, 0.1, 10_000), 0.5);
    assert_eq!(fit_inverse_temperature(&[], 0), 0.0);
}

#[test]
fn a_perfect_record_is_worth_what_the_rule_of_succession_says() {
    for cases in [2, 8, 48] {
        assert_near(calibrated(0.9, 1.0, cases), (cases + 1) as f64 / (cases + 2) as f64, 0.01);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn sharpening_keeps_the_order_and_rules_nothing_out(
        votes in vec(prop_oneof![Just(0.0), 0.0..1e6], 1..8),
        inverse_temperature in 0.0..10.0,
    ) {
        let mut shares = votes.clone();
        scale_by_temperature(&mut shares, inverse_temperature);
        prop_assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-9);
        prop_assert!(shares.iter().all(|&share| share > 0.0));
        for (votes, shares) in votes.windows(2).zip(shares.windows(2)) {
            prop_assert!((votes[0] - votes[1]) * (shares[0] - shares[1]) >= 0.0);
        }
    }
}
