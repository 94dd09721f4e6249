use gpuwarden_trace::Sample;
use gpuwarden_trace::Signal::{self, *};
use proptest::prelude::*;

use super::{Answer, Policy};
use crate::{Bound, BoundFactor, Card, Demand, Mode, Occupant, Pairs, Tenant};

const HEALTHY: [(Signal, f64); 7] = [
    (MemTotal, 40_000.0),
    (MemUsed, 0.0),
    (GpuUtilization, 0.0),
    (Temperature, 50.0),
    (PowerDraw, 200.0),
    (PowerLimit, 700.0),
    (EccErrors, 0.0),
];

/// A healthy empty card, but for these readings. NaN takes one away.
fn card(changes: &[(Signal, f64)]) -> Card {
    let (mut card, mut sample) = (Card::default(), Sample::new(0));
    for &(signal, value) in HEALTHY.iter().chain(changes) {
        sample.remove(signal);
        sample.set(signal, value);
    }
    card.readings.add(&sample);
    card.gpu.name = Some("NVIDIA H100 80GB HBM3".into());
    card
}

fn job(vram_mb: u64, class: Bound, busy_pct: f64) -> Demand {
    Demand {
        vram_mb: Some(vram_mb),
        class: Some(class),
        busy_pct: Some(busy_pct),
        ..Demand::default()
    }
}

fn light() -> Demand {
    job(8000, Bound::Latency, 20.0)
}

fn holding(demand: Demand, mut card: Card) -> Card {
    card.tenants.push(Tenant { id: card.tenants.len().to_string(), demand });
    card
}

fn answer(demand: &Demand, card: Card) -> Answer {
    Policy::default().decide(demand, &[card]).decision
}

#[test]
fn time_slicing_gains_only_from_gaps_and_mps_from_unlike_work() {
    let pair = |mode: Mode, classes: [Bound; 2], busy_pct| {
        mode.slowdowns_pct(&classes.map(|c| job(1, c, busy_pct)))[0].round()
    };
    let unlike = [Bound::Compute, Bound::Memory];
    assert_eq!(pair(Mode::TimeSlicing, unlike, 100.0), 100.0);
    assert_eq!(pair(Mode::TimeSlicing, unlike, 20.0), 5.0);
    assert_eq!(pair(Mode::Mps, [Bound::Memory; 2], 100.0), 100.0);
    assert_eq!(pair(Mode::Mps, unlike, 100.0), 75.0);
}

#[test]
fn under_mps_a_light_job_is_kept_from_one_that_could_starve_it() {
    let jobs = [job(1, Bound::Latency, 12.0), job(1, Bound::Compute, 97.0)];
    let worst_pct = |mode: Mode| mode.slowdowns_pct(&jobs).into_iter().fold(0.0, f64::max);
    assert!(worst_pct(Mode::TimeSlicing) < 25.0 && worst_pct(Mode::Mps) > 100.0);
}

#[test]
fn a_card_in_use_is_filled_before_an_empty_one() {
    let cards = [card(&[]), card(&[(GpuUtilization, 95.0)]), card(&[(GpuUtilization, 20.0)])];
    let decision = Policy::default().decide(&light(), &cards);
    assert_eq!((decision.decision, decision.card), (Answer::Share, Some(2)));
    assert_eq!(decision.expected_slowdown_pct, Some(4.7));
}

#[test]
fn the_bound_and_not_the_estimate_must_keep_the_budget() {
    let beside = job(8000, Bound::Compute, 30.0);
    let decision = Policy::default().decide(&beside, &[holding(beside.clone(), card(&[]))]);
    assert!(decision.expected_slowdown_pct < Some(15.0), "{decision:?}");
    assert_eq!(decision.decision, Answer::Wait);
}

#[test]
fn copies_of_one_job_are_taken_to_fall_into_step() {
    let named = |name: &str| Demand { name: Some(name.into()), ..light() };
    assert_eq!(answer(&named("a"), holding(named("b"), card(&[]))), Answer::Share);
    assert_eq!(answer(&named("a"), holding(named("a"), card(&[]))), Answer::Wait);
}

#[test]
fn a_card_or_mode_that_was_never_measured_gets_the_widest_bound() {
    let decide = |name: Option<&str>, busy_pct| {
        let own = job(8000, Bound::Compute, busy_pct);
        let mut card = holding(own.clone(), card(&[]));
        card.gpu.name = name.map(str::to_owned);
        let decision = Policy::default().decide(&own, &[card]);
        (decision.decision, decision.reasons.concat().contains("No pairs of jobs were measured"))
    };
    assert_eq!(decide(Some("NVIDIA H200"), 20.0), (Answer::Share, false));
    for name in [None, Some("NVIDIA A100-SXM4-40GB"), Some("Tesla V100-SXM2-16GB")] {
        assert_eq!(decide(name, 20.0), (Answer::Wait, true), "{name:?}");
        assert_eq!(decide(name, 10.0), (Answer::Share, true), "{name:?}");
    }
}

#[test]
fn a_factor_needs_enough_pairs_and_covers_nine_in_ten() {
    assert_eq!(BoundFactor::fit([3.0; 8]), None);
    assert_eq!(BoundFactor::fit([0.5; 9]), Some(1.0));
    assert_eq!(BoundFactor::fit((1..=99).map(f64::from)), Some(90.0));
}

#[test]
fn each_fault_keeps_a_job_away() {
    for (change, reason) in [
        ((EccErrors, 1.0), "ECC"),
        ((Temperature, 90.0), "90 °C"),
        ((PowerDraw, 690.0), "690 W"),
        ((MemUsed, 31_000.0), "needs 9024 MiB, and 9000 are free"),
        ((GpuUtilization, 100.0), "over the budget"),
        ((Temperature, f64::NAN), "temperature cannot be read"),
        ((PowerDraw, f64::NAN), "power cannot be read"),
    ] {
        let decision =
            Policy::default().decide(&light(), &[card(&[(GpuUtilization, 20.0), change])]);
        assert_eq!(decision.decision, Answer::Wait, "{reason}");
        assert!(decision.gpus[0].reason.contains(reason), "{}", decision.gpus[0].reason);
    }
}

#[test]
fn what_is_unknown_never_shares() {
    for signal in [MemTotal, MemUsed, GpuUtilization, Temperature, PowerDraw] {
        assert_eq!(answer(&light(), card(&[(signal, f64::NAN)])), Answer::Exclusive, "{signal:?}");
    }
    let vague = Demand { vram_mb: None, ..light() };
    assert_eq!(answer(&vague, card(&[])), Answer::Exclusive);
    assert_eq!(answer(&vague, card(&[(MemUsed, 2000.0)])), Answer::Wait);
    assert_eq!(answer(&light(), holding(vague, card(&[]))), Answer::Wait);
}

#[test]
fn a_job_without_a_class_is_weighed_as_the_worst_class() {
    for mode in [Mode::TimeSlicing, Mode::Mps] {
        let cards = [Card { mode, ..holding(light(), card(&[])) }];
        let decide = |class| Policy::default().decide(&Demand { class, ..light() }, &cards);
        let classes = [Bound::Compute, Bound::Memory, Bound::Latency];
        let known = classes.map(|class| decide(Some(class)).expected_slowdown_pct.unwrap());
        assert_eq!(decide(None).decision, Answer::Share);
        assert!(known.iter().all(|&pct| Some(pct) <= decide(None).expected_slowdown_pct));
    }
}

#[test]
fn a_job_on_several_gpus_needs_that_many_empty_ones() {
    let wide = Demand { gpus: Some(2), ..light() };
    let decide = |cards: &[Card]| Policy::default().decide(&wide, cards);
    assert_eq!(decide(&[card(&[]), card(&[])]).decision, Answer::Exclusive);
    assert_eq!(decide(&[card(&[]), holding(light(), card(&[]))]).decision, Answer::Wait);
    assert_eq!(decide(&[card(&[])]).ever_fits, Some(false));
}

#[test]
fn what_a_tenant_already_holds_is_counted_once() {
    let mut card = holding(light(), card(&[(MemUsed, 6000.0), (GpuUtilization, 20.0)]));
    assert_eq!((card.free_mb(), card.jobs().len()), (Some(40_000 - 6000 - 9024), 2));
    card.occupants.push(Occupant { used_mb: Some(6000), tenant: Some("0".into()) });
    assert_eq!((card.free_mb(), card.jobs().len()), (Some(40_000 - 9024), 1));
}

#[test]
fn a_measured_pair_replaces_the_estimate_in_its_own_mode() {
    let pairs = Pairs::parse(include_bytes!("../../tests/fixtures/pairs-v1.json")).unwrap();
    let policy = Policy { pairs: Some(pairs), ..Policy::default() };
    let decide = |names: [&str; 2], busy_pct, mode| {
        let [new, old] = names
            .map(|name| Demand { name: Some(name.into()), ..job(8000, Bound::Memory, busy_pct) });
        policy.decide(&new, &[Card { mode, ..holding(old, card(&[])) }]).decision
    };
    assert_eq!(decide(["b", "a"], 100.0, Mode::TimeSlicing), Answer::Share);
    assert_eq!(decide(["B", "A "], 100.0, Mode::TimeSlicing), Answer::Share);
    assert_eq!(decide(["b", "a"], 100.0, Mode::Mps), Answer::Wait);
    assert_eq!(decide(["b", "b"], 1.0, Mode::TimeSlicing), Answer::Wait);
    assert_eq!(decide(["a", "a"], 1.0, Mode::TimeSlicing), Answer::Wait);
}

#[test]
fn a_recheck_finds_a_job_that_is_busier_than_it_said() {
    let recheck = |before_pct, now_pct| {
        let [before, now] = [before_pct, now_pct].map(|pct| card(&[(GpuUtilization, pct)]));
        let found = Policy::default().recheck(&light(), &before, &now);
        (found.demand.busy_pct.map(f64::round), found.objection.is_some())
    };
    assert_eq!(recheck(25.0, 30.0), (Some(20.0), false));
    assert_eq!(recheck(25.0, 100.0), (Some(75.0), true));
    assert_eq!(recheck(0.0, 100.0), (Some(100.0), false));
}

proptest! {
    #[test]
    fn jobs_admitted_in_turn_never_overdraw_memory_or_the_budget(
        asks in prop::collection::vec((1..45_000_u64, 0.0..50.0), 1..20),
    ) {
        let mut card = card(&[]);
        for (vram_mb, busy_pct) in asks {
            let decision = Policy::default().decide(&job(vram_mb, Bound::Compute, busy_pct), &[card.clone()]);
            if decision.card.is_some() {
                card = holding(decision.reserved(), card);
            }
        }
        prop_assert!(card.jobs().iter().filter_map(|job| job.vram_mb).sum::<u64>() <= 40_000);
        prop_assert!(card.mode.slowdowns_pct(&card.jobs()).iter().all(|&pct| pct < 15.05));
    }
}
