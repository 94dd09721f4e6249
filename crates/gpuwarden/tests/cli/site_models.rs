//! Models that know a site's own workloads from logs alone. The runs are made by repeating the
//! corpus's readings, so these tests show the mechanism and measure no accuracy.

use std::fs;

use serde_json::{Value, json};

use crate::diagnosis::write_jobs;
use crate::support::{Machine, assert_contains, corpus, gpus};

const TRAINING: &str = "bert_large_train";
const INFERENCE: &str = "t5_base_forward";

/// A log of one job, without bursts. Each length visits the readings in another order.
fn write_log(machine: &Machine, name: &str, run: &str, seconds: i64) {
    write_jobs(&machine.path(name), &[corpus(&format!("{run}.parquet"))], seconds, 0);
}

fn with_site(runs_of_each: i64) -> Machine {
    let (machine, mut index) = (Machine::new(), "file,class,family\n".to_owned());
    for (run, class) in [(TRAINING, "training"), (INFERENCE, "inference")] {
        for number in 0..runs_of_each {
            write_log(&machine, &format!("site/{run}{number}.parquet"), run, 150 + 7 * number);
            index += &format!("{run}{number},{class},{run}\n");
        }
    }
    machine.write("site/index.csv", index);
    machine
}

fn verdicts(machine: &Machine, runs: &[&str]) -> Value {
    let judge = |run: &&str| {
        let _ = fs::remove_file(machine.path("new.parquet"));
        write_log(machine, "new.parquet", run, 300);
        let report =
            machine.run("classify new.parquet --model site.model --json").succeeded().json();
        gpus(&report, "class").remove(0)
    };
    runs.iter().map(judge).collect()
}

#[test]
fn known_workloads_are_named_and_unfamiliar_ones_are_not() {
    let machine = with_site(6);
    let said = machine.run("lab train site --out site.model").succeeded().stdout;
    assert_contains(&said, "training, 6 runs: named for");
    assert_eq!(verdicts(&machine, &[TRAINING, INFERENCE]), json!(["training", "inference"]));
    let unfamiliar = verdicts(&machine, &["vit_large_train", "llama7b_prefill", "md_small"]);
    let is_named = |class: &Value| class == "training" || class == "inference";
    assert!(!unfamiliar.as_array().unwrap().iter().any(is_named), "{unfamiliar}");
}

#[test]
fn too_few_runs_name_nothing_and_the_fit_says_so() {
    let machine = with_site(3);
    let said = machine.run("lab train site --out site.model").succeeded().stdout;
    assert_contains(&said, "training, 3 runs: not named, since that takes 5 runs");
    assert_ne!(verdicts(&machine, &[TRAINING]), json!(["training"]));
}

#[test]
fn a_node_without_counters_learns_from_an_agents_bursts() {
    let machine = Machine::new();
    let jobs =
        [TRAINING, INFERENCE].repeat(6).into_iter().map(|run| corpus(&format!("{run}.parquet")));
    write_jobs(&machine.path("node.parquet"), &Vec::from_iter(jobs), 240, 3);
    let replay = "agent --listen 0 --speed 1e9 --exit-at-end --key key --out out --replay";
    machine.run(&format!("{replay} node.parquet")).succeeded();
    let fitted = machine.run("lab train out --out site.model --json").succeeded().json();
    assert_eq!(json!([fitted["runs"]["training"], fitted["runs"]["inference"]]), json!([6, 6]));
    assert_eq!(verdicts(&machine, &[TRAINING, INFERENCE]), json!(["training", "inference"]));
}
