//! Forests written out by hand, as a file could hold them.

use gpuwarden_learn::Forest;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{assert_near, seeded};

const LEAF: (u16, u8) = (0, 0);

/// Each node is its right child and its column. A split is at 0.5, and a fifth of rows went left.
fn tree(nodes: &[(u16, u8)], shares: &[u8]) -> Value {
    let node = |&(right, column): &(u16, u8)| json!({"threshold": 0.5, "right": right, "column": column, "left_share": 51});
    json!({"nodes": Vec::from_iter(nodes.iter().map(node)), "shares": shares})
}

fn forest(trees: &[Value]) -> Forest {
    serde_json::from_value(json!({"classes": 2, "trees": trees})).unwrap()
}

fn shaped(nodes: &[(u16, u8)]) -> Forest {
    forest(&[tree(nodes, &vec![100; 2 * nodes.len()])])
}

#[test]
fn any_number_of_trees_gives_the_mean_of_their_leaves() {
    let stump = |column| tree(&[(2, column), LEAF, LEAF], &[51, 204, 255, 0, 0, 255]);
    for count in 1..=25_u8 {
        let forest = forest(&Vec::from_iter((0..count).map(|number| stump(number % 2))));
        let on_second = f64::from(count / 2) / f64::from(count);
        for (row, first, second) in [([0.5, 0.6], 0.0, 1.0), ([0.6, f32::NAN], 1.0, 0.8)] {
            let mut shares = [9.0; 2];
            forest.predict(&row, &mut shares);
            assert_near(shares[1], first * (1.0 - on_second) + second * on_second, 1e-5);
        }
    }
}

#[test]
fn each_kind_of_malformed_forest_is_unsound() {
    let good = [(2, 1), LEAF, LEAF];
    assert!(shaped(&good).is_valid(2, 2));
    assert!(!shaped(&good).is_valid(1, 2), "a column that rows lack");
    assert!(!shaped(&good).is_valid(2, 3), "other classes");
    for (fault, forest) in [
        ("no trees", forest(&[])),
        ("no nodes", shaped(&[])),
        ("too few shares", forest(&[tree(&good, &[100; 5])])),
        ("a child past the end", shaped(&[(3, 0), LEAF, LEAF])),
        ("one child for both sides", shaped(&[(1, 0), LEAF])),
        ("a loop", shaped(&[(2, 0), LEAF, (2, 0), LEAF])),
        ("a node that nothing leads to", shaped(&[(2, 0), LEAF, LEAF, LEAF])),
    ] {
        assert!(!forest.is_valid(2, 2), "{fault}");
    }
}

#[test]
fn a_tree_may_be_fourteen_splits_deep_and_no_more() {
    let chain = |depth: u16| {
        let splits = (1..=depth).flat_map(|level| [(2 * level, 0), LEAF]);
        shaped(&Vec::from_iter(splits.chain([LEAF])))
    };
    assert!(chain(14).is_valid(1, 2));
    assert!(!chain(15).is_valid(1, 2) && !chain(20_000).is_valid(1, 2));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, ..seeded() })]

    #[test]
    fn whatever_passes_for_sound_can_be_used(
        nodes in vec((prop_oneof![Just(0_u16), 0..6_u16], 0..3_u8), 0..6),
        row in vec(prop::num::f32::ANY, 2),
    ) {
        let forest = forest(&vec![tree(&nodes, &vec![100; 2 * nodes.len()]); 11]);
        if forest.is_valid(2, 2) {
            let mut shares = [0.0; 2];
            forest.predict(&row, &mut shares);
            prop_assert_eq!(shares, [0.5; 2]);
            prop_assert_eq!(forest.contributions(&row, &[0.0, 1.0]), [0.0; 2]);
        }
    }
}
