//! Whatever the samples and their times, a report is well formed.

use gpuwarden_detect::{Class, Classifier, Verdict, observe};
use gpuwarden_trace::{Clock, Gpu, GpuStream, Sample, Signal};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::{Run, SECOND_NS, SHIPPED};

/// Some signals, read at one pace. Each takes its values in turn.
#[derive(Clone, Debug)]
struct Spell {
    start_ns: Option<i64>,
    step_ns: i64,
    rows: usize,
    signals: Vec<(Signal, Vec<f64>)>,
}

fn spell() -> impl Strategy<Value = Spell> {
    let ends = select(vec![i64::MIN, i64::MIN + SECOND_NS, 0, i64::MAX - 40 * SECOND_NS, i64::MAX]);
    let start = prop_oneof![6 => Just(None), 1 => ends.prop_map(Some), 1 => any::<Option<i64>>()];
    let paces = select(vec![0, 1, 100_000, 20_000_000, SECOND_NS, -SECOND_NS, 30 * SECOND_NS]);
    let step = prop_oneof![8 => paces, 1 => any::<i64>()];
    let extremes = select(vec![0.0, 1e-300, 1e-40, 100.0, 1e4, 1e7, 1e13]);
    let values = vec(prop_oneof![extremes, 0.0..100.0], 1..5);
    let common = select(vec![Signal::GpuUtilization, Signal::PowerDraw, Signal::PowerInstant]);
    let signal = prop_oneof![1 => common, 4 => select(Signal::ALL)];
    (start, step, prop_oneof![1..4_usize, 1..600_usize], vec((signal, values), 0..30))
        .prop_map(|(start_ns, step_ns, rows, signals)| Spell { start_ns, step_ns, rows, signals })
}

fn track() -> impl Strategy<Value = GpuStream> {
    let name = select(vec![None, Some("NVIDIA H200"), Some("Tesla T4"), Some("")]);
    let clock = select(vec![Clock::Utc, Clock::Elapsed, Clock::Assumed]);
    (name, select(vec![None, None, Some(1)]), clock).prop_map(|(name, mig_instance, clock)| {
        let gpu = Gpu { name: name.map(String::from), mig_instance, ..Gpu::default() };
        GpuStream { number: 0, gpu, clock }
    })
}

fn samples(spells: &[Spell]) -> Vec<Sample> {
    let (mut samples, mut time_ns) = (Vec::new(), 0);
    for spell in spells {
        time_ns = spell.start_ns.unwrap_or(time_ns);
        for row in 0..spell.rows {
            let mut sample = Sample::new(time_ns);
            for (signal, values) in &spell.signals {
                sample.set(*signal, values[row % values.len()]);
            }
            samples.push(sample);
            time_ns = time_ns.saturating_add(spell.step_ns);
        }
    }
    samples
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn probabilities_add_up_and_segments_tile(track in track(), spells in vec(spell(), 1..6)) {
        let run = Run { track, samples: samples(&spells) };
        let report = run.report();
        prop_assert_eq!(report.samples, run.samples.len() as u64);
        prop_assert!(observe(&run.track, run.samples.clone()).len() <= run.samples.len());
        prop_assert_eq!(report.probabilities.is_none(), report.class == Verdict::Unknown);
        if let Some(probabilities) = report.probabilities {
            let each = || Class::ALL.iter().map(|&class| probabilities.of(Verdict::Is(class)));
            prop_assert!(each().all(|probability| probability >= 0.0));
            prop_assert!((each().sum::<f64>() - 1.0).abs() < 1e-6, "{probabilities:?}");
        }
        let said = report.reasons.join(" ");
        prop_assert!(!said.is_empty(), "{report:?}");
        prop_assert!(!said.contains("NaN") && !said.contains("inf%"), "{said}");
        let mut live = Classifier::new(&SHIPPED);
        run.samples.iter().for_each(|sample| live.push(&run.track, sample));
        live.forget_past(&run.track);
        prop_assert!(!live.current(&run.track).reasons.is_empty());
        let mut edge_s = 0.0;
        for segment in &report.segments {
            prop_assert!(segment.start_s == edge_s && segment.end_s >= edge_s, "{report:?}");
            edge_s = segment.end_s;
        }
        prop_assert!(!report.segments.is_empty() && edge_s == report.seconds);
    }
}
