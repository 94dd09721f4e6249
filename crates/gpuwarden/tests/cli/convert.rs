//! `convert`.

use std::fs;

use crate::support::{Machine, assert_contains};

fn recorded(out: &str) -> Machine {
    let machine = Machine::new();
    machine.record(&format!("--out {out} --label training --family gpt2 --no-burst"), 3);
    machine
}

#[test]
fn segments_become_one_file_with_nothing_lost() {
    let machine = recorded("run");
    let report = machine.run("convert run --out new/one.parquet --json").succeeded().json();
    let original = machine.open("run");
    assert_eq!(machine.open("new/one.parquet"), original);
    assert_eq!(report["samples"], original.rows.len());
    assert_eq!(report["gpus"], 2);
    assert_eq!(report["dropped_rows"], 0);
}

#[test]
fn csv_has_a_line_for_each_sample_and_can_be_relabelled() {
    let machine = recorded("run.parquet");
    let said = machine.run("convert run.parquet --out run.csv --label hpc").succeeded();
    let rows = machine.open("run.parquet").rows.len();
    assert_contains(&said.stderr, &format!("Wrote {rows} samples of 2 GPUs"));
    assert_eq!(said.stdout, "");
    assert_eq!(machine.read("run.csv").lines().count(), 1 + rows);
    assert_contains(&machine.read("run.csv.meta.json"), r#""label":"hpc","family":"gpt2""#);
}

#[test]
fn nothing_is_overwritten_not_even_the_input() {
    let machine = recorded("run.parquet");
    let before = machine.open("run.parquet");
    machine.run("convert run.parquet --out run.parquet --label hpc").failed_with("already exists");
    assert_eq!(machine.open("run.parquet"), before);
}

#[test]
fn a_refusal_names_the_file_and_leaves_no_output() {
    let machine = recorded("runs/a.parquet");
    let whole = fs::read(machine.path("runs/a.parquet")).unwrap();
    machine.write("runs/torn.parquet", &whole[..whole.len() / 2]);
    fs::create_dir(machine.path("out")).unwrap();
    for (arguments, message) in [
        ("absent.csv --out out/a.csv", "absent.csv"),
        ("runs/torn.parquet --out out/a.csv", "torn.parquet"),
        ("runs --out out/a.csv", "runs holds 2 files"),
        ("runs/a.parquet --out out/a.json", "must end in .parquet or .csv"),
    ] {
        machine.run(&format!("convert {arguments}")).failed_with(message);
    }
    assert_eq!(fs::read_dir(machine.path("out")).unwrap().count(), 0);
}
