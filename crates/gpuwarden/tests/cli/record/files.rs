//! Where a recording goes, and what `record` refuses.

use std::fs;

use gpuwarden_trace::Signal;

use crate::support::{Machine, assert_contains};

#[test]
fn a_timed_recording_ends_as_one_file_in_time_order() {
    let machine = Machine::new();
    let said = machine.run("record --out runs/a.parquet --duration 500ms --no-burst --json");
    let (report, recording) = (said.succeeded().json(), machine.open("runs/a.parquet"));
    assert_eq!(fs::read_dir(machine.path("runs")).unwrap().count(), 1);
    assert_eq!(report["samples"], recording.rows.len());
    assert_eq!(report["gpus"], 2);
    assert!(report["seconds"].as_f64().unwrap() >= 0.5);
    assert!(recording.rows.is_sorted_by_key(|(_, sample)| sample.time_ns));
}

#[test]
fn csv_leaves_missing_readings_empty_and_has_its_metadata_beside_it() {
    let machine = Machine::new();
    machine.record("--out run.csv --label hpc --gpu 0 --no-burst", 2);
    let text = machine.read("run.csv");
    let mut lines = text.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let header = lines.next().unwrap();
    let column = |name| header.iter().position(|cell| *cell == name).unwrap();
    let row = lines.find(|row| row[column("gpu_utilization_pct")] == "90").unwrap();
    assert_eq!([row[column("host")], row[column("fan_speed_pct")]], ["node7", ""]);
    assert!(row[column("timestamp")].ends_with('Z'));
    assert_contains(&machine.read("run.csv.meta.json"), r#""label":"hpc""#);
}

#[test]
fn a_folder_keeps_its_segments() {
    let machine = Machine::new();
    let said = machine.record("--out run --no-burst", 2);
    assert_contains(&said.stderr, "Recorded 2 GPUs");
    assert_eq!(said.stdout, "");
    let segment = machine.open("run/segment-00000000.parquet");
    assert_eq!(segment.values(1, Signal::PowerDraw), [401.0]);
}

#[test]
fn a_recording_is_never_overwritten_and_the_command_is_not_run() {
    let machine = Machine::new();
    for out in ["run.parquet", "folder"] {
        machine.record(&format!("--out {out} --no-burst"), 1);
        let before = machine.open(out);
        machine.run(&format!("record --out {out} -- touch ran")).failed_with("already exists");
        assert_eq!(machine.open(out), before);
    }
    assert!(!machine.path("ran").exists());
}

#[test]
fn bad_flags_are_refused_with_what_is_allowed() {
    let machine = Machine::new();
    for (flags, message) in [
        ("--rate 0", "1 to 100"),
        ("--rate nan", "1 to 100"),
        ("--interval 5s", "10ms to 1s"),
        ("--duration 0", "above zero"),
        ("--duration soon", "such as 30"),
        ("--burst 1m", "the limit is 30s"),
        ("--burst 5s --burst-every 2s", "shorter than a burst"),
        ("--no-burst --burst-every 5s", "cannot be used with"),
        ("--gpu 7", "there is no GPU 7"),
        ("--speed 2", "--replay"),
        ("--replay old.parquet --rate 1", "cannot be used with"),
    ] {
        machine.run(&format!("record --out run {flags}")).failed_with(message);
    }
    assert!(!machine.path("run").exists());
}

#[test]
fn only_force_replaces_a_recording_or_its_metadata() {
    let machine = Machine::new();
    machine.fetch("idle_empty", "idle.parquet");
    machine.write("run.csv.meta.json", "theirs");
    machine.write("folder/notes.txt", "theirs");
    let record =
        |flags: &str| machine.run(&format!("record --replay idle.parquet --speed 1000 {flags}"));
    record("--out run.csv").failed_with("run.csv.meta.json already exists");
    assert_eq!(machine.read("run.csv.meta.json"), "theirs");
    let rows = machine.open("idle.parquet").rows.len();
    for out in ["run.csv", "run.parquet", "folder"] {
        record(&format!("--out {out} --force")).succeeded();
        record(&format!("--out {out}")).failed_with("give --force");
        record(&format!("--out {out} --force")).succeeded();
        let report = machine.run(&format!("classify {out} --json")).json();
        assert_eq!(report["gpus"][0]["samples"], rows);
    }
    assert_eq!(machine.read("folder/notes.txt"), "theirs");
    record("--out idle.parquet --force").failed_with("also an input");
}

#[test]
fn a_recording_is_private_unless_its_folder_is_shared_with_a_group() {
    use std::os::unix::fs::PermissionsExt;
    let machine = Machine::new();
    machine.write("shared/notes.txt", "");
    std::fs::set_permissions(machine.path("shared"), PermissionsExt::from_mode(0o2750)).unwrap();
    let mode = |name: &str| machine.path(name).metadata().unwrap().permissions().mode() & 0o777;
    machine.record("--no-burst --out run.csv", 2);
    machine.run("convert run.csv --out run.parquet").succeeded();
    machine.run("convert run.csv --out shared/run.parquet").succeeded();
    assert_eq!(["run.csv", "run.csv.meta.json", "run.parquet"].map(mode), [0o600; 3]);
    assert_eq!(mode("shared/run.parquet"), mode("shared/notes.txt") & 0o640);
}
