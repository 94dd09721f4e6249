//! `tune measure` and `tune apply`. Clocks are set only in the fake NVML, which logs each call.

use std::fs;

use rustix::process::Signal;

use crate::support::{Machine, Running, assert_contains};

const APPLY: &str = "tune apply plan.json --gpu 0 --json";
/// It ends when the file `done` appears, or its folder goes.
const JOB: &str = "-- sh job.sh";

fn with_plan(switches: &[&str], core_mhz: u32) -> Machine {
    let machine = Machine::with(switches);
    machine.write(
        "job.sh",
        "touch started; while [ -e job.sh ] && [ ! -e done ]; do sleep 0.1; done; exit 7",
    );
    let rows = format!("a,k,1980,2619,10,400\na,k,{core_mhz},2619,10,200\n");
    machine
        .write("sweep.csv", format!("application,kernel,core_mhz,mem_mhz,time_ms,power_w\n{rows}"));
    machine.run("tune plan sweep.csv --out plan.json").succeeded();
    machine
}

fn calls(machine: &Machine) -> Vec<String> {
    let log = fs::read_to_string(machine.path("switches/clock-calls")).unwrap_or_default();
    log.lines().map(str::to_owned).collect()
}

fn locked(machine: &Machine) -> Running {
    let mut running = machine.start(&format!("{APPLY} --set-clocks {JOB}"));
    running.wait_for_message("set core 990 MHz");
    running
}

#[test]
fn a_recorded_loop_is_one_phase_whose_energy_agrees_with_the_drivers_counter() {
    let machine = Machine::new();
    for (run, step_ms) in [("vit_large_train", 291.0), ("md_large", 77.3)] {
        machine.fetch(run, "run.parquet");
        let command =
            "tune measure --replay run.parquet --speed 1000 --out runs.csv --force --json";
        let report = machine.run(command).succeeded().json();
        let [phase] = &report["phases"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert!((phase["time_ms"].as_f64().unwrap() / step_ms - 1.0).abs() < 0.03, "{phase}");
        assert!(
            report["energy_check"]["difference_pct"].as_f64().unwrap().abs() < 3.0,
            "{report:#}"
        );
        assert_contains(&machine.read("runs.csv"), "power_w,dram_active_pct,tensor_active_pct");
    }
    machine.run("tune measure --replay run.parquet --out runs.csv").failed_with("give --force");
}

#[test]
fn measuring_and_a_dry_run_set_nothing() {
    let machine = with_plan(&[], 990);
    let mut dry = machine.start(&format!("{APPLY} --dry-run {JOB}"));
    dry.wait_for_message("would set core 990 MHz, memory 2619 MHz");
    let mut measuring = machine.start(&format!("tune measure --gpu 1 --no-burst --json {JOB}"));
    measuring.wait_until("three seconds", || machine.reads(1) >= 35);
    machine.write("done", "");
    assert_eq!(dry.finish().exited(7).json()["dry_run"], true);
    let report = measuring.finish().exited(7).json();
    assert_eq!(report["phases"][0]["core_mhz"], 1980);
    assert_eq!(report["advice"]["core_clock"]["options"][0]["value"], 1890);
    assert_eq!(calls(&machine), [""; 0]);
}

#[test]
fn a_sweep_visits_each_setting_and_gives_a_plan() {
    let machine = with_plan(&[], 990);
    let flags =
        "--set-clocks --core-clocks 990 --memory-clocks 1593 --no-burst --out own.csv --json";
    let mut sweeping = machine.start(&format!("tune measure --gpu 0 {flags} {JOB}"));
    sweeping.wait_until("a whole round", || calls(&machine).len() >= 5);
    machine.write("done", "");
    assert!(sweeping.finish().exited(7).json()["switch_ms"].is_f64());
    assert_eq!(
        calls(&machine)[..5],
        ["core free", "memory 1593", "core 990", "core free", "memory free"]
    );
    assert_contains(&machine.read("own.csv"), "program,phase-1,990,1593,");
    machine.run("tune plan own.csv").succeeded();
}

#[test]
fn a_plan_over_its_budget_is_backed_off_and_a_signal_restores_the_card() {
    // The fake is as active at any clock, so it slows with its core.
    let machine = with_plan(&[], 990);
    let mut running = locked(&machine);
    machine.run(&format!("{APPLY} --set-clocks -- true")).failed_with("another gpuwarden");
    running.wait_for_message("(trial)");
    let report = running.end_with(Signal::TERM).exited(143).json();
    assert!(
        report["back_offs"] == 1 && report["slowdown_pct"].as_f64().unwrap() > 5.0,
        "{report:#}"
    );
    assert!(report["decisions"][1]["setting"]["core_mhz"].as_u64().unwrap() > 990);
    assert_eq!(calls(&machine).last().unwrap(), "core free");
}

#[test]
fn clocks_that_a_kill_left_locked_are_restored_at_the_next_start() {
    let machine = with_plan(&[], 990);
    locked(&machine).end_with(Signal::KILL);
    let left = calls(&machine);
    assert_eq!(left.last().unwrap(), "core 990");
    assert_contains(
        &machine.run(&format!("{APPLY} --dry-run -- true")).stderr,
        "Any run with --set-clocks",
    );
    assert_eq!(calls(&machine), left);
    assert_contains(&machine.run(&format!("{APPLY} --set-clocks -- true")).stderr, "undone first");
    assert_eq!(calls(&machine)[left.len()..][..2], ["core free", "memory free"]);
    assert!(!machine.run(&format!("{APPLY} --dry-run -- true")).stderr.contains("killed"));
}

#[test]
fn a_power_limit_is_searched_from_the_present_one_and_put_back_even_after_a_kill() {
    const SEARCH: &str = "tune apply --gpu 0 --set-power-limit --json";
    let machine = with_plan(&[], 990);
    let start = || {
        let mut running = machine.start(&format!("{SEARCH} {JOB}"));
        running.wait_for_message("set a power limit of 625 W (trial)");
        running
    };
    let report = start().end_with(Signal::TERM).exited(143).json();
    assert_eq!(report["decisions"][0]["setting"]["power_limit_w"], 625);
    let made = calls(&machine);
    assert_eq!((&made[1][..], &made[made.len() - 1][..]), ("limit 625", "limit 650"));
    assert!(made.iter().all(|call| call.starts_with("limit")), "{made:?}");
    start().end_with(Signal::KILL);
    let left = calls(&machine).len();
    assert_contains(&machine.run(&format!("{APPLY} --set-clocks -- true")).stderr, "undone first");
    assert_eq!(calls(&machine)[left], "limit 650");

    let denied = with_plan(&["clocks-denied"], 990);
    denied.run(&format!("{SEARCH} {JOB}")).failed_with("needs root");
    assert!(!denied.path("started").exists());
}

#[test]
fn a_lost_card_leaves_the_job_running_and_the_clocks_marked() {
    let machine = with_plan(&[], 990);
    let mut running = locked(&machine);
    machine.switch_on("lost-0");
    running.wait_for_message("fallen off the bus");
    machine.write("done", "");
    running.finish().exited(7);
    machine.switch_off("lost-0");
    assert_contains(&machine.run(&format!("{APPLY} --dry-run -- true")).stderr, "clocks locked");
}

#[test]
fn a_refusal_names_its_cause_before_the_job_starts_or_a_clock_changes() {
    for (switches, core_mhz, flags, cause) in [
        (&["clocks-denied"][..], 990, "--gpu 0 --set-clocks", "needs root"),
        (
            &[],
            1000,
            "--gpu 0 --set-clocks",
            "does not offer core 1000 MHz, memory 2619 MHz. The nearest is core 990",
        ),
        (&[], 990, "--set-clocks", "Choose one with --gpu"),
        (&[], 990, "--gpu 0", "--set-clocks|--set-power-limit|--dry-run"),
    ] {
        let machine = with_plan(switches, core_mhz);
        machine.run(&format!("tune apply plan.json {flags} {JOB}")).failed_with(cause);
        assert!(calls(&machine).is_empty() && !machine.path("started").exists());
    }
}

#[test]
fn a_fine_burst_gives_the_step_and_its_kernels_with_no_profiler() {
    let machine = with_plan(&[], 990);
    machine.play_burst("bert_large_train");
    machine.play_fine_burst("bert_5_train");
    let files = "--out runs.csv --sequence order.csv";
    let mut measuring =
        machine.start(&format!("tune measure --gpu 0 --kernels {files} --json {JOB}"));
    measuring.wait_until("twelve seconds", || machine.reads(0) >= 120);
    machine.write("done", "");
    let report = measuring.finish().exited(7).json();
    let (step, step_ms) = (&report["step"], report["phases"][0]["time_ms"].as_f64().unwrap());
    let rows = step["kernels"].as_array().unwrap();
    let launches: u64 = rows.iter().map(|row| row["launches"].as_u64().unwrap()).sum();
    assert!(step["profiled_launches"] == launches && 2 * rows.len() < launches as usize, "{step}");
    // The fake card has a kernel running 90% of the time.
    assert!(
        (step["time_ms"].as_f64().unwrap() / step_ms - 0.9).abs() < 0.05,
        "{step_ms}, {}",
        step["time_ms"]
    );
    let plan = machine.run("tune plan runs.csv --sequence order.csv --granularity all --json");
    assert_eq!(plan.succeeded().json()["steps"][0]["core_mhz"], 1890);

    machine.fetch("md_large", "run.parquet");
    machine
        .run("tune measure --replay run.parquet --speed 1000 --kernels")
        .failed_with("no fine burst");
}
