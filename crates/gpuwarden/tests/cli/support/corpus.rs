//! Real readings to judge, and ways to check a verdict on them.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use gpuwarden_detect::{Class, Verdict};
use gpuwarden_trace::Signal::{GpuUtilization, MemUsed, MemUtilization, PowerDraw};
use serde_json::Value;

use super::Recording;

/// A file of the corpus.
pub(crate) fn corpus(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../corpus").join(name)
}

/// What `nvidia-smi` would print in `seconds`, with each of these runs repeating on a GPU.
pub(crate) fn smi_log(runs: &[&str], seconds: usize) -> String {
    let readings = |run: &&str| -> Vec<String> {
        let rows = Recording::open(&corpus(&format!("{run}.parquet"))).rows;
        let line = |(_, sample): &(_, gpuwarden_trace::Sample)| {
            let [busy, bandwidth, held, power] =
                [GpuUtilization, MemUtilization, MemUsed, PowerDraw].map(|s| sample.get(s));
            Some(format!("{} %, {} %, {:.0} MiB, {:.2} W", busy?, bandwidth?, held?, power?))
        };
        rows.iter().filter_map(line).step_by(10).collect()
    };
    let gpus = Vec::from_iter(runs.iter().map(readings));
    let mut log = "timestamp, index, name, utilization.gpu [%], utilization.memory [%], \
                   memory.used [MiB], power.draw [W]\n"
        .to_owned();
    for second in 0..seconds {
        let time = format!("2026/03/14 09:{:02}:{:02}.000", second / 60, second % 60);
        for (index, lines) in gpus.iter().enumerate() {
            writeln!(log, "{time}, {index}, NVIDIA H200, {}", lines[second % lines.len()]).unwrap();
        }
    }
    log
}

/// One key of each GPU in a report.
pub(crate) fn gpus(report: &Value, key: &str) -> Vec<Value> {
    report["gpus"].as_array().unwrap().iter().map(|gpu| gpu[key].clone()).collect()
}

/// Checks that a GPU's verdict is finer than `busy`, and true.
#[track_caller]
pub(crate) fn assert_true_of(gpu: &Value, class: Class) {
    let mut decided = [Verdict::Is(class), Verdict::Ml, Verdict::Other].into_iter();
    let is_true = decided.any(|verdict| verdict.admits(class) && gpu["class"] == verdict.name());
    assert!(is_true, "not {class:?}: {gpu:#}");
}
