//! What the agent says of a job: its findings, and alerts that belong to it.

use std::sync::mpsc;

use serde_json::{Value, json};

use super::{Agent, BUSY, REPLAY, START_S, entries, log, peers};
use crate::diagnosis::write_job;
use crate::support::{Machine, assert_contains};

const FREE: &str = "0,1,70";

/// Writes `a.csv`. Each process is its Slurm job, and its first and last second.
fn with_jobs(log: &str, processes: &[(&str, i64, i64)]) -> Machine {
    let machine = Machine::new();
    let process = |(pid, &(job, start_s, end_s)): (u32, &(&str, i64, i64))| {
        let [start_ns, end_ns] = [start_s, end_s].map(|s| (START_S + s) * 1_000_000_000);
        json!({"pid": pid, "user": "ada", "slurm_job": job, "start_ns": start_ns, "end_ns": end_ns})
    };
    let processes = Vec::from_iter((1..).zip(processes).map(process));
    machine.write("a.csv", log);
    machine.write("a.csv.meta.json", json!({"format": 1, "processes": processes}).to_string());
    machine
}

fn kinds(job: &Value) -> Value {
    job["job"]["findings"].as_array().unwrap().iter().map(|own| own["kind"].clone()).collect()
}

#[test]
fn a_running_job_has_its_findings_in_the_api_the_note_and_the_metrics() {
    let machine = Machine::new();
    write_job(&machine, "small_text_eager", 3);
    let agent = Agent::after(&machine, "small_text_eager.parquet");
    assert_eq!(kinds(&agent.json("/v1/jobs/1")), json!(["launch_bound"]));
    assert_contains(
        &agent.ask("/v1/jobs/1", &[("accept", "text/plain")]).1,
        "  - launch_bound, 0.1",
    );
    assert_eq!(agent.metric("owner_faulty_bursts_total \"launch_bound\" \"training\""), Some(3.0));
    let at_stake_s = agent.metric("job_finding_seconds owner_job=\"1\" \"launch_bound\"").unwrap();
    assert!((600.0..650.0).contains(&at_stake_s), "{at_stake_s}");
}

#[test]
fn gpus_that_a_job_never_opened_count_only_on_the_schedulers_word() {
    let machine = with_jobs(&log(0..2000, |s| if s < 300 { BUSY } else { FREE }), &[("7", 0, 300)]);
    let agent = Agent::after(&machine, "a.csv");
    assert_eq!(kinds(&agent.json("/v1/jobs/7")), json!([]));
    assert_eq!(kinds(&agent.json("/v1/jobs/7?gpus=1&start=")), json!(["idle"]));
    let unseen = |start_s: i64| format!("/v1/jobs/8?gpus=1&start={}", START_S + start_s);
    assert_eq!(kinds(&agent.json(&unseen(1000))), json!(["never_used"]));
    // The GPU worked after this start, so the job may have used it.
    assert_eq!(agent.ask(&unseen(100), &[]).0, 404);
    assert_eq!(agent.ask("/v1/jobs/7?gpus=many", &[]).0, 400);
}

#[test]
fn a_free_gpu_is_not_charged_to_a_job_that_may_have_worked_unseen_on_another() {
    let machine = Machine::new();
    let free = log(0..900, |_| FREE).replace("node1,0,", "node1,1,");
    let busy = log(0..900, |_| BUSY);
    let rows = busy.lines().zip(free.lines()).flat_map(<[_; 2]>::from).skip(1);
    machine.write("a.csv", Vec::from_iter(rows).join("\n") + "\n");
    let agent = Agent::after(&machine, "a.csv");
    assert_eq!(agent.json("/v1/gpus")["gpus"][1]["class"], "idle");
    assert_eq!(agent.ask(&format!("/v1/jobs/8?gpus=1&start={}", START_S + 100), &[]).0, 404);
}

#[test]
fn an_alert_lasts_through_its_jobs_processes_and_ends_when_another_job_comes() {
    let processes = [("7", 0, 198), ("7", 200, 398), ("8", 400, 420)];
    let machine = with_jobs(&log(0..420, |_| BUSY), &processes);
    machine.run(&format!("{REPLAY} a.csv --expect idle")).succeeded();
    let words = |alert: &Value| {
        json!([
            alert["state"],
            alert["owner"]["tenants"][0]["slurm_job"],
            alert["end"].as_str().map(|end| &end[14..18])
        ])
    };
    let alerts = Value::from_iter(entries(&machine, "alert").iter().map(words));
    assert_eq!(alerts, json!([["firing", "7", null], ["resolved", "7", "06:4"]]));
}

#[test]
fn undecided_work_goes_only_to_its_own_webhook_and_names_its_job() {
    let (posts, received) = mpsc::channel();
    let url = peers::serve(move |head, body| {
        let kind = serde_json::from_str::<Value>(body).unwrap()["alert"]["kind"].take();
        posts.send(json!([head.split(' ').nth(1), kind])).unwrap();
        (200, String::new())
    });
    let machine = with_jobs(&log(0..700, |_| BUSY), &[("7", 0, 700)]);
    machine.write("p.toml", "version = 1\n[[rule]]\nforbid = 'mining'\n[[rule]]\nclasses = 'idle'");
    let hooks = format!("--webhook {url}/page --unverified-webhook {url}/digest");
    let mut agent = Agent::after(&machine, &format!("a.csv --policy p.toml {hooks}"));
    let mut posts = Vec::new();
    agent.process.wait_until("two posts", || {
        posts.extend(received.try_iter());
        posts.len() == 2
    });
    posts.sort_by_key(Value::to_string);
    assert_eq!(json!(posts), json!([["/digest", "unverified"], ["/page", "class"]]));
    let labels = "alert status=\"unverified\" owner_user=\"ada\" owner_job=\"7\" class=\"busy\"";
    assert_eq!(agent.metric(labels), Some(1.0));
}
