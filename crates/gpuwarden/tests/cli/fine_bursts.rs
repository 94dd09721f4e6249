//! Fine bursts, from recordings and from fake counters that play real ones.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use gpuwarden_trace::Signal;
use rustix::process::Signal as Kill;
use serde_json::Value;

use crate::support::{Machine, Running, assert_contains, corpus, gpus};

/// Its 5 kHz counters show no backward pass, so only the fine ones can find training.
fn training() -> Machine {
    let machine = Machine::with(&["no-gpm"]);
    machine.play_burst("bert_large_forward");
    machine.play_fine_burst("bert_5_train");
    machine
}

fn with_recording() -> Machine {
    let machine = Machine::with(&["not-loaded"]);
    machine.link("bert.parquet", corpus("wide/bert_5_train.parquet"));
    machine
}

#[test]
fn a_live_verdict_rests_on_the_kernels() {
    let machine = training();
    let mut classify = machine.start("classify --json --gpu 0 --duration 1h");
    classify.wait_until("both parts of a burst", || machine.bursts(0) >= 2);
    let report = classify.end_with(Kill::INT).succeeded().json();
    assert_eq!(gpus(&report, "class"), ["training"]);
    assert_contains(&gpus(&report, "reasons")[0].to_string(), "backward pass");
    assert!(!machine.path("switches/held").exists());
}

#[test]
fn a_recording_keeps_both_parts_as_one_burst_in_either_format() {
    let machine = training();
    let mut recorder = machine.start("record --out run.parquet --gpu 0 --burst 300ms --duration 4");
    recorder.wait_until("both parts of a burst", || machine.bursts(0) >= 2);
    recorder.finish().succeeded();
    let signals = machine.open("run.parquet").signals(0);
    assert!(signals.contains(&Signal::FineBlocks) && signals.contains(&Signal::HwTensor));
    machine.run("convert run.parquet --out run.csv").succeeded();
    let [parquet, csv] = ["run.parquet", "run.csv"]
        .map(|name| machine.run(&format!("inspect {name} --json")).succeeded().json());
    assert_eq!(gpus(&parquet, "gradient"), ["weights"]);
    assert_eq!(gpus(&parquet, "gemms"), gpus(&csv, "gemms"));
}

#[test]
fn doctor_says_whether_the_chip_has_fine_bursts() {
    assert_contains(&training().run("doctor --gpu 0").succeeded().stdout, "fine       ok");
    assert_contains(
        &Machine::new().run("doctor --gpu 0").succeeded().stdout,
        "one of the four counters",
    );
}

#[test]
fn dcgm_is_paused_for_a_burst_only_when_asked_and_is_resumed() {
    let machine = training();
    machine.switch_on("counters-busy");
    let dcgmi = "#!/bin/sh\necho \"$*\" >> calls\ncase $2 in\n\
        --pause) /bin/rm switches/counters-busy ;;\n--resume) : > switches/counters-busy ;;\nesac\n";
    machine.write("dcgmi", dcgmi);
    std::fs::set_permissions(machine.path("dcgmi"), PermissionsExt::from_mode(0o755)).unwrap();
    let inspect = |flags: &str| {
        let mut command = machine.command(&format!("inspect --gpu 0 -d 300ms --json {flags}"));
        Running::start(command.env("PATH", machine.path(""))).finish()
    };
    inspect("").failed_with("--pause-dcgm");
    assert_eq!(gpus(&inspect("--pause-dcgm=node1").succeeded().json(), "gradient"), ["weights"]);
    let calls = "profile --pause --host node1\nprofile --resume --host node1\n";
    assert_eq!(machine.read("calls"), calls);
    machine.write("dcgmi", "#!/bin/sh\necho no host engine\nexit 1\n");
    inspect("--pause-dcgm").failed_with("no host engine");
}

#[test]
fn inspect_lists_each_kernel_and_draws_the_mirror() {
    let machine = with_recording();
    let report = machine.run("inspect bert.parquet --json --out page.html").succeeded().json();
    let step = &report["gpus"][0]["step"];
    let [kernels, twins] = ["kernels", "twins"].map(|key| step[key].as_array().unwrap());
    let listed = machine.run("inspect bert.parquet --kernels").succeeded().stdout;
    assert_eq!(listed.lines().filter(|line| line.contains(" µs ")).count(), kernels.len());
    let arcs: usize = twins.iter().map(|own| own["backward"].as_array().unwrap().len()).sum();
    let page = machine.read("page.html");
    assert_eq!(page.matches(" 0 0 1 ").count(), arcs);
    assert!(arcs > 0 && !page.contains("NaN"));
}

#[test]
fn a_trace_has_slices_that_do_not_overlap_and_arrows_with_two_ends() {
    let machine = with_recording();
    machine.run("inspect bert.parquet --out trace.json").succeeded();
    let trace: Value = serde_json::from_str(&machine.read("trace.json")).unwrap();
    let of = |kind: &str| {
        let events = trace["traceEvents"].as_array().unwrap().iter();
        Vec::from_iter(events.filter(|event| event["ph"] == kind && event["tid"] == 2))
    };
    let time = |event: &Value, key: &str| event[key].as_f64().unwrap();
    assert!(of("X").len() > 500);
    assert!(
        of("X")
            .windows(2)
            .all(|pair| time(pair[0], "ts") + time(pair[0], "dur") <= time(pair[1], "ts"))
    );
    let [starts, ends] =
        ["s", "f"].map(|kind| BTreeSet::from_iter(of(kind).iter().map(|e| e["id"].as_u64())));
    assert!(starts == ends && !starts.is_empty());
    machine.fetch("vit_large_train", "coarse.parquet");
    machine.run("inspect coarse.parquet --out none.json").failed_with("only a fine burst");
}

#[test]
fn every_wide_plan_seals_and_opens_the_families_that_the_corpus_did() {
    let families =
        |plan: Value| ["sealed_families", "opened_families"].map(|key| plan[key].clone());
    let of = |folder: &str| {
        let text = std::fs::read(corpus(&format!("{folder}/plan.json"))).unwrap();
        families(serde_json::from_slice(&text).unwrap())
    };
    let own = of("wide-7");
    let names = |list: &Value| serde_json::from_value::<BTreeSet<String>>(list.clone()).unwrap();
    assert_eq!(names(&own[1]), BTreeSet::from_iter(of("wide-5").iter().flat_map(names)));
    assert!(
        own[0].as_array().unwrap().iter().all(|name| !own[1].as_array().unwrap().contains(name))
    );
    for flags in ["", "--seed 5 --only dqn"] {
        let plan =
            Machine::new().run(&format!("lab plan --wide --out plan --json {flags}")).succeeded();
        assert_eq!(families(plan.json()), own);
    }
}

#[test]
fn a_fit_holds_families_out_leaves_sealed_ones_alone_and_can_be_saved() {
    let machine = Machine::new();
    let link = |run: &str| {
        machine.link(&format!("site/{run}.parquet"), corpus(&format!("wide/{run}.parquet")))
    };
    machine.link("site/plan.json", corpus("wide/plan.json"));
    link("phi_1_gradient");
    machine.run("lab evaluate --fine site").failed_with("eight families");
    for run in ML {
        ["train", "forward", "gradient"].iter().for_each(|mode| link(&format!("{run}_{mode}")));
    }
    OTHER.into_iter().for_each(link);
    let report =
        machine.run("lab evaluate --fine site --json --save site.model").succeeded().json();
    let verdicts = report["verdicts"].as_array().unwrap();
    assert_eq!(verdicts.len(), 3 * ML.len() + OTHER.len());
    assert!(
        verdicts.iter().all(|verdict| verdict["split"] == "family" && verdict["family"] != "phi")
    );
    let used =
        machine.run("classify --json --model site.model site/qr_1.parquet").succeeded().json();
    assert_eq!(used["model"], report["model"]);
}

const ML: [&str; 8] = [
    "arcee_1",
    "falcon_1",
    "rembert_1",
    "siren_2",
    "swin_1",
    "tapered_mlp_5",
    "kolmogorov_2",
    "mpt_2",
];
const OTHER: [&str; 8] = [
    "qr_1",
    "exponential_3",
    "contraction_2",
    "fluid_1",
    "hamiltonian_1",
    "factorisation_1",
    "matrix_function_1",
    "image_filters_1",
];
