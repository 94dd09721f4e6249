//! Findings on real jobs with known faults: in `inspect`, in `audit`, and in the agent.

use std::path::{Path, PathBuf};

use gpuwarden_detect::is_polled;
use gpuwarden_trace::write::Writer;
use gpuwarden_trace::{Metadata, Process, ProcessSpan, Sample, Signal};
use serde_json::{Value, json};

use crate::support::{Machine, Recording, assert_contains};

const SECOND_NS: i64 = 1_000_000_000;
const START_NS: i64 = 1_780_012_800 * SECOND_NS;
/// The jobs that the diagnosis was designed on.
const JOBS: [(&str, Option<&str>); 6] = [
    ("text_bf16", None),
    ("spectral_filter", None),
    ("keep_alive", Some("stalled")),
    ("jpeg_no_workers", Some("starved")),
    ("small_text_eager", Some("launch_bound")),
    ("text_fp32", Some("no_tensor_cores")),
];

fn recording(job: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benchmarks/measured/diagnosis");
    folder.join(format!("{job}.parquet"))
}

fn kinds(findings: &Value) -> Vec<&str> {
    findings.as_array().unwrap().iter().map(|own| own["kind"].as_str().unwrap()).collect()
}

/// Writes Slurm jobs one after another, from number 1. Each repeats a recording's readings at 1 Hz
/// for `job_s`, and its burst `bursts` times.
pub(crate) fn write_jobs(path: &Path, recordings: &[PathBuf], job_s: i64, bursts: i64) {
    let (mut writer, mut metadata) = (Writer::create(path).unwrap(), Metadata::default());
    let gpu = Recording::open(&recordings[0]).rows.swap_remove(0).0;
    for (number, recording) in (0..).zip(recordings) {
        let rows = Recording::open(recording).rows.into_iter().map(|(_, sample)| sample);
        let (mut polled, burst): (Vec<_>, Vec<_>) = rows.partition(is_polled);
        let settled_ns = polled[0].time_ns + SECOND_NS;
        polled.retain(|own| own.time_ns > settled_ns && own.get(Signal::GpuUtilization).is_some());
        let start_ns = START_NS + number * job_s * SECOND_NS;
        let mut push = |sample: &Sample, time_ns| {
            let mut sample = sample.clone();
            sample.time_ns = time_ns;
            writer.push(&gpu, &sample).unwrap();
        };
        for second in 0..job_s {
            let now_ns = start_ns + second * SECOND_NS;
            push(&polled[(number + second) as usize * 101 % polled.len()], now_ns);
            if (1..=bursts).any(|at| second == at * job_s / (bursts + 1)) {
                let shift_ns = now_ns - burst[burst.len() - 1].time_ns;
                burst.iter().for_each(|sample| push(sample, sample.time_ns + shift_ns));
            }
        }
        let (user, slurm_job) =
            (Some(format!("user{}", number % 4)), Some((number + 1).to_string()));
        metadata.processes.push(ProcessSpan {
            gpu_uuid: gpu.uuid.clone(),
            start_ns,
            end_ns: start_ns + (job_s - 2) * SECOND_NS,
            process: Process { pid: number as u32 + 1, user, slurm_job, ..Process::default() },
        });
    }
    writer.finish(&metadata).unwrap();
}

pub(crate) fn write_job(machine: &Machine, job: &str, bursts: i64) {
    write_jobs(&machine.path(&format!("{job}.parquet")), &[recording(job)], 720, bursts);
}

#[test]
fn inspect_names_each_fault_and_none_in_healthy_work() {
    let machine = Machine::new();
    for (job, fault) in JOBS {
        machine.link("a.parquet", recording(job));
        let report = machine.run("inspect a.parquet --json").succeeded().json();
        assert_eq!(kinds(&report["gpus"][0]["findings"]), fault.as_slice(), "{job}");
    }
    assert_contains(&machine.run("inspect a.parquet").succeeded().stdout, "mixed precision");
}

#[test]
fn an_audit_of_a_recording_and_of_an_agents_log_find_the_same() {
    for (job, fault) in JOBS {
        let machine = Machine::new();
        write_job(&machine, job, 3);
        let replay = "agent --listen 0 --speed 1e9 --exit-at-end --key key --out out --replay";
        machine.run(&format!("{replay} {job}.parquet")).succeeded();
        let [raw, logged] = [format!("{job}.parquet"), "out".to_owned()]
            .map(|log| machine.run(&format!("audit {log} --json")).json()["by_job"][0].take());
        for report in [&raw, &logged] {
            assert_eq!(kinds(&report["findings"]), fault.as_slice(), "{job}: {report}");
        }
        for key in ["sm_active_pct", "peak_flops_pct", "peak_memory_mb"] {
            let apart = raw[key].as_f64().unwrap() - logged[key].as_f64().unwrap();
            assert!(apart.abs() < 0.5, "{job}: {}", json!([key, raw[key], logged[key]]));
        }
    }
}

#[test]
fn one_burst_does_not_make_a_job_launch_bound() {
    let machine = Machine::new();
    write_job(&machine, "small_text_eager", 1);
    let report = machine.run("audit small_text_eager.parquet --json").succeeded().json();
    assert!(!kinds(&report["by_job"][0]["findings"]).contains(&"launch_bound"));
}
