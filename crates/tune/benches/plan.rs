//! Times the planner on 10,000 made-up kernels over 100 settings.
//!
//! Run with `cargo bench -p gpuwarden-tune`.

use std::fmt::Write;
use std::time::Instant;

use gpuwarden_tune::{Goal, Request, Sequence, Sweep};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const RUNS: usize = 5;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut csv = "application,kernel,core_mhz,mem_mhz,time_ms,power_w\n".to_owned();
    for kernel in 0..10_000 {
        let length_ms = 10_f64.powf(rng.random_range(-1.0..3.0));
        let bound: f64 = rng.random();
        for (core, memory) in (6..=25).flat_map(|core| (6..=10).map(move |memory| (core, memory))) {
            let (c, m) = (f64::from(core) / 25.0, f64::from(memory) / 10.0);
            let time_ms = length_ms * ((1.0 - bound) / c.powi(4) + bound / m.powi(4)).powf(0.25);
            let power_w = (60.0 + 200.0 * c.powi(3) + 50.0 * m) * rng.random_range(0.99..1.01);
            writeln!(csv, "a,k{kernel},{},{},{time_ms},{power_w}", core * 80, memory * 200)?;
        }
    }
    let sequence = Sequence::of(&Sweep::parse(csv.as_bytes())?, None)?;
    let budget = |slowdown_pct| Goal::Energy { slowdown_pct };
    let cap = Goal::PowerCap { power_w: 200.0 };
    for goal in [budget(0.0), budget(5.0), cap, Goal::EnergyDelay, Goal::Speed] {
        for switch_ms in [0.0, 5.0, 50.0, 480.0] {
            let (mut times, mut switches) = (Vec::new(), 0);
            for _ in 0..RUNS {
                let start = Instant::now();
                switches = sequence.plan(&Request::new(goal, switch_ms))?.switches;
                times.push(start.elapsed());
            }
            times.sort();
            let median = times[RUNS / 2];
            println!("{goal:?}, {switch_ms} ms a switch: {median:.0?} for {switches} switches");
        }
    }
    Ok(())
}
