use gpuwarden_detect::Verdict;

use super::*;

fn hours_and_kwh(audit: &Audit) -> [f64; 2] {
    [audit.total.hours, audit.total.energy_kwh.unwrap()].map(|sum| (sum * 1e6).round() / 1e6)
}

fn classes(audit: &Audit) -> Vec<(Verdict, f64)> {
    audit.by_class.iter().map(|row| (row.class, row.totals.hours)).collect()
}

#[test]
fn overlapping_logs_count_once_with_the_finer_verdict() {
    let logs =
        [log("a", &[slice(0, 7200, Verdict::Ml)]), log("a", &[slice(3600, 10_800, TRAINING)])];
    let audit = audit(&logs);
    assert_eq!(hours_and_kwh(&audit), [3.0, 3.0]);
    assert_eq!(classes(&audit), [(TRAINING, 2.0), (Verdict::Ml, 1.0)]);
}

#[test]
fn logs_that_disagree_flag_nobody() {
    let logs = [TRAINING, INFERENCE].map(|verdict| log("a", &[slice(0, 3600, verdict)]));
    assert_eq!(classes(&audit(&logs)), [(Verdict::Ml, 1.0)]);
}

#[test]
fn mig_instances_share_one_card() {
    let lanes = [(None, Verdict::Busy), (Some(1), TRAINING), (Some(2), IDLE)];
    let logs = lanes.map(|(mig_instance, verdict)| {
        log("a", &[Slice { mig_instance, ..slice(0, 3600, verdict) }])
    });
    let audit = audit(&logs);
    assert_eq!(hours_and_kwh(&audit), [1.0, 1.0]);
    assert_eq!(classes(&audit), [(TRAINING, 0.5), (IDLE, 0.5)]);
    assert_eq!(status("classes = 'inference'", &logs), Status::Broken);
}

#[test]
fn a_uuid_outranks_host_and_index() {
    let card = |host, uuid: Option<&str>| {
        let mut log = log(host, &[slice(0, 3600, IDLE)]);
        log.gpu.uuid = uuid.map(str::to_owned);
        log
    };
    let count = |logs: &[Log]| audit(logs).gpus.len();
    assert_eq!(count(&[card("a", Some("GPU-X")), card("b", Some("gpu-x"))]), 1);
    assert_eq!(count(&[card("a", Some("GPU-X")), card("a", Some("GPU-Y"))]), 2);
    assert_eq!(count(&[card("a", Some("GPU-X")), card("a", None)]), 1);
    assert_eq!(count(&[card("a", None), card("b", None)]), 2);
}
