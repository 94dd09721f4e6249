//! Fine bursts. The built-in model was fitted on these recordings, so they test the path from rows
//! to a verdict, and not its accuracy.

use gpuwarden_detect::{BurstSummary, Class, Gradient, PhaseKind, Verdict, bursts_in, gemm_sizes};
use gpuwarden_trace::{Sample, Signal, Tier};
use proptest::prelude::*;

use crate::bursts::anatomy_by;
use crate::support::{Run, SHIPPED, assert_says};

fn fine(name: &str) -> Run {
    Run::whole(name).keeping(|signal| signal.tier() == Tier::Fine)
}

fn anatomy(run: &Run) -> BurstSummary {
    anatomy_by(Some(&SHIPPED), run).unwrap()
}

/// Rows 2 µs apart, each as its launches, tensor cycles and FMA instructions.
fn rows(counts: impl IntoIterator<Item = [f64; 3]>) -> Vec<Sample> {
    let row = |(at, [launches, tensor, fma]): (i64, [f64; 3])| {
        let mut sample = Sample::new(2000 * at);
        sample.set(Signal::FineNs, 2000.0);
        sample.set(Signal::FineLaunches, launches);
        sample.set(Signal::FineTensorCycles, tensor);
        sample.set(Signal::FineFmaInst, fma);
        sample.set(Signal::FineBlocks, 128.0 * launches);
        sample
    };
    (1..).zip(counts).map(row).collect()
}

#[test]
fn four_columns_tell_training_from_its_forward_only_twin() {
    let training = fine("wide/vit_6_train").report();
    assert_eq!(
        (training.class, &training.tiers[..]),
        (Verdict::Is(Class::Training), &[Tier::Fine][..])
    );
    assert_says(&training.reasons[0], "forward GEMMs in reverse order");
    let inference = fine("wide/vit_6_forward").report();
    assert_eq!(inference.class, Verdict::Is(Class::Inference));
    assert_says(&inference.reasons[0], "a whole iteration");
}

#[test]
fn one_step_of_lora_after_twenty_batches_of_serving_is_training() {
    assert_eq!(fine("wide-7/bitnet_3_train").report().class, Verdict::Is(Class::Training));
    assert!(fine("wide-7/bitnet_3_forward").report().class.admits(Class::Inference));
}

#[test]
fn a_gradient_that_trains_nothing_is_neither_training_nor_cleared() {
    let run = fine("wide/vit_4_gradient");
    assert_eq!((run.report().class, anatomy(&run).gradient), (Verdict::Ml, Some(Gradient::Inputs)));
}

#[test]
fn part_of_a_forward_pass_clears_nobody() {
    for name in ["wide/llama_2_train", "wide/vit_1_train", "wide/gpt2_3_train"] {
        let mut run = fine(name);
        let phases = anatomy(&run).phases;
        let forward = phases[1..].iter().find(|phase| phase.name == PhaseKind::Forward).unwrap();
        let start_ns = run.samples[0].time_ns;
        run.samples.retain(|sample| {
            (forward.start_s..forward.end_s).contains(&((sample.time_ns - start_ns) as f64 / 1e9))
        });
        assert!(run.samples.len() > 100);
        assert!(run.report().class.admits(Class::Training), "{name}");
    }
}

#[test]
fn a_step_has_its_passes_in_order_and_twins_of_its_own_sizes() {
    let anatomy = anatomy(&fine("wide/bert_5_train"));
    assert_eq!((anatomy.gradient, anatomy.layers), (Some(Gradient::Weights), Some(4)));
    assert!((anatomy.steps_per_second.unwrap() / 63.8 - 1.0).abs() < 0.02);
    let step = anatomy.step.unwrap();
    let mean_us: f64 = step.kernels.iter().map(|own| own.mean_duration_us + own.mean_gap_us).sum();
    assert!((mean_us * 63.8 / 1e6 - 1.0).abs() < 0.01, "{mean_us}");
    assert!(step.kernels.iter().any(|own| own.mean_duration_us != own.duration_us));
    let passes =
        Vec::from_iter(step.kernels.chunk_by(|a, b| a.phase == b.phase).map(|pass| pass[0].phase));
    assert_eq!(passes, [PhaseKind::Forward, PhaseKind::Backward, PhaseKind::Optimizer]);
    assert!(step.twins.len() >= 12, "{}", step.twins.len());
    for twins in &step.twins {
        assert!(
            twins.backward.iter().all(|&at| at > twins.forward && step.kernels[at].gemm.is_some())
        );
    }
}

#[test]
fn a_step_of_equal_layers_has_twins_in_its_own_backward_pass() {
    let step = anatomy(&fine("wide/bert_1_train")).step.unwrap();
    assert!(step.twins.len() >= 24, "{}", step.twins.len());
}

#[test]
fn a_row_that_two_gemms_share_goes_to_the_one_still_at_full_rate() {
    let (launch, full) = ([1.0, 0.0, 0.0], [0.0, 1e6, 1e3]);
    let tail_then_launch = [1.0, 4e5, 400.0];
    let slow_start = [0.0, 1e5, 100.0];
    let burst = rows([
        launch,
        full,
        full,
        full,
        tail_then_launch,
        slow_start,
        full,
        full,
        [0.0; 3],
        launch,
    ]);
    let sizes = Vec::from_iter(gemm_sizes(&burst).unwrap().iter().map(|size| size.tensor_cycles));
    assert_eq!(sizes, [3.4e6, 2.1e6]);
}

#[test]
fn a_row_as_long_as_a_slow_kernel_does_not_end_its_burst() {
    let samples = fine("wide-3/flax_wave_net_1_train").samples;
    assert!(samples.iter().any(|row| row.get(Signal::FineNs) > Some(7e7)));
    assert_eq!(Vec::from_iter(bursts_in(&samples).map(|burst| burst.len())), [samples.len()]);
}

#[test]
fn shaders_name_rendering_and_fp64_tensor_work_is_no_ml() {
    assert_eq!(Run::whole("wide/opengl_textures_1").report().class, Verdict::Is(Class::Rendering));
    let mut fp64 = Run::whole("wide-2/dense_algebra_1");
    assert_eq!(fp64.report().class, Verdict::Is(Class::Hpc));
    // A live burst counts the cycles too: at most 528 cores' worth at 1.75 GHz, for 200 µs.
    for sample in &mut fp64.samples {
        if let Some(pct) = sample.get(Signal::HwTensor) {
            sample.set(Signal::HwTensorCycles, pct / 100.0 * 528.0 * 1750.0 * 200.0);
        }
    }
    assert!(anatomy(&fp64).tensor_tflops.unwrap() < 1.0);
}

#[test]
fn bare_gemms_may_be_linear_layers_so_they_clear_nobody() {
    let gemm = [[1.0, 0.0, 0.0]].into_iter().chain([[0.0, 1.8e6, 1e3]; 40]);
    let run = Run { track: Default::default(), samples: rows(gemm.cycle().take(41 * 200)) };
    assert!(run.report().class.admits(Class::Training));
    assert_eq!(fine("wide/fluid_1").report().class, Verdict::Other);
}

#[test]
fn the_utilisation_that_a_burst_causes_on_an_idle_card_is_not_work() {
    let class = |launches: f64| {
        let polled = (-40..40).map(|tenths: i64| {
            let mut sample = Sample::new(tenths * 100_000_000);
            sample.set(Signal::GpuUtilization, if (1..9).contains(&tenths) { 3.0 } else { 0.0 });
            sample
        });
        let mut run = Run::whole("idle_empty");
        run.samples = polled.chain(rows(vec![[launches, 0.0, 0.0]; 8])).collect();
        run.samples.sort_by_key(|sample| sample.time_ns);
        run.report().class
    };
    assert_eq!([class(0.0), class(1.0)], [Verdict::Is(Class::Idle), Verdict::Busy]);
}

#[test]
fn a_missing_counter_is_not_a_counter_at_zero() {
    let run = fine("wide/vit_6_forward").keeping(|signal| signal != Signal::FineFmaInst);
    assert_eq!(run.report().class, Verdict::Busy);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_rows_give_a_finite_anatomy(
        counts in prop::collection::vec((0_u8..4, 0_u32..14, 0_u32..14), 1..400),
    ) {
        let size = |power: u32| if power < 3 { 0.0 } else { 10_f64.powi(power as i32 - 3) };
        let samples = rows(counts.into_iter().map(|(launches, tensor, fma)| {
            [f64::from(launches.saturating_sub(1)), size(tensor), size(fma)]
        }));
        let run = Run { track: Default::default(), samples };
        prop_assert!(run.report().training_probability.is_none_or(f64::is_finite));
        let anatomy = anatomy(&run);
        prop_assert!(anatomy.steps_per_second.is_none_or(f64::is_finite));
        prop_assert!(anatomy.step.is_none_or(|step| step.seconds > 0.0 && step.flops.is_finite()));
    }
}
