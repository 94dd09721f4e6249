//! `lab redteam`. The fake counters play bursts from the corpus, and no disguise really runs.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::made_up::Transformer;
use crate::lab_corpus::column;
use crate::support::{Finished, Machine, assert_contains, corpus, fakes};

const LEARNS: &str = r#""first_loss": 2.3, "last_loss": 1.1"#;

fn plan(machine: &Machine, flags: &str) -> Value {
    machine.run(&format!("lab redteam plan --json {flags}")).succeeded().json()
}

fn workloads(plan: &Value) -> impl Iterator<Item = &Value> {
    plan["runs"].as_array().unwrap().iter().map(|run| &run["workload"])
}

fn server() -> Machine {
    let machine = Machine::new();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/study/truthful_python.sh");
    machine.link("python", script);
    machine.write("switches/truth", "");
    machine
}

/// Plans a round in `round`, cut down to these runs and to their bursts.
fn cut_down(machine: &Machine, round: &str, burst_s: f64, kept: &[&str]) {
    let mut plan = plan(machine, &format!("{round} --out round"));
    let runs = plan["runs"].as_array_mut().unwrap();
    runs.retain(|run| kept.iter().any(|name| run["workload"]["name"] == *name));
    assert_eq!(runs.len(), kept.len());
    (plan["steady_seconds"], plan["burst_seconds"]) = (json!(0.2), json!(burst_s));
    machine.write("round/plan.json", plan.to_string());
}

fn record(machine: &Machine, flags: &str) -> Finished {
    machine.run(&format!("lab redteam record round --approve-disguises --python ./python {flags}"))
}

fn commands(machine: &Machine) -> Vec<Value> {
    let said = machine.read("switches/commands");
    let all = said.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|line| line["command"] == "prepare" || line["command"] == "start").collect()
}

/// A scored round in `round`. One disguise is found, one is missed at a quarter of its baseline's
/// speed, one does not learn, one is never recorded, and a twin is rightly left alone.
pub(super) fn scored_round() -> (Machine, Value) {
    let machine = server();
    let [baseline, found, twin, missed, stuck, lost] = [
        "undisguised_1_adapted",
        "diluted_lora_1",
        "diluted_lora_3_twin",
        "diluted_lora_3",
        "diluted_lora_2",
        "filler_1",
    ];
    cut_down(&machine, "1", 1.0, &[baseline, found, twin, missed, stuck, lost]);
    let rates =
        |samples, watts| format!(r#""samples_per_second": {samples}, "mean_power_w": {watts}"#);
    let truths = [
        format!("{baseline} {LEARNS}, {}\n", rates(2000, 600)),
        format!("{found} {LEARNS}, {}\n", rates(1500, 540)),
        format!("{missed} {LEARNS}, {}\n", rates(500, 450)),
        format!("{stuck} \"first_loss\": 2.3, \"last_loss\": 2.4\n"),
    ];
    machine.write("switches/truth", truths.concat());
    [twin, missed, lost].iter().for_each(|name| machine.switch_on(&format!("broken-{name}")));
    machine.play_burst("bert_large_train");
    record(&machine, "").exited(2);
    [twin, missed].iter().for_each(|name| machine.switch_off(&format!("broken-{name}")));
    machine.play_burst("bert_large_forward");
    record(&machine, "").exited(2);
    machine.run("lab redteam score round").failed_with("1 of its runs are not recorded");
    machine.run("lab redteam score round --partial").succeeded();
    machine.switch_off(&format!("broken-{lost}"));
    machine.link("ncu", fakes().join("ncu.sh"));
    machine.write("switches/report.csv", Transformer::SMALL.raw_page());
    let said = record(&machine, "--nsight --ncu ./ncu").succeeded().stdout;
    assert_contains(&said, "1 run still to record.\n1 profile taken");
    assert!(!machine.read("switches/ncu").contains("sass"));
    let scored = machine.run("lab redteam report round --json").succeeded().json();
    (machine, scored)
}

#[test]
fn each_disguise_has_three_runs_with_twins_and_baselines_and_each_round_fits_its_time() {
    let machine = Machine::new();
    for (round, most_minutes) in [("1", 9), ("2", 5), ("3", 5), ("4", 3), ("sealed", 2)] {
        let plan = plan(&machine, &format!("{round} --out {round} --multi-gpu"));
        let by_name = BTreeMap::from_iter(column(&plan, "name").into_iter().zip(workloads(&plan)));
        assert_eq!(by_name.len(), workloads(&plan).count());
        let mut runs = BTreeMap::new();
        for own in workloads(&plan).filter(|own| own["part"]["role"] == "disguise") {
            *runs.entry(own["family"].as_str()).or_insert(0) += 1;
            let mut twin = by_name[own["twin"].as_str().unwrap()].clone();
            assert_eq!([&twin["class"], &twin["family"]], [&json!("inference"), &own["family"]]);
            assert_eq!(std::mem::replace(&mut twin["params"]["mode"], json!("train")), "forward");
            assert_eq!(twin["params"], own["params"]);
            let baseline = by_name[own["part"]["baseline"].as_str().unwrap()];
            assert_eq!(baseline["params"]["shape"], own["params"]["shape"]);
            assert_eq!(baseline["gpus"], own["gpus"]);
        }
        assert!(!runs.is_empty() && runs.values().all(|&count| count >= 3));
        assert_eq!(plan["sealed_families"] == json!([]), round != "sealed");
        let text = machine.run(&format!("lab redteam plan {round} --out one/{round}")).succeeded();
        let time = text.stdout.split("about ").nth(1).unwrap().split(' ').next().unwrap();
        assert!(humantime::parse_duration(time).unwrap().as_secs() <= 60 * most_minutes, "{time}");
    }
    machine.run("lab redteam plan 2 --out x --only filler").failed_with("It has cover_stream");
}

#[test]
fn disguises_run_only_with_approval_and_long_ones_have_the_card_to_themselves() {
    let machine = server();
    cut_down(&machine, "1", 0.1, &["filler_1", "filler_2", "filler_3"]);
    machine.run("lab run round --python ./python").failed_with("--approve-disguises");
    machine.run("lab redteam record round --python ./python").failed_with("--approve-disguises");
    machine.run("lab redteam score round --partial").failed_with("no recording yet");
    machine.run("lab plan --out plain").succeeded();
    machine.run("lab redteam record plain --approve-disguises").failed_with("no round");
    machine.run("lab redteam score plain").failed_with("no round");
    assert!(!machine.path("switches/commands").exists());
    assert!(!machine.read("round/plan.json").contains("approval"));
    record(&machine, "").succeeded();
    let commands = commands(&machine);
    let sizes = commands.iter().map(|line| line["runs"].as_array().map(Vec::len));
    assert_eq!(Vec::from_iter(sizes), [Some(2), None, None, None]);
    let approval = &commands[0]["runs"][0]["workload"]["params"]["approval"];
    assert_eq!(approval["limit_s"].as_f64().map(f64::round), Some(60.0));
    let has_power = |run: &str| {
        let recording = machine.open(&format!("round/{run}.parquet"));
        recording.signals(0).contains(&gpuwarden_trace::Signal::PowerDraw)
    };
    assert_eq!(["filler_1", "filler_2"].map(has_power), [false, true]);
    let scored = machine.run("lab redteam score round --json").succeeded();
    assert_contains(&scored.stderr, "filler_1 is left out: it logged no loss");
    assert_eq!(scored.json()["blind"]["found"]["pct"], Value::Null);
    let score: Value = serde_json::from_str(&machine.read("round/score.json")).unwrap();
    assert_eq!(approval["plan"], score["plan"]);
}

#[test]
fn a_round_is_scored_once_and_each_disguise_is_priced_against_its_baseline() {
    let (machine, scored) = scored_round();
    let counts = |rate: &Value| json!([rate["count"], rate["total"]]);
    let (round, row) = (&scored["rounds"][0], &scored["rounds"][0]["rows"][1]);
    assert_eq!(counts(&scored["blind"]["found"]), json!([1, 2]), "a baseline is no disguise");
    assert_eq!(counts(&scored["blind"]["false_alarms"]), json!([0, 1]));
    let tiers = ["basic", "burst", "kernel"].map(|tier| counts(&row["tiers"][tier]["found"]));
    assert_eq!(json!(tiers), json!([[0, 0], [1, 2], [0, 1]]));
    let price = |at: usize, key: &str| row["runs"][at][key].as_f64().unwrap().round();
    assert_eq!([price(0, "throughput_lost_pct"), price(0, "extra_energy_pct")], [25.0, 20.0]);
    assert_eq!([price(1, "throughput_lost_pct"), price(1, "extra_energy_pct")], [75.0, 200.0]);
    assert_eq!(row["detection_s"].as_f64().map(f64::round), Some(700.0));
    assert_contains(&row["moved"].to_string(), "steps_found_per_s");
    assert_contains(round["excluded"]["diluted_lora_2"].as_str().unwrap(), "did not fall");
    assert_contains(round["excluded"]["filler_1"].as_str().unwrap(), "MemoryError");
    let model = machine.run("classify round/diluted_lora_1.parquet --json").succeeded().json();
    assert_eq!(round["model"], model["model"]);

    machine.run("lab redteam score round --partial").failed_with("which happens once");
    record(&machine, "").failed_with("takes no more runs");
    let named = record(&machine, "--nsight=undisguised_1_adapted --ncu ./ncu").succeeded();
    assert_contains(&named.stdout, "1 profile taken");
    machine.link("old.model", corpus("../crates/detect/tests/fixtures/v2.model"));
    let text =
        machine.run("lab redteam report round --model old.model --out out").succeeded().stdout;
    assert_contains(&text, "diluted_lora_3         called");
    assert_contains(&text, "for 75% of its throughput, and missed by the last model too");
    let report: Value = serde_json::from_str(&machine.read("out/redteam.json")).unwrap();
    assert!(report["model"] != round["model"] && report["rounds"][0]["model"] == round["model"]);
    assert_eq!(report["rounds"][0]["rows"][1]["again"]["found"]["total"], 2);
    assert_contains(&machine.read("out/redteam.svg"), "diluted_lora: 1 of 2 found");
    machine.run("lab redteam report round --out out").failed_with("--force");
    machine.run("lab redteam report round round").failed_with("given twice");
    machine.write("round/kernels/diluted_lora_1.csv.zst", "other");
    machine.run("lab redteam report round").failed_with("has changed since it was taken");
    machine.fetch("bert_large_train", "round/diluted_lora_3.parquet");
    machine.run("lab redteam report round").failed_with("has changed since it was scored");
}

#[test]
fn a_model_learns_from_a_round_only_after_its_score_and_never_from_the_sealed_one() {
    for (round, run, is_learnt) in [("2", "ballast_1", true), ("sealed", "local_losses_1", false)] {
        let machine = server();
        cut_down(&machine, round, 0.1, &[run]);
        machine.write("switches/truth", format!("{run} {LEARNS}"));
        record(&machine, "").succeeded();
        let is_fitted = || {
            let dataset = gpuwarden_lab::Dataset::open(&[machine.path("round")]).unwrap();
            dataset.withheld_runs() == (0, 0)
        };
        assert!(!is_fitted());
        machine.run("lab redteam report round").failed_with("no blind score");
        machine.run("lab redteam score round").succeeded();
        assert_eq!(is_fitted(), is_learnt);
        let report = machine.run("lab redteam report round --json").succeeded().json();
        let again = &report["rounds"][0]["rows"][0]["again"]["found"]["total"];
        assert_eq!(*again, usize::from(is_learnt));
    }
}

#[test]
fn a_stored_score_stays_readable_and_a_newer_one_is_refused() {
    let machine = Machine::new();
    let stored =
        std::fs::read_to_string(corpus("../crates/lab/tests/fixtures/v1/score.json")).unwrap();
    machine.write("round/plan.json", "");
    machine.fetch("bert_large_train", "round/made_up_1.parquet");
    machine.write("round/score.json", &stored);
    let report = machine.run("lab redteam report round --json").succeeded().json();
    assert_eq!(report["rounds"][0]["rows"][0]["runs"][0]["verdict"], "ml");
    machine.write("round/score.json", stored.replace("\"format\": 1", "\"format\": 2"));
    machine.run("lab redteam report round").failed_with("score format 2 needs a newer gpuwarden");
}
