//! `classify`, on logs and on live GPUs.

use std::fs::File;
use std::io::Write;

use gpuwarden_detect::Class;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Machine, Running, assert_contains, assert_true_of, gpus, smi_log, uuid};

/// It has `bert.parquet`, and `smi.csv` with a busy GPU and an idle one.
fn with_logs() -> Machine {
    let machine = Machine::with(&["not-loaded"]);
    machine.fetch("bert_large_train", "bert.parquet");
    machine.write("smi.csv", smi_log(&["bert_large_train", "idle_empty"], 90));
    machine
}

fn at_width(machine: &Machine, arguments: &str, columns: usize) -> String {
    let mut command = machine.command(arguments);
    Running::start(command.env("COLUMNS", columns.to_string())).finish().succeeded().stdout
}

fn first_words(table: &str, rows: usize) -> Vec<&str> {
    table.lines().skip(1).take(rows).filter_map(|line| line.split(' ').next()).collect()
}

#[test]
fn json_has_the_documented_keys() {
    let report = with_logs().run("classify smi.csv bert.parquet --json").succeeded().json();
    assert!(report["model"].as_str().unwrap().starts_with("sha256:"));
    assert_eq!(gpus(&report, "source"), ["smi.csv", "smi.csv", "bert.parquet"]);
    let idle = json!({
        "host": null, "index": 1, "uuid": null, "name": "NVIDIA H200", "samples": 90,
        "seconds": 89.0, "tiers": ["basic"], "class": "idle", "best_guess": "idle",
        "training_probability": 0.0, "advice": null,
    });
    for (key, value) in idle.as_object().unwrap() {
        assert_eq!(report["gpus"][1].get(key), Some(value), "{key}");
    }
    let segment = &report["gpus"][1]["segments"][0];
    assert_eq!(
        json!(["start", "end", "class", "training_probability"].map(|key| &segment[key])),
        json!(["2026-03-14T09:00:00Z", "2026-03-14T09:01:29Z", "idle", 0.0])
    );
    let busy = &report["gpus"][2];
    assert_true_of(busy, Class::Training);
    assert_eq!(busy["training_probability"], busy["probabilities"]["training"]);
    let each = Class::ALL.iter().map(|class| busy["probabilities"][class.name()].as_f64().unwrap());
    assert!((each.sum::<f64>() - 1.0).abs() < 1e-3);
    assert!(busy["reasons"][0].is_string());
}

#[test]
fn the_table_fits_the_terminal_and_has_the_reasons_under_it() {
    let machine = with_logs();
    for columns in [60, 80, 132] {
        let text = at_width(&machine, "classify smi.csv bert.parquet", columns);
        assert_eq!(text.lines().map(|line| line.chars().count()).max(), Some(columns), "{text}");
        assert_contains(text.lines().nth(2).unwrap(), "idle       100%     89s  idle··");
        assert_contains(&text, "smi.csv, GPU 1: idle\n  Nothing ran.");
    }
}

#[test]
fn many_gpus_get_a_tally_and_their_reasons_on_request() {
    let machine = Machine::new();
    machine.write("node.csv", smi_log(&["idle_empty"; 5], 20));
    let brief = machine.run("classify node.csv").succeeded().stdout;
    assert!(brief.ends_with("5 GPUs: 5 idle.\n--explain gives the reasons.\n"), "{brief}");
    let full = machine.run("classify node.csv --explain").succeeded().stdout;
    assert_eq!(full.matches("Nothing ran.").count(), 5);
}

#[test]
fn the_table_keeps_what_tells_logs_apart() {
    let (machine, log) = (Machine::new(), smi_log(&["idle_empty"], 5));
    let long = "a/folder-with-a-name-that-is-far-too-long-for-the-table";
    for name in ["fleet/march/n1/gpu.csv", "fleet/march/n2/gpu.csv", "b/y.csv"] {
        machine.write(name, &log);
    }
    machine.write(&format!("{long}/x.csv"), &log);
    let fleet = at_width(&machine, "classify fleet", 80);
    assert_eq!(first_words(&fleet, 2), ["n1/gpu.csv", "n2/gpu.csv"]);
    assert_contains(&fleet, "fleet/march/n2/gpu.csv, GPU 0");
    assert_eq!(first_words(&at_width(&machine, "classify a b", 80), 2), ["x.csv", "y.csv"]);
}

#[test]
fn stdin_gzip_a_replay_and_any_number_of_cores_give_the_same_verdicts() {
    let machine = Machine::new();
    let log = smi_log(&["bert_large_train", "idle_empty", "stencil_fp64"], 3000);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(log.as_bytes()).unwrap();
    machine.write("smi.csv.gz", gzip.finish().unwrap());
    machine.write("smi.csv", log);
    let verdicts = |arguments: &str, cores| {
        let mut command = machine.command(&format!("classify --json {arguments}"));
        command.stdin(File::open(machine.path("smi.csv")).unwrap());
        let report = Running::start(command.env("RAYON_NUM_THREADS", cores)).finish().json();
        ["index", "samples", "class", "probabilities", "segments"].map(|key| gpus(&report, key))
    };
    let expected = verdicts("smi.csv", "1");
    assert_eq!(expected[1], [3000; 3]);
    for arguments in ["smi.csv", "-", "smi.csv.gz", "--replay smi.csv --speed 1e6"] {
        assert_eq!(verdicts(arguments, "4"), expected, "{arguments}");
    }
}

#[test]
fn a_label_and_a_file_name_play_no_part() {
    let machine = with_logs();
    machine
        .run("convert bert.parquet -o miner.parquet --label mining --family sha256d")
        .succeeded();
    let report = machine.run("classify bert.parquet miner.parquet --json").succeeded().json();
    assert_true_of(&report["gpus"][1], Class::Training);
    assert_eq!(report["gpus"][0]["probabilities"], report["gpus"][1]["probabilities"]);
}

#[test]
fn a_stray_file_in_a_folder_is_a_warning_and_by_name_an_error() {
    let machine = Machine::new();
    machine.write("run/losses.txt", "0.91\n0.72\n0.64\n");
    machine.run("classify run").failed_with("none of the files is a GPU log");
    machine.fetch("stencil_fp64", "run/gpu.parquet");
    let finished = machine.run("classify run --json").succeeded();
    assert_contains(&finished.stderr, "warning: skipped run/losses.txt: no time column");
    assert_eq!(gpus(&finished.json(), "source"), ["run/gpu.parquet"]);
    machine.run("classify run/losses.txt").failed_with("error: run/losses.txt: no time column");
}

#[test]
fn a_corpus_folders_own_files_are_passed_over() {
    let machine = Machine::new();
    machine.run("lab plan --out corpus").succeeded();
    machine.write("corpus/ledger.jsonl", "{\"run\": \"sha256d\", \"status\": \"recorded\"}\n");
    machine.write("corpus/index.csv", "file,class,mean_power_w\nsha256d.parquet,mining,420\n");
    machine.fetch("sha256d", "corpus/sha256d.parquet");
    let finished = machine.run("classify corpus --json").succeeded();
    assert_eq!(finished.stderr, "");
    assert_eq!(gpus(&finished.json(), "source"), ["corpus/sha256d.parquet"]);
}

#[test]
fn a_bad_file_costs_only_its_own_verdicts() {
    let machine = with_logs();
    machine.write("torn.parquet", "PAR1 and no more");
    let finished = machine.run("classify torn.parquet bert.parquet absent.csv --json");
    let finished = finished.failed_with("torn.parquet: the Parquet file is damaged");
    assert_contains(&finished.stderr, "absent.csv: no such file");
    let report = finished.json();
    assert_eq!(gpus(&report, "source"), ["bert.parquet"]);
    let sources = report["sources"].as_array().unwrap();
    assert_eq!(sources.iter().filter(|source| source["error"].is_string()).count(), 2);
}

#[test]
fn dropped_rows_are_counted() {
    let machine = with_logs();
    machine.write("torn.csv", machine.read("smi.csv") + "2026/03/14 09:01:30.000, 0, NVI");
    let finished = machine.run("classify torn.csv --json").succeeded();
    assert_contains(&finished.stderr, "torn.csv: dropped 1 row");
    assert_eq!(finished.json()["sources"][0]["dropped_rows"], 1);
}

#[test]
fn a_model_that_cannot_be_used_is_named_with_the_cause() {
    let machine = with_logs();
    machine.write("next.model", "gpuwarden model 999\n");
    for (model, cause) in [
        ("absent.model", "No such file"),
        ("smi.csv", "not a gpuwarden model"),
        ("next.model", "model format 999 needs a newer gpuwarden"),
    ] {
        let finished = machine.run(&format!("classify bert.parquet --model {model}"));
        assert_eq!(finished.failed_with(&format!("{model}: {cause}")).stdout, "");
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let machine = Machine::new();
    let log = smi_log(&["idle_empty"], 5).replace("H200", "H\u{1b}[2J\u{9b}\u{202e}200");
    machine.write("logs/a\u{1b}]0;title\u{7}\r.csv", log);
    machine.write("logs/b\u{1b}[2J.txt", "notes");
    let finished = machine.run("classify logs").succeeded();
    assert_contains(&finished.stdout, "a\u{fffd}]0;title\u{fffd}\u{fffd}.csv");
    assert_contains(&finished.stderr, "b\u{fffd}[2J.txt");
    let steers = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
    assert!(!finished.stdout.contains(steers), "{:?}", finished.stdout);
}

#[test]
fn live_gpus_are_judged_so_far_on_ctrl_c() {
    let machine = Machine::with(&["idle"]);
    let mut classify = machine.start("classify --json --no-burst --duration 1h");
    classify.wait_until("readings", || machine.reads(0).min(machine.reads(1)) >= 5);
    let report = classify.end_with(Signal::INT).succeeded().json();
    assert_eq!(gpus(&report, "uuid"), [uuid(0), uuid(1)]);
    assert_eq!(gpus(&report, "class"), ["idle"; 2]);
    assert_eq!(gpus(&report, "host"), ["node7"; 2]);
}

#[test]
fn a_lost_gpu_is_unknown_and_the_others_are_judged() {
    let machine = Machine::with(&["lost-1"]);
    let mut classify = machine.start("classify --json --no-burst --duration 1h");
    classify.wait_until("readings", || machine.reads(0) >= 15);
    let finished = classify.end_with(Signal::INT).succeeded();
    assert_contains(&finished.stderr, "GPU 1");
    let classes = gpus(&finished.json(), "class");
    assert!(classes[0] != "idle" && classes[0] != "unknown", "{classes:?}");
    assert_eq!(classes[1..], ["unknown"]);
}

#[test]
fn a_watch_ends_by_itself_and_covers_only_the_chosen_gpu() {
    let report = Machine::new().run("classify --json --gpu 1 --duration 2s").succeeded().json();
    assert_eq!(gpus(&report, "index"), [1]);
}

#[test]
fn without_a_driver_it_says_how_to_judge_a_log() {
    Machine::with(&["not-loaded"]).run("classify").failed_with("To judge a log, name it");
}

#[test]
fn a_replays_duration_is_the_logs_own_time() {
    let finished = with_logs().run("classify --replay smi.csv --speed 1e6 --duration 40s --json");
    assert_eq!(gpus(&finished.succeeded().json(), "seconds"), [40.0; 2]);
}
