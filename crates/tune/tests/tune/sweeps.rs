//! Reading sweeps.

use gpuwarden_tune::Sweep;

use crate::{HEADER, MADE_UP, assert_refused, sweep};

#[test]
fn a_spreadsheet_s_copy_reads_the_same() {
    let utf16 = format!("\u{feff}{}", MADE_UP.replace(',', "\t"));
    for copy in [
        format!("\u{feff}{}", MADE_UP.replace('\n', "\r\n")).into_bytes(),
        MADE_UP.replace(',', ";").replace('.', ",").into_bytes(),
        format!("Clock sweep\n\n{}\n,,,\n", MADE_UP.replace("time_ms", " Time_ms")).into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(Sweep::parse(&copy).unwrap(), sweep(MADE_UP));
    }
}

#[test]
fn a_malformed_row_is_named_with_its_value() {
    for (row, message) in [
        ("a,k,1000,900,fast,100", "line 4: time_ms is \"fast\""),
        ("a,k,1000,900,,100", "line 4: time_ms is \"\""),
        ("a,k,1000,900,inf,100", "line 4: time_ms is \"inf\""),
        ("a,k,1000,900,1,0", "line 4: power_w is \"0\""),
        ("a,k,-5,900,1,100", "line 4: core_mhz is \"-5\""),
        ("a,k,1.4,900,1,100", "line 4: core_mhz is \"1.4\""),
        (",k,1000,900,1,100", "line 4: application is \"\""),
        ("a,k,1000,900,1", "line 4: the header has 6 cells, and this has 5"),
        ("a,k,1000,900,1,5,100", "line 4: the header has 6 cells, and this has 7"),
        ("a,k,1400,900,2,100", "is also on line 2"),
        ("a,other,1000,900,1,100", "line 4: kernel \"other\" of \"a\" has no row at"),
    ] {
        let csv = format!("{HEADER}\r\na,k,1400,900,1,100\r\n\r\n{row}\r\n");
        assert_refused(Sweep::parse(csv.as_bytes()), message);
    }
}

#[test]
fn a_file_that_is_no_sweep_says_why() {
    assert_refused(Sweep::parse(b""), "empty");
    assert_refused(Sweep::parse(HEADER.as_bytes()), "no rows");
    assert_refused(Sweep::parse(b"\x1f\x8b\x08\0"), "not a text file");
    assert_refused(Sweep::parse(MADE_UP.replace("power_w", "w").as_bytes()), "no column power_w");
    let twice = MADE_UP.replace("dram_gbps", "time_ms");
    assert_refused(Sweep::parse(twice.as_bytes()), "two columns are named time_ms");
}

#[test]
fn counters_may_be_missing_but_not_garbled() {
    let csv =
        |cell| format!("{HEADER},note,ipc\na,j,9,9,1,1,x,2\na,k,9,9,1,1,y,3\na,l,9,9,1,1,z,{cell}");
    let read = sweep(&csv("N/A"));
    assert!(read.warnings()[0].starts_with("column note is not numeric"));
    assert!(read.warnings()[1].starts_with("ipc is missing"));
    assert_refused(Sweep::parse(csv("2x").as_bytes()), "line 4: ipc is \"2x\"");
}
