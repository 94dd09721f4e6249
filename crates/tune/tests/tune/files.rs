//! Model and plan files. The fixtures are never regenerated: they stand for files that users keep.

use gpuwarden_tune::{Design, Goal, Learner, Model, Plan, Policy, Request, Sequence};

use crate::{MADE_UP, assert_refused, sweep};

const PLAN: &str = include_str!("../fixtures/plan-v1.json");
const TREES: &str = include_str!("../fixtures/trees-v1.json");
const NET: &str = include_str!("../fixtures/net-v1.json");

fn planned(model: &str, policy: Policy) -> Plan {
    let model = Model::from_bytes(model.as_bytes()).unwrap();
    let mut request = Request::new(Goal::Energy { slowdown_pct: 5.0 }, 5.0);
    request.policy = policy;
    Sequence::of(&sweep(MADE_UP), Some(&model)).unwrap().plan(&request).unwrap()
}

#[test]
fn first_version_files_open_and_their_models_predict_as_they_did() {
    let kept = Plan::from_bytes(PLAN.as_bytes()).unwrap();
    assert_eq!(kept.to_bytes().unwrap(), PLAN.as_bytes());
    for (model, energy_j) in [(TREES, 674.2465586), (NET, 674.3044209)] {
        let likeliest = planned(model, Policy::Aggressive).planned;
        assert!((likeliest.energy_j - energy_j).abs() < 1e-6, "{likeliest:?}");
        let bounded = planned(model, Policy::Conservative);
        assert!(bounded.planned.saving_pct > 0.0 && bounded.slowdown_bound_pct <= Some(5.0));
        assert!(bounded.planned.slowdown_pct < likeliest.slowdown_pct);
    }
}

#[test]
fn a_model_is_repeatable_and_its_file_loses_nothing() {
    for learner in [Learner::Trees, Learner::Net] {
        let fit = |seed| Model::fit(&sweep(MADE_UP), Design { learner, seed, ..Design::default() });
        let bytes = fit(7).unwrap().to_bytes().unwrap();
        assert_eq!(Model::from_bytes(&bytes).unwrap(), fit(7).unwrap());
    }
}

#[test]
fn other_versions_kinds_and_damage_are_refused() {
    let model = |text: &str| Model::from_bytes(text.as_bytes());
    assert_refused(model(&TREES.replace("\"version\":1", "\"version\":3")), "version 3");
    assert_refused(model(PLAN), "gpuwarden-tune-plan");
    assert_refused(model(&TREES[..500]), "not a model");
    assert_refused(model(&TREES.replace("\"traffic\":", "\"traffic\":9")), "damaged");
    assert_refused(model(&NET.replace("\"weights\":[", "\"weights\":[1,")), "damaged");
    assert_refused(Plan::from_bytes(TREES.as_bytes()), "not a plan");
}
