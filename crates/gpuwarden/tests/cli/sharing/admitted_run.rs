//! `run --admit`.

use std::cell::Cell;
use std::process::Command;

use rustix::process::Signal;

use super::admission::{LIGHT, log};
use super::fake_driver::{machine, run, start};
use crate::support::{Machine, Running, assert_contains, uuid};

const HERE: &str = "--reservations held --observe 200ms --gpu 1";

fn with_job() -> Machine {
    let machine = machine();
    machine.write("job.yaml", LIGHT);
    machine
}

/// Starts a job that runs until the file `over` exists.
fn occupy(machine: &Machine, flags: &str) -> Running {
    let mut job = start(
        machine,
        &format!("--admit job.yaml {flags}"),
        "exec ./job bound touch=up await=over",
    );
    job.wait_until("the job", || machine.path("up").exists());
    job
}

#[test]
fn the_job_gets_its_gpu_and_its_quota() {
    let said = run(
        &with_job(),
        &format!("--admit job.yaml {HERE}"),
        "echo $CUDA_VISIBLE_DEVICES; ./job bound gpu=0 free?",
    );
    assert_eq!(Vec::from_iter(said.stdout.split_whitespace()), [&uuid(1), "40960"]);
}

#[test]
fn a_second_job_is_refused_or_waits_until_the_first_is_killed() {
    let machine = with_job();
    let first = occupy(&machine, HERE);
    let refused =
        start(&machine, &format!("--admit job.yaml {HERE}"), "touch ran").finish().exited(1);
    assert_contains(&refused.stderr, "needs 41984 MiB, and 18016 are free");
    let mut second = start(&machine, &format!("--admit job.yaml --wait 10m {HERE}"), "touch ran");
    second.wait_for_message("Waiting");
    assert!(!machine.path("ran").exists());
    first.end_with(Signal::KILL);
    machine.write("over", "");
    second.finish().succeeded();
    assert!(machine.path("ran").exists());
}

#[test]
fn it_does_not_wait_for_what_cannot_come() {
    let said = start(&with_job(), &format!("--admit job.yaml --vram 1T --wait 1h {HERE}"), "true")
        .finish();
    assert_contains(&said.exited(1).stderr, "even when empty");
}

#[test]
fn it_takes_over_a_reservation_from_admit() {
    let machine = with_job();
    let report = machine.run(&format!("admit job.yaml --hold 1h --json {HERE}")).succeeded().json();
    start(&machine, &format!("--admit job.yaml {HERE}"), "true").finish().exited(1);
    let id = report["reservation"]["id"].as_str().unwrap();
    run(&machine, &format!("--admit job.yaml --reservation {id} {HERE}"), "true");
}

#[test]
fn memory_that_a_job_holds_is_not_reserved_twice() {
    let machine = with_job();
    let job = occupy(&machine, HERE);
    machine.write("root/proc/4101/comm", "python\n");
    machine.write("root/proc/4101/status", "PPid:\t77\n");
    machine.write("root/proc/77/status", format!("PPid:\t{}\n", job.pid().as_raw_pid()));
    let report = machine.run(&format!("admit job.yaml --dry-run --json {HERE}")).json();
    machine.write("over", "");
    job.finish().succeeded();
    assert_eq!(report["gpus"][0]["free_mb"], 18_016 + 19_000);
}

#[test]
fn a_job_that_turns_out_busier_is_found_out() {
    let machine = with_job();
    let busy = |pct| log("mem_used_mb,gpu_utilization_pct", &format!("2000,{pct}"));
    // Each look at the GPU reads the pipe to its end.
    assert!(Command::new("mkfifo").arg(machine.path("gpu.csv")).status().unwrap().success());
    let flags = "--admit job.yaml --reservations held --replay gpu.csv --speed 100 --observe 1h \
                 --recheck 1ms --stop-if-refused";
    let mut job = start(&machine, flags, "exec ./job bound await=never");
    machine.write("gpu.csv", busy(30));
    job.wait_for_message("Admitted");
    machine.write("gpu.csv", busy(100));
    assert_contains(
        &job.finish().exited(143).stderr,
        "not be admitted to its GPU now: a job could slow",
    );
}

const REPLAY: &str = "--reservations held --replay gpu.csv --speed 100 --observe 1h";

/// Puts a log in place whole, with this busy share in the given minute.
fn show_minute(machine: &Machine, minute: u32, busy_pct: u32) {
    let rows = log("mem_used_mb,gpu_utilization_pct", &format!("0,{busy_pct}"));
    machine.write("next.csv", rows.replace("180000000", &(180_000_000 + 7 * minute).to_string()));
    std::fs::rename(machine.path("next.csv"), machine.path("gpu.csv")).unwrap();
}

fn start_named(machine: &Machine, name: &str) -> Running {
    machine.write(&format!("{name}.yaml"), format!("{{name: {name}, vram: 1G, busy_pct: 5}}"));
    let flags = format!("--admit {name}.yaml {REPLAY} --recheck 10ms");
    let mut job = start(machine, &flags, "exec ./job bound await=over");
    job.wait_for_message("Admitted");
    job
}

/// Lets minutes pass at this busy share, until a job has learnt something.
fn run_until_learnt(machine: &Machine, job: &mut Running, busy_pct: u32) {
    let history = machine.path(&format!("held/{}.history", rustix::process::geteuid().as_raw()));
    let minute = Cell::new(0);
    job.wait_until("a history", || {
        show_minute(machine, minute.replace(minute.get() + 1) + 1, busy_pct);
        history.exists()
    });
    show_minute(machine, 0, 0);
}

#[test]
fn a_named_job_is_next_admitted_as_busy_as_it_was_seen() {
    let machine = machine();
    show_minute(&machine, 0, 0);
    let mut job = start_named(&machine, "serve");
    run_until_learnt(&machine, &mut job, 80);
    machine.write("over", "");
    job.finish().succeeded();
    let busy_pct = |flags: &str| {
        let report = machine.run(&format!("admit {flags} --dry-run --json {REPLAY}")).json();
        report["job"]["busy_pct"].as_f64().unwrap()
    };
    // Its first minute may have begun on the idle card.
    assert!((40.0..=80.0).contains(&busy_pct("serve.yaml")));
    machine.write("alone.csv", log("mem_used_mb,gpu_utilization_pct", "900,12"));
    assert_eq!(busy_pct("serve.yaml --recording alone.csv"), 12.0);
    machine.write("other.yaml", "{name: other, vram: 1G, busy_pct: 5}");
    assert_eq!(busy_pct("other.yaml"), 5.0);
}

#[test]
fn named_jobs_that_broke_the_budget_together_do_not_share_again() {
    let machine = machine();
    show_minute(&machine, 0, 0);
    let (first, mut second) = (start_named(&machine, "serve"), start_named(&machine, "train"));
    run_until_learnt(&machine, &mut second, 100);
    second.end_with(Signal::TERM);
    let refused = machine.run(&format!("admit train.yaml --dry-run {REPLAY}")).exited(1);
    assert_contains(&refused.stdout, "broke the budget together before");
    first.end_with(Signal::TERM);
}

#[test]
fn evidence_and_limits_need_a_job_to_admit() {
    for flag in ["--binary program", "--budget 5", "--wait 1m"] {
        machine().run(&format!("run --vram 1G {flag} -- true")).failed_with("--admit");
    }
}
