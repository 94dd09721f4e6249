//! How a recording ends: with its command, on a signal, in a crash or on a full disk.

use gpuwarden_trace::Signal;
use rustix::process::{Resource, Rlimit, Signal as Kill, prlimit};

use crate::support::{Machine, Running, assert_contains};

/// Ten seconds at the default rate.
const MAX_READS_LOST: usize = 100;
/// Runs until the file `go` appears, or its machine is gone.
const UNTIL_GO: &str = "touch started; while [ -e started ] && [ ! -e go ]; do sleep 0.05; done";

fn around(machine: &Machine, flags: &str, script: &str) -> Running {
    let arguments = format!("record --out run.parquet --no-burst {flags} -- sh -c");
    Running::start(machine.command(&arguments).arg(script))
}

/// From now on, no file of the recorder's can grow to the size of a segment.
fn fill_the_disk(recorder: &Running) {
    let limit = Rlimit { current: Some(1500), maximum: Some(1500) };
    prlimit(Some(recorder.pid()), Resource::Fsize, limit).unwrap();
}

fn kept_reads(machine: &Machine) -> usize {
    machine.open("run.parquet").times_ns(0, Signal::GpuUtilization).len()
}

#[test]
fn a_command_keeps_its_output_and_its_status() {
    for (script, status) in [("echo hi", 0), ("echo hi; exit 7", 7), ("echo hi; kill -9 $$", 137)] {
        let machine = Machine::new();
        assert_eq!(around(&machine, "", script).finish().exited(status).stdout, "hi\n");
        assert!(kept_reads(&machine) > 0);
    }
}

#[test]
fn a_command_that_cannot_start_leaves_no_recording() {
    let machine = Machine::new();
    machine.run("record --out out/run.parquet -- ./absent").failed_with("cannot run ./absent");
    assert_eq!(machine.path("out").read_dir().unwrap().count(), 0);
}

#[test]
fn a_command_outlives_the_duration() {
    let machine = Machine::new();
    let mut recorder = around(&machine, "--duration 200ms", &format!("{UNTIL_GO}; exit 5"));
    recorder.wait_for_message("Recorded 2 GPUs");
    assert!(kept_reads(&machine) > 0);
    machine.write("go", "");
    recorder.finish().exited(5);
}

#[test]
fn a_signal_ends_the_recording_with_every_reading() {
    for signal in [Kill::INT, Kill::TERM] {
        let machine = Machine::new();
        let mut recorder = machine.start("record --out run.parquet --no-burst");
        recorder.wait_until("readings", || machine.reads(0) >= 3);
        recorder.end_with(signal).succeeded();
        assert!(machine.path("run.parquet").is_file());
        assert_eq!(kept_reads(&machine), machine.reads(0));
    }
}

#[test]
fn a_signal_is_passed_on_to_the_command() {
    for (signal, status) in [(Kill::INT, 12), (Kill::TERM, 13)] {
        let machine = Machine::new();
        let script = format!("trap 'exit 12' INT; trap 'exit 13' TERM; {UNTIL_GO}");
        let mut recorder = around(&machine, "", &script);
        recorder.wait_until("the command", || machine.path("started").exists());
        recorder.end_with(signal).exited(status);
        assert_eq!(kept_reads(&machine), machine.reads(0));
    }
}

#[test]
fn kill_9_loses_at_most_ten_seconds_and_a_new_run_spares_the_rest() {
    let machine = Machine::new();
    let mut recorder = machine.start("record --out run.parquet --no-burst --label hpc");
    recorder.wait_until("readings", || machine.reads(0) > MAX_READS_LOST + 20);
    assert_eq!(recorder.end_with(Kill::KILL).status, None);
    assert!(kept_reads(&machine) + MAX_READS_LOST >= machine.reads(0));
    machine.run("record --out run.parquet").failed_with("already exists");
    machine.run("convert run.parquet --out saved.parquet").succeeded();
    let saved = machine.open("saved.parquet");
    assert_eq!(saved.metadata.label.as_deref(), Some("hpc"));
    assert_eq!(saved.rows, machine.open("run.parquet").rows);
}

#[test]
fn a_full_disk_loses_at_most_ten_seconds_and_spares_the_command() {
    let machine = Machine::new();
    let mut recorder = around(&machine, "", &format!("{UNTIL_GO}; touch finished"));
    let first = machine.path("run.parquet.segments/segment-00000000.parquet");
    recorder.wait_until("a segment", || first.exists());
    fill_the_disk(&recorder);
    recorder.wait_for_message("run.parquet opens");
    assert!(kept_reads(&machine) + MAX_READS_LOST >= machine.reads(0));
    machine.write("go", "");
    recorder.finish().failed_with("File too large");
    assert!(machine.path("finished").exists());
}

#[test]
fn a_disk_that_is_full_from_the_start_is_not_said_to_hold_a_recording() {
    let machine = Machine::new();
    let recorder = machine.start("record --out run.parquet --no-burst");
    fill_the_disk(&recorder);
    let said = recorder.finish().failed_with("File too large");
    assert_contains(&said.stderr, "Nothing was recorded");
}
