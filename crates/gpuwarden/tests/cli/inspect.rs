//! `inspect`, on recordings and on live GPUs.

use crate::support::{Machine, assert_contains, gpus, smi_log};

fn with_recording() -> Machine {
    let machine = Machine::with(&["not-loaded"]);
    machine.fetch("vit_large_train", "vit.parquet");
    machine
}

#[test]
fn json_gives_what_the_workload_knew_of_itself() {
    let machine = with_recording();
    let truth = machine.open("vit.parquet").metadata.truth.unwrap();
    let report = machine.run("inspect vit.parquet --json").succeeded().json();
    let gpu = &report["gpus"][0];
    let ratio = |key: &str, truth: f64| gpu[key].as_f64().unwrap() / truth;
    assert_eq!(report["schema"], 1);
    assert_eq!(gpu["layers"], truth.layers.unwrap());
    assert!((ratio("steps_per_second", truth.steps_per_second.unwrap()) - 1.0).abs() < 0.03);
    assert!((ratio("parameters", truth.parameters.unwrap() as f64) - 1.0).abs() < 0.1);
    let names = Vec::from_iter((0..3).map(|number| &gpu["phases"][number]["name"]));
    assert_eq!(names, ["forward", "backward", "optimizer"]);
}

#[test]
fn the_terminal_shows_both_passes_within_its_width() {
    let machine = with_recording();
    let mut command = machine.command("inspect vit.parquet");
    let text =
        crate::support::Running::start(command.env("COLUMNS", "80")).finish().succeeded().stdout;
    assert!(
        text.lines().any(|line| line.contains("forward─") && line.contains("backward─")),
        "{text}"
    );
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
}

#[test]
fn a_page_and_a_picture_mark_the_passes_and_keep_names_as_text() {
    let machine = with_recording();
    machine.fetch("vit_large_train", "<script>&.parquet");
    for out in ["burst.html", "burst.svg"] {
        machine.run(&format!("inspect <script>&.parquet --out {out}")).succeeded();
        let drawn = machine.read(out);
        assert_contains(&drawn, ">backward</text>");
        assert_contains(&drawn, "&lt;script&gt;&amp;.parquet");
        assert!(!drawn.contains("<script") && !drawn.contains("NaN"));
    }
}

#[test]
fn a_drawing_replaces_nothing_unless_forced_and_never_its_input() {
    let machine = with_recording();
    machine.write("burst.html", "mine");
    machine.run("inspect vit.parquet --out burst.html").failed_with("give --force");
    assert_eq!(machine.read("burst.html"), "mine");
    machine.run("inspect vit.parquet --out burst.html --force").succeeded();
    assert_contains(&machine.read("burst.html"), "Anatomy of a burst");
    machine.fetch("vit_large_train", "odd.svg");
    machine.run("inspect odd.svg --out odd.svg --force").failed_with("also an input");
}

#[test]
fn what_cannot_be_inspected_is_named() {
    let machine = with_recording();
    machine.write("smi.csv", smi_log(&["sha256d"], 20));
    machine.run("inspect smi.csv").failed_with("no counter burst");
    machine.run("inspect vit.parquet --burst 2").failed_with("only 1 burst");
    machine.run("inspect vit.parquet --gpu 3").failed_with("no such GPU");
    machine.run("inspect vit.parquet --out burst.png").failed_with(".html, .svg or .json");
}

#[test]
fn a_live_gpu_is_inspected() {
    let machine = Machine::new();
    machine.play_burst("bert_large_train");
    let report = machine.run("inspect --gpu 1 --duration 1 --json").succeeded().json();
    assert_eq!(gpus(&report, "sign"), ["training"]);
    assert_eq!((machine.bursts(0), machine.bursts(1)), (0, 1));
    Machine::with(&["counters-busy"]).run("inspect --duration 1").failed_with("no counter burst");
}
