//! Each job is judged by itself.

use super::*;
use crate::Status::{Broken, Kept, Unverified};

/// The status, users and seconds of each finding, in the order of their starts.
fn findings(rule: &str, slices: &[Slice]) -> Vec<(Status, String, f64)> {
    let mut all = policy(rule).judge(&Fleet::joined(vec![log("a", slices)])).findings;
    all.sort_by_key(|finding| finding.start.clone());
    let users = |owner: Option<crate::Owner>| Vec::from_iter(owner.unwrap_or_default().users);
    let brief =
        |own: crate::Finding| (own.status, users(own.owner).join(" "), own.seconds.unwrap());
    all.into_iter().map(brief).collect()
}

fn training(users: &[&str], start_s: i64, end_s: i64) -> Slice {
    owned(users, slice(start_s, end_s, TRAINING))
}

#[test]
fn jobs_that_follow_each_other_get_a_finding_each() {
    let again = Slice { starts_job: true, ..training(&["bo"], 300, 600) };
    let found = findings(
        "classes = 'hpc'",
        &[training(&["ada"], 0, 100), training(&["bo"], 100, 300), again],
    );
    let expected = [("ada", 100.0), ("bo", 200.0), ("bo", 300.0)];
    assert_eq!(found, expected.map(|(user, seconds)| (Broken, user.to_owned(), seconds)));
}

#[test]
fn a_brief_job_is_not_flagged_on_its_neighbours_time() {
    let found =
        findings("classes = 'hpc'", &[training(&["ada"], 0, 30), training(&["bo"], 30, 300)]);
    assert_eq!(found, [(Unverified, "ada".to_owned(), 30.0), (Broken, "bo".to_owned(), 270.0)]);
}

#[test]
fn a_passer_by_is_not_flagged_for_the_job_that_it_joined() {
    let slices = [training(&["ada"], 0, 300), training(&["ada", "bo"], 300, 320)];
    let found = findings("classes = 'hpc'", &slices);
    assert_eq!(found, [(Broken, "ada".to_owned(), 300.0), (Unverified, "ada bo".to_owned(), 20.0)]);
}

#[test]
fn a_second_process_that_comes_and_goes_hides_no_breach() {
    let slices = [training(&["ada"], 0, 40), training(&["ada", "bo"], 40, 80)];
    assert_eq!(findings("classes = 'hpc'", &slices), [(Broken, "ada bo".to_owned(), 80.0)]);
}

#[test]
fn jobs_without_an_owner_are_told_apart_by_a_free_card() {
    let free = Slice { is_held: Some(false), ..slice(100, 200, IDLE) };
    let found =
        findings("classes = 'hpc'", &[training(&[], 0, 100), free, training(&[], 200, 400)]);
    assert_eq!(found, [100.0, 200.0].map(|seconds| (Broken, String::new(), seconds)));
}

#[test]
fn one_owners_idle_time_does_not_count_against_the_next() {
    let slices = [owned(&["ada"], slice(0, 1200, IDLE)), owned(&["bo"], slice(1200, 2500, IDLE))];
    assert_eq!(status("max_idle = '30m'", &[log("a", &slices)]), Kept);
    assert_eq!(findings("max_idle = '21m'", &slices), [(Broken, "bo".to_owned(), 1300.0)]);
}
