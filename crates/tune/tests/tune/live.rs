//! Surveys and governors, on a simulated card whose phases follow a roofline.

use gpuwarden_trace::{Sample, Signal};
use gpuwarden_tune::{
    Advice, Baseline, Decision, Goal, Governor, Measurement, PhaseProfiler, Plan, PowerLimit,
    Reading, Request, Sequence, Setting, Sweep,
};

use crate::assert_refused;

const TOP: Setting = core(2000);
/// The share of the core and of the memory that each uses at the highest clocks.
const COMPUTE: [f64; 2] = [0.9, 0.1];
const COPY: [f64; 2] = [0.45, 0.9];

const fn core(core_mhz: u32) -> Setting {
    Setting { core_mhz, mem_mhz: 2600 }
}

fn rungs() -> Vec<Setting> {
    (8..20).map(|hundreds| core(100 * hundreds)).collect()
}

/// No unit can be more than 90% active.
fn speed([core, _]: [f64; 2], setting: Setting) -> f64 {
    (0.9 * f64::from(setting.core_mhz) / 2000.0 / core).min(1.0)
}

fn power_w(setting: Setting) -> f64 {
    100.0 + 500.0 * (f64::from(setting.core_mhz) / 2000.0).powi(2)
}

fn second(phase: [f64; 2], setting: Setting) -> Reading {
    let (mut sample, speed, mhz) =
        (Sample::new(0), speed(phase, setting), f64::from(setting.core_mhz));
    sample.set(Signal::TensorActive, 100.0 * phase[0] * speed * 2000.0 / mhz);
    sample.set(Signal::DramActive, 100.0 * phase[1] * speed);
    sample.set(Signal::SmClock, mhz);
    sample.set(Signal::MemClock, 2600.0);
    sample.set(Signal::PowerDraw, power_w(setting));
    Reading::of(&[sample], TOP).unwrap()
}

/// A start-up, and then passes of 10 s of compute and 20 s of copying, each at another setting.
fn swept() -> Measurement {
    let mut profiler = PhaseProfiler::new(TOP);
    (0..4).for_each(|_| profiler.push(&second([0.0, 0.5], TOP), Some(TOP)));
    for setting in [TOP, core(1500), core(1000)] {
        for (phase, seconds) in [(COMPUTE, 10.0), (COPY, 20.0)] {
            let seconds = (seconds / speed(phase, setting)).round() as u32;
            (0..seconds).for_each(|_| profiler.push(&second(phase, setting), Some(setting)));
        }
    }
    profiler.finish().unwrap()
}

fn planned(goal: Goal) -> (Plan, Sweep) {
    let measured = swept();
    let sweep = Sweep::parse(&measured.sweep_csv("solver, \"new\"").unwrap()).unwrap();
    let sequence = Sequence::of(&sweep, None).unwrap().ordered(&measured.sequence_csv().unwrap());
    (sequence.unwrap().plan(&Request::new(goal, 50.0)).unwrap(), sweep)
}

fn governor(goal: Goal) -> Governor {
    let (plan, runs) = planned(goal);
    Governor::new(&plan, Some(&runs), rungs()).unwrap()
}

/// Runs a phase under the governor. `decisions` holds all that it has made.
fn run(
    governor: &mut Governor,
    decisions: &mut Vec<Decision>,
    phase: [f64; 2],
    seconds: u32,
) -> Setting {
    let present =
        |decisions: &[Decision]| decisions.last().and_then(|last| last.setting).unwrap_or(TOP);
    for _ in 0..seconds {
        let decision = governor.observe(&second(phase, present(decisions)));
        decisions.extend(decision);
    }
    present(decisions)
}

const BUDGET: Goal = Goal::Energy { slowdown_pct: 5.0 };

#[test]
fn a_survey_finds_the_recurring_phases_and_their_times_at_every_setting() {
    let measured = swept();
    assert_eq!(measured.sequence, [("phase-1".to_owned(), 1), ("phase-2".to_owned(), 1)]);
    let times_s =
        Vec::from_iter(measured.phases.iter().map(|row| (row.time_ms / 100.0).round() / 10.0));
    assert_eq!(times_s, [10.0, 13.3, 20.0, 20.0, 20.0, 20.0]);
}

#[test]
fn a_card_that_only_rests_gives_no_sweep() {
    let mut profiler = PhaseProfiler::new(TOP);
    (0..9).for_each(|_| profiler.push(&second([0.001, 0.0], TOP), Some(TOP)));
    assert_refused(profiler.finish(), "did not work steadily");
}

#[test]
fn each_phase_gets_its_planned_clocks_and_the_saving_is_measured() {
    let (mut governor, mut decisions) = (governor(BUDGET), Vec::new());
    for _ in 0..20 {
        assert_eq!(run(&mut governor, &mut decisions, COMPUTE, 100), TOP);
        assert_eq!(run(&mut governor, &mut decisions, COPY, 200), core(1000));
    }
    let (tally, foreseen) = (governor.tally(), planned(BUDGET).0.planned);
    assert_eq!((tally.back_offs, tally.new_phases), (0, 0));
    assert!(
        (tally.saving_pct.unwrap() - foreseen.saving_pct).abs() < 1.0,
        "{tally:?} {foreseen:?}"
    );
    assert!((0.0..0.5).contains(&tally.slowdown_pct.unwrap()), "{tally:?}");
}

#[test]
fn a_plan_that_proves_too_slow_is_backed_off_to_within_its_budget() {
    let (mut governor, mut decisions) = (governor(BUDGET), Vec::new());
    // It looks like the copy, but needs more of the core.
    let heavier = [0.63, 0.9];
    assert_eq!(run(&mut governor, &mut decisions, heavier, 60), core(1400));
    assert_eq!((decisions[0].setting, decisions[0].reason), (Some(core(1000)), "planned"));
    assert_eq!((governor.tally().back_offs, governor.tally().new_phases), (1, 0));
}

#[test]
fn unknown_work_gets_a_baseline_and_then_clocks_of_its_own() {
    let (mut governor, mut decisions) = (governor(BUDGET), Vec::new());
    run(&mut governor, &mut decisions, COPY, 10);
    assert_eq!(run(&mut governor, &mut decisions, [0.72, 0.4], 18), core(1600));
    assert_eq!((decisions[1].setting, decisions[1].reason), (None, "baseline"));
    assert_eq!(run(&mut governor, &mut decisions, COPY, 1), core(1000));
    assert_eq!(governor.tally().new_phases, 1);
}

#[test]
fn unknown_work_under_a_cap_gets_the_highest_clock_that_keeps_it() {
    let mut governor = governor(Goal::PowerCap { power_w: 400.0 });
    assert_eq!(run(&mut governor, &mut Vec::new(), [0.72, 0.4], 30), core(1500));
}

#[test]
fn a_plan_that_cannot_be_followed_is_refused() {
    let (plan, _) = planned(BUDGET);
    assert_refused(Governor::new(&plan, None, rungs()), "Give --runs");
    assert_refused(
        Governor::new(&plan, Some(&crate::sweep(crate::MADE_UP)), rungs()),
        "\"phase-1\" is not among",
    );
}

#[test]
fn a_power_limit_is_found_from_above_and_no_trial_goes_far_over() {
    let mut governor = Governor::searching(5.0, PowerLimit::below(700, 200));
    let (mut limit_w, mut tried) = (700, Vec::new());
    for _ in 0..120 {
        // The card holds its clock down to where it draws the limit.
        let mut settings = (800..=2000).rev().map(core);
        let held = settings.find(|&setting| power_w(setting) <= f64::from(limit_w)).unwrap();
        if let Some(decision) = governor.observe(&second([0.72, 0.9], held)) {
            limit_w = decision.setting.map_or(700, |limit| limit.power_limit_w);
            tried.push(limit_w);
        }
    }
    assert_eq!((tried[0], tried.iter().min(), limit_w), (675, Some(&350), 400));
    assert!(governor.tally().slowdown_pct < Some(5.0) && governor.tally().saving_pct > Some(20.0));
}

#[test]
fn a_timed_step_replaces_the_counters_estimate_unless_it_is_of_another_loop() {
    let mut profiler = PhaseProfiler::new(TOP);
    for (setting, step_ms) in [(TOP, 100.0), (core(1500), 125.0), (core(1000), 100.0)] {
        (0..5).for_each(|_| profiler.push(&second(COMPUTE, setting), Some(setting)));
        profiler.set_step_at(0, setting, step_ms);
    }
    let times_ms =
        Vec::from_iter(profiler.finish().unwrap().phases.iter().map(|row| row.time_ms.round()));
    assert_eq!(times_ms, [100.0, 125.0, 200.0]);
}

#[test]
fn advice_stands_at_shares_of_the_jobs_own_clock_and_draw() {
    let advise = |core_mhz, draw_w| {
        let (mut baseline, mut sample) = (Baseline::default(), Sample::new(0));
        for (signal, value) in
            [(Signal::SmClock, core_mhz), (Signal::PowerDraw, draw_w), (Signal::PowerLimit, 700.0)]
        {
            sample.set(signal, value);
        }
        baseline.push(&sample);
        let advice = Advice::of(&baseline, core(1980)).unwrap().unwrap();
        [advice.core_clock, advice.power_limit]
            .map(|all| all.options.first().map(|option| option.value))
    };
    assert_eq!(advise(1980.0, 500.0), [Some(1890), Some(500)]);
    assert_eq!(advise(1600.0, 695.0), [Some(1530), Some(625)], "its limit already holds it back");
    assert_eq!(advise(1980.0, 200.0), [Some(1890), None]);
    assert!(Advice::of(&Baseline::default(), TOP).unwrap().is_none());
}
