//! `audit` on agents' folders, over a period, and against a baseline.

use serde_json::{Value, json};

use super::{BUSY, IDLE, REPLAY, entries, log};
use crate::support::{Machine, assert_contains};

/// The seconds, the seconds of waste, and the joules.
pub(super) fn totals(report: &Value) -> [f64; 3] {
    let keys = [("hours", 3600.0), ("waste_hours", 3600.0), ("energy_kwh", 3.6e6)];
    keys.map(|(key, factor)| (report["total"][key].as_f64().unwrap() * factor).round())
}

#[test]
fn an_agents_folder_gives_the_totals_of_its_readings_once() {
    let machine = Machine::new();
    machine.write("a.csv", log((0..=300).chain(600..=900), |s| if s <= 300 { BUSY } else { IDLE }));
    machine.run(&format!("{REPLAY} a.csv --expect idle")).succeeded();
    for source in ["out", "out/samples", "a.csv"] {
        let report =
            machine.run(&format!("audit {source} --json --expect ml,other")).exited(3).json();
        assert_eq!(totals(&report), [600.0, 300.0, 300.0 * 720.0], "{source}");
        assert_eq!(report["sources"].as_array().unwrap().len(), 1);
        assert_eq!(report["model"], entries(&machine, "start")[0]["model"]);
    }
}

#[test]
fn an_agent_that_saw_no_gpu_leaves_a_policy_unverified() {
    let machine = Machine::with(&["not-loaded"]);
    machine.write("a.csv", log(0..=100, |_| IDLE));
    machine.run(&format!("{REPLAY} a.csv --host node1")).succeeded();
    machine.run("audit out --expect idle").succeeded();
    machine.run("agent --listen 0 --key key --out live --duration 100ms").succeeded();
    assert_contains(
        &machine.run("audit out live --expect idle").exited(3).stdout,
        "host=node7 gave no",
    );
}

#[test]
fn a_replay_is_shown_as_one_and_deleted_evidence_is_a_finding() {
    let machine = Machine::new();
    machine.write("a.csv", log(0..=300, |_| BUSY));
    machine.run(&format!("{REPLAY} a.csv --expect idle")).succeeded();
    let run = machine.run("audit out --expect ml,other -o r.html -o r.json").succeeded();
    assert_contains(&run.stdout, "A replay of a file");
    assert_contains(&machine.read("r.html"), "A replay of a file");
    let report: Value = serde_json::from_str(&machine.read("r.json")).unwrap();
    assert_eq!(report["replays"], json!(["out/log/host=node7"]));
    machine.run("convert out/samples --out bare.csv").succeeded();
    machine.run("record --replay a.csv --speed 1000 --out again.parquet").succeeded();
    machine.write("live.csv", log(0..=60, |_| IDLE));
    let live = machine.run("audit live.csv --expect idle --json").succeeded().json();
    assert_eq!(live["replays"], json!([]));
    for replay in ["out", "out/samples", "bare.csv", "again.parquet"] {
        assert_contains(&machine.run(&format!("audit {replay}")).stdout, "A replay of a file");
        let both = machine.run(&format!("audit live.csv {replay} --expect idle --json"));
        let both = both.exited(3).json();
        assert_eq!(both["total"], live["total"], "{replay}");
        assert_contains(both["losses"][0]["message"].as_str().unwrap(), "left out a replay");
    }
    for (folder, cause) in [("out/alerts", "alert"), ("out/log", "log")] {
        std::fs::remove_dir_all(machine.path(folder)).unwrap();
        let report = machine.run("audit out --expect ml,other --json").exited(3).json();
        assert_contains(report["losses"][0]["message"].as_str().unwrap(), cause);
    }
}

#[test]
fn a_period_cuts_the_readings_and_its_silent_part_is_a_gap() {
    let machine = Machine::new();
    machine.write("a.csv", log(-600..=600, |s| if s < -60 { BUSY } else { IDLE }));
    let audit = |flags: &str| machine.run(&format!("audit a.csv --json --expect idle {flags}"));
    audit("").exited(1);
    assert_eq!(totals(&audit("--since 2026-05-29").succeeded().json()), [600.0, 600.0, 54_000.0]);
    let half = audit("--since 2026-05-29 --until 2026-05-29T00:20:00Z").exited(3).json();
    assert_eq!(half["coverage"], 0.5);
    audit("--since 2026-05-30").failed_with("outside that time");
    audit("--since 2026").failed_with("a time ago");
}

#[test]
fn a_baseline_flags_other_work_in_logs_and_live() {
    let machine = Machine::new();
    machine.write("usual.csv", log(0..300, |_| "60,20000,400"));
    machine.write("like.csv", log(0..300, |s| if s < 100 { IDLE } else { "63,20500,410" }));
    machine.write("unlike.csv", log(0..300, |_| BUSY));
    machine.write("idle.csv", log(0..300, |_| IDLE));
    machine.run("audit idle.csv --save-baseline b.json").failed_with("no whole window");
    let fit = machine.run("audit usual.csv --save-baseline b.json --json").succeeded().json();
    assert_eq!(json!([fit["patterns"], fit["held_out_departures"]]), json!([1, 0]));
    machine.run("audit usual.csv --save-baseline b.json").failed_with("give --force");
    machine.run("audit like.csv --baseline b.json").succeeded();
    machine.run(&format!("{REPLAY} like.csv --baseline b.json")).succeeded();
    assert!(entries(&machine, "alert").is_empty());
    machine.run("audit out --baseline b.json").succeeded();
    assert_contains(
        &machine.run("audit unlike.csv --baseline b.json").exited(1).stdout,
        "Departed",
    );
    machine.run(&format!("{REPLAY} unlike.csv --baseline b.json")).succeeded();
    assert_eq!(entries(&machine, "alert")[0]["kind"], "baseline");
}
