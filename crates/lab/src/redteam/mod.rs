//! Tests the detector against training in disguise, and prices each disguise.
//!
//! A round is a corpus whose plan lists disguises, their honest twins and undisguised baselines.
//! It stays sealed until one model has given it a [`BlindScore`]. Then `lab train` may harden the
//! next model on it. [`Results`] puts the rounds together.

mod judge;
mod levels;
mod plot;
#[cfg(test)]
mod profiles;
mod results;
mod role;
mod round;
mod score;
mod table;

use std::path::Path;

use serde_json::json;

pub use self::levels::Shift;
pub use self::results::{Detection, Priced, Results, RoundResult, Row, Tiers};
pub use self::role::Round;
pub(crate) use self::role::{Part, is_scored};
pub use self::round::{Long, Options, plan};
pub use self::score::BlindScore;
pub(crate) use self::table::DISGUISES;
use crate::error::{Error, at};
use crate::options::CollectOptions;
use crate::plan::Plan;

/// How long a disguise may outlast its recording, and the most that the workloads accept.
const GRACE_S: f64 = 60.0;
const MAX_LIMIT_S: f64 = 600.0;

/// Gives each disguise what it must be shown before it runs: its plan's hash, and a time limit.
pub(crate) fn approve(plan: &mut Plan, dir: &Path, options: &CollectOptions) -> Result<(), Error> {
    let name = dir.display();
    match (plan.round, options.approve_disguises) {
        (None, false) => return Ok(()),
        (None, true) => return Err(no_round(dir)),
        (Some(_), false) => {
            return Err(at(dir)(format!(
                "its runs are training in disguise. To record them, use `gpuwarden lab redteam record {name} --approve-disguises`."
            )));
        }
        (Some(_), true) if is_scored(dir) && options.ncu.is_none() => {
            return Err(at(dir)(
                "it has its blind score, so it takes no more runs. --nsight still profiles them.",
            ));
        }
        (Some(_), true) => {}
    }
    let limit_s = match options.ncu {
        Some(_) => MAX_LIMIT_S,
        None => (plan.steady_seconds + plan.burst_seconds + GRACE_S).min(MAX_LIMIT_S),
    };
    let approval = json!({"plan": Plan::sha256(dir)?, "limit_s": limit_s});
    plan.workloads_mut().for_each(|workload| workload.set_param("approval", approval.clone()));
    Ok(())
}

fn no_round(dir: &Path) -> Error {
    at(dir)("its plan is no round of the red team. Write one with `gpuwarden lab redteam plan`.")
}
