//! Finding the loop in a profile's launches.

use gpuwarden_trace::{Kernel, Metric};
use gpuwarden_tune::{Pass, Sequence, Setting, Sweep};

use crate::assert_refused;

/// A launch of 2 µs for each letter.
fn launches(letters: &str) -> Vec<Kernel> {
    let launch = |letter: char| {
        let mut kernel = Kernel::new(letter.into(), String::new());
        kernel.add(Metric::Seconds, 2e-6);
        kernel
    };
    letters.chars().map(launch).collect()
}

/// The passes that are found, and the letters of one, sorted since a loop may be cut anywhere.
fn found(letters: &str) -> (usize, String) {
    let pass = Pass::recurring(&launches(letters)).unwrap();
    let runs = pass.sequence.iter().flat_map(|(name, times)| vec![name.clone(); *times as usize]);
    let mut runs = Vec::from_iter(runs);
    runs.sort();
    (pass.passes, runs.concat())
}

#[test]
fn the_pass_is_a_step_and_neither_a_layer_nor_several_steps() {
    let step = format!("e{}l{}o", "ab".repeat(6), "cd".repeat(6));
    let whole = "aaaaaabbbbbbccccccddddddelo".to_owned();
    for steps in [2, 3, 4, 50] {
        assert_eq!(found(&step.repeat(steps)), (steps, whole.clone()));
    }
    assert_eq!(found(&format!("xyxyxyz{}zw", step.repeat(3))).1, whole);
    assert_eq!(found(&step.repeat(5)[9..110]).1, whole);
    assert_eq!(found(&step), (1, whole));
}

#[test]
fn a_loop_needs_no_kernel_that_runs_once_in_it() {
    assert_eq!(found(&"aaabb".repeat(9)).1, "aaabb");
    assert_eq!(found(&"ab".repeat(9)), (9, "ab".to_owned()));
    assert_eq!(found(&"a".repeat(40)).1, "a");
    assert_eq!(found("a"), (1, "a".to_owned()));
    assert_eq!(found("abcdefg"), (1, "abcdefg".to_owned()));
}

#[test]
fn steps_may_differ_a_little() {
    let steps =
        ["abcdefghij", "abcdfeghij", "abcdefghijx", "abcdefghij", "abcedfghij", "abcdefghij"];
    assert_eq!(found(&steps.concat()), (6, "abcdefghij".to_owned()));
}

#[test]
fn rows_are_means_over_the_passes_and_can_be_planned_from() {
    let mut all = launches(&format!("x{}", "abbc".repeat(4)));
    all[0].add(Metric::Seconds, 38e-6);
    all[1].add(Metric::Seconds, 8e-6);
    all[2].add(Metric::DramPct, 80.0);
    let pass = Pass::recurring(&all).unwrap();
    assert!((pass.time_ms - 0.01).abs() < 1e-12 && (pass.covered_pct - 50.0).abs() < 1e-9);
    let rows = pass.sweep_csv("job", Setting { core_mhz: 1400, mem_mhz: 900 }, 250.0).unwrap();
    assert_eq!(
        Vec::from_iter(str::from_utf8(&rows).unwrap().lines()),
        [
            "application,kernel,core_mhz,mem_mhz,time_ms,power_w,dram_active_pct",
            "job,a,1400,900,0.004000,250.000,",
            "job,b,1400,900,0.002000,250.000,80.000",
            "job,c,1400,900,0.002000,250.000,",
        ]
    );
    let order = pass.sequence_csv().unwrap();
    assert_eq!(order, b"kernel,launches\na,1\nb,2\nc,1\n");
    Sequence::of(&Sweep::parse(&rows).unwrap(), None).unwrap().ordered(&order).unwrap();
}

#[test]
fn a_kernel_needs_a_duration() {
    assert_refused(Pass::whole(&[Kernel::new("k".into(), String::new())]), "has no duration");
    assert_refused(Pass::recurring(&[]), "no kernel");
}

#[test]
fn a_bursts_quiet_time_is_its_kernels_own_as_far_as_the_card_was_busy() {
    let launch = |active_us, quiet_us, flops| gpuwarden_tune::Launch {
        active_us,
        quiet_us,
        tensor_cycles: 0.0,
        fma_inst: 1e6,
        flops,
        tensor_active_pct: None,
    };
    // A GEMM and a copy, twice. Then the card waits 600 µs for the host.
    let step =
        [(95.0, 5.0, Some(2e9)), (2.0, 98.0, None), (96.0, 4.0, Some(2e9)), (2.0, 698.0, None)];
    let pass = Pass::of_burst(&step.map(|(a, b, flops)| launch(a, b, flops)), 0.4).unwrap();
    let rows =
        Vec::from_iter(pass.kernels.iter().map(|row| (&row.kernel[..], row.launches, row.time_ms)));
    assert_eq!(rows, [("kernel-1, a GEMM of 2.00 GFLOP", 2, 0.1), ("kernel-2", 2, 0.1)]);
    assert_eq!(pass.sequence.len(), 4);
    assert!(Pass::of_burst(&[], 0.4).is_none());
}
