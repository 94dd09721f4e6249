use gpuwarden_detect::Model;
use gpuwarden_trace::{GpuStream, Metadata, Sample, Signal};

use super::*;
use crate::{Baseline, KnownWork, Meter};

/// Seconds, utilisation and watts.
type Job = (i64, f64, Option<f64>);
const SERVING: Job = (300, 60.0, Some(300.0));
const BATCH: Job = (300, 99.0, Some(650.0));

fn play(card: &str, jobs: &[Job], mut sink: impl FnMut(&GpuStream, &Sample)) {
    let track = GpuStream {
        gpu: Gpu { name: Some(card.to_owned()), ..Gpu::default() },
        ..GpuStream::default()
    };
    let seconds = jobs.iter().flat_map(|job| std::iter::repeat_n(job, job.0 as usize));
    for (&(_, load, watts), second) in seconds.zip(0..) {
        let (mut sample, noise) = (Sample::new(second * 1_000_000_000), (second * 7 % 5) as f64);
        sample.set(Signal::GpuUtilization, (load - noise).max(0.0));
        watts.map(|watts| sample.set(Signal::PowerDraw, watts + noise));
        sink(&track, &sample);
    }
}

fn fitted(jobs: &[Job]) -> Option<(Baseline, crate::Fit)> {
    let mut known = KnownWork::default();
    play("H200", jobs, |track, sample| known.push(track, sample));
    Baseline::fit(vec![known])
}

fn against(baseline: &Baseline, card: &str, jobs: &[Job]) -> Status {
    let model = Model::shipped().unwrap();
    let mut meter = Meter::new(&model).with_baseline(Some(baseline));
    play(card, jobs, |track, sample| meter.push(track, sample));
    let fleet = Fleet::joined(meter.finish("log", &Metadata::default()));
    Policy::with_baseline(None).judge(&fleet).status
}

#[test]
fn only_sustained_unlike_work_departs() {
    let (baseline, _) = fitted(&[SERVING, BATCH]).unwrap();
    let status = |jobs: &[Job]| against(&baseline, "H200", jobs);
    assert_eq!(
        status(&[(105, 99.0, Some(640.0)), SERVING, (200, 0.0, Some(70.0)), BATCH]),
        Status::Kept
    );
    assert_eq!(status(&[SERVING, (30, 99.0, Some(200.0)), SERVING]), Status::Kept);
    assert_eq!(status(&[SERVING, (90, 99.0, Some(200.0)), SERVING]), Status::Broken);
}

#[test]
fn another_card_or_fewer_signals_are_never_kept() {
    let (baseline, _) = fitted(&[SERVING]).unwrap();
    assert_eq!(against(&baseline, "A100", &[SERVING]), Status::Unverified);
    assert_eq!(against(&baseline, "H200", &[(300, 60.0, None)]), Status::Unverified);
}

#[test]
fn a_fit_says_when_the_known_work_was_still_changing() {
    let departures = |jobs: &[Job]| fitted(jobs).map(|(_, fit)| fit.held_out_departures);
    assert_eq!(departures(&[SERVING, SERVING]), Some(0));
    assert_eq!(departures(&[SERVING, BATCH]), Some(9));
    assert_eq!(departures(&[(600, 0.0, Some(70.0))]), None);
}

#[test]
fn version_1_is_read_and_damage_is_named() {
    let text = include_str!("../../tests/fixtures/baseline-v1.json");
    let baseline = Baseline::parse(text.as_bytes()).unwrap();
    assert_eq!(against(&baseline, "H200", &[SERVING]), Status::Kept);
    assert_eq!(baseline.to_json().unwrap(), text);
    for (old, new, cause) in [
        ("format\": 1", "format\": 2", "Upgrade"),
        ("0.2", "20", "tolerance"),
        ("power_draw_w", "power", "\"power\" is not a signal"),
        ("58.0", "580", "out of range"),
    ] {
        let error = Baseline::parse(text.replace(old, new).as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
