//! What must hold for any input at all.

use gpuwarden_trace::Signal::PowerDraw;
use gpuwarden_trace::read::Options;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::formats::{DCGMI, DMON, RANGE, SCRAPE, WANDB, XML};
use crate::recordings::small_parquet;
use crate::saved::CLEAN;
use crate::support::{columns, fixture, read, try_read};
use crate::tools::{DISPLAY, GPUSTAT, LABELLED, QUERY};

const PIECES: &[&str] = &[
    "\n",
    "\r",
    ",",
    ";",
    " ",
    "\"",
    "[",
    "]",
    "{",
    "}",
    "<",
    ">",
    "</",
    ":",
    "#",
    ".",
    "-",
    "\\",
    "é",
    "\0",
    "N/A",
    "|",
    "=",
    "%",
    "GPU 0",
    "1e999",
    "99999999999999999999",
    "gpu0_",
    "timestamp",
    "DCGM_FI_DEV_GPU_UTIL",
];

/// A place, how many bytes to remove there, and what to put in their stead.
type Edit = (Index, usize, Vec<u8>);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let piece = select(PIECES).prop_map(|piece| piece.as_bytes().to_vec());
    vec((any::<Index>(), 0..12_usize, prop_oneof![piece, vec(any::<u8>(), 0..4)]), 1..6)
}

/// Reading ends in a one-line message or in plausible samples, and never in a panic.
fn assert_sound(bytes: &[u8], options: &Options) {
    let messages = match try_read(bytes, options) {
        Err(error) => vec![error.to_string()],
        Ok(log) => {
            let samples = log.samples.concat();
            assert!(!samples.is_empty() && samples.len() as u64 == log.summary.samples);
            assert!(
                samples.iter().flat_map(|s| s.iter()).all(|(signal, x)| signal.is_plausible(x))
            );
            assert!(log.dropped() == (0, 0) || !log.summary.losses.is_empty());
            log.summary.warnings
        }
    };
    assert!(!messages.concat().contains(char::is_control), "{messages:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn arbitrary_bytes(bytes in vec(any::<u8>(), 0..400), pieces in vec(select(PIECES), 0..60)) {
        for bytes in [&bytes, pieces.concat().as_bytes()] {
            assert_sound(bytes, &Options::default());
            assert_sound(bytes, &columns("timestamp,power.draw"));
        }
    }

    #[test]
    fn edited_logs(edits in edits()) {
        let headerless = "2026/03/14 15:09:26.5, 0, 97 %, 71.25 W\n".repeat(3);
        let texts = [CLEAN, &headerless, DMON, DCGMI, XML, SCRAPE, RANGE, WANDB, DISPLAY, QUERY, GPUSTAT, LABELLED];
        let starts = ["afterburner.hml.zst", "tegrastats.log.zst", "nvtop.json.zst", "grafana-rows.csv.zst"]
            .map(|name| zstd::decode_all(&fixture(name)[..]).unwrap()[..900].to_vec());
        for mut bytes in texts.map(|text| text.as_bytes().to_vec()).into_iter().chain(starts) {
            for (place, removed, inserted) in &edits {
                let start = place.index(bytes.len());
                bytes.splice(start..bytes.len().min(start + removed), inserted.iter().copied());
            }
            assert_sound(&bytes, &Options::default());
        }
    }

    #[test]
    fn damage_to_a_row_costs_a_sample_only_with_a_loss(row in 0..6_usize, edits in edits()) {
        let mut lines: Vec<_> = CLEAN.lines().map(|line| line.as_bytes().to_vec()).collect();
        let line = &mut lines[1 + row];
        // The row keeps its first digits. Without them it could be a comment or a blank.
        for (place, removed, inserted) in &edits {
            let start = 4 + place.index(line.len() - 3);
            line.splice(start..line.len().min(start + removed), inserted.iter().copied());
        }
        if let Ok(log) = try_read([lines.join(&b'\n'), vec![b'\n']].concat(), &Options::default()) {
            prop_assert!(log.summary.samples >= 6 || !log.summary.losses.is_empty(), "{}", String::from_utf8_lossy(&lines[1 + row]));
        }
    }

    /// A quote keeps a row from the templates, and changes nothing else.
    #[test]
    fn a_row_like_the_last_reads_as_it_would_alone(
        rows in vec((0..110_u32, 0.0..900.0_f64, 0..7_usize, 0..12_usize), 8..60),
        damage in vec((any::<Index>(), any::<Index>(), select(&["", "0", ".", " ", "-", "#", "e3", "N/A", "\0"][..])), 0..6),
        (separator, unit) in (select(&[", ", ",", ";", "\t"][..]), select(&["", " W", "mW"][..])),
    ) {
        let row = |(at, &(util, watts, decimals, odd)): (usize, &(u32, f64, usize, usize))| vec![
            format!("2026/03/14 15:{:02}:{:02}.{}", at / 20, at / 2 % 10 * 6, odd / 11),
            (if odd == 0 { 2 } else { at % 2 }).to_string(),
            format!("P{odd}"),
            format!("{watts:.decimals$}{unit}"),
            if odd == 1 { "[N/A]".to_owned() } else { util.to_string() },
        ];
        let mut rows = Vec::from_iter(rows.iter().enumerate().map(row));
        for (cell, place, text) in damage {
            let count = 5 * rows.len();
            let cell = &mut rows[cell.index(count) / 5][cell.index(count) % 5];
            let start = place.index(cell.len() + 1);
            cell.replace_range(start..cell.len().min(start + 1), text);
        }
        let [quick, general] = ["NVIDIA L4", "\"NVIDIA L4\""].map(|name| {
            let header = ["name", "timestamp", "index", "pstate", "power.draw [W]", "utilization.gpu [%]"];
            let lines = rows.iter().map(|row| format!("{name}{separator}{}\n", row.join(separator)));
            let log = try_read(header.join(separator) + "\n" + &String::from_iter(lines), &Options::default());
            log.ok().map(|log| (log.dropped(), log.tracks, log.samples))
        });
        prop_assert_eq!(quick, general);
    }

    #[test]
    fn overwritten_parquet(changes in vec((any::<Index>(), any::<u8>()), 1..4)) {
        static WHOLE: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(small_parquet);
        let mut bytes = WHOLE.clone();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        assert_sound(&bytes, &Options::default());
    }

    #[test]
    fn numbers_are_read_as_the_standard_library_reads_them(
        numbers in vec((0.0..2999.0_f64, 0..18_usize), 1..20),
    ) {
        let cells = numbers.iter().map(|&(watts, decimals)| format!("{watts:.decimals$}"));
        let rows: String = cells.clone().map(|cell| format!("NVIDIA L4, {cell} W\n")).collect();
        let log = read(format!("name, power.draw [W]\n{rows}"));
        let expected: Vec<f64> = cells.map(|cell| cell.parse().unwrap()).collect();
        prop_assert_eq!(log.values(PowerDraw), expected);
    }

    #[test]
    fn a_cell_reads_the_same_whatever_came_before(
        pieces in vec(select(&["0", "1", "75", "9", ".", " ", "-", "e", "/", ":", "é"][..]), 0..6),
        unit in select(&["", " W", "W", " mW"][..]),
    ) {
        let power = |earlier: &str| {
            let cell = pieces.concat();
            let header = "name, utilization.gpu [%], power.draw [W]";
            read(format!("{header}\nNVIDIA L4, 5,{earlier}\nNVIDIA L4, 5,{cell}{unit}\n")).column(PowerDraw)[1]
        };
        prop_assert_eq!(power(&format!("70.5{unit}")), power("N/A"));
    }
}
