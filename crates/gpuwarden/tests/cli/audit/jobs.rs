//! `--sacct`, `--by`, `--job` and `--notes`.

use serde_json::json;

use super::{START_S, assert_near, audit, idle_log, with_file};
use crate::support::{Machine, assert_contains};

/// Two jobs hold an idle GPU in turn. `START_S` is 22:26:40 in Berlin.
fn two_jobs() -> Machine {
    let machine = with_file("a.csv", idle_log("n1", (0..=5400).step_by(10)));
    let sacct = format!(
        "JobID|User|Account|Start|End|NodeList|AllocTRES\n\
         7|ada|lab|2026-05-28T22:26:40|2026-05-28T23:26:40|n1|gres/gpu=1\n\
         8|=../<b>|lab|{}|Unknown|n1|gres/gpu=1\n",
        START_S + 3600
    );
    machine.write("jobs.txt", sacct);
    machine
}

const AUDIT: &str = "a.csv --sacct jobs.txt --timezone Europe/Berlin";

#[test]
fn slurms_jobs_have_their_totals_and_findings() {
    let report = audit(&two_jobs(), &format!("{AUDIT} --price-hour 2"));
    let job = &report["by_job"][0];
    let names = json!([job["job"], job["user"], job["account"], job["findings"][0]["kind"]]);
    assert_eq!(names, json!(["7", "ada", "lab", "never_used"]));
    assert_near(&job["findings"][0]["gpu_hours"], 1.0, 1e-9);
    assert_near(&job["energy_kwh"], 0.36, 1e-9);
    assert_eq!(report["by_user"][0]["user"], "ada");
    assert_near(&report["by_account"][0]["cost"], 3.0, 1e-9);
}

#[test]
fn each_view_shows_its_own_rows_and_keeps_names_as_text() {
    let machine = two_jobs();
    let run =
        |flags: &str| machine.run(&format!("audit {AUDIT} --force -o r.csv -o r.html {flags}"));
    assert_contains(&run("--by user").succeeded().stdout, "\nUSER ");
    assert_contains(&machine.read("r.csv"), "\n'=../<b>,idle,0.5,0,0.18,");
    assert_contains(&machine.read("r.html"), "<td>job 8 (=../&lt;b&gt;)</td><td>never_used</td>");
    let said = run("--job 7").succeeded().stdout;
    for text in [said, machine.read("r.html")] {
        assert!(text.contains("never_used") && !text.contains("job 8"), "{text}");
    }
    run("--job 9").failed_with("--by job lists");
}

#[test]
fn each_user_gets_a_note_of_their_own_jobs_within_the_folder() {
    let (machine, command) = (two_jobs(), format!("audit {AUDIT} --notes notes"));
    machine.run(&command).succeeded();
    let note = machine.read("notes/ada.txt");
    assert!(note.contains("job 7 (ada)") && !note.contains("job 8"), "{note}");
    assert_contains(&machine.read("notes/%3D..%2F%3Cb%3E.txt"), "job 8");
    machine.write("notes/ada.txt", "edited");
    machine.run(&command).failed_with("--force");
}

#[test]
fn flops_follow_each_cards_own_peak_and_precisions() {
    // Each card's boost clock, its published TFLOP/s at 16 bits, and its fastest precision's multiple.
    for (name, mhz, tflops, fastest) in [
        ("Tesla V100-SXM2-32GB", 1530, 125.0, 1.0),
        ("NVIDIA A100-SXM4-80GB", 1410, 312.0, 2.0),
        ("NVIDIA L4", 2040, 121.0, 2.0),
    ] {
        let line = |second: i64| {
            let labels = format!("{{UUID=\"GPU-1\",modelName=\"{name}\",hpc_job=\"7\"}}");
            let values = [
                ("DEV_GPU_UTIL", 100.0),
                ("DEV_SM_CLOCK", f64::from(mhz)),
                ("PROF_PIPE_TENSOR_ACTIVE", 0.5),
            ];
            values
                .map(|(field, value)| {
                    format!("DCGM_FI_{field}{labels} {value} {}000\n", START_S + second)
                })
                .concat()
        };
        let report = audit(&with_file("a.prom", String::from_iter((0..=100).map(line))), "a.prom");
        let (job, high) = (&report["by_job"][0], 100.0 * 0.5 * tflops * 1e12 * fastest);
        assert!((job["peak_flops_pct"].as_f64().unwrap() - 50.0).abs() < 0.3, "{name}: {job}");
        assert!(
            (job["tensor_flops"]["high"].as_f64().unwrap() / high - 1.0).abs() < 0.01,
            "{name}: {job}"
        );
    }
}

#[test]
fn the_mig_instances_of_jobstats_share_their_cards_hours_and_energy() {
    let line = |second: i64| {
        let devices = [
            ("GPU-aaaaaaaa-1", "", ""),
            ("MIG-bbbbbbbb-1", "1", "7"),
            ("MIG-cccccccc-1", "2", "8"),
        ];
        let series = |(name, value): (&str, f64)| {
            let own = devices.iter().filter(|own| name.starts_with("power") || !own.1.is_empty());
            String::from_iter(own.map(|(uuid, instance, job)| {
                let labels = format!("instance=\"n1\",ordinal=\"0\",uuid=\"{uuid}\",GPU_I_ID=\"{instance}\",jobid=\"{job}\",userid=\"0\"");
                format!("nvidia_gpu_{name}{{{labels}}} {value} {}000\n", START_S + second)
            }))
        };
        [("power_usage_milliwatts", 300e3), ("sm_util_percent", 60.0)].map(series).concat()
    };
    let log = String::from_iter((0..=3600).step_by(30).map(line));
    let report = audit(&with_file("a.prom", log), "a.prom");
    assert_near(&report["total"]["energy_kwh"], 0.3, 1e-9);
    assert_near(&report["by_job"][1]["hours"], 0.5, 1e-9);
    assert_eq!(report["by_user"][0]["user"], "root");
}
