use gpuwarden_detect::Verdict;

use super::*;
use crate::Status::{Broken, Kept, Unverified};

const SERVING: &str = "classes = ['inference']";

/// A day of inference, but for a stretch from noon.
fn day_with(middle: Option<Verdict>, seconds: i64) -> [Log; 1] {
    let (start, end) = (DAY / 2, DAY / 2 + seconds);
    let middle = middle.map(|verdict| slice(start, end, verdict));
    let slices = [Some(slice(0, start, INFERENCE)), middle, Some(slice(end, DAY, INFERENCE))];
    [log("a", &Vec::from_iter(slices.into_iter().flatten()))]
}

#[test]
fn only_a_sustained_verdict_that_admits_nothing_allowed_breaks_a_rule() {
    for (verdict, seconds, expected) in [
        (TRAINING, 60, Broken),
        (Verdict::Other, 60, Broken),
        (TRAINING, 30, Kept),
        (Verdict::Other, 30, Kept),
        (Verdict::Ml, 60, Unverified),
        (Verdict::Busy, 9000, Unverified),
        (Verdict::Unknown, 60, Unverified),
        (IDLE, 9000, Kept),
    ] {
        let found = status(SERVING, &day_with(Some(verdict), seconds));
        assert_eq!(found, expected, "{verdict} for {seconds} s");
    }
    assert_eq!(status("classes = 'ml'", &day_with(Some(Verdict::Ml), 9000)), Kept);
}

#[test]
fn forbid_allows_every_other_class() {
    let mining = Verdict::Is(Class::Mining);
    for (verdict, expected) in [(mining, Broken), (Verdict::Ml, Kept), (Verdict::Other, Unverified)]
    {
        assert_eq!(status("forbid = ['mining']", &day_with(Some(verdict), 600)), expected);
    }
    assert_eq!(
        status("classes = 'ml'\nforbid = 'training'", &day_with(Some(TRAINING), 60)),
        Broken
    );
    assert_eq!(policy("forbid = 'mining'").in_words(), ["rule 1 (every GPU): no mining."]);
}

#[test]
fn brief_stretches_add_up_to_doubt_and_never_to_a_breach() {
    let ends = [0, 30, 9000, 9030, DAY];
    let turn = |n: usize| slice(ends[n], ends[n + 1], [TRAINING, INFERENCE][n % 2]);
    assert_eq!(status(SERVING, &[log("a", &[0, 1, 2, 3].map(turn))]), Unverified);
}

#[test]
fn one_window_of_a_slow_log_flags_nobody() {
    let [log] = day_with(Some(TRAINING), 240);
    assert_eq!(status(SERVING, &[Log { pace_s: 30.0, ..log }]), Unverified);
}

#[test]
fn training_steps_in_a_burst_count_however_brief() {
    let seen = Slice { is_seen_to_train: true, ..slice(0, 10, TRAINING) };
    assert_eq!(status(SERVING, &[log("a", &[seen])]), Broken);
    assert_eq!(status(SERVING, &[log("a", &[slice(0, 10, TRAINING)])]), Unverified);
}

#[test]
fn a_gap_is_allowed_only_by_a_minimum_coverage() {
    let tolerant = format!("{SERVING}\nmin_coverage = 0.9");
    assert_eq!(status(SERVING, &day_with(None, 600)), Unverified);
    assert_eq!(status(&tolerant, &day_with(None, 600)), Kept);
    assert_eq!(status(&tolerant, &day_with(None, 9000)), Unverified);
    assert_eq!(status(&tolerant, &day_with(Some(Verdict::Ml), 600)), Unverified);
}

#[test]
fn a_log_that_ends_before_the_others_is_not_kept() {
    let [whole, half] =
        [("a", DAY), ("b", DAY / 2)].map(|(h, s)| log(h, &[slice(0, s, INFERENCE)]));
    assert_eq!(status(SERVING, std::slice::from_ref(&half)), Kept);
    assert_eq!(status(SERVING, &[whole, half]), Unverified);
}

#[test]
fn a_rule_is_about_its_own_hosts_and_they_must_be_there() {
    let logs = [log("infer-1", &[slice(0, 99, INFERENCE)]), log("lab", &[slice(0, 99, TRAINING)])];
    let on = |scope: &str| status(&format!("{SERVING}\n{scope}"), &logs);
    assert_eq!(on("hosts = 'Infer-*'"), Kept);
    assert_eq!(on("hosts = 'lab'\ngpus = 0"), Broken);
    assert_eq!(on("hosts = ['infer-1', 'infer-2']"), Unverified);
    assert_eq!(on("hosts = 'infer-1'\ngpus = 1"), Unverified);
}

#[test]
fn shared_or_unowned_time_flags_no_user() {
    for (users, expected) in
        [(&["ada"][..], Broken), (&["bo"], Kept), (&["ada", "bo"], Unverified), (&[], Unverified)]
    {
        let slices =
            [owned(&["ada"], slice(0, 99, INFERENCE)), owned(users, slice(99, 999, TRAINING))];
        let found = status(&format!("{SERVING}\nusers = 'ada'"), &[log("a", &slices)]);
        assert_eq!(found, expected, "{users:?}");
    }
}

#[test]
fn an_idle_limit_is_on_one_allocated_stretch_even_across_logs() {
    let limit = |is_held, between| {
        let idle = |start, end| Slice { is_held, ..slice(start, end, IDLE) };
        let logs =
            [log("a", &[idle(0, 2000), slice(2000, 2100, between)]), log("a", &[idle(2101, 4000)])];
        status("max_idle = '1h'", &logs)
    };
    assert_eq!(limit(Some(true), IDLE), Broken);
    assert_eq!(limit(Some(true), INFERENCE), Kept);
    assert_eq!(limit(Some(true), Verdict::Unknown), Unverified);
    assert_eq!(limit(Some(false), IDLE), Kept);
    assert_eq!(limit(None, IDLE), Unverified);
}

#[test]
fn a_flop_threshold_is_on_the_sum_and_must_lie_outside_its_range() {
    // Together they do 0.9 to 4.1 million.
    let mut logs = ["a", "b"].map(|host| log(host, &[slice(0, 1000, TRAINING)]));
    for (most, expected) in [("8e5", Broken), ("3e6", Unverified), ("5000000", Kept)] {
        assert_eq!(status(&format!("max_tensor_flops = {most}"), &logs), expected, "{most}");
    }
    logs[1].slices[0].tensor_cycles = Measured::default();
    assert_eq!(status("max_tensor_flops = 1e30", &logs), Unverified);
}

#[test]
fn one_users_flops_mark_no_other_users_gpu_as_broken() {
    let logs = ["ada", "bo"].map(|user| log(user, &[owned(&[user], slice(0, 99, TRAINING))]));
    let policy = Policy::parse(b"version = 1\n[[rule]]\nusers = 'ada'\nmax_tensor_flops = 1");
    let by_card = policy.unwrap().judge(&Fleet::joined(logs.to_vec())).by_card;
    assert_eq!(Vec::from_iter(by_card.iter().map(|&s| s == Some(Broken))), [true, false]);
}
