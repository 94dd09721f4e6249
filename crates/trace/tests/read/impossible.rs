//! Values that the card cannot have produced are set aside and reported, and the rest is kept.

use std::ops::ControlFlow;

use gpuwarden_trace::Signal::*;
use gpuwarden_trace::read::{Options, Source};

use crate::support::{Log, columns, fixture, read, try_read};

#[test]
fn power_that_the_card_cannot_draw() {
    for (name, words) in [
        ("over-limit.csv.zst", "twice the card's limit"),
        ("milliwatts-as-watts.csv.zst", "no single GPU draws"),
        ("power-in-kw.csv.zst", "power_kw"),
    ] {
        let log = read(fixture(name));
        assert_eq!(
            (log.values(PowerDraw), log.dropped()),
            (vec![], (0, log.summary.samples)),
            "{name}"
        );
        log.assert_warns(words);
    }
    let named =
        try_read(fixture("power-in-kw.csv.zst"), &columns("time,gpu,util,mem_used,power_kw"));
    assert_eq!(named.unwrap().values(PowerDraw)[0], 584.0);
}

#[test]
fn readings_that_contradict_their_row() {
    let log = read(
        "gpu_util,power_w,power_limit_w,mem_used_mb,mem_total_mb\n90,0,70,5,8\n90,95,70,50,8\n90,60,0,5,8\n",
    );
    assert_eq!(log.column(PowerDraw), [None, Some(95.0), Some(60.0)]);
    assert_eq!(log.column(MemUsed), [Some(5.0), None, Some(5.0)]);
    assert_eq!(log.dropped(), (0, 3));
}

/// Ten minutes at 300 W, with the counter's reading at each second.
fn with_counter(counter_j: impl Fn(u32) -> f64) -> Log {
    let rows: String =
        (0..600).map(|second| format!("{second},300,{}\n", counter_j(second))).collect();
    read(format!("time,power_w,energy_j\n{rows}"))
}

#[test]
fn an_energy_counter_that_contradicts_the_power() {
    // The counter is right until `from_s`, and then counts `factor` times what was drawn.
    for from_s in [0, 50, 310] {
        for factor in [1000.0, 0.001, 3.0, 0.4, 0.0] {
            let log = with_counter(|second| {
                let wrong_s = second.saturating_sub(from_s);
                5e6 + 300.0 * (f64::from(second - wrong_s) + factor * f64::from(wrong_s))
            });
            let right = (0..=from_s).map(|second| 5e6 + 300.0 * f64::from(second));
            assert_eq!(log.values(Energy), Vec::from_iter(right), "{factor} from {from_s} s");
            assert_eq!(log.values(PowerDraw).len(), 600);
            assert_eq!(log.dropped(), (0, u64::from(599 - from_s)));
            log.assert_warns("contradicts the power");
        }
    }
}

#[test]
fn a_short_log_loses_only_the_wrong_gpus_counter_and_keeps_its_order() {
    let row =
        |at: u32| format!("{},{},300,{}\n", at / 2, at % 2, at / 2 * [300, 900][at as usize % 2]);
    let text = format!("time,gpu,power_w,energy_j\n{}", String::from_iter((0..40).map(row)));
    let mut seen = Vec::new();
    let summary = Source::from_bytes("log", text).read(&Options::default(), &mut |_, sample| {
        seen.push(sample.get(Energy));
        ControlFlow::Continue(())
    });
    let kept = (0..40).map(|at| (at % 2 == 0 || at == 1).then_some(f64::from(at / 2 * 300)));
    assert_eq!(seen, Vec::from_iter(kept));
    assert_eq!(summary.unwrap().losses[0].gpu.as_ref().unwrap().index, Some(1));
}

#[test]
fn a_counter_that_is_cached_or_starts_again_is_kept() {
    let cached = with_counter(|second| f64::from(second.next_multiple_of(30)) * 300.0);
    let reloaded = with_counter(|second| f64::from(second % 250) * 300.0);
    for log in [cached, reloaded] {
        assert_eq!((log.values(Energy).len(), log.summary.losses), (600, vec![]));
    }
}

#[test]
fn mig_instances_that_all_read_zero_on_a_working_card() {
    let text =
        String::from_utf8(zstd::decode_all(&fixture("mig-zeros.prom.zst")[..]).unwrap()).unwrap();
    let log = read(&text);
    assert_eq!(log.by_gpu(GpuUtilization), [[0.0; 0]; 2]);
    log.assert_warns("MIG instances that all read 0");
    let one_works = read(text.replace("GPU_I_ID=\"1\"} 0 ", "GPU_I_ID=\"1\"} 0.9 "));
    assert_eq!((one_works.by_gpu(GpuUtilization)[1][0], one_works.dropped()), (0.0, (0, 0)));
}
