//! The regression learners, on functions that are known.

use gpuwarden_learn::{MlpRegressor, RegressionTree, least_absolute, quantile};

use crate::assert_near;

/// A bend in the first input; the second says nothing.
fn bend() -> (Vec<Vec<f64>>, Vec<f64>) {
    let rows = Vec::from_iter((0..400).map(|n| vec![f64::from(n) / 400.0, f64::from(n % 7) / 7.0]));
    let targets = rows.iter().map(|row| (row[0] - 0.5).max(0.0)).collect();
    (rows, targets)
}

#[test]
fn quantiles_interpolate_and_need_a_value() {
    assert_eq!(quantile([4.0, 1.0, 2.0, 3.0], 0.5), Some(2.5));
    assert_eq!(quantile([4.0, 1.0], 1.0), Some(4.0));
    assert_eq!(quantile([], 0.5), None);
}

#[test]
fn a_line_ignores_an_outlier() {
    let mut rows = Vec::from_iter((0..20).map(f64::from).map(|x| ([1.0, x], 3.0 + 2.0 * x)));
    rows[19].1 = 500.0;
    let [intercept, slope] = least_absolute(&rows, 0.01);
    assert_near(intercept, 3.0, 0.02);
    assert_near(slope, 2.0, 0.01);
}

#[test]
fn trees_and_a_net_find_a_bend() {
    let (rows, targets) = bend();
    let trees = Vec::from_iter((0..30).map(|seed| RegressionTree::fit(&rows, &targets, 2, seed)));
    let net = MlpRegressor::fit(&rows, &targets, 0);
    for (row, truth) in [([0.201, 0.43], 0.0), ([0.801, 0.43], 0.301)] {
        assert_near(trees.iter().map(|tree| tree.predict(&row)).sum::<f64>() / 30.0, truth, 0.03);
        assert_near(net.predict(&row), truth, 0.03);
    }
    assert!(net.is_valid(2) && !net.is_valid(3));
}

#[test]
fn a_tree_that_loops_or_reads_too_far_is_unsound() {
    let sound = |json| serde_json::from_str::<RegressionTree>(json).unwrap().is_valid(2);
    assert!(sound("[[1,0.5,2],[0,1,0],[0,2,0]]"));
    assert!(!sound("[[2,0.5,2],[0,1,0],[0,2,0]]"));
    assert!(!sound("[[1,0.5,3],[0,1,0],[0,2,0]]"));
    assert!(!sound("[[1,0.5,2],[0,1,1],[0,2,0]]"));
    assert!(!sound("[]"));
}
