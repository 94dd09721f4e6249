//! `top`, as a snapshot and on a terminal.

use gpuwarden_detect::Class;
use gpuwarden_trace::write::Recorder;
use gpuwarden_trace::{Gap, Gpu, Metadata, Process, ProcessSpan, Sample, Signal};
use rustix::process::Signal as Kill;
use serde_json::Value;

use crate::support::{Machine, Running, Terminal, assert_contains, assert_true_of, gpus, smi_log};

fn start(machine: &Machine, arguments: &str, columns: u16, lines: u16) -> Running {
    let mut command = machine.command(&format!("top --no-burst {arguments}"));
    Running::start(command.env("COLUMNS", columns.to_string()).env("LINES", lines.to_string()))
}

fn replay(machine: &Machine, columns: u16, lines: u16) -> String {
    let top = start(machine, "--replay log.csv --speed 1e6", columns, lines);
    let screen = top.finish().succeeded().stdout;
    assert!(screen.lines().count() <= lines.into(), "{screen}");
    assert!(screen.lines().all(|line| line.chars().count() <= columns.into()), "{screen}");
    screen
}

fn with_idle_gpus(count: usize) -> Machine {
    let machine = Machine::new();
    let one = smi_log(&["idle_empty"], 12);
    let (header, rows) = one.split_once('\n').unwrap();
    let round = |row: &str| {
        String::from_iter(
            (0..count).map(|gpu| row.replacen(", 0,", &format!(", {gpu},"), 1) + "\n"),
        )
    };
    machine.write("log.csv", format!("{header}\n{}", String::from_iter(rows.lines().map(round))));
    machine
}

#[test]
fn sixteen_gpus_fit_80_by_24_with_their_readings_and_processes() {
    let machine = Machine::with(&["sixteen-gpus"]);
    let mut top = start(&machine, "--duration 1h", 80, 24);
    top.wait_until("readings", || (0..16).all(|gpu| machine.reads(gpu) >= 25));
    let screen = top.end_with(Kill::INT).succeeded().stdout;
    let lines = Vec::from_iter(screen.lines());
    assert!(lines.len() <= 24 && lines.iter().all(|line| line.chars().count() <= 80), "{screen}");
    assert_contains(lines[0], "node7  16 GPUs");
    for (gpu, line) in lines[2..18].iter().enumerate() {
        assert_contains(line, &format!(" {gpu} H100"));
        assert_contains(line, &format!("{}%  19.5G  {}W", 90 + gpu % 10, 400 + gpu));
    }
    assert_contains(lines[2], "python +1");
    assert_contains(&screen, "python (pid 4100, ada, 18.6 GiB)");
}

#[test]
fn gpus_that_get_no_line_are_counted() {
    let screen = replay(&with_idle_gpus(40), 80, 24);
    assert_contains(&screen, "40 GPUs: 40 idle");
    assert_eq!(screen.matches("H200 idle").count(), 17, "{screen}");
    assert_contains(&screen, "23 more");
    assert_contains(&screen, "Nothing ran.");
}

#[test]
fn any_size_of_screen_will_do_and_a_narrow_one_keeps_the_verdict() {
    let machine = with_idle_gpus(3);
    for (columns, lines) in [(1, 1), (2, 50), (200, 1), (10, 2), (20, 3), (41, 7), (500, 200)] {
        replay(&machine, columns, lines);
    }
    assert_eq!(replay(&machine, 44, 12).matches("idle      100%").count(), 3);
}

#[test]
fn a_log_of_several_hosts_names_them() {
    let machine = Machine::new();
    machine.write("log.csv", "time,host,gpu_index,gpu_util\n1,east,0,0\n1,west,0,0\n");
    let screen = replay(&machine, 80, 24);
    ["east 0", "west 0", "east GPU 0"].iter().for_each(|part| assert_contains(&screen, part));
}

#[test]
fn json_gives_each_gpus_verdict_and_processes() {
    let machine = Machine::with(&["not-loaded"]);
    machine.fetch("bert_large_train", "bert.parquet");
    let report = machine.run("top --replay bert.parquet --speed 1e6 --json").succeeded().json();
    assert_eq!(gpus(&report, "name"), ["NVIDIA H200"]);
    assert_true_of(&report["gpus"][0], Class::Training);
    assert!(report["gpus"][0]["processes"][0]["pid"].is_u64(), "{report:#}");
}

#[test]
fn the_verdict_is_about_now_and_the_history_about_before() {
    let machine = Machine::new();
    let (work, rest) = (smi_log(&["bert_large_train"], 30), smi_log(&["idle_empty"], 45));
    machine.write("log.csv", work + &Vec::from_iter(rest.lines().skip(31)).join("\n") + "\n");
    let screen = replay(&machine, 80, 24);
    assert_contains(&screen, "1 GPU: 1 idle");
    assert_contains(&screen, "━·");
}

#[test]
fn a_lost_gpu_is_unknown_with_the_cause() {
    let machine = Machine::with(&["lost-1"]);
    let mut top = start(&machine, "--json --duration 1h", 80, 24);
    top.wait_until("readings", || machine.reads(0) >= 25);
    let lost = &top.end_with(Kill::INT).succeeded().json()["gpus"][1];
    assert_eq!(lost["class"], "unknown");
    assert_contains(lost["reasons"][0].as_str().unwrap(), "cannot be read");
}

#[test]
fn a_replayed_folder_has_the_processes_and_gaps_of_its_last_segment() {
    let machine = Machine::new();
    let card =
        |index| Gpu { index: Some(index), uuid: Some(format!("GPU-{index}")), ..Gpu::default() };
    let mut recorder = Recorder::create(&machine.path("run"), Metadata::default()).unwrap();
    for second in 0..3 {
        let mut sample = Sample::new((1_800_000_000 + i64::from(second)) * 1_000_000_000);
        sample.set(Signal::GpuUtilization, 0.0);
        (0..2).for_each(|index| recorder.push(&card(index), &sample).unwrap());
        if second == 2 {
            let (start_ns, end_ns) = (sample.time_ns, sample.time_ns);
            let process = Process { pid: 77, ..Process::default() };
            let (stored, cause) = (recorder.metadata(), "it fell off the bus".to_owned());
            stored.add_process(ProcessSpan { gpu_uuid: card(0).uuid, start_ns, end_ns, process });
            stored.add_gap(Gap { gpu_uuid: card(1).uuid, start_ns, end_ns, cause });
        }
        recorder.checkpoint().unwrap();
    }
    recorder.finish().unwrap();
    let report: Value = machine.run("top --replay run --speed 1e6 --json").succeeded().json();
    assert_eq!(report["gpus"][0]["processes"][0]["pid"], 77);
    assert_contains(report["gpus"][1]["reasons"][0].as_str().unwrap(), "fell off the bus");
}

#[test]
fn keys_choose_a_gpu_and_quitting_restores_the_terminal() {
    let machine = with_idle_gpus(20);
    for quit in ["q", "\u{3}"] {
        let mut terminal = Terminal::start(&machine.command("top --replay log.csv"), 80, 24);
        terminal.wait_for("GPU 0 H200");
        assert!(terminal.screen().alternate_screen() && !terminal.is_cooked());
        terminal.press("j\u{1b}[B");
        terminal.wait_for("GPU 2 H200");
        terminal.press(&"j".repeat(30));
        terminal.wait_for("> 19 H200");
        terminal.press("k\u{1b}[A");
        terminal.wait_for("GPU 17 H200");
        terminal.press(quit);
        assert_eq!(terminal.finish(), Some(0));
        let screen = terminal.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && terminal.is_cooked());
    }
}
