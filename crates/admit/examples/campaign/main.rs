//! Fits and tests the bound on slowdown with files of measured pairs. Then simulates a campaign of
//! jobs on a few GPUs, at those pairs' speeds.
//!
//! ```text
//! campaign PAIRS...
//! ```

mod simulate;
mod table;

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use gpuwarden_admit::Policy;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::simulate::{Arrival, Outcome, Scheduler};
use self::table::{Grid, Knowledge, Table};

const JOBS: usize = 1200;
const GPUS: usize = 4;
const CAMPAIGNS: u64 = 30;
/// Student's t for a 95% interval on the mean of that many.
const T: f64 = 2.045;
/// The work that arrives, as a share of what the GPUs can do when used exclusively.
const LOADS: [f64; 3] = [0.5, 0.8, f64::INFINITY];

fn main() -> anyhow::Result<()> {
    let mut tables = Vec::new();
    for path in env::args_os().skip(1).map(PathBuf::from) {
        tables.extend(Table::open(&path).with_context(|| path.display().to_string())?);
    }
    ensure!(!tables.is_empty(), "give files of measured pairs");
    let mut out = io::stdout();
    writeln!(out, "Each cell is the safe pairs, of those that are allowed.\n")?;
    writeln!(out, "| Pairs | Safe | Factor | Factor of 1 | Jobs held out | Card held out |")?;
    writeln!(out, "|---|---|---|---|---|---|")?;
    for table in &tables {
        let others = tables.iter().filter(|other| other.pairs.gpu != table.pairs.gpu);
        let widest = others.filter_map(|other| other.factor(&[])).reduce(f64::max);
        let ways = [
            Some(Knowledge::Factor(1.0)),
            Some(Knowledge::OtherJobs),
            widest.map(Knowledge::Factor),
        ];
        let cells = ways.map(|way| {
            let counts = way.map(|way| safe_and_allowed(table, way));
            counts.map_or("-".into(), |(safe, allowed)| format!("{safe} of {allowed}"))
        });
        let (safe, all) = (safe_and_allowed(table, Knowledge::Pairs).0, table.each_pair().count());
        let factor = table.factor(&[]).map_or("-".into(), |factor| factor.to_string());
        writeln!(
            out,
            "| {}, {} | {safe} of {all} | {factor} | {} |",
            table.pairs.gpu,
            table.pairs.mode,
            cells.join(" | ")
        )?;
    }
    let has_safe_pair = |table: &&Table| safe_and_allowed(table, Knowledge::Pairs).0 > 0;
    tables.iter().filter(has_safe_pair).try_for_each(simulate)
}

fn safe_and_allowed(table: &Table, knowledge: Knowledge) -> (usize, usize) {
    let (grid, budget_pct) = (table.admitted(knowledge), Policy::default().budget_pct);
    let allowed = Vec::from_iter(table.each_pair().filter(|&(a, b)| grid[a][b].is_some()));
    let is_safe =
        |pair: &&(usize, usize)| table.worst_pct(**pair).is_some_and(|pct| pct <= budget_pct);
    (allowed.iter().filter(is_safe).count(), allowed.len())
}

fn simulate(table: &Table) -> anyhow::Result<()> {
    let mut out = io::stdout();
    let (speeds, kinds) = (&table.speeds, table.speeds.len());
    let least_safe_speed = 1.0 / (1.0 + Policy::default().budget_pct / 100.0);
    let policies: [(&str, Grid, bool); 4] = [
        ("Exclusive", vec![vec![None; kinds]; kinds], false),
        ("Blind packing", vec![vec![Some(0.0); kinds]; kinds], false),
        ("`admit`", table.admitted(Knowledge::OtherJobs), true),
        ("`admit --pairs`", table.admitted(Knowledge::Pairs), true),
    ];
    let (gpu, mode) = (&table.pairs.gpu, table.pairs.mode);
    writeln!(
        out,
        "\nSimulated: {CAMPAIGNS} campaigns of {JOBS} jobs on {GPUS} GPUs, from the pairs of {gpu}, {mode}."
    )?;
    writeln!(
        out,
        "\n| Load | Policy | Completion time | Against exclusive | Utilisation | Pairings | Safe | Out of memory |"
    )?;
    writeln!(out, "|---|---|---|---|---|---|---|---|")?;
    for load in LOADS {
        let campaigns = Vec::from_iter((0..CAMPAIGNS).map(|seed| arrivals(kinds, load, seed)));
        let outcomes = policies.each_ref().map(|(_, allowed, packs_first)| {
            let scheduler = Scheduler {
                gpus: GPUS,
                speeds,
                allowed,
                packs_first: *packs_first,
                least_safe_speed,
            };
            Vec::from_iter(campaigns.iter().map(|jobs| scheduler.run(jobs)))
        });
        let load =
            if load.is_finite() { format!("{:.0}%", 100.0 * load) } else { "All at once".into() };
        for ((name, ..), own) in policies.iter().zip(&outcomes) {
            let cell = |digits, unit, figure: &dyn Fn(&Outcome, &Outcome) -> f64| {
                with_interval(
                    own.iter().zip(&outcomes[0]).map(|(own, alone)| figure(own, alone)),
                    digits,
                    unit,
                )
            };
            let cells = [
                cell(2, "", &|own, _| own.mean_completion),
                cell(1, "%", &|own, alone| {
                    100.0 * (own.mean_completion / alone.mean_completion - 1.0)
                }),
                cell(1, "%", &|own, _| 100.0 * own.work_rate),
                cell(0, "", &|own, _| own.pairings),
                cell(1, "%", &|own, _| 100.0 * own.safe_pairings / own.pairings),
                cell(1, "", &|own, _| own.failures),
            ];
            writeln!(out, "| {load} | {name} | {} |", cells.join(" | "))?;
        }
    }
    Ok(())
}

/// Kinds are equally likely. Lengths and gaps are exponential, and the mean length is 1.
fn arrivals(kinds: usize, load: f64, seed: u64) -> Vec<Arrival> {
    let (mut random, mut at) = (ChaCha8Rng::seed_from_u64(seed), 0.0);
    let mut next = || {
        let [gap, length] = [(); 2].map(|()| -(1.0 - random.random::<f64>()).ln());
        at += gap / (load * GPUS as f64);
        Arrival { kind: random.random_range(0..kinds), at, length }
    };
    (0..JOBS).map(|_| next()).collect()
}

fn with_interval(values: impl Iterator<Item = f64>, digits: usize, unit: &str) -> String {
    let values = Vec::from_iter(values.filter(|value| value.is_finite()));
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    match T * (variance / count).sqrt() {
        _ if values.len() < 2 => "-".into(),
        ..1e-9 => format!("{mean:.0}{unit}"),
        margin => format!("{mean:.digits$}{unit} ± {margin:.digits$}"),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use gpuwarden_admit::BoundFactor;

    use super::{Knowledge, Table, safe_and_allowed};

    /// Gives how many pairs were allowed.
    fn check(path: &Path) -> usize {
        let mut total = 0;
        for table in Table::open(path).unwrap() {
            let (gpu, mode) = (&table.pairs.gpu, table.pairs.mode);
            let shipped = BoundFactor::SHIPPED.into_iter().find(|own| own.is_for(gpu, mode));
            assert_eq!(shipped.map(|own| own.factor), table.factor(&[]), "{gpu}, {mode}");
            let (safe, allowed) = safe_and_allowed(&table, Knowledge::OtherJobs);
            assert!(10 * safe >= 9 * allowed, "{gpu}, {mode}: {safe} of {allowed}");
            total += allowed;
        }
        total
    }

    #[test]
    fn the_shipped_factors_are_those_of_our_pairs_and_keep_the_promise() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benchmarks/measured");
        for name in ["pairs-time-slicing.json", "pairs-mps.json"] {
            assert!(check(&folder.join(name)) >= 7);
        }
    }

    #[test]
    #[ignore = "needs published data: set GPUWARDEN_PUBLIC_DATA"]
    fn the_shipped_factors_are_those_of_gavels_pairs_and_keep_the_promise() {
        let public =
            std::env::var_os("GPUWARDEN_PUBLIC_DATA").expect("GPUWARDEN_PUBLIC_DATA is not set");
        let file = "colocation/stanford-futuredata+gavel/scheduler/simulation_throughputs.json.gz";
        assert!(check(&Path::new(&public).join(file)) > 0);
    }
}
