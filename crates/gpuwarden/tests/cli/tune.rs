//! `tune`.

use std::path::Path;
use std::process::Command;

use gpuwarden_tune::Plan;

use crate::support::{Machine, assert_contains};

const MADE_UP: &str = include_str!("../../../tune/tests/fixtures/made-up-sweep.csv");

fn swept() -> Machine {
    let machine = Machine::new();
    machine.write("sweep.csv", MADE_UP);
    machine
}

#[test]
fn a_fitted_model_plans_from_runs_at_the_highest_clocks() {
    let machine = swept();
    let fitted = machine.run("tune fit sweep.csv --out model.json --json").succeeded().json();
    assert_eq!(fitted["kernels"], 8);
    let top = MADE_UP.lines().filter(|line| line.contains("1400,900") || line.contains("_mhz"));
    machine.write("runs.csv", Vec::from_iter(top).join("\n"));
    machine.write("order.csv", "kernel,launches\ngemm_kernel,900\ncopy_kernel,10\n");
    assert_contains(&machine.run("tune plan runs.csv").succeeded().stderr, "other cards' sweeps");
    let command = "tune plan runs.csv --model model.json --sequence order.csv --slowdown 2%";
    let report = machine.run(&format!("{command} -o plan.json --plot f.svg --json")).succeeded();
    let (report, plan) = (report.json(), machine.read("plan.json"));
    let plan = Plan::from_bytes(plan.as_bytes()).unwrap();
    assert_eq!(Vec::from_iter(plan.steps.iter().map(|step| step.setting.core_mhz)), [1400, 1000]);
    assert_eq!(report["planned"]["saving_pct"], plan.planned.saving_pct);
    assert_eq!(report["frontier"]["single"].as_array().unwrap().len(), 6);
    assert_contains(&machine.read("f.svg"), "Predicted by a model, with 50 ms");
}

#[test]
fn a_model_without_memory_traffic_still_keeps_its_budget() {
    let report = swept().run("tune evaluate sweep.csv --counters none --slowdown 10 --json");
    assert_eq!(report.succeeded().json()["over_budget_pct"], 0.0);
}

#[test]
fn another_card_is_pooled_but_never_the_same_sweep() {
    let machine = swept();
    machine.write("copy.csv", MADE_UP);
    machine.write("other.csv", MADE_UP.replace(",900,", ",950,").replace("dram_gbps", "hbm"));
    machine.run("tune fit sweep.csv --pool other.csv --out model.json").succeeded();
    machine
        .run("tune fit sweep.csv --pool other.csv --out other.csv --force")
        .failed_with("also an input");
    let report = machine.run("tune evaluate sweep.csv --pool other.csv --known 4 --json");
    assert_eq!(report.succeeded().json()["applications"], 8);
    machine.run("tune evaluate sweep.csv --pool copy.csv").failed_with("no other card's");
    machine.run("tune evaluate sweep.csv --known 8").failed_with("at least 9");
}

#[test]
fn the_search_for_a_limit_is_replayed_with_its_trials() {
    let machine = Machine::new();
    let trace = "job,power_limit_w,time_ms,power_w\na,300,100,250\na,200,102,190\na,100,200,95\n";
    machine.write("limits.csv", trace);
    let report = machine.run("tune evaluate --power-limits limits.csv --json").succeeded().json();
    let saving_pct = |way: &str| report["searches"][0][way]["saving_pct"].as_f64().unwrap();
    assert!((saving_pct("oracle") - 22.48).abs() < 1e-6);
    assert!((22.0..22.4).contains(&saving_pct("searched")), "{report:#}");
    machine.write("limits.csv", format!("{trace}a,200,1,1"));
    machine.run("tune evaluate --power-limits limits.csv").failed_with("line 5: job \"a\" has");
}

#[test]
fn flags_become_the_request() {
    let machine = swept();
    let request = |flags: &str| {
        let report = machine.run(&format!("tune plan sweep.csv --json {flags}")).succeeded().json();
        report["request"].clone()
    };
    assert_eq!(request("--power-cap 200")["goal"]["power_w"], 200.0);
    assert_eq!(request("--goal edp")["goal"]["name"], "energy_delay");
    assert_eq!(request("--slowdown 0")["goal"]["slowdown_pct"], 0.0);
    assert_eq!(request("--policy aggressive")["policy"], "aggressive");
    assert_eq!(request("--granularity 3")["granularity"]["kernels"], 3);
    assert_eq!(request("--granularity 2s")["granularity"]["window_ms"], 2000.0);
    assert_eq!(request("--switch-latency 500us")["switch_ms"], 0.5);
    for (flags, message) in [
        ("--goal speed --slowdown 3", "--slowdown goes with"),
        ("--goal power-cap", "needs --power-cap"),
        ("--switch-latency 50", "with its unit"),
        ("--granularity 0", "give kernel"),
        ("--application nobody", "\"nobody\""),
    ] {
        machine.run(&format!("tune plan sweep.csv {flags}")).failed_with(message);
    }
}

#[test]
fn nothing_is_overwritten_unasked_and_an_input_never() {
    let machine = swept();
    machine.write("kept", "mine");
    for command in ["fit sweep.csv --out", "plan sweep.csv --out", "plan sweep.csv --plot"] {
        machine.run(&format!("tune {command} kept")).failed_with("--force");
        machine.run(&format!("tune {command} ./sweep.csv --force")).failed_with("also an input");
    }
    machine.run("tune plan sweep.csv --out both --plot ./both").failed_with("the same file");
    assert_eq!(machine.read("kept"), "mine");
    machine.run("tune plan sweep.csv --out kept --force").succeeded();
    assert_contains(&machine.read("kept"), "gpuwarden-tune-plan");
}

#[test]
fn errors_name_the_file_and_names_stay_text() {
    let machine = swept();
    machine.write("bad.csv", MADE_UP.replacen("100.00", "soon", 1));
    machine.run("tune evaluate bad.csv").failed_with("bad.csv: line 2: time_ms is \"soon\"");
    machine.write("odd.csv", MADE_UP.replace("gemm_kernel", "gemm\x07<T>"));
    assert_contains(&machine.run("tune plan odd.csv").succeeded().stdout, "gemm\u{fffd}<T>");
}

#[test]
fn evaluate_reports_by_data_set_and_pooled() {
    let machine = swept();
    machine.write("other.csv", MADE_UP);
    let command = "tune evaluate sweep.csv other.csv --learner analytical";
    let report = machine.run(&format!("{command} --json")).succeeded().json();
    assert_eq!(report["applications"], 16);
    for key in ["time_error_pct", "power_error_pct", "oracle_share_pct", "over_budget_pct"] {
        let [pooled, one] = [&report, &report["data_sets"]["other.csv"]].map(|s| s[key].as_f64());
        assert!((pooled.unwrap() - one.unwrap()).abs() < 1e-9, "{key}");
    }
    let each = report["held_out"].as_array().unwrap().iter().map(|held| &held["time_error_pct"]);
    let mean = each.map(|error| error.as_f64().unwrap()).sum::<f64>() / 16.0;
    assert!((mean - report["time_error_pct"].as_f64().unwrap()).abs() < 1e-9);
    let interval = &report["oracle_share_interval_pct"];
    assert!(
        [&interval[0], &report["oracle_share_pct"], &interval[1]]
            .map(|n| n.as_f64().unwrap())
            .is_sorted()
    );
    assert_contains(&machine.run(command).succeeded().stdout, "Savings are replayed");
    machine.run("tune evaluate sweep.csv ./sweep.csv").failed_with("given twice");
}

#[test]
#[ignore = "needs published data: set GPUWARDEN_PUBLIC_DATA"]
fn a_published_sweep_is_predicted_as_well_as_documented() {
    let public =
        std::env::var_os("GPUWARDEN_PUBLIC_DATA").expect("GPUWARDEN_PUBLIC_DATA is not set");
    let machine = Machine::new();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benchmarks/clock_sweeps.py");
    let paths = [script, Path::new(&public).join("clocks"), machine.path("sweeps")];
    assert!(Command::new("python3").args(paths).output().unwrap().status.success());
    let evaluate = |arguments: &str| {
        machine.run(&format!("tune evaluate --json {arguments}")).succeeded().json()
    };
    for (arguments, least_share_pct) in
        [("counters/gtx980-high.csv --known 5", 60.0), ("counters/v100.csv", 45.0)]
    {
        let report = evaluate(&format!("sweeps/{arguments}"));
        let figure = |key: &str| report[key].as_f64().unwrap();
        assert!(figure("time_error_pct") < 4.0 && figure("over_budget_pct") < 5.0, "{arguments}");
        assert!(figure("oracle_share_pct") > least_share_pct, "{arguments}");
    }
    assert!(evaluate("sweeps/bare/rtx2070s.csv")["over_budget_pct"].as_f64().unwrap() <= 10.0);
    let traces = ["a40", "p100", "rtx6000", "v100"].map(|card| format!("sweeps/limits/{card}.csv"));
    let report = evaluate(&format!("--power-limits {}", traces.join(" ")));
    assert!(report["searches"][0]["searched"]["oracle_share_pct"].as_f64().unwrap() > 90.0);
}
