//! `audit --prometheus`, on made-up histories. `.ci/fleet` runs it on a real server.

use serde_json::{Value, json};

use super::audits::totals;
use super::{START_S, peers};
use crate::support::{Finished, Machine, assert_contains, gpus};

const PERIOD: &str = "--since 2026-05-29 --until 2026-05-29T00:30:00Z";

/// A series' labels, and its value at each second after the start.
type Series = (Value, fn(i64) -> Option<f64>);

/// A server that scraped every 30 s, and refuses to give over 200 s at once.
fn server(all: Vec<Series>) -> String {
    refusing_server(all, |_| None)
}

/// One that may refuse a request with a status, given its head.
fn refusing_server(
    all: Vec<Series>,
    mut refusal: impl FnMut(&str) -> Option<u16> + Send + 'static,
) -> String {
    peers::serve(move |head, _| {
        if let Some(status) = refusal(head) {
            return (status, String::new());
        }
        let number = |after: &str| -> i64 {
            let digits = head.split_once(after).unwrap().1.chars().take_while(char::is_ascii_digit);
            String::from_iter(digits).parse().unwrap()
        };
        let (length_s, end_s) = (number("%5B"), number("time=") - START_S);
        if length_s > 200 {
            return (422, json!({"status": "error", "error": "too many samples"}).to_string());
        }
        let is_asked = |series: &&Series| {
            let name = series.0["__name__"].as_str().unwrap();
            ["%7C", "%22"].iter().any(|end| head.contains(&format!("{name}{end}")))
        };
        let page = all.iter().filter(is_asked).filter_map(|(labels, value)| {
            let times =
                (end_s - length_s..=end_s).filter(|s| (0..=1800).contains(s) && s % 30 == 0);
            let values = Vec::from_iter(
                times.filter_map(|s| Some(json!([START_S + s, value(s)?.to_string()]))),
            );
            (!values.is_empty()).then(|| json!({"metric": labels, "values": values}))
        });
        let data = json!({"resultType": "matrix", "result": Vec::from_iter(page)});
        (200, json!({"status": "success", "data": data}).to_string())
    })
}

fn audit(url: &str, flags: &str) -> Finished {
    Machine::new().run(&format!("audit --json --prometheus {url} {PERIOD} {flags}"))
}

/// An agent's series, with its seconds of inference and of mining.
fn agent(start: fn(i64) -> Option<f64>, seconds: [fn(i64) -> Option<f64>; 2]) -> String {
    let labels = |name: &str, class: &str| {
        json!({"__name__": format!("gpuwarden_{name}"), "host": "target", "exported_host": "n1",
               "gpu": "0", "class": class, "owner_user": "a,b"})
    };
    server(vec![
        (json!({"__name__": "gpuwarden_build_info", "host": "n1"}), |_| Some(1.0)),
        (json!({"__name__": "gpuwarden_build_info", "host": "n2", "instance": "2"}), |_| Some(1.0)),
        (labels("account_start_timestamp_seconds", ""), start),
        (labels("account_end_timestamp_seconds", ""), |s| Some((START_S + s) as f64)),
        (labels("owner_seconds_total", "inference"), seconds[0]),
        (labels("owner_seconds_total", "mining"), seconds[1]),
    ])
}

fn seconds_by_class(report: &Value) -> Vec<f64> {
    let rows = report["by_class"].as_array().unwrap().iter();
    rows.map(|row| (row["hours"].as_f64().unwrap() * 3600.0).round()).collect()
}

#[test]
fn totals_from_before_the_period_stay_out_and_a_stretch_is_a_breach() {
    let old = |_| Some(START_S as f64 - 5000.0);
    let url = agent(
        old,
        [|s| Some((5000 + s.min(1200)) as f64), |s| (s > 1200).then_some((s - 1200) as f64)],
    );
    let report = audit(&url, "--expect inference").exited(1).json();
    assert_eq!(seconds_by_class(&report), [1200.0, 600.0]);
    let limits = report["limits"].to_string();
    assert!(limits.contains("agent of n2") && !limits.contains("agent of n1"), "{limits}");
    assert_eq!(report["policy"]["findings"][0]["start"], "2026-05-29T00:20:00Z");
    assert_eq!(
        json!([report["gpus"][0]["label"], report["by_owner"][0]["users"]]),
        json!(["n1 GPU 0", ["a,b"]])
    );
}

#[test]
fn time_of_unknown_order_counts_and_flags_nobody() {
    let rarely = |s: i64| (s % 900 == 0).then_some(START_S as f64);
    let url = agent(rarely, [|s| Some(s as f64 * 0.8), |s| Some(s as f64 * 0.2)]);
    let report = audit(&url, "--expect inference").exited(3).json();
    assert_eq!(seconds_by_class(&report), [1440.0, 360.0]);
    assert_contains(&report["policy"].to_string(), "at one stretch");
}

#[test]
fn a_restart_is_a_gap_and_its_totals_start_anew() {
    let start =
        |s: i64| (!(601..900).contains(&s)).then_some((START_S + s.min(900) / 900 * 900) as f64);
    let url = agent(start, [|s| Some(if s < 900 { s } else { s - 900 } as f64), |_| None]);
    let report = audit(&url, "").succeeded().json();
    assert_eq!(seconds_by_class(&report), [1500.0]);
    assert_eq!((report["gap_hours"].as_f64().unwrap() * 3600.0).round(), 300.0);
}

#[test]
fn a_stock_exporter_gives_totals_and_pods_across_pages() {
    let labels = |name: &str, pod: &str| {
        json!({"__name__": format!("DCGM_FI_DEV_{name}"), "gpu": "0", "UUID": "GPU-1", "Hostname": "n1",
               "pod": "nvidia-dcgm-exporter-x", "exported_pod": pod, "exported_namespace": "lab"})
    };
    let url = server(vec![
        (labels("GPU_UTIL", "a"), |s| (s <= 600).then_some(0.0)),
        (labels("GPU_UTIL", "nvidia-dcgm-exporter-x"), |s| (s > 600).then_some(0.0)),
        (labels("POWER_USAGE", "a"), |s| (s <= 600).then_some(100.0)),
        (labels("POWER_USAGE", "nvidia-dcgm-exporter-x"), |s| (s > 600).then_some(100.0)),
        (labels("FB_USED", "a"), |s| (s <= 600).then_some(0.0)),
        (labels("FB_USED", "nvidia-dcgm-exporter-x"), |s| (s > 600).then_some(0.0)),
    ]);
    let report = audit(&url, "").succeeded().json();
    assert_eq!(gpus(&report, "label"), ["n1 GPU 0"]);
    assert_eq!(totals(&report), [1800.0, 630.0, 180_000.0]);
    assert_eq!(report["by_owner"][1]["tenants"][0]["namespace"], "lab");
}

/// An idle card that job 7 holds, under the names of dcgm-exporter 4.9.
fn renamed_metrics() -> Vec<Series> {
    let labels = |name: &str| json!({"__name__": format!("DCGM_FI_DEV_{name}"), "gpu": "0", "UUID": "GPU-1", "hpc_job": "7"});
    vec![
        (labels("GPU_UTIL_RATIO"), |_| Some(0.0)),
        (labels("BOARD_POWER_WATTS"), |_| Some(100.0)),
        (labels("FB_USED_BYTES"), |_| Some(0.0)),
    ]
}

#[test]
fn new_metric_names_are_read_from_a_server_that_is_busy_or_takes_no_pattern() {
    let mut requests = 0;
    let busy = refusing_server(renamed_metrics(), move |_| {
        requests += 1;
        (requests == 3).then_some(429)
    });
    let exact = refusing_server(renamed_metrics(), |head| head.contains("%7C").then_some(400));
    for url in [busy, exact] {
        let report = audit(&url, "").succeeded().json();
        assert_eq!(totals(&report), [1800.0, 1800.0, 180_000.0]);
        assert_eq!(report["by_owner"][0]["tenants"][0]["slurm_job"], "7");
    }
}

#[test]
fn a_label_is_text_and_each_refusal_is_named() {
    let echo = peers::serve(|head, _| (400, json!({"error": head}).to_string()));
    audit(&echo, "--label a=\"}").failed_with("a%3D%22%5C%22%7D%22%7D");
    audit(&echo, "--label a{=b").failed_with("NAME=VALUE");
    audit(&server(Vec::new()), "").failed_with("Check --since");
    for (status, body, message) in [
        (401, "", "--token-file"),
        (200, "<html>", "not that of Prometheus"),
        (200, r#"{"data": {"result": []}, "warnings": ["a store is down"]}"#, "only in part"),
        (422, r#"{"error": "too many samples"}"#, "even for one second"),
    ] {
        audit(&peers::serve(move |_, _| (status, body.to_owned())), "").failed_with(message);
    }
}

/// Older exporters of Jobstats name the owner in two gauges, and newer ones in labels.
fn jobstats(has_labels: bool) -> String {
    let labels = |name: &str| {
        let [job, uid] = ["45916256", "3999999"].map(|id| if has_labels { id } else { "" });
        json!({"__name__": format!("nvidia_gpu_{name}"), "instance": "n1:9445", "job": "GPU nodes",
               "ordinal": "2", "minor_number": "0", "uuid": "GPU-1", "name": "NVIDIA A100-PCIE-40GB",
               "jobid": job, "userid": uid, "team": "vision"})
    };
    server(vec![
        (labels("duty_cycle"), |_| Some(90.0)),
        (labels("power_usage_milliwatts"), |_| Some(200_000.0)),
        (labels("memory_used_bytes"), |_| Some(2.147483648e10)),
        (labels("sm_util_percent"), |_| Some(0.8)),
        (labels("any_tensor_util_percent"), |_| Some(35.0)),
        (labels("jobId"), |_| Some(4.5916256e7)),
        (labels("jobUid"), |_| Some(3_999_999.0)),
    ])
}

#[test]
fn both_kinds_of_jobstats_exporter_give_jobs_users_and_activity() {
    for has_labels in [false, true] {
        let report = audit(&jobstats(has_labels), "").succeeded().json();
        assert_eq!(totals(&report), [1800.0, 0.0, 360_000.0]);
        let keys = ["job", "user", "hours", "sm_active_pct", "tensor_active_pct", "peak_memory_mb"];
        let expected = json!(["45916256", "3999999", 0.5, 80.0, 35.0, 20480.0]);
        assert_eq!(json!(keys.map(|key| &report["by_job"][0][key])), expected);
        assert_eq!(gpus(&report, "index"), [2]);
    }
}

#[test]
fn any_label_can_name_the_job_or_the_user() {
    let url = jobstats(true);
    let report = audit(&url, "--job-label team --user-label instance").succeeded().json();
    assert_eq!(report["by_job"][0]["label"], "job vision (n1:9445)");
    audit(&url, "--job-label tema").failed_with("a label tema");
}

#[test]
fn classify_judges_a_servers_readings() {
    let classify = |url: String, flags: &str| {
        Machine::new().run(&format!("classify --json --prometheus {url} {PERIOD} {flags}"))
    };
    let report = classify(server(renamed_metrics()), "").succeeded().json();
    assert_eq!(
        json!([gpus(&report, "class"), gpus(&report, "seconds")]),
        json!([["idle"], [1800.0]])
    );
    classify(jobstats(true), "--expect idle").exited(1);
    classify(server(Vec::new()), "").failed_with("audit --prometheus");
}

#[test]
fn an_agents_metrics_give_a_jobs_activity_and_findings() {
    let labels = |name: &str, kind: &str| {
        let [class, job] =
            ["training", "7"].map(|text| if name.starts_with("owner") { text } else { "" });
        json!({"__name__": format!("gpuwarden_{name}"), "host": "n1", "gpu": "0", "class": class,
               "owner_slurm_job": job, "kind": kind})
    };
    let url = server(vec![
        (labels("account_start_timestamp_seconds", ""), |_| Some(START_S as f64)),
        (labels("account_end_timestamp_seconds", ""), |s| Some((START_S + s) as f64)),
        (labels("utilization_ratio", ""), |_| Some(0.2)),
        (labels("owner_seconds_total", ""), |s| Some(s as f64)),
        (labels("owner_bursts_total", ""), |s| Some((s / 150) as f64)),
        (labels("owner_faulty_bursts_total", "starved"), |s| Some((s / 150 - s / 600) as f64)),
    ]);
    let finding = audit(&url, "").succeeded().json()["by_job"][0]["findings"][0].take();
    assert_eq!(json!([finding["kind"], finding["gpu_hours"]]), json!(["starved", 0.4]));
    assert_contains(finding["evidence"].as_str().unwrap(), "In 9 of 12 counter bursts");
}

#[test]
fn a_replay_is_marked_and_stays_out_of_a_live_gpus_totals() {
    let series = |replay: &str, class: &str| -> Vec<Series> {
        let labels = |name: &str| {
            json!({"__name__": format!("gpuwarden_{name}"), "host": "n1", "gpu": "0",
                   "instance": class, "class": class})
        };
        let mut info = labels("gpu_info");
        info["replay"] = replay.into();
        vec![
            (info, |_| Some(1.0)),
            (labels("account_start_timestamp_seconds"), |_| Some(START_S as f64)),
            (labels("account_end_timestamp_seconds"), |s| Some((START_S + s) as f64)),
            (labels("owner_seconds_total"), |s| Some(s as f64)),
        ]
    };
    let alone = audit(&server(series("true", "mining")), "").succeeded().json();
    assert_contains(alone["replays"][0].as_str().unwrap(), "Prometheus at");
    let url = server([series("true", "mining"), series("", "inference")].concat());
    let both = audit(&url, "--expect inference").exited(3).json();
    assert_eq!(json!([both["by_class"][0]["class"], both["replays"]]), json!(["inference", []]));
    assert_eq!(seconds_by_class(&both), [1800.0]);
    assert_contains(both["losses"][0]["message"].as_str().unwrap(), "left out a replay");

    let machine = Machine::new();
    machine.write("a.csv", super::log(0..=5, |_| super::IDLE));
    let agent = super::Agent::start(&machine, "--replay a.csv --speed 100");
    crate::support::wait_until("the mark", || {
        let page = super::peers::get(&format!("{}/metrics", agent.url), &[]).1;
        page.lines()
            .any(|line| line.starts_with("gpuwarden_gpu_info") && line.contains("replay=\"true\""))
    });
}
