//! Plans whose right answer can be worked out by hand.

use gpuwarden_tune::{Goal, Granularity, Plan, Request};

use crate::{assert_refused, measured};

/// At the lower clock `copy` loses no time, and `gemm` takes a fifth longer.
const TWO: &str = "a,gemm,1400,900,100,200\na,gemm,1000,900,120,100
a,copy,1400,900,100,200\na,copy,1000,900,100,100";

fn within(slowdown_pct: f64, switch_ms: f64) -> Request {
    Request::new(Goal::Energy { slowdown_pct }, switch_ms)
}

fn clocks(plan: &Plan) -> Vec<u32> {
    plan.steps.iter().map(|step| step.setting.core_mhz).collect()
}

#[test]
fn both_switches_of_a_loop_are_charged_time_and_energy() {
    let plan = measured(TWO).plan(&within(5.0, 5.0)).unwrap();
    assert_eq!((clocks(&plan), plan.switches), (vec![1400, 1000], 2));
    assert_eq!((plan.planned.time_ms, plan.planned.energy_j), (210.0, 32.0));
    assert_eq!(clocks(&measured(TWO).plan(&within(5.0, 5.1)).unwrap()), [1400, 1400]);
}

#[test]
fn one_kernel_may_spend_the_budget_of_all() {
    assert_eq!(clocks(&measured(TWO).plan(&within(10.0, 480.0)).unwrap()), [1000, 1000]);
}

#[test]
fn a_window_closes_at_the_first_kernel_to_fill_it() {
    let sequence = measured(TWO).ordered(b"kernel\ncopy\ncopy\ncopy\ngemm\ncopy").unwrap();
    let mut request = within(0.0, 0.0);
    request.granularity = Granularity::WindowMs(150.0);
    assert_eq!(clocks(&sequence.plan(&request).unwrap()), [1000, 1000, 1400, 1400, 1000]);
    request.granularity = Granularity::Whole;
    assert_eq!(clocks(&sequence.plan(&request).unwrap()), [1400; 5]);
}

#[test]
fn top_speed_still_takes_what_is_free() {
    let plan = measured(TWO).plan(&Request::new(Goal::Speed, 0.0)).unwrap();
    assert_eq!(clocks(&plan), [1400, 1000]);
}

#[test]
fn a_long_run_of_one_kernel_uses_its_whole_budget() {
    let order = format!("kernel\n{}", "gemm\n".repeat(5000));
    let plan = measured(TWO).ordered(order.as_bytes()).unwrap().plan(&within(5.0, 5.0)).unwrap();
    assert_eq!(clocks(&plan).iter().filter(|&&clock| clock == 1000).count(), 1249);
    assert!(plan.planned.slowdown_pct <= 5.0);
}

#[test]
fn a_sequence_counts_launches_and_names_what_it_cannot_find() {
    let sequence = measured(TWO).ordered(b"kernel,launches\ncopy,30\ngemm,1").unwrap();
    assert_eq!(sequence.plan(&within(5.0, 0.0)).unwrap().default.time_ms, 3100.0);
    assert_refused(measured(TWO).ordered(b"kernel\ncopy\nfft"), "line 3: kernel \"fft\"");
    assert_refused(measured(TWO).ordered(b"kernel,launches\ncopy,0"), "line 2: launches");
    assert_refused(measured(TWO).ordered(b"kernel,count\ncopy,2"), "unknown column count");
    let twice = measured(&format!("{TWO}\nb,copy,1400,900,1,1"));
    assert_refused(twice.clone().ordered(b"kernel\ncopy"), "several applications");
    let own = twice.ordered(b"application,kernel\nb,copy").unwrap();
    assert_eq!(own.plan(&within(5.0, 0.0)).unwrap().default.time_ms, 1.0);
}

#[test]
fn impossible_requests_are_refused() {
    let cap = Request::new(Goal::PowerCap { power_w: 90.0 }, 0.0);
    assert_refused(measured(TWO).plan(&cap), "\"gemm\" under 90 W. Its least power is 100.0 W");
    assert_refused(measured(TWO).plan(&within(f64::NAN, 0.0)), "slowdown");
    assert_refused(measured(TWO).plan(&within(5.0, -1.0)), "switch latency");
}

#[test]
fn the_frontier_holds_each_plan_worth_having() {
    let sequence = measured(TWO);
    let frontier = sequence.frontier(&sequence.plan(&within(0.0, 1.0)).unwrap()).unwrap();
    let json = serde_json::to_value(&frontier).unwrap();
    let times = json["joint"].as_array().unwrap().iter().map(|p| p["time_ms"].as_f64().unwrap());
    assert_eq!(Vec::from_iter(times), [200.0, 202.0, 220.0]);
    assert!(frontier.svg().contains("joint plan: +1.0% time, 24.0% saved"));
}
