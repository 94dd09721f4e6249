//! `--replay` in place of a GPU.

use gpuwarden_trace::Signal;
use rustix::process::Signal as Kill;

use crate::support::Machine;

#[test]
fn a_replay_needs_no_driver_and_keeps_the_readings_and_the_processes() {
    let machine = Machine::new();
    machine.record("--out old.parquet --no-burst", 15);
    machine.switch_on("not-loaded");
    machine.run("record --replay old.parquet --speed 100 --out new.parquet").succeeded();
    let [old, new] = ["old.parquet", "new.parquet"].map(|name| machine.open(name));
    assert_eq!(new.rows.len(), old.rows.len());
    for gpu in 0..2 {
        assert_eq!(new.signals(gpu), old.signals(gpu));
        assert_eq!(new.times_ns(gpu, Signal::PowerDraw), old.times_ns(gpu, Signal::PowerDraw));
    }
    assert_eq!(new.metadata.processes.len(), 4);
    assert_eq!((new.metadata.driver, new.metadata.host), (old.metadata.driver, old.metadata.host));
}

#[test]
fn a_replay_keeps_the_gaps_and_the_label() {
    let machine = Machine::new();
    let mut recorder = machine.start("record --out old.parquet --no-burst --label hpc");
    recorder.wait_until("readings", || machine.reads(1) >= 2);
    machine.switch_on("lost-1");
    recorder.wait_for_message("GPU 1 has a gap");
    recorder.end_with(Kill::INT).succeeded();
    machine.run("record --replay old.parquet --speed 100 --out new.parquet").succeeded();
    let [old, new] = ["old.parquet", "new.parquet"].map(|name| machine.open(name).metadata);
    assert_eq!(new.gaps.len(), 1);
    assert_eq!((new.gaps, new.label), (old.gaps, old.label));
}

#[test]
fn a_slow_replay_can_be_cut_short() {
    let machine = Machine::new();
    machine.record("--out old.parquet --no-burst", 15);
    machine.run("record --replay old.parquet --speed 0.001 -d 500ms --out new.parquet").succeeded();
    assert!(machine.open("new.parquet").rows.len() < machine.open("old.parquet").rows.len());
}

#[test]
fn a_file_that_cannot_be_replayed_is_named() {
    let machine = Machine::new();
    machine.write("torn.parquet", "PAR1");
    for name in ["absent.parquet", "torn.parquet"] {
        machine.run(&format!("record --replay {name} --out new.parquet")).failed_with(name);
        assert!(!machine.path("new.parquet").exists());
    }
}
