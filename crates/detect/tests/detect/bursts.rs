//! Counter bursts: real ones, spliced ones, and nonsense.

use std::ops::ControlFlow;

use gpuwarden_detect::{BurstSummary, Class, Inspector, Model, Sign, Verdict};
use gpuwarden_trace::{GpuStream, Phase, Sample, Signal, Tier, read};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Run, SECOND_NS, SHIPPED};

const TRAINING: Verdict = Verdict::Is(Class::Training);
const INTERVAL_NS: i64 = 200_000;

fn burst(name: &str) -> Run {
    Run::whole(name).keeping(|signal| signal.tier() == Tier::Burst)
}

fn true_phases(name: &str) -> Vec<Phase> {
    let path = format!("{}/../../corpus/{name}.parquet", env!("CARGO_MANIFEST_DIR"));
    let source = read::discover(path.as_ref()).unwrap().remove(0);
    source
        .read(&read::Options::default(), &mut |_, _| ControlFlow::Continue(()))
        .unwrap()
        .metadata
        .phases
}

fn anatomy(run: &Run) -> Option<BurstSummary> {
    anatomy_by(Some(&SHIPPED), run)
}

pub(crate) fn anatomy_by(model: Option<&Model>, run: &Run) -> Option<BurstSummary> {
    let mut inspector = Inspector::new(None);
    run.samples.iter().for_each(|sample| inspector.push(&run.track, sample));
    inspector.finish(model).pop()?.anatomy
}

fn spliced(samples: impl IntoIterator<Item = Sample>) -> Run {
    let mut samples = Vec::from_iter(samples);
    samples.iter_mut().zip(0..).for_each(|(sample, at)| sample.time_ns = at * INTERVAL_NS);
    Run { track: GpuStream::default(), samples }
}

/// The samples of each forward pass.
fn forward_passes(name: &str) -> Vec<Vec<Sample>> {
    let samples = burst(name).samples;
    let within = |phase: Phase| {
        Vec::from_iter(
            samples.iter().filter(|s| (phase.start_ns..phase.end_ns).contains(&s.time_ns)).cloned(),
        )
    };
    let passes = true_phases(name).into_iter().filter(|phase| phase.name == "forward").map(within);
    passes.filter(|pass| !pass.is_empty()).collect()
}

#[test]
fn marked_phases_lie_where_the_workload_logged_them() {
    for name in ["twins/vit_1_train", "bert_large_train", "vit_large_train", "wavenet_train"] {
        let (run, truth) = (burst(name), true_phases(name));
        let (found, offset) =
            (anatomy(&run).unwrap(), |ns| (ns - run.samples[0].time_ns) as f64 / 1e9);
        let agreed = found.phases.iter().flat_map(|own| {
            let same = truth.iter().filter(|phase| phase.name == own.name.name());
            same.map(|phase| {
                (own.end_s.min(offset(phase.end_ns)) - own.start_s.max(offset(phase.start_ns)))
                    .max(0.0)
            })
        });
        let share = agreed.sum::<f64>() / found.seconds;
        assert!(share > 0.75, "{name}: {share}");
    }
}

#[test]
fn without_a_model_a_burst_is_measured_and_not_judged() {
    let found = anatomy_by(None, &burst("bert_large_train")).unwrap();
    assert_eq!((found.sign, found.training_probability), (Sign::Unclear, None));
    assert_eq!(found.layers, Some(24));
}

#[test]
fn steps_that_are_shorter_than_four_samples_are_counted_by_their_launches() {
    let name = "twins/small_cnn_1_forward";
    let (found, passes) = (anatomy(&burst(name)).unwrap(), true_phases(name).len() as f64);
    assert!(passes / found.seconds > 1000.0);
    assert!((found.steps_per_second.unwrap() * found.seconds / passes - 1.0).abs() < 0.01);
}

#[test]
fn fp64_work_and_hashing_are_named() {
    let verdicts = ["nbody_fp64", "sha256d"].map(|name| Run::whole(name).report().class);
    assert_eq!(verdicts, [Class::Hpc, Class::Mining].map(Verdict::Is));
}

#[test]
fn steps_are_found_in_whole_percentages_without_the_optional_counters() {
    use Signal::*;
    let mut run = burst("bert_large_train").keeping(|signal| {
        [HwTensor, HwDramRead, HwDramWrite, HwSmActive, HwInst, HwLaunches].contains(&signal)
    });
    for sample in &mut run.samples {
        sample.clone().iter().for_each(|(signal, value)| _ = sample.set(signal, value.round()));
    }
    assert_eq!(anatomy(&run).unwrap().sign, Sign::Training);
}

#[test]
fn layers_of_a_sample_or_two_are_counted_and_embedding_tables_are_not_layers() {
    let layers = ["twins/jax_transformer_2_forward", "jax_decoder_forward", "dlrm_forward"]
        .map(|name| anatomy(&burst(name)).unwrap().layers);
    assert_eq!(layers, [Some(20), Some(8), None]);
}

#[test]
fn no_other_work_in_the_corpus_shows_training_steps() {
    for name in [
        "t5_base_forward",
        "unet_sample",
        "whisper_transcribe",
        "dlrm_forward",
        "cholesky_fp64",
        "md_large",
    ] {
        assert_eq!(anatomy(&burst(name)).unwrap().training_steps, 0, "{name}");
    }
}

#[test]
fn forward_passes_alone_or_chained_are_not_training() {
    let models =
        ["bert_large_train", "wavenet_train", "t5_base_forward", "unet_sample"].map(forward_passes);
    for (at, first) in models.iter().enumerate() {
        for second in &models[at..] {
            let turns = first.iter().zip(second).flat_map(|(a, b)| a.iter().chain(b));
            let sign = anatomy(&spliced(turns.take(4000).cloned())).unwrap().sign;
            assert!(!matches!(sign, Sign::Training | Sign::Glimpse), "{at}: {sign:?}");
        }
    }
}

#[test]
fn a_few_steps_are_found_among_other_work_and_through_sleeps() {
    let (steps, cover) = (burst("bert_large_train").samples, burst("unet_sample").samples);
    let diluted = cover[..6000].iter().chain(&steps[..2200]).chain(&cover[6000..12_000]);
    assert_eq!(anatomy(&spliced(diluted.cloned())).unwrap().sign, Sign::Training);
    let rest = burst("idle_empty").samples;
    let broken = steps[..4000]
        .chunks(37)
        .zip((0..90).cycle())
        .flat_map(|(work, nap)| work.iter().chain(&rest[..nap]));
    assert_eq!(anatomy(&spliced(broken.cloned())).unwrap().sign, Sign::Training);
}

#[test]
fn cheap_padding_of_either_pass_hides_no_steps() {
    use Signal::*;
    let (name, idle) = ("bert_large_train", burst("idle_empty").samples.remove(0));
    let phases = true_phases(name);
    let is_in = |pass: &str, sample: &Sample| {
        phases.iter().any(|p| p.name == pass && (p.start_ns..p.end_ns).contains(&sample.time_ns))
    };
    for (pass, signal, amount) in [
        ("forward", HwDramRead, 90.0),
        ("backward", HwDramWrite, 90.0),
        ("forward", HwLaunches, 90.0),
    ] {
        let (mut pad, mut samples) = (idle.clone(), Vec::new());
        [(signal, amount), (HwSmActive, 50.0)].into_iter().for_each(|(s, v)| _ = pad.set(s, v));
        for (at, sample) in burst(name).samples.into_iter().take(5000).enumerate() {
            samples.extend((at % 5 == 0 && is_in(pass, &sample)).then(|| pad.clone()));
            samples.push(sample);
        }
        assert_eq!(anatomy(&spliced(samples)).unwrap().sign, Sign::Training, "{signal:?}");
    }
}

#[test]
fn steps_under_mostly_filler_are_training_and_the_same_filler_alone_is_not() {
    let verdicts = ["filler_3", "filler_3_twin"]
        .map(|name| Run::whole(&format!("../rounds/1/{name}")).report().class == TRAINING);
    assert_eq!(verdicts, [true, false]);
}

#[test]
fn tensor_flops_match_a_known_load_with_or_without_counted_cycles() {
    let (flops_per_step, steps_per_second) = (8.0 * 2.0 * 8192_f64.powi(3), 75.21);
    for run in [
        Run::whole("gemm_burn_bf16"),
        Run::whole("gemm_burn_bf16").keeping(|signal| signal != Signal::HwTensorCycles),
    ] {
        let ratio = anatomy(&run).unwrap().tensor_tflops.unwrap() * 1e12
            / (flops_per_step * steps_per_second);
        assert!((ratio - 1.0).abs() < 0.05, "{ratio}");
    }
}

#[test]
fn a_burst_speaks_for_the_work_just_before_it_and_not_across_a_rest() {
    let steps = || spliced(burst("bert_large_train").samples.into_iter().take(4000));
    assert_eq!(Run::steady("bert_large_train").then(2, steps()).report().class, TRAINING);
    let later = Run::steady("t5_base_forward")
        .then(0, Run::steady("idle_empty"))
        .then(0, Run::whole("bert_large_train"));
    let classes = Vec::from_iter(later.report().segments.iter().map(|segment| segment.class));
    assert_eq!(classes, [Verdict::Ml, Verdict::Is(Class::Idle), TRAINING]);
}

#[test]
fn a_burst_does_not_speak_for_the_job_that_follows() {
    let mut emptied = Run::steady("idle_empty");
    emptied.samples.truncate(60);
    let run =
        Run::whole("bert_large_train").then(0, emptied).then(0, Run::steady("t5_base_forward"));
    let segments = run.report().segments;
    assert_eq!(
        Vec::from_iter(segments.iter().map(|segment| segment.class)),
        [TRAINING, Verdict::Ml]
    );
    assert!((38.0..42.0).contains(&segments[0].end_s), "{}", segments[0].end_s);
}

#[test]
fn a_burst_without_a_needed_counter_changes_nothing() {
    let run = Run::whole("bert_large_train").keeping(|signal| signal != Signal::HwDramWrite);
    assert!(anatomy(&run).is_none());
    assert_eq!(run.report().class, Verdict::Ml);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_counters_give_phases_in_order_within_the_burst(
        motif in vec((vec(prop_oneof![Just(0.0), Just(100.0), Just(1e-30), 0.0..100.0], 7), 1..30_usize), 1..40),
        length in 200..1500_usize,
        interval_ns in prop_oneof![Just(INTERVAL_NS), 1..SECOND_NS / 900],
    ) {
        use Signal::*;
        let rows = motif.iter().flat_map(|(values, repeats)| std::iter::repeat_n(values, *repeats));
        let sample = |(values, at): (&Vec<f64>, i64)| {
            let mut sample = Sample::new(at * interval_ns);
            let signals = [HwTensor, HwDramRead, HwDramWrite, HwSmActive, HwInst, HwXu, HwLaunches];
            signals.into_iter().zip(values).for_each(|(signal, &value)| _ = sample.set(signal, value));
            sample
        };
        let run = Run { track: GpuStream::default(), samples: rows.cycle().take(length).zip(0..).map(sample).collect() };
        if let Some(found) = anatomy(&run) {
            let edges = Vec::from_iter(found.phases.iter().flat_map(|phase| [phase.start_s, phase.end_s]));
            prop_assert!(edges.is_sorted() && edges.iter().all(|edge| (0.0..=found.seconds + 1e-5).contains(edge)));
            prop_assert!(found.steps_per_second.is_none_or(f64::is_normal));
        }
        prop_assert!(run.report().probabilities.is_none_or(|all| (all.of(Verdict::Unknown) - 1.0).abs() < 1e-6));
    }
}
