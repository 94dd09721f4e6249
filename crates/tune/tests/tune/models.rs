//! Fitting, predicting, and holding applications out.

use std::collections::BTreeMap;

use gpuwarden_tune::{
    Design, Evaluation, Features, Goal, Learner, Model, Plan, Policy, Pool, Request, Sequence,
    Split, Trial, evaluate, evaluate_split,
};

use crate::{HEADER, MADE_UP, assert_refused, sweep};

fn judge(csv: &str, design: Design) -> Result<Evaluation, gpuwarden_tune::Error> {
    let trial = Trial { design, policy: Policy::Conservative, slowdown_pct: 5.0 };
    evaluate(&BTreeMap::from([("card".to_owned(), sweep(csv))]), &trial)
}

fn plan(model: &Model, runs: &str, request: &Request) -> Plan {
    Sequence::of(&sweep(runs), Some(model)).unwrap().only("new").unwrap().plan(request).unwrap()
}

fn run(counters: &str) -> String {
    format!("{HEADER},dram_gbps,static_loads\nnew,k,1400,900,10,220,{counters}")
}

#[test]
fn every_design_learns_a_roofline() {
    for learner in [Learner::Analytical, Learner::Trees, Learner::Net] {
        for features in [Features::Counters, Features::Static] {
            let score = judge(MADE_UP, Design { learner, features, seed: 0 }).unwrap().pooled;
            assert_eq!((score.applications, score.predictions), (8, 40));
            assert!(score.time_error_pct.unwrap() < 3.5, "{learner:?} {features:?} {score:?}");
            assert!(score.power_error_pct.unwrap() < 3.0, "{learner:?} {features:?} {score:?}");
            assert_eq!(score.oracle.oracle_share_pct, Some(100.0));
            assert_eq!(score.default_clocks.saving_pct, 0.0);
        }
    }
}

#[test]
fn a_held_out_application_is_judged_by_the_others_alone() {
    // Each application is predicted to behave as the other does, with all of its kernels.
    let mut csv = HEADER.to_owned();
    for (application, slow_ms) in [("flat", 10), ("steep", 20)] {
        for kernel in ["j", "k"] {
            csv += &format!("\n{application},{kernel},1400,900,10,200");
            csv += &format!("\n{application},{kernel},700,900,{slow_ms},80");
        }
    }
    let score = judge(&csv, Design::default()).unwrap().pooled;
    assert!((score.time_error_pct.unwrap() - 75.0).abs() < 0.01, "{score:?}");
    // One application cannot show that a model holds for another, so neither plan takes the risk.
    assert_eq!((score.over_budget_pct, score.oracle_share_pct), (Some(0.0), Some(0.0)));
    assert_eq!(score.best_single_clock.oracle_share_pct, Some(0.0));
    assert!((score.oracle.saving_pct - 30.0).abs() < 1e-9);
}

#[test]
fn joint_plans_keep_a_budget_that_switches_break() {
    let switching = judge(MADE_UP, Design::default()).unwrap().switching;
    assert_eq!(Vec::from_iter(switching.iter().map(|at| at.switch_ms)), [0.0, 5.0, 50.0, 480.0]);
    assert!(switching[3].measured_kernel_by_kernel.over_budget.count > 10);
    for at in &switching {
        assert_eq!(at.oracle.over_budget.count, 0);
        assert!(at.oracle.saving_pct > at.measured_kernel_by_kernel.saving_pct);
    }
}

#[test]
fn static_features_leave_counters_unread() {
    let design = Design { features: Features::Static, ..Design::default() };
    let model = Model::fit(&sweep(MADE_UP), design).unwrap();
    let request = Request::new(Goal::EnergyDelay, 0.0);
    let planned = |counters| plan(&model, &run(counters), &request).planned;
    assert_eq!(planned("800,0.5"), planned("1,0.5"));
    assert_ne!(planned("800,0.5"), planned("800,0.05"));
    let unnamed = sweep(&MADE_UP.replace("static_", ""));
    assert_refused(Model::fit(&unnamed, design), "static_");
}

#[test]
fn a_kernel_whose_traffic_is_missing_or_out_of_range_keeps_the_highest_clocks() {
    let model = Model::fit(&sweep(MADE_UP), Design::default()).unwrap();
    let request = Request::new(Goal::Energy { slowdown_pct: 5.0 }, 0.0);
    let saving_pct = |counters| {
        plan(&model, &(run(counters) + "\nold,k,1400,900,1,1,1,1"), &request).planned.saving_pct
    };
    assert!(saving_pct("800,0.5") > 5.0 && saving_pct("800,") > 5.0);
    assert_eq!([saving_pct(",0.5"), saving_pct("8000,0.5")], [0.0; 2]);
}

#[test]
fn traffic_is_found_under_any_name_and_in_any_form() {
    let rewritten = |names: &str, cells: &dyn Fn(usize, f64, f64) -> String| {
        let mut csv = format!("{HEADER},{names}");
        for (at, line) in MADE_UP.lines().skip(1).enumerate() {
            let own = Vec::from_iter(line.split(','));
            let [time_ms, gbps] = [4, 6].map(|column| own[column].parse().unwrap());
            csv += &format!("\n{},{}", own[..6].join(","), cells(at / 6, time_ms, gbps));
        }
        let design = Design { learner: Learner::Analytical, ..Design::default() };
        judge(&csv, design).unwrap().pooled.time_error_pct.unwrap()
    };
    let plain = rewritten("dram_gbps", &|_, _, gbps| gbps.to_string());
    let split = |kernel: usize, _, gbps: f64| {
        let share = [0.1, 0.9, 0.5][kernel % 3];
        format!("{},{}", share * gbps, (1.0 - share) * gbps)
    };
    for (form, error_pct) in [
        (
            "a large rate",
            rewritten("dram__bytes.sum.per_second", &|_, _, gbps| (1e9 * gbps).to_string()),
        ),
        ("a small count", rewritten("hbm_gb", &|_, ms, gbps| (gbps * ms / 1e3).to_string())),
        ("two parts", rewritten("fb_ld,fb_st", &split)),
    ] {
        assert!(error_pct < plain + 0.5, "{form}: {error_pct} against {plain}");
    }
}

#[test]
fn another_card_teaches_what_a_few_applications_do_not_show() {
    // On both cards, a kernel with little occupancy ignores the core clock.
    let card = |top_mhz: u32, applications: u32| {
        let mut csv = format!("{HEADER},dram_active_pct,occupancy");
        for at in 0..applications {
            let (slow_ms, occupancy) = if at % 4 == 3 { (10, 0.1) } else { (20, 0.9) };
            for (mhz, ms) in [(top_mhz, 10), (top_mhz / 2, slow_ms)] {
                csv += &format!(
                    "\n{at},k,{mhz},900,{ms},200,{},{}",
                    at % 7,
                    occupancy + f64::from(at % 3) / 50.0
                );
            }
        }
        sweep(&csv)
    };
    let error_pct = |pool: Pool| {
        let trial =
            Trial { design: Design::default(), policy: Policy::Conservative, slowdown_pct: 5.0 };
        let split = Split { pool, known_applications: Some(4) };
        let score = evaluate_split(&[(String::new(), card(1400, 16))].into(), &split, &trial)
            .unwrap()
            .pooled;
        assert_eq!(score.applications, 4 * 12);
        score.time_error_pct.unwrap()
    };
    let mut pool = Pool::default();
    pool.add(&card(2000, 40), Design::default()).unwrap();
    let (alone, pooled) = (error_pct(Pool::default()), error_pct(pool));
    assert!(pooled < alone, "{pooled} against {alone}");
}

#[test]
fn the_prior_plans_as_if_every_kernel_slowed_with_the_clock() {
    let sequence = Sequence::by_prior(&sweep(&run("800,0.5"))).unwrap();
    for (slowdown_pct, core_mhz) in [(0.0, 1400), (5.0, 1340), (10.0, 1280)] {
        let plan = sequence.plan(&Request::new(Goal::Energy { slowdown_pct }, 50.0)).unwrap();
        assert_eq!(plan.steps[0].setting.core_mhz, core_mhz);
    }
}

#[test]
fn the_conservative_policy_leaves_room() {
    let model = Model::fit(&sweep(MADE_UP), Design::default()).unwrap();
    let planned = |request: &Request| plan(&model, &run("600,0.37"), request).planned;
    let mut request = Request::new(Goal::Energy { slowdown_pct: 20.0 }, 0.0);
    request.policy = Policy::Aggressive;
    let edge_pct = planned(&request).slowdown_pct;
    let mut request = Request::new(Goal::Energy { slowdown_pct: edge_pct }, 0.0);
    assert!(planned(&request).slowdown_pct < edge_pct);
    request.policy = Policy::Aggressive;
    assert_eq!(planned(&request).slowdown_pct, edge_pct);
}

#[test]
fn runs_that_do_not_suit_a_model_are_refused() {
    let model = Model::fit(&sweep(MADE_UP), Design::default()).unwrap();
    let other_card = sweep(&run("1,1").replace("1400", "1980"));
    assert_refused(Sequence::of(&other_card, Some(&model)), "core 1980 MHz");
    let renamed = sweep(&run("1,1").replace("dram_gbps", "dram"));
    assert_refused(Sequence::of(&renamed, Some(&model)), "no column dram_gbps");
    assert_refused(Model::fit(&renamed, Design::default()), "other clocks");
    assert_refused(judge(&run("1,1"), Design::default()), "card: holding an application out");
}
