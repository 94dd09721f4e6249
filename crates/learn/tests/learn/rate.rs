//! Wilson's interval.

use gpuwarden_learn::Proportion;
use proptest::prelude::*;

use crate::{assert_near, seeded};

fn rate(count: usize, total: usize) -> Proportion {
    (0..total).map(|case| case < count).collect()
}

/// The values are those of SciPy's `binomtest(k, n).proportion_ci(method="wilson")`.
#[test]
fn intervals_agree_with_scipy() {
    for (count, total, expected) in [
        (0, 11, [0.000, 25.883]),
        (10, 12, [55.197, 95.303]),
        (1, 1, [20.655, 100.000]),
        (81, 263, [25.529, 36.621]),
        (60, 60, [93.983, 100.000]),
    ] {
        let found = rate(count, total).interval_pct.unwrap();
        found.into_iter().zip(expected).for_each(|(a, b)| assert_near(a, b, 1e-3));
    }
}

#[test]
fn no_cases_give_no_share() {
    let rate = rate(0, 0);
    assert_eq!((rate.total, rate.pct, rate.interval_pct), (0, None, None));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_interval_holds_its_share_and_narrows_with_more_cases(
        hits in 0..200_usize,
        misses in 1..200_usize,
    ) {
        let (few, many) = (rate(hits, hits + misses), rate(4 * hits, 4 * (hits + misses)));
        let ([low, high], [lower, upper]) = (few.interval_pct.unwrap(), many.interval_pct.unwrap());
        prop_assert!((low - 1e-9..=high).contains(&few.pct.unwrap()));
        prop_assert!(upper - lower < high - low);
    }
}
