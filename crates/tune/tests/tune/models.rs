//! Fitting, predicting, and holding applications out.

use std::collections::BTreeMap;

use gpuwarden_tune::{
    Design, Evaluation, Features, Goal, Learner, Model, Plan, Policy, Request, Sequence, Trial,
    evaluate,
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
    assert_eq!((score.over_budget_pct, score.oracle_share_pct), (Some(50.0), Some(0.0)));
    assert_eq!(score.best_single_clock.oracle_share_pct, Some(0.0));
    assert!((score.model.raw_saving_pct - 10.0).abs() < 1e-9);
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
fn a_missing_counter_is_the_median_and_not_zero() {
    let model = Model::fit(&sweep(MADE_UP), Design::default()).unwrap();
    let request = Request::new(Goal::PowerCap { power_w: 160.0 }, 0.0);
    let planned =
        |counters| plan(&model, &(run(counters) + "\nold,k,1400,900,1,1,1,1"), &request).planned;
    assert_eq!(planned(",0.3"), planned("560,0.3"));
    assert_ne!(planned(",0.3"), planned("0,0.3"));
}

#[test]
fn the_conservative_policy_leaves_room() {
    let model = Model::fit(&sweep(MADE_UP), Design::default()).unwrap();
    let planned = |request: &Request| plan(&model, &run("600,0.37"), request).planned;
    let edge_pct = planned(&Request::new(Goal::Energy { slowdown_pct: 20.0 }, 0.0)).slowdown_pct;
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
