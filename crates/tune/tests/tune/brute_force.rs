//! The planner against a trial of every possible plan.

use gpuwarden_tune::{Goal, Granularity, Request};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::measured;

/// Time and power by kernel and setting. Some were not measured; the last, the highest, always is.
type Table = Vec<Vec<Option<(f64, f64)>>>;

fn tables() -> impl Strategy<Value = Table> {
    let point = || (20..30_u32, 50..200_u32).prop_map(|(t, p)| (f64::from(t), f64::from(p)));
    (1..=3_usize).prop_flat_map(move |lower| {
        let kernel = (vec(prop::option::weighted(0.9, point()), lower), point());
        vec(kernel.prop_map(|(lower, top)| [lower, vec![Some(top)]].concat()), 1..=6)
    })
}

fn goals() -> impl Strategy<Value = Goal> {
    prop_oneof![
        1 => Just(Goal::Energy { slowdown_pct: 0.0 }),
        4 => (0.0..20.0).prop_map(|slowdown_pct| Goal::Energy { slowdown_pct }),
        1 => (100.0..200.0).prop_map(|power_w| Goal::PowerCap { power_w }),
        2 => Just(Goal::EnergyDelay),
        1 => Just(Goal::Speed),
    ]
}

/// What a goal minimises, for a plan that it allows.
fn measure(table: &Table, choices: &[usize], request: &Request) -> Option<f64> {
    let sum = |points: &[(f64, f64)]| {
        points.iter().fold((0.0, 0.0), |(time, energy), (t, p)| (time + t, energy + t * p))
    };
    let tops = Vec::from_iter(table.iter().map(|kernel| kernel.last().unwrap().unwrap()));
    let (default_ms, default_mj) = sum(&tops);
    let points: Vec<_> = table.iter().zip(choices).map(|(k, &c)| k[c]).collect::<Option<_>>()?;
    let (mut time, mut energy) = sum(&points);
    for at in (0..choices.len()).filter(|&at| choices[at] != choices[(at + 1) % choices.len()]) {
        if matches!(request.granularity, Granularity::Kernels(n) if (at + 1) % n != 0)
            && at + 1 < choices.len()
        {
            return None;
        }
        time += request.switch_ms;
        energy += request.switch_ms * default_mj / default_ms;
    }
    match request.goal {
        Goal::Energy { slowdown_pct } => {
            (time <= default_ms * (1.0 + slowdown_pct / 100.0)).then_some(energy)
        }
        Goal::PowerCap { power_w } => points.iter().all(|&(_, p)| p <= power_w).then_some(time),
        Goal::EnergyDelay => Some(time * energy),
        Goal::Speed => Some(time),
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_plan_beats_the_planner(
        table in tables(),
        goal in goals(),
        switch_ms in prop::sample::select(vec![0.0, 0.25, 1.0, 5.0, 50.0]),
        group in prop::sample::select(vec![1, 1, 1, 2, 3, 6]),
    ) {
        let mut rows = String::new();
        for (kernel, points) in table.iter().enumerate() {
            for (setting, point) in points.iter().enumerate() {
                if let Some((time, power)) = point {
                    rows += &format!("a,k{kernel},{},900,{time},{power}\n", 1000 + setting);
                }
            }
        }
        let mut request = Request::new(goal, switch_ms);
        request.granularity = Granularity::Kernels(group);
        let (kernels, settings) = (table.len() as u32, table[0].len());
        let every = (0..settings.pow(kernels)).filter_map(|code| {
            let choices = Vec::from_iter((0..kernels).map(|k| code / settings.pow(k) % settings));
            measure(&table, &choices, &request)
        });
        match (measured(&rows).plan(&request), every.min_by(f64::total_cmp)) {
            (Ok(plan), Some(best)) => {
                let choices = plan.steps.iter().map(|step| step.setting.core_mhz as usize - 1000);
                let found = measure(&table, &Vec::from_iter(choices), &request).unwrap();
                prop_assert!((found / best - 1.0).abs() < 1e-9, "{found} is not {best}");
                prop_assert!(plan.proven_best);
            }
            (plan, best) => prop_assert!(plan.is_err() && best.is_none(), "{plan:?}, {best:?}"),
        }
    }
}
