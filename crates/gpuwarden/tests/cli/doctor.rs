//! `doctor`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Machine, Running, assert_contains, uuid};

fn examine(machine: &Machine, flags: &str) -> Value {
    machine.run(&format!("doctor --json {flags}")).succeeded().json()
}

fn listed(report: &Value, gpu: usize, key: &str) -> Vec<Value> {
    let checks = report["gpus"][gpu]["checks"].as_array().unwrap();
    checks.iter().flat_map(|check| check[key].as_array().unwrap().clone()).collect()
}

fn is_available(report: &Value, gpu: usize, signal: &str) -> bool {
    listed(report, gpu, "available").contains(&json!(signal))
}

#[track_caller]
fn assert_problem(problem: &Value, cause: &str, cure: &str) {
    assert_contains(problem["cause"].as_str().unwrap(), cause);
    assert_contains(problem["cure"].as_str().unwrap_or("none"), cure);
}

#[track_caller]
fn assert_missing(report: &Value, gpu: usize, signal: &str, cause: &str, cure: &str) {
    let groups = listed(report, gpu, "missing");
    let names_it = |group: &&Value| group["signals"].as_array().unwrap().contains(&json!(signal));
    let Some(group) = groups.iter().find(names_it) else { panic!("{signal} is not missing") };
    assert_problem(group, cause, cure);
}

#[test]
fn a_healthy_machine_gives_every_tier_on_every_gpu() {
    let machine = Machine::new();
    let report = examine(&machine, "");
    assert_eq!(report["driver"], "575.57.08");
    assert_eq!(report["problem"], Value::Null);
    for gpu in 0..2 {
        assert_eq!(report["gpus"][gpu]["uuid"], uuid(gpu as u32));
        for signal in [
            "gpu_utilization_pct",
            "power_instant_w",
            "tensor_active_pct",
            "hw_tensor_pct",
            "throttle_reasons",
            "user",
        ] {
            assert!(is_available(&report, gpu, signal), "GPU {gpu} lacks {signal}");
        }
    }
    assert_missing(&report, 0, "fan_speed_pct", "does not report it", "none");
    assert_missing(&report, 0, "ecc_errors", "too old", "Upgrade");
    assert_missing(&report, 0, "hw_l2_pct", "no room for it in one pass", "none");
    assert!(!machine.path("switches/held").exists());
}

#[test]
fn the_text_gives_each_tier_with_its_cause_and_cure() {
    let text = Machine::with(&["counters-denied"]).run("doctor --gpu 1").succeeded().stdout;
    assert_contains(&text, &format!("GPU 1: NVIDIA H100 80GB HBM3 ({})", uuid(1)));
    assert_contains(&text, "basic      15 of 16\n");
    assert_contains(&text, "burst      missing\n             Cause: this user may not read");
    assert_contains(&text, "Cure: Run as root");
    assert!(!text.contains("GPU 0") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_machine_without_a_usable_driver_is_told_why() {
    for (switches, flags, cause, cure) in [
        (&[][..], "--nvml ./absent.so", "absent.so", "Install the NVIDIA driver"),
        (&["not-loaded"], "", "kernel module is not loaded", "modprobe nvidia"),
        (&["no-gpus"], "", "lists no GPU", "--gpus all"),
        (&[], "--gpu 2", "there is no GPU 2", "from 0 to 1"),
    ] {
        let machine = Machine::with(switches);
        assert_problem(&examine(&machine, flags)["problem"], cause, cure);
        let text = machine.run(&format!("doctor {flags}")).stdout;
        assert_contains(&text, cause);
        assert_contains(&text, cure);
    }
}

#[test]
fn a_half_upgraded_driver_is_named_with_both_versions() {
    let machine = Machine::with(&["mismatch"]);
    machine.write("root/proc/driver/nvidia/version", "NVRM version: x86_64 Module  570.86.15  Thu");
    machine.write("root/usr/lib64/libnvidia-ml.so.575.57.08", "");
    machine.link("root/usr/lib64/libnvidia-ml.so.1", "libnvidia-ml.so.575.57.08");
    let cause = "library is 575.57.08 but the loaded kernel module is 570.86.15";
    assert_problem(&examine(&machine, "")["problem"], cause, "reboot");
}

#[test]
fn each_lost_signal_has_its_own_cause() {
    for (switch, flags, signal, cause, cure) in [
        ("no-gpm", "--no-burst", "sm_active_pct", "came with Hopper", "dcgmi dmon"),
        ("idle", "--no-burst --no-gpm", "sm_active_pct", "turned off", "--no-gpm"),
        ("idle", "--no-burst", "hw_tensor_pct", "not tried", "--no-burst"),
        ("unified-memory", "--no-burst", "mem_used_mb", "does not report it", "none"),
        ("wild-utilisation", "--no-burst", "gpu_utilization_pct", "impossible 4294967295", "none"),
        ("mig", "--no-burst", "gpu_utilization_pct", "MIG", "none"),
        ("counters-denied", "", "hw_tensor_pct", "may not read", "CAP_SYS_ADMIN"),
        ("counters-busy", "", "hw_tensor_pct", "another profiler", "Nsight"),
        ("counters-silent", "", "hw_tensor_pct", "delivered nothing", "none"),
        ("idle", "--cupti ./absent.so", "hw_tensor_pct", "absent.so", "pip install"),
        ("idle", "--cupti root", "hw_tensor_pct", "not found in root", "pip install"),
        ("idle", "--cupti lib/libcuda.so.1", "hw_tensor_pct", "too old", "12.6 or later"),
    ] {
        let report = examine(&Machine::with(&[switch]), &format!("--gpu 0 {flags}"));
        assert_missing(&report, 0, signal, cause, cure);
        assert!(is_available(&report, 0, "power_draw_w"), "{switch} {flags}");
    }
}

#[test]
fn a_card_that_is_out_of_reach_does_not_hide_the_others() {
    for (switch, cause) in [("lost-0", "fallen off the bus"), ("hung-0", "has not returned")] {
        let report = examine(&Machine::with(&[switch]), "");
        for signal in ["power_draw_w", "hw_tensor_pct", "pid"] {
            assert_missing(&report, 0, signal, cause, "dmesg");
        }
        assert!(is_available(&report, 1, "power_draw_w"), "{switch}");
        assert_eq!(is_available(&report, 1, "hw_tensor_pct"), switch == "lost-0");
    }
}

#[test]
fn a_container_is_told_what_it_lacks() {
    let machine = Machine::new();
    machine.link("root/proc/self/ns/pid", "pid:[4026532999]");
    machine.write("lib/libcuda.so.1", "");
    let report = examine(&machine, "--gpu 0");
    assert!(is_available(&report, 0, "pid"));
    assert_missing(&report, 0, "user", "PIDs of its own", "--pid=host");
    assert_missing(&report, 0, "hw_tensor_pct", "CUDA driver", "NVIDIA_DRIVER_CAPABILITIES");
    machine.switch_on("revoked");
    assert_missing(&examine(&machine, ""), 0, "power_draw_w", "unknown error", "restart it");
}

#[test]
fn cupti_is_found_in_a_toolkit_and_in_python_environments() {
    for (variable, folder) in [
        ("CUDA_HOME", "extras/CUPTI/lib64"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib"),
        ("CONDA_PREFIX", "lib"),
    ] {
        let machine = Machine::new();
        let library = format!("prefix/{folder}/libcupti.so.13");
        machine.link(&library, fs::read_link(machine.path("lib/libcupti.so.13")).unwrap());
        // Files that cannot load keep the loader from going on to a real CUPTI.
        machine.write("lib/libcupti.so.13", "");
        machine.write("lib/libcupti.so.12", "");
        let mut doctor = machine.command("doctor --json --gpu 0");
        let report = Running::start(doctor.env(variable, machine.path("prefix"))).finish().json();
        assert_eq!(report["cupti"].as_str(), machine.path(&library).to_str());
        assert!(is_available(&report, 0, "hw_tensor_pct"));
    }
}

#[test]
fn a_name_with_invalid_bytes_keeps_the_rest() {
    let report = examine(&Machine::with(&["bad-name"]), "--no-burst");
    assert_eq!(report["gpus"][0]["name"], "NVIDIA \u{fffd}\u{fffd} H100");
}
