//! Jobs' totals and findings.

use gpuwarden_trace::{Sample, Signal};

use super::rows::{START_NS, State, metered, process, row};
use super::*;
use crate::time::SECOND_NS;

/// An hour of job 7, with a reading every 10 s. Its work has this verdict.
fn job(verdict: Verdict, state: impl Fn(i64) -> State, edit: impl Fn(&mut Sample)) -> Audit {
    let sample = |at: i64| {
        let mut sample = row(START_NS + at * 10 * SECOND_NS, state(at * 10));
        sample.set(Signal::DramActive, if state(at * 10) == State::Busy { 40.0 } else { 0.0 });
        sample.set(Signal::MemTotal, 143_771.0);
        (state(at * 10) == State::Busy).then(|| edit(&mut sample));
        sample
    };
    let mut span = process("ada", 1, START_NS, START_NS + 3600 * SECOND_NS);
    span.process.slurm_job = Some("7".to_owned());
    let mut logs = metered(&Vec::from_iter((0..=360).map(sample)), &[span]);
    let work = logs[0].slices.iter_mut().filter(|slice| slice.verdict != IDLE);
    work.for_each(|slice| slice.verdict = verdict);
    audit(&logs)
}

fn findings(audit: &Audit) -> Vec<(&str, f64)> {
    let all = audit.jobs.by_job[0].findings.iter();
    all.map(|own| (own.kind.name(), (own.gpu_hours * 100.0).round() / 100.0)).collect()
}

fn set(values: &[(Signal, f64)]) -> impl Fn(&mut Sample) {
    |sample| values.iter().for_each(|&(signal, value)| _ = sample.set(signal, value))
}

#[test]
fn a_healthy_job_has_its_activity_and_no_finding() {
    let audit = job(TRAINING, |s| if s < 360 { State::Held } else { State::Busy }, |_| {});
    let (own, activity) = (&audit.jobs.by_job[0], &audit.jobs.by_job[0].usage.activity);
    assert_eq!(
        (own.label.as_str(), own.usage.class, own.findings.len()),
        ("job 7 (ada)", TRAINING, 0)
    );
    assert!((activity.dram_active_pct.unwrap() - 36.0).abs() < 1e-9);
    assert_eq!((activity.peak_memory_mb, activity.sm_active_pct), (Some(25_000.0), None));
}

#[test]
fn idle_time_is_told_from_a_job_that_never_began() {
    assert_eq!(findings(&job(TRAINING, |_| State::Free, |_| {})), [("never_used", 1.0)]);
    let busy_start = |s| if s < 900 { State::Busy } else { State::Held };
    assert_eq!(findings(&job(TRAINING, busy_start, |_| {})), [("idle", 0.75)]);
}

#[test]
fn a_stall_is_told_from_work_that_stays_out_of_memory() {
    let quiet = |watts| {
        [(Signal::DramActive, 0.0), (Signal::TensorActive, 0.0), (Signal::PowerDraw, watts)]
    };
    let found = |watts| job(Verdict::Busy, |_| State::Busy, set(&quiet(watts)));
    assert_eq!(findings(&found(125.0)), [("stalled", 1.0)]);
    assert_eq!(findings(&found(413.0)), []);
}

#[test]
fn pauses_starve_only_what_may_be_training() {
    let pausing = |s| if s % 40 < 20 { State::Busy } else { State::Held };
    assert_eq!(findings(&job(Verdict::Ml, pausing, |_| {})), [("starved", 0.52)]);
    assert_eq!(findings(&job(INFERENCE, pausing, |_| {})), []);
}

#[test]
fn only_ml_is_faulted_for_its_fp32() {
    let fp32 = [(Signal::TensorActive, 0.0), (Signal::Fp32Active, 30.0)];
    assert_eq!(
        findings(&job(Verdict::Ml, |_| State::Busy, set(&fp32))),
        [("no_tensor_cores", 1.0)]
    );
    assert_eq!(findings(&job(Verdict::Busy, |_| State::Busy, set(&fp32))), []);
    let with_attention = [(Signal::TensorActive, 3.5), (Signal::Fp32Active, 50.0)];
    assert_eq!(findings(&job(Verdict::Ml, |_| State::Busy, set(&with_attention))).len(), 1);
    let mixed = [(Signal::TensorActive, 8.0), (Signal::Fp32Active, 12.0)];
    assert_eq!(findings(&job(Verdict::Ml, |_| State::Busy, set(&mixed))), []);
}

#[test]
fn a_job_is_oversized_only_if_both_its_work_and_its_memory_are_small() {
    let light = |mb| [(Signal::SmActive, 10.0), (Signal::MemUsed, mb)];
    assert_eq!(findings(&job(INFERENCE, |_| State::Busy, set(&light(9e3)))), [("oversized", 0.75)]);
    assert_eq!(findings(&job(INFERENCE, |_| State::Busy, set(&light(9e4)))), []);
}

#[test]
fn shared_time_is_in_neither_users_totals() {
    let slices = [
        owned(&["ada"], slice(0, 7200, TRAINING)),
        owned(&["ada", "bo"], slice(7200, 10_800, IDLE)),
    ];
    let users = audit(&[log("a", &slices)]).jobs.by_user;
    let hours =
        users.iter().map(|own| (own.key.name(), own.usage.totals.hours, own.usage.shared_hours));
    assert_eq!(Vec::from_iter(hours), [("ada", 2.0, 1.0), ("bo", 0.0, 1.0)]);
}
