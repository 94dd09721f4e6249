//! What a grown forest says, and what it must not learn.

use gpuwarden_learn::{Fit, Forest, ForestParams, PackedForest, Row};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::assert_near;

const NAN: f32 = f32::NAN;
const GROUPS: usize = 60;

type Case = ([f32; 2], usize, usize);

/// Five rows for each group, and the groups' classes take turns.
fn cases(mut values: impl FnMut(&mut ChaCha8Rng, usize, usize) -> [f32; 2]) -> Vec<Case> {
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    let groups = (0..5 * GROUPS).map(|row| row % GROUPS);
    groups.map(|group| (values(&mut rng, group % 2, group), group % 2, group)).collect()
}

/// The first column gives the class, and the second is noise.
fn separable() -> Vec<Case> {
    cases(|rng, class, _| [2.0 * class as f32 + rng.random::<f32>(), rng.random()])
}

fn rows(cases: &[Case]) -> Vec<Row<'_>> {
    let rows = cases.iter();
    rows.map(|(values, class, group)| Row { values, class: *class, group: *group, weight: 1.0 })
        .collect()
}

fn fit(cases: &[Case], adjust: impl FnOnce(&mut ForestParams)) -> Fit {
    let mut growth = ForestParams::default();
    adjust(&mut growth);
    Forest::fit(&rows(cases), &[0, 1], 2, &growth)
}

/// The vote for class 1.
fn vote(forest: &Forest, row: &[f32]) -> f32 {
    let mut shares = [0.0; 2];
    forest.predict(row, &mut shares);
    assert_near(shares[0] + shares[1], 1.0, 1e-5);
    shares[1]
}

#[test]
fn it_finds_the_column_that_tells_the_classes_apart() {
    let forest = fit(&separable(), |_| {}).forest;
    assert!(forest.is_valid(2, 2));
    assert!(vote(&forest, &[0.5, 0.5]) < 0.05 && vote(&forest, &[2.5, 0.5]) > 0.95);
    let credit = forest.contributions(&[2.5, 0.5], &[0.0, 1.0]);
    assert_near(credit[0], 0.5, 0.06);
    assert_near(credit[1], 0.0, 0.06);
}

#[test]
fn it_is_unsure_in_the_gap_between_the_classes() {
    assert_near(vote(&fit(&separable(), |_| {}).forest, &[1.5, 0.5]), 0.5, 0.15);
}

#[test]
fn a_seed_gives_one_forest_on_any_number_of_threads() {
    let grown = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let fit = pool.install(|| fit(&separable(), |growth| growth.seed = seed));
        (fit.forest, fit.held_out)
    };
    assert!(grown(1, 3) == grown(2, 3) && grown(1, 3) == grown(7, 3));
    assert!(grown(1, 3) != grown(1, 4));
}

#[test]
fn a_missing_value_is_no_evidence_even_where_one_class_always_lacked_it() {
    let telltale =
        cases(|rng, class, _| [rng.random(), if class == 1 { NAN } else { rng.random() }]);
    let forest = fit(&telltale, |growth| growth.depth = 3).forest;
    for first in [0.2, 0.5, 0.8] {
        assert_near(vote(&forest, &[first, NAN]), 0.5, 0.1);
    }
}

#[test]
fn a_row_without_values_gets_the_balance_of_the_classes() {
    let cases = separable();
    let mut rows = rows(&cases);
    rows.iter_mut().filter(|row| row.class == 1).for_each(|row| row.weight = 3.0);
    let forest = Forest::fit(&rows, &[0, 1], 2, &ForestParams::default()).forest;
    assert_near(vote(&forest, &[NAN, NAN]), 0.75, 0.01);
    assert_eq!(vote(&forest, &[]), vote(&forest, &[NAN, NAN]));
    assert_eq!(forest.contributions(&[NAN, NAN], &[0.0, 1.0]), [0.0, 0.0]);
}

#[test]
fn a_packed_forest_votes_alike_or_leaves_the_row_to_its_forest() {
    let noisy = cases(|rng, class, _| [rng.random::<f32>() + class as f32 / 2.0, rng.random()]);
    let forest = fit(&noisy, |params| params.trees = 23).forest;
    let (packed, mut votes, mut expected) =
        (PackedForest::new(&forest).unwrap(), [0.0; 2], [0.0; 2]);
    for step in 0..400_u16 {
        let row = [f32::from(step) / 200.0 - 0.2, f32::from(step % 17) / 16.0];
        forest.predict(&row, &mut expected);
        assert!(packed.predict(&row, &mut votes));
        assert_eq!(votes, expected);
    }
    assert!(!packed.predict(&[NAN, 0.5], &mut votes) && !packed.predict(&[0.5], &mut votes));
}

#[test]
fn only_the_given_columns_are_used() {
    let forest = Forest::fit(&rows(&separable()), &[1], 2, &ForestParams::default()).forest;
    assert_eq!(vote(&forest, &[0.5, 0.3]), vote(&forest, &[2.5, 0.3]));
}

#[test]
fn a_held_out_vote_knows_nothing_of_its_own_group() {
    // Only a row's own group shows its class: those on either side have the other.
    let cases = cases(|_, _, group| [group as f32, 0.0]);
    let fit = fit(&cases, |growth| (growth.depth, growth.leaf_share) = (14, 0.0));
    let right = |share: f32, class| usize::from((share > 0.5) == (class == 1));
    let known: usize = cases.iter().map(|case| right(vote(&fit.forest, &case.0), case.1)).sum();
    let held_out = cases.iter().zip(&fit.held_out);
    let unseen: usize = held_out.map(|(case, v)| right(v.as_ref().unwrap()[1], case.1)).sum();
    assert_eq!((known, unseen), (cases.len(), 0));
}

#[test]
fn a_group_that_every_tree_saw_has_no_held_out_vote() {
    let fit = fit(&separable(), |growth| growth.group_share = 1.0);
    assert_eq!(fit.held_out, vec![None; 5 * GROUPS]);
}

#[test]
fn no_rows_and_extreme_values_still_give_a_sound_forest() {
    assert_eq!(vote(&fit(&[], |_| {}).forest, &[1.0, 1.0]), 0.5);
    let extremes = [f32::MIN, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, NAN, 0.0];
    let cases = cases(|rng, _, _| [(); 2].map(|()| extremes[rng.random_range(0..6)]));
    let forest = fit(&cases, |growth| growth.depth = 99).forest;
    assert!(forest.is_valid(2, 2));
    assert!(cases.iter().all(|case| (0.0..=1.0).contains(&vote(&forest, &case.0))));
}
