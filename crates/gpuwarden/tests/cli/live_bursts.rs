//! The bursts that `classify` and `top` take by themselves. The fake counters play real ones.

use gpuwarden_trace::Metadata;
use gpuwarden_trace::write::Writer;
use rustix::process::Signal;

use crate::support::{Machine, Recording, Terminal, assert_contains, corpus, gpus};

/// Its basic signals alone leave the verdict open.
fn training() -> Machine {
    let machine = Machine::with(&["no-gpm"]);
    machine.play_burst("bert_large_train");
    machine
}

#[test]
fn a_burst_settles_a_live_verdict_and_gives_the_counters_back() {
    let machine = training();
    let mut classify = machine.start("classify --json --gpu 0 --duration 1h");
    classify.wait_until("a burst", || machine.bursts(0) >= 1);
    let report = classify.end_with(Signal::INT).succeeded().json();
    assert_eq!(gpus(&report, "class"), ["training"]);
    assert_contains(&gpus(&report, "reasons")[0].to_string(), "24 layers");
    assert!(!machine.path("switches/held").exists());
}

#[test]
fn top_keeps_what_a_burst_showed() {
    let machine = training();
    let mut terminal = Terminal::start(&machine.command("top --gpu 0"), 80, 24);
    terminal.wait_for("training steps");
    let reads = machine.reads(0);
    crate::support::wait_until("later readings", || machine.reads(0) >= reads + 25);
    terminal.wait_for("1 training");
    terminal.press("q");
    assert_eq!(terminal.finish(), Some(0));
}

#[test]
fn no_burst_is_taken_when_refused_or_of_an_idle_card() {
    for (machine, flag) in [(training(), "--no-burst"), (Machine::with(&["idle"]), "")] {
        let mut classify = machine.start(&format!("classify --json --duration 1h {flag}"));
        classify.wait_until("readings", || machine.reads(0) >= 40);
        let report = classify.end_with(Signal::INT).succeeded().json();
        assert_eq!(gpus(&report, "bursts"), [0, 0]);
        assert_eq!(machine.bursts(0) + machine.bursts(1), 0);
    }
}

#[test]
fn idle_cards_need_no_long_watch() {
    let report = Machine::with(&["idle"]).run("classify --json").succeeded().json();
    assert_eq!(gpus(&report, "class"), ["idle"; 2]);
    assert!(gpus(&report, "seconds").iter().all(|seconds| seconds.as_f64().unwrap() < 25.0));
}

#[test]
fn forbidden_counters_leave_a_verdict_that_says_so() {
    let machine = Machine::with(&["no-gpm", "counters-denied"]);
    let finished = machine.run("classify --json --gpu 0 --duration 6").succeeded();
    assert_contains(&finished.stderr, "No counter burst was possible");
    assert_ne!(gpus(&finished.json(), "class"), ["unknown"]);
}

#[test]
fn top_forgets_a_burst_when_the_next_job_starts() {
    let machine = Machine::new();
    let mut writer = Writer::create(&machine.path("both.parquet")).unwrap();
    let mut next_ns = 0;
    for (run, rows) in
        [("bert_large_train", usize::MAX), ("idle_empty", 60), ("t5_base_forward", 900)]
    {
        let recording = Recording::open(&corpus(&format!("{run}.parquet")));
        let shift_ns = next_ns - recording.rows[0].1.time_ns;
        for (gpu, mut sample) in recording.rows.into_iter().take(rows) {
            sample.time_ns += shift_ns;
            next_ns = sample.time_ns + 1000;
            writer.push(&gpu, &sample).unwrap();
        }
    }
    writer.finish(&Metadata::default()).unwrap();
    let screen = machine.run("top --json --replay both.parquet --speed 1000").succeeded().json();
    assert_eq!(gpus(&screen, "class"), ["ml"]);
}
