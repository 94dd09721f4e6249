//! `admit`, on fake GPUs and on logs.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Finished, Machine, assert_contains, uuid};

/// The fake GPUs are 90% busy, so only a job this light fits beside their work.
pub(super) const LIGHT: &str = "{name: light, vram: 40GiB, class: latency, busy_pct: 5}";

/// A log of one GPU of 80000 MiB, with these columns more.
pub(super) fn log(columns: &str, values: &str) -> String {
    let header = format!("timestamp,gpu_index,mem_total_mb,temperature_c,power_draw_w,{columns}\n");
    (0..3).fold(header, |log, second| format!("{log}180000000{second},0,80000,50,200,{values}\n"))
}

fn admit(machine: &Machine, job: &str, flags: &str) -> Finished {
    machine.write("job.yaml", job);
    machine.run(&format!("admit job.yaml --reservations held --observe 200ms {flags}"))
}

fn predicted(machine: &Machine, job: &str, flags: &str) -> Value {
    admit(machine, job, &format!("--dry-run --json {flags}")).json()["job"].clone()
}

#[test]
fn a_light_job_shares_and_a_heavy_one_waits() {
    let machine = Machine::new();
    let report = admit(&machine, LIGHT, "--json --dry-run").succeeded().json();
    assert_eq!((&report["decision"], &report["gpu"]["uuid"]), (&json!("share"), &json!(uuid(0))));
    assert_eq!((&report["budget_pct"], &report["reservation"]), (&json!(15.0), &Value::Null));
    assert_eq!(report["gpus"][0]["free_mb"], 60_000);
    let heavy = "{vram: 8GiB, class: compute}";
    assert_contains(&admit(&machine, heavy, "").exited(1).stdout, "over the budget of 15%");
    assert_contains(&admit(&machine, heavy, "--budget 150%").succeeded().stdout, "share on GPU 0");
    let beside_a_busy_job = admit(&machine, heavy, "--gpu 1 --budget 150% --sharing mps");
    assert_contains(&beside_a_busy_job.exited(1).stdout, "slow by 1274");
}

#[test]
fn jobs_admitted_at_once_never_take_the_same_memory() {
    let machine = Machine::new();
    machine.write("job.yaml", LIGHT);
    let all =
        [(); 5].map(|()| machine.start("admit job.yaml --reservations held --hold 1h --json"));
    let mut places = all.map(|one| one.finish().json()["gpu"]["index"].as_u64());
    places.sort_unstable();
    assert_eq!(places, [None, None, None, Some(0), Some(1)]);
}

#[test]
fn a_gpu_that_cannot_be_read_is_never_shared() {
    for switch in ["not-loaded", "unified-memory", "wild-utilisation"] {
        let report = admit(&Machine::with(&[switch]), LIGHT, "--json").exited(3).json();
        assert_eq!(
            (&report["decision"], &report["gpu"]),
            (&json!("exclusive"), &Value::Null),
            "{switch}"
        );
    }
    for switch in ["lost-0", "mig"] {
        let report = admit(&Machine::with(&[switch]), LIGHT, "--json").succeeded().json();
        assert_eq!(report["gpu"]["index"], 1, "{switch}");
    }
}

#[test]
fn a_job_without_metadata_gets_an_empty_card_or_waits() {
    let machine = Machine::new();
    machine.write("idle.csv", log("mem_used_mb,gpu_utilization_pct", "0,0"));
    assert_contains(&admit(&machine, "name: vague", "").exited(1).stdout, "Give `vram`");
    assert_eq!(
        admit(&machine, "name: vague", "--replay idle.csv --json").succeeded().json()["decision"],
        "exclusive"
    );
    assert_contains(
        &admit(&machine, LIGHT, "--replay idle.csv").exited(1).stdout,
        "reserved for one job alone",
    );
}

#[test]
fn ptx_says_what_a_name_does_not() {
    let machine = Machine::new();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../admit/tests/fixtures");
    machine.link("program", fixtures.join("lz4.fatbin"));
    let job = |kernel| format!("kernels: [{{name: {kernel}}}]");
    let [alpha, beta] =
        ["alpha", "beta"].map(|kernel| predicted(&machine, &job(kernel), "--binary program"));
    assert_eq!([&alpha["class"], &beta["class"]], ["memory", "compute"]);
    assert_eq!(
        (&beta["arithmetic_intensity"], &beta["tensor_ops"]),
        (&json!(250.0), &json!(false))
    );
    assert_eq!(predicted(&machine, "binary: program", "")["tensor_ops"], true);
}

#[test]
fn names_shapes_and_sizes_give_a_class() {
    let machine = Machine::new();
    for (job, class) in [
        ("kernels: [{name: volta_sgemm_128x64_nn, grid: [32, 32], block: 256}]", "compute"),
        ("kernels: [{name: vectorized_elementwise_kernel, grid: 65536, block: 128}]", "memory"),
        ("kernels: [{name: vectorized_elementwise_kernel, grid: 1, block: 128}]", "latency"),
        ("{framework: PyTorch, batch_size: 64, input_shape: [3, 224, 224]}", "compute"),
        ("{framework: vllm, batch_size: 8, input_shape: 1, vram: 20G}", "memory"),
        ("{arithmetic_intensity: 100}", "compute"),
        ("{arithmetic_intensity: 100, tensor_ops: true}", "memory"),
    ] {
        assert_eq!(predicted(&machine, job, "")["class"], class, "{job}");
    }
    assert_contains(
        &admit(&machine, "framework: pytroch", "").stdout,
        "framework pytroch is not used",
    );
}

#[test]
fn an_earlier_run_fills_in_and_corrects_a_description() {
    let machine = super::fake_driver::machine();
    super::fake_driver::run(
        &machine,
        "--vram 2G --log log.json",
        "./job bound gpu=0 alloc=1000 launch=5:copy",
    );
    let logged = predicted(&machine, "name: x", "--log log.json");
    assert_eq!((&logged["vram_mb"], &logged["class"]), (&json!(1100), &json!("memory")));
    super::fake_driver::run(
        &machine,
        "--vram 1G --log log.json --force",
        "./job bound gpu=0 alloc=600 alloc=600",
    );
    assert_eq!(predicted(&machine, "name: x", "--log log.json")["vram_mb"], Value::Null);
    machine.write(
        "run.csv",
        log("mem_used_mb,gpu_utilization_pct,tensor_active_pct,dram_active_pct", "3000,40,30,10"),
    );
    let measured = predicted(&machine, LIGHT, "--recording run.csv");
    assert_eq!((&measured["class"], &measured["busy_pct"]), (&json!("compute"), &json!(40.0)));
}

#[test]
fn a_pod_or_its_template_is_a_job() {
    let pod = json!({
        "kind": "Pod",
        "metadata": {"annotations": {"gpuwarden/vram": "6Gi", "gpuwarden/job": "class: memory"}},
        "spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]},
    });
    for object in [json!({"kind": "Job", "spec": {"template": pod}}), pod] {
        let job = predicted(&Machine::new(), &object.to_string(), "");
        assert_eq!((&job["vram_mb"], &job["class"]), (&json!(6144), &json!("memory")));
    }
}

#[test]
fn bad_input_names_its_file_and_its_fault() {
    let machine = Machine::new();
    machine.write("junk", "\u{1b}[31m");
    for (job, flags, message) in [
        ("vram: 8", "", "job.yaml: vram: \"8\" is not a size"),
        ("kind: Service", "", "holds no pod"),
        (LIGHT, "--binary junk", "junk: it is neither PTX"),
        (LIGHT, "--log junk", "junk: not a launch log"),
        (LIGHT, "--pairs job.yaml", "is not gpuwarden-pairs"),
        (LIGHT, "--recording absent.csv", "absent.csv"),
        (LIGHT, "--hold 300d", "the limit is 1h"),
        (LIGHT, "--gpu 9", "9"),
        (LIGHT, "--budget nan", "at least 0"),
    ] {
        admit(&machine, job, flags).failed_with(message);
    }
}

#[test]
fn a_closed_pipe_does_not_turn_a_refusal_into_success() {
    let machine = Machine::new();
    machine.write("job.yaml", LIGHT);
    for flags in ["", "--json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut admit =
            machine.command(&format!("admit job.yaml --reservations held --vram 900GiB {flags}"));
        assert_eq!(admit.stdout(writer).status().unwrap().code(), Some(1));
    }
}

#[test]
fn measured_pairs_are_used_or_said_not_to_be() {
    let machine = Machine::new();
    machine.write("idle.csv", log("mem_used_mb,gpu_utilization_pct", "0,0"));
    let pairs = json!({
        "format": "gpuwarden-pairs", "version": 1, "gpu": "H100", "mode": "MPS",
        "pairs": [{"jobs": ["Serve", "train"], "slowdown_pct": [47.5, 30]}],
    });
    machine.write("pairs.json", pairs.to_string());
    let ask = |name, flags: &str| {
        let job = format!("{{name: {name}, vram: 8G, busy_pct: 5}}");
        admit(&machine, &job, &format!("--replay idle.csv --pairs pairs.json {flags}"))
    };
    ask("train", "").failed_with("Give --sharing mps");
    ask("train", "--sharing mps --hold 1h").succeeded();
    assert_contains(&ask("serve", "--sharing mps").exited(1).stdout, "slow by 47.5%");
    assert_contains(
        &ask("other", "--sharing mps").succeeded().stdout,
        "do not have train and other",
    );
}

#[test]
fn junk_among_the_reservations_stops_nobody() {
    let machine = Machine::new();
    machine.write("held/x.reservation", "junk");
    assert_contains(&admit(&machine, LIGHT, "").succeeded().stderr, "x.reservation is not counted");
}

#[test]
fn without_the_lock_jobs_still_never_take_the_same_memory() {
    let machine = Machine::new();
    machine.write("job.yaml", LIGHT);
    machine.write("held/notes", "");
    let folder = std::fs::File::open(machine.path("held")).unwrap();
    folder.lock().unwrap();
    let all =
        [(); 4].map(|()| machine.start("admit job.yaml --reservations held --hold 1h --gpu 0"));
    assert_eq!(
        all.map(|one| one.finish().status).iter().filter(|status| **status == Some(0)).count(),
        1
    );
}
