//! One log as people, Windows and spreadsheets save it. Each form must give the same samples.

use gpuwarden_trace::Clock;
use gpuwarden_trace::Signal::{GpuUtilization, MemUsed, PowerDraw};
use gpuwarden_trace::read::{DateOrder, Options};

use crate::support::{assert_refused, read, try_read};

pub(crate) const CLEAN: &str = "\
timestamp,index,name,utilization.gpu [%],memory.used [MiB],power.draw [W]
2026/03/14 15:09:26,0,NVIDIA L4,97,20480,71.25
2026/03/14 15:09:26,1,NVIDIA L4,0,3,16.5
2026/03/14 15:09:27,0,NVIDIA L4,88,20482,69.75
2026/03/14 15:09:27,1,NVIDIA L4,1,3,16.25
2026/03/14 15:09:28,0,NVIDIA L4,100,20482,72.01
2026/03/14 15:09:28,1,NVIDIA L4,0,3,16.75
";

#[track_caller]
pub(crate) fn assert_reads_as_clean(saved: impl AsRef<[u8]>) {
    let shown = String::from_utf8_lossy(saved.as_ref());
    let (clean, log) = (read(CLEAN), read(&saved));
    assert_eq!((&log.tracks, &log.samples), (&clean.tracks, &clean.samples), "{shown}");
    assert_eq!(log.dropped(), (0, 0), "{shown}");
}

fn each_line(change: impl Fn(&str) -> String) -> String {
    CLEAN.lines().map(|line| change(line) + "\n").collect()
}

fn with_rows(change: impl Fn(&str) -> String) -> String {
    each_line(|line| if line.starts_with("time") { line.to_owned() } else { change(line) })
}

#[test]
fn the_clean_file_reads_as_written() {
    let log = read(CLEAN);
    assert_eq!(log.by_gpu(PowerDraw), [[71.25, 69.75, 72.01], [16.5, 16.25, 16.75]]);
    assert_eq!(log.values(GpuUtilization), [97.0, 88.0, 100.0]);
    assert_eq!((log.start().as_str(), log.tracks[0].clock), ("2026-03-14T15:09:26Z", Clock::Utc));
    assert_eq!(log.tracks[1].gpu.name.as_deref(), Some("NVIDIA L4"));
    assert_eq!(log.summary.warnings, [""; 0]);
}

#[test]
fn encodings() {
    assert_reads_as_clean(format!("\u{feff}{CLEAN}"));
    let text = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    assert_reads_as_clean(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_reads_as_clean(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    assert_refused(CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), "iconv");
}

#[test]
fn line_ends_and_blank_rows() {
    for end in ["\r\n", "\r", "\r\r\n", "\n\n", "\n,,,,,\n", "  \n \t\n", ",,\n"] {
        assert_reads_as_clean(CLEAN.replace('\n', end));
    }
    assert_reads_as_clean(CLEAN.trim_end());
}

#[test]
fn separators_and_quotes() {
    for separator in [";", "\t", "|", " , "] {
        assert_reads_as_clean(CLEAN.replace(',', separator));
    }
    assert_reads_as_clean(each_line(|line| format!("\"{}\"", line.replace(',', "\",\""))));
    assert_reads_as_clean(each_line(|line| format!(",{line}")));
    assert_reads_as_clean(format!("sep=;\n{}", CLEAN.replace(',', ";")));
}

#[test]
fn decimal_commas_and_grouped_digits() {
    for used in ["2048", "20.48", "20 48", "20\u{a0}48", "20'48"] {
        let saved = CLEAN.replace(',', ";").replace("71.", "71,").replace("69.", "69,");
        assert_reads_as_clean(
            saved.replace("72.", "72,").replace("16.", "16,").replace("2048", used),
        );
    }
    assert_reads_as_clean(CLEAN.replace("20480", "\"20,480\"").replace("20482", "2.0482E+04"));
}

#[test]
fn a_comma_that_could_mean_either_is_pointed_out() {
    let log = read("gpu_util;memory.used [MiB]\n5;1,234\n");
    assert_eq!(log.values(MemUsed), [1.234]);
    log.assert_warns("the comma in `1,234` was read as a decimal mark");
}

#[test]
fn header_spellings() {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    for header in [
        &header.to_uppercase(),
        "Time Stamp,GPU,GPU Name,GPU Util (%),Memory Used (MB),Power (W)",
        "time,gpuId,gpuName,gpuUtilPercent,memUsedMib,powerWatts",
        "# timestamp,index,name,utilization_gpu,memory_used,power_draw",
    ] {
        assert_reads_as_clean(format!("{header}\n{rows}"));
    }
}

#[test]
fn titles_and_comments() {
    for title in ["GPU power, March\n\n", "Run 12,,,,,\n,,,,,\n", "# logged 2026-03-14 15:00\n"] {
        assert_reads_as_clean(format!("{title}{CLEAN}"));
    }
    assert_reads_as_clean(format!("{CLEAN}# stopped by hand\n"));
}

#[test]
fn date_spellings() {
    for pattern in [
        "2026-03-14T15:09:SSZ",
        "2026-03-14t15:09:SSz",
        "2026-03-14 15:09:SS.000000",
        "2026-03-14T17:09:SS+02:00",
        "14.03.2026 15:09:SS",
        "14/03/2026 15:09:SS",
        "3/14/26 3:09:SS PM",
        "14-Mar-2026 15:09:SS",
        "Sat Mar 14 16:09:SS CET 2026",
        "20260314_1509SS",
        "17735009XX",
        "17735009XX000",
    ] {
        assert_reads_as_clean(with_rows(|line| {
            let second: u32 = line[17..19].parse().unwrap();
            let time = pattern.replace("SS", &second.to_string());
            time.replace("XX", &(second + 40).to_string()) + &line[19..]
        }));
    }
}

#[test]
fn a_date_that_could_mean_either_keeps_its_pace_and_names_the_option() {
    let text = CLEAN.replace("2026/03/14", "03/04/2026");
    let log = read(&text);
    assert_eq!((log.tracks[0].clock, log.offsets_ms()), (Clock::Elapsed, vec![0, 1000, 2000]));
    log.assert_warns("--date-order");
    for (order, day) in [(DateOrder::DayFirst, "2026-04-03"), (DateOrder::MonthFirst, "2026-03-04")]
    {
        let log =
            try_read(&text, &Options { date_order: Some(order), ..Options::default() }).unwrap();
        assert_eq!(log.start(), format!("{day}T15:09:26Z"));
        assert_eq!(log.summary.warnings, [""; 0]);
    }
}

#[test]
fn a_time_of_day_runs_past_midnight() {
    let log = read("time,gpu_util\n23:59:59,5\n00:00:00,6\n00:00:01,7\n");
    assert_eq!(log.offsets_ms(), [0, 1000, 2000]);
}

#[test]
fn a_torn_last_line_is_dropped_wherever_it_was_cut() {
    let next = "2026/03/14 15:09:29,0,NVIDIA L4,91,20482,70.55";
    // With one decimal or more left, nothing tells it from a whole line.
    for length in 1..next.len() - 1 {
        let log = read(format!("{CLEAN}{}", &next[..length]));
        assert_eq!(log.samples, read(CLEAN).samples, "{length}");
        assert_eq!(log.dropped(), (1, 0), "{length}");
        log.assert_warns("cut short");
    }
}

#[test]
fn a_line_break_inside_quotes_stays_in_its_row() {
    let log = read("time,note,gpu_util\n1,\"warm\nup\",5\n2,\"a\nb\nc\",6\n3,,7\n");
    assert_eq!((log.values(GpuUtilization), log.dropped()), (vec![5.0, 6.0, 7.0], (0, 0)));
}

#[test]
fn rows_out_of_time_order_are_pointed_out() {
    read("time,gpu_util\n1700000100,5\n1700000000,6\n")
        .assert_warns("time runs backwards at line 3");
}

#[test]
fn marks_from_terminals_web_pages_and_joined_files() {
    assert_reads_as_clean(with_rows(|line| format!("\x1b[1;32m{line}\x1b[0m")));
    assert_reads_as_clean(CLEAN.replace(' ', "\u{a0}"));
    assert_reads_as_clean(each_line(|line| format!("\u{feff}{line}")));
    // Enough of them to straddle the ends of buffers.
    let log = read(format!("# gpu sm mem\n{}", "0\u{a0}\x1b[31m97\x1b[0m\u{a0}5\n".repeat(30_000)));
    assert_eq!(log.values(GpuUtilization), [97.0; 30_000]);
}

#[test]
fn whole_rows_in_one_cell() {
    assert_reads_as_clean(each_line(|line| format!("\"{line}\"")));
}

#[test]
fn a_last_column_without_a_name() {
    assert_reads_as_clean(each_line(|line| {
        format!("{line},{}", if line.starts_with("time") { "" } else { "7" })
    }));
}

#[test]
fn times_under_any_name_or_none() {
    assert_reads_as_clean(CLEAN.replace("timestamp", "recorded_at"));
    assert_reads_as_clean(CLEAN.replace("timestamp", ""));
    assert_reads_as_clean(CLEAN.replace("timestamp,", ""));
}

#[test]
fn a_time_or_a_host_before_each_line() {
    assert_reads_as_clean(each_line(|line| format!("2026-03-14T15:10:00.5Z {line}")));
    assert_reads_as_clean(each_line(|line| format!("[2026-03-14 15:10:00] {line}")));
    let log = read(each_line(|line| format!("n1: {line}\nn2: {line}")));
    assert_eq!(log.tracks.len(), 4);
    assert_eq!(
        (log.tracks[1].gpu.host.as_deref(), &log.samples[1]),
        (Some("n2"), &read(CLEAN).samples[0])
    );
}

#[test]
fn newest_first() {
    let lines: Vec<_> = CLEAN.lines().collect();
    assert_reads_as_clean([0, 5, 6, 3, 4, 1, 2].map(|at| lines[at]).join("\n") + "\n");
}

#[test]
fn times_that_lost_their_seconds_are_spaced_evenly() {
    let row = |second: i64| format!("3/14/2026 15:0{},0,5\n3/14/2026 15:0{0},1,6\n", second / 60);
    let log =
        read(format!("time,gpu,gpu_util\n{}", (40..200).step_by(2).map(row).collect::<String>()));
    assert_eq!(log.start(), "2026-03-14T15:00:40Z");
    assert_eq!(log.offsets_ms(), (0..160_000).step_by(2000).collect::<Vec<_>>());
    log.assert_warns("whole minutes");
}

#[test]
fn long_padded_names_between_tabs() {
    let log = read(
        "  Date  \t GPU Clock [MHz] \t GPU Temperature [C] \t GPU Load [%] \t Memory Used (Dedicated) [MB] \t GPU Chip Power Draw [W] \t\n\
         2026-06-09 10:13:20 \t 1900.0 \t 70.0 \t 95 \t 6100 \t 164.5 \t\n\
         2026-06-09 10:13:21 \t 1900.0 \t 70.0 \t 93 \t 6100 \t 163.8 \t\n",
    );
    assert_eq!(log.values(PowerDraw), [164.5, 163.8]);
}

#[test]
fn a_damaged_row_that_still_reads_as_a_time_is_a_loss() {
    for damaged in ["2026,15:09,VIDIA L4,2", "2026;/03/14 15:0;NVID;"] {
        let text = CLEAN.replace("2026/03/14 15:09:27,0,NVIDIA L4,88,20482,69.75", damaged);
        assert_eq!(read(text).dropped(), (1, 0), "{damaged}");
    }
}
